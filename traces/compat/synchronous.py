"""Running a request or a question while the caller waits, and keeping nothing: the compatibility routes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from traces.access import limits
from traces.access.viewers import Viewer
from traces.errors import NotReady, TooManyWaiters
from traces.jobs import synchronous
from traces.jobs.answers import Work
from traces.jobs.synchronous import Abandoned, TimedOut

__all__ = ["Abandoned", "NotReady", "TimedOut", "TooManyWaiters", "Work", "run_and_wait"]


def run_and_wait(viewer: Viewer, work: Work, *, timeout: float, is_abandoned: Callable[[], bool]) -> Any:
    """The trace or the answer. Raises one of this module's errors if the wait ends without it."""
    limits.require_may_run(viewer)
    admit = partial(limits.admit_question, viewer)
    return synchronous.run_and_wait(
        work, client=viewer.client, timeout=timeout, admit=admit, is_abandoned=is_abandoned
    )
