"""Deleting an account with all that it owns."""

from django.contrib.auth.models import User

from traces.jobs import queue
from traces.studies.queue import remove_study


def delete_account(user: User) -> None:
    """What it owns goes one at a time, so that jobs stop and no long transaction holds up the site."""
    for row in user.traces.only("job"):
        queue.remove(row)
    for study in user.study_set.only("pk"):
        remove_study(study)
    user.delete()
