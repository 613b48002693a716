"""What the queue needs to know about a kind of job. `JOB_HANDLERS`, in the settings, is the table of them."""

import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db.models import Model
from django.utils.module_loading import import_string

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError, Unsupported
from inference.format.parts import pack, unpack
from traces.jobs.costs import Specs
from traces.models import Job

if TYPE_CHECKING:
    from traces.jobs.local_runner import LocalRunner
    from traces.jobs.runner import Run


class Handler:
    """Runs the jobs of one kind, and keeps the rows that they are for in step with them. It has no state.

    Every process imports the handlers, so whatever needs torch is imported inside `run_locally`.
    """

    payload_type: Any = None
    # The table whose `stage` column tells watchers what the job waits for. Its rows have a `job`.
    stage_table: type[Model] | None = None

    def pack(self, payload: object) -> bytes | None:
        return None if self.payload_type is None else pack(payload, self.payload_type)

    def payload(self, job: Job) -> Any:
        return unpack(bytes(job.payload or b""), self.payload_type)

    def run_locally(self, run: "Run", runner: "LocalRunner") -> None:
        """Do the work, and end with `run.finish` or `run.pause`. An exception fails the job."""
        raise NotImplementedError

    def run_on_server(self, run: "Run", entry: CatalogEntry) -> None:
        """As `run_locally`, for a model behind a server. Several may run at once, each in a thread."""
        raise Unsupported(f"This needs a local model, and {entry.alias} is behind a server.")

    def interruption_cost(self, job: Job, specs: Specs) -> float:
        """The job's estimated work, if it may interrupt longer work; see `traces.jobs.costs`."""
        return math.inf

    def tokens_held(self, job: Job, specs: Specs) -> int:
        """The most tokens whose keys and values it holds at one time. Beside other work, they must fit."""
        return 0

    # The queue calls these three in its own transaction, with the jobs' rows locked.

    def on_claim(self, jobs: Sequence[Job], stage: str) -> None:
        """A worker has taken these jobs."""

    def on_requeue(self, job: Job) -> bool:
        """The job is about to wait again. Returns whether it has anything left to do."""
        return True

    def on_failure(self, job: Job, error: HeatmapError) -> None:
        """The job is about to be deleted, so store the error where its user will see it."""
        raise NotImplementedError


@cache
def handler_for(kind: str) -> Handler:
    return import_string(settings.JOB_HANDLERS[kind])()
