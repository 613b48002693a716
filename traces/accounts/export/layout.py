"""The records in the ZIP file, beside the traces' archives. Those with defaults were added after 1.1.0."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from inference.fields import MAX_INDEX
from inference.requests import Request
from traces.models import ItemKind, Owned, Status, Visibility
from traces.models.collection import CAPTION_LENGTH, MAX_ITEMS

# A study's files share a name, and differ in these endings. Release 1.1.0 wrote the first two.
DESCRIBED, TABLE, DEFINITION, CASES, ROWS = ".json", ".csv", ".definition.json", ".cases.jsonl", ".rows.jsonl"

Index = Annotated[int, Meta(ge=0, le=MAX_INDEX)]
Caption = Annotated[str, Meta(max_length=CAPTION_LENGTH)]


class OwnedRecord(Struct, kw_only=True):
    """What a trace, a study and a collection share. One that does not say who saw it comes back private."""

    id: str = ""
    title: str
    description: str = ""
    created_at: Annotated[datetime, Meta(tz=True)] | None = None
    visibility: Visibility = Visibility.PRIVATE
    is_hidden: bool = False


def owned_fields(row: Owned) -> dict[str, Any]:
    return {name: getattr(row, name) for name in OwnedRecord.__struct_fields__}


class ErrorRecord(Struct):
    code: Annotated[str, Meta(max_length=40)]
    message: str


class StudyRowRecord(Struct):
    """The row of a study that a trace was opened as."""

    study_id: str
    case: Index
    variant: Index
    label: str


class TraceRecord(OwnedRecord, kw_only=True):
    """A line of the index. A trace that has not ended with steps has no `file`, and has its `request`."""

    status: Status
    error: ErrorRecord | None = None
    parent_id: str | None
    relation: Annotated[str, Meta(max_length=10)] = ""
    parent_step: Index | None = None
    branch_token: str = ""
    batch: str = ""
    family: str = ""
    study_row: StudyRowRecord | None = None
    file: str | None
    request: Request | None


class StudyRecord(OwnedRecord, kw_only=True):
    """As much of the API's description of a study as restoring it needs."""

    status: Status
    error: ErrorRecord | None
    case_count: Index
    columns: list[str]
    definition: dict[str, Any]


class ItemRecord(Struct):
    """It has no `url` if its subject was deleted, or is someone else's and was withheld."""

    kind: ItemKind
    caption: Caption
    is_contribution: bool
    url: str | None
    agreed_visibility: Visibility = Visibility.PRIVATE


class CollectionRecord(OwnedRecord, kw_only=True):
    """`is_open` says that it had an exercise link. The link's secret is not in the file."""

    instructions: Caption
    exercise: dict[str, Any]
    is_open: bool = False
    items: Annotated[list[ItemRecord], Meta(max_length=MAX_ITEMS)]
