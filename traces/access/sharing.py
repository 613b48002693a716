"""Title, description and visibility: the request fields that are not model parameters."""

from dataclasses import dataclass

from inference.fields import Choice, Data, Field, Text, by_name, read_all
from traces.access.viewers import Viewer
from traces.errors import Forbidden
from traces.models import Visibility
from traces.models.owned import DESCRIPTION_LENGTH, TITLE_LENGTH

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
