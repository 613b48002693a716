from traces.models.added_model import AddedModel
from traces.models.answer import Answer
from traces.models.api_token import ApiToken
from traces.models.bookkeeping import Charge, OneTimeTask, Submission
from traces.models.collection import Collection, CollectionItem, ItemKind
from traces.models.job import Job, Priority
from traces.models.operator_link import OperatorLink
from traces.models.owned import Owned, Visibility
from traces.models.sign_in import Adoption, KnownBrowser
from traces.models.study import CaseTable, StoredSummary, Study, StudyCase, StudyResult, StudyTrace
from traces.models.trace import Part, Stage, Status, TraceRow
from traces.models.worker import Worker

__all__ = [
    "AddedModel",
    "Adoption",
    "Answer",
    "ApiToken",
    "CaseTable",
    "Charge",
    "Collection",
    "CollectionItem",
    "ItemKind",
    "Job",
    "KnownBrowser",
    "OneTimeTask",
    "OperatorLink",
    "Owned",
    "Part",
    "Priority",
    "Stage",
    "Status",
    "StoredSummary",
    "Study",
    "StudyCase",
    "StudyResult",
    "StudyTrace",
    "Submission",
    "TraceRow",
    "Visibility",
    "Worker",
]
