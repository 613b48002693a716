"""Leaving the site: all of a user's traces as one file, and the end of an account."""

from django.contrib.auth.models import User

from traces import queue


def delete_account(user: User) -> None:
    """Its traces go one at a time, so that their jobs stop and no long transaction holds up the site."""
    for row in user.traces.only("job"):
        queue.remove(row)
    user.delete()
