from traces.models.answer import Answer
from traces.models.api_token import ApiToken
from traces.models.charge import Charge
from traces.models.job import Job, Priority
from traces.models.one_time_task import OneTimeTask
from traces.models.sign_in import Adoption, KnownBrowser
from traces.models.submission import Submission
from traces.models.trace import Part, Stage, Status, TraceRow, Visibility
from traces.models.worker import Worker

__all__ = [
    "Adoption",
    "Answer",
    "ApiToken",
    "Charge",
    "Job",
    "KnownBrowser",
    "OneTimeTask",
    "Part",
    "Priority",
    "Stage",
    "Status",
    "Submission",
    "TraceRow",
    "Visibility",
    "Worker",
]
