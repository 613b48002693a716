"""One call, as the route hands it to the code for its kind of model, and the reply that comes back."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from inference.catalog import CatalogEntry
from inference.fields import Data
from traces.access.ownership import claim
from traces.access.viewers import Viewer
from traces.models import TraceRow, Visibility

DONE = b"data: [DONE]\n\n"


@dataclass(frozen=True)
class Call:
    """Its key, its access to the model and the rate limit have been checked. `body` is as it was sent.

    `not_kept` is the code of the reason why it cannot be kept, such as `quota_exceeded`. It still runs.
    """

    viewer: Viewer
    entry: CatalogEntry
    body: Data
    is_streamed: bool
    choices: int
    not_kept: str | None
    has_hung_up: Callable[[], bool]

    def new_row(self, **columns: Any) -> TraceRow:
        """An unsaved row for one of its choices."""
        own = {"is_call": True, "visibility": Visibility.PRIVATE, "client": self.viewer.client}
        return TraceRow(**own, **claim(self.viewer).columns, **columns)


@dataclass(frozen=True)
class Reply:
    """`content` is JSON, or a stream's events. That generator is closed when the client hangs up.

    `trace` is the first choice's, or None if the call is not kept.
    """

    content: bytes | Generator[bytes, None, None]
    trace: TraceRow | None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


def event(data: object) -> bytes:
    """One server-sent event."""
    return b"data: %s\n\n" % msgspec.json.encode(data)
