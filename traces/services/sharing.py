"""A trace's title and visibility: the two fields that say nothing to the model."""

from dataclasses import dataclass

from inference.errors import InvalidInput
from inference.params import parse_text
from traces.models import Visibility
from traces.models.trace import TITLE_LENGTH
from traces.services.access.viewers import Viewer
from traces.services.errors import Forbidden
from traces.services.fields import Data, choice, read_all

SHARING_FIELDS = ("title", "visibility")


@dataclass(frozen=True)
class Sharing:
    title: str | None
    visibility: str


def parse_sharing(viewer: Viewer, data: Data, default: str = Visibility.UNLISTED) -> Sharing:
    """Read the two fields from `data`, and ignore the rest. A blank title counts as none."""
    title, visibility = read_all(
        lambda: _parse_title(data.get("title")),
        lambda: choice("visibility", data.get("visibility", default), Visibility.values),
    )
    if visibility == Visibility.PUBLIC != default and not viewer.may_publish:
        message = "Only accounts may publish to this site's gallery. Sign in, or choose unlisted."
        raise Forbidden(message, code="account_required")
    return Sharing(title, str(visibility))


def _parse_title(value: object) -> str | None:
    title = "" if value is None else parse_text("title", value)
    if len(title) > TITLE_LENGTH:
        raise InvalidInput.of(
            "title", f"title must be at most {TITLE_LENGTH} characters; found {len(title)}."
        )
    return title if title.strip() else None
