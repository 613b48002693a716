"""Title, description and visibility: the request fields that are not model parameters."""

from dataclasses import dataclass

from django.db import transaction

from inference.errors import InvalidInput
from inference.fields import Boolean, Choice, Data, Field, Text, by_name, must_be, read_all, refuse_unknown
from traces.access.lookup import lock_own
from traces.access.viewers import Viewer
from traces.errors import Forbidden
from traces.models import Owned, Visibility
from traces.models.owned import DESCRIPTION_LENGTH, TITLE_LENGTH, AnyOwned

SHARING_FIELDS = by_name(
    Field("title", Text("Left out, from the prompt.", max_length=TITLE_LENGTH), None),
    Field("description", Text("Plain text, shown under the title.", max_length=DESCRIPTION_LENGTH), None),
    Field(
        "visibility",
        Choice(
            "Who sees it: everyone, in the gallery; those with the link; or only the owner.",
            choices=tuple(Visibility.values),
        ),
        Visibility.UNLISTED.value,
    ),
)
CHANGE_INPUT = SHARING_FIELDS | {
    "title": Field("title", Text("The new title.", may_be_empty=False, max_length=TITLE_LENGTH), "")
}
_NARROWEST_FIRST = [Visibility.PRIVATE, Visibility.UNLISTED, Visibility.PUBLIC]


@dataclass(frozen=True)
class Sharing:
    title: str | None
    visibility: str
    description: str = ""

    @property
    def columns(self) -> dict[str, str]:
        """For a new row, less the title, which has a default of its own."""
        return {"visibility": self.visibility, "description": self.description}


def parse_sharing(viewer: Viewer, data: Data, default: str = Visibility.UNLISTED) -> Sharing:
    """Read these fields from `data`, and ignore the rest. A blank title counts as none."""
    title, description, visibility = read_all(
        lambda: SHARING_FIELDS["title"].read(data),
        lambda: SHARING_FIELDS["description"].read(data),
        lambda: SHARING_FIELDS["visibility"].read({"visibility": default, **data}),
    )
    if visibility == Visibility.PUBLIC != default and not viewer.may_publish:
        message = "Only accounts may publish to this site's gallery. Sign in, or choose unlisted."
        raise Forbidden(message, code="account_required")
    return Sharing(title if title and title.strip() else None, str(visibility), (description or "").strip())


CLOSE_COPIES = Field(
    "close_copies", Boolean("With a private visibility: make your open copies private too."), False
)


def closes_copies(row: Owned, data: Data) -> bool:
    """Whether a change that `row` has just had asks for that."""
    is_asked: bool = CLOSE_COPIES.read(data)
    if is_asked and row.visibility != Visibility.PRIVATE:
        raise InvalidInput.of("close_copies", "close_copies needs the visibility to be private.")
    return is_asked


def change_sharing(kind: type[AnyOwned], viewer: Viewer, pk: str, data: Data) -> AnyOwned:
    """Set the title, the description or the visibility of a trace or anything else that is owned."""
    with transaction.atomic():
        row = lock_own(kind, viewer, pk)
        refuse_unknown(data, CHANGE_INPUT)
        sharing = parse_sharing(viewer, data, default=row.visibility)
        if "title" in data and sharing.title is None:
            raise must_be("title", "some text", data["title"])
        row.title, row.visibility = sharing.title or row.title, sharing.visibility
        if "description" in data:
            row.description = sharing.description
        row.save(update_fields=list(data))
    return row


def is_wider(visibility: str, than: str) -> bool:
    return _NARROWEST_FIRST.index(Visibility(visibility)) > _NARROWEST_FIRST.index(Visibility(than))
