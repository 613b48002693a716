"""The web's side of the queue. The rows are the truth; a broker message only wakes a worker."""

from traces.queue.answers import Pending, Ready, abandon, ask, ask_about_study, keep_answer, kept_answers
from traces.queue.ephemeral import Abandoned, NotReady, TimedOut, run_and_wait
from traces.queue.jobs import cancel, queue_traces, remove, wait_for_first_step
from traces.queue.kept import (
    answers_version,
    computed_answer_bytes,
    computed_answers,
    forget_answers,
    imported_answer_bytes,
)
from traces.queue.standings import Standing, queue_position, standing
from traces.queue.studies import (
    cancel_study,
    queue_study,
    remove_study,
    resume_study,
    rows_done,
    store_rows,
    store_study,
)
from traces.queue.waiting import TooManyWaiters, waiting_place
from traces.queue.workers import (
    ModelState,
    is_ready,
    loading_stage,
    model_states,
    worker_available,
)

__all__ = [
    "Abandoned",
    "ModelState",
    "NotReady",
    "Pending",
    "Ready",
    "Standing",
    "TimedOut",
    "TooManyWaiters",
    "abandon",
    "answers_version",
    "ask",
    "ask_about_study",
    "cancel",
    "cancel_study",
    "computed_answer_bytes",
    "computed_answers",
    "forget_answers",
    "imported_answer_bytes",
    "is_ready",
    "keep_answer",
    "kept_answers",
    "loading_stage",
    "model_states",
    "queue_position",
    "queue_study",
    "queue_traces",
    "remove",
    "remove_study",
    "resume_study",
    "rows_done",
    "run_and_wait",
    "standing",
    "store_rows",
    "store_study",
    "wait_for_first_step",
    "waiting_place",
    "worker_available",
]
