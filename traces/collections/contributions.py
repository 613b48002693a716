"""The exercise link: a collection's owner opens it, and each trace made through it joins the collection."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from inference.errors import InvalidInput
from inference.fields import Data, Field, Rule, Schema, Text, by_name, expect, only, refuse_unknown, without
from inference.params import FIELDS, parse_params
from traces.access.lookup import ID, is_closed
from traces.access.viewers import Viewer
from traces.collections.editing import append, editing
from traces.conf import site_catalog
from traces.errors import DeadLink, Forbidden
from traces.models import Collection, CollectionItem, ItemKind, TraceRow, Visibility
from traces.models.collection import CAPTION_LENGTH, NAME_LENGTH
from traces.models.owned import new_id
from traces.models.text import storable
from traces.trace import submit

EXERCISE_LENGTH = 50_000
TEXTS = ("prompt", "messages", "prompt_token_ids")


class Exercise(Rule):
    def parse(self, name: str, value: Any) -> Any:
        expect(name, value, isinstance(value, Mapping), "an object with a trace's fields")
        given = {field: setting for field, setting in value.items() if setting is not None}
        refuse_unknown(given, FIELDS)
        site_catalog().get(form_values(given).get("model"))
        if (length := len(json.dumps(given, ensure_ascii=False))) > EXERCISE_LENGTH:
            message = f"{name} must be at most {EXERCISE_LENGTH:,} characters as JSON; found {length:,}."
            raise InvalidInput.of(name, message)
        return given

    def schema(self) -> Schema:
        return {"type": "object"}


INVITE_INPUT = by_name(
    Field("instructions", Text("Plain text, shown above the form.", max_length=CAPTION_LENGTH), ""),
    Field("exercise", Exercise("Any of a trace's fields. The form opens with them filled in."), None),
)
STUDENT_NAME = Field(
    "student_name", Text("Your name. Only the collection's owner is shown it.", max_length=NAME_LENGTH), ""
)
CONTRIBUTION_INPUT = without(submit.TRACE_INPUT, ["visibility"]) | by_name(STUDENT_NAME)


@dataclass(frozen=True)
class Invitation:
    """All that the holder of the exercise link learns. `title` and `visibility` are the collection's."""

    key: str
    url: str
    title: str
    visibility: Visibility
    instructions: str
    exercise: dict[str, Any]

    @classmethod
    def of(cls, row: Collection) -> "Invitation":
        key, visibility = row.contribution_key, Visibility(row.visibility)
        return cls(key, f"/new/?exercise={key}", row.title, visibility, row.instructions, exercise_of(row))


def form_values(exercise: Data) -> dict[str, Any]:
    """Its fields, checked and in the types of `Params`. The prompt may be left to the student."""
    params = parse_params(exercise if exercise.keys() & TEXTS else {"prompt": "-", **exercise})
    return only(vars(params), exercise)


def exercise_of(row: Collection) -> dict[str, Any]:
    return dict(json.loads(row.exercise))


def invite(viewer: Viewer, collection_id: str, data: Data) -> Invitation:
    """Set the exercise. A link that is open stays the same; otherwise there is a new one."""
    with editing(viewer, collection_id) as row:
        refuse_unknown(data, INVITE_INPUT)
        if "instructions" in data:
            row.instructions = storable(INVITE_INPUT["instructions"].read(data))
        if "exercise" in data:
            row.exercise = json.dumps(INVITE_INPUT["exercise"].read(data) or {})
        row.contribution_key = row.contribution_key or new_id()
        row.save(update_fields=["instructions", "exercise", "contribution_key"])
    return Invitation.of(row)


def revoke(viewer: Viewer, collection_id: str) -> None:
    with editing(viewer, collection_id) as row:
        row.contribution_key = ""
        row.save(update_fields=["contribution_key"])


def invitation_for(key: str) -> Invitation:
    return Invitation.of(_open_collection(key))


def key_used_for(viewer: Viewer, trace: TraceRow) -> str | None:
    """The key of the exercise link through which the viewer made this trace. It may have been revoked since.

    None if the trace is no contribution of theirs, or they took it back by making it private.
    """
    if not viewer.owns(trace) or is_closed(trace):
        return None
    items = CollectionItem.objects.filter(trace=trace, is_contribution=True)
    return items.order_by("-contribution_key").values_list("contribution_key", flat=True).first()


def name_given_with(viewer: Viewer, trace: TraceRow) -> str:
    """The name under which the viewer contributed this trace, if it is theirs."""
    items = CollectionItem.objects.filter(trace=trace, is_contribution=True).exclude(contribution_key="")
    return (viewer.owns(trace) and items.values_list("student_name", flat=True).first()) or ""


def may_contribute(viewer: Viewer, visibility: str) -> bool:
    """Joining a public collection is publishing."""
    return viewer.may_publish or visibility != Visibility.PUBLIC


def contribute(viewer: Viewer, key: str, data: Data) -> submit.Created:
    """Queue an unlisted trace of the viewer's own, and add it to the collection: both or neither."""
    _open_collection(key)
    refuse_unknown(data, CONTRIBUTION_INPUT)
    name = " ".join(storable(STUDENT_NAME.read(data)).split())
    request, sharing = submit.prepare(viewer, without(data, [STUDENT_NAME.name]))
    with transaction.atomic():
        row = _open_collection(key, lock=True)
        if not may_contribute(viewer, row.visibility):
            message = "This collection is in the gallery, where only accounts may publish. Sign in first."
            raise Forbidden(message, code="account_required")
        (created,) = submit.enqueue(viewer, [request], sharing)
        item = CollectionItem(
            kind=ItemKind.TRACE,
            trace=created.row,
            is_contribution=True,
            contribution_key=key,
            student_name=name,
            agreed_visibility=row.visibility,
        )
        append(row, [item])
    return created


def _open_collection(key: str, *, lock: bool = False) -> Collection:
    rows = Collection.objects.select_for_update() if lock else Collection.objects.all()
    row = rows.filter(contribution_key=key, is_hidden=False).first() if ID.fullmatch(key) else None
    if row is None:
        raise DeadLink("This exercise link does not work. It may have been revoked; ask for a new one.")
    return row
