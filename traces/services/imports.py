"""Adding the traces in a file to the site: all of them, or none."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.conf import settings

from inference.fields import Data
from inference.format.archive import Saved
from inference.format.parts import pack
from inference.format.readers import read_file
from inference.params import Params
from traces import queue, storage
from traces.models import TraceRow
from traces.models.owned import TITLE_LENGTH
from traces.rendering.titles import default_title
from traces.services.access import limits
from traces.services.access.ownership import claim
from traces.services.access.viewers import Viewer
from traces.services.errors import BodyTooLarge
from traces.services.sharing import parse_sharing
from traces.services.submit import Created

# A batch's output has a trace on each line. This many count as one request against the rate limit.
TRACES_PER_REQUEST = 20


@dataclass(frozen=True)
class Imported:
    traces: list[Created]
    warnings: list[str]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large file makes millions of objects and no cycles. Scanning them took a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def import_file(viewer: Viewer, data: bytes, *, name: str = "", sharing: Data | None = None) -> Imported:
    """`name` is the file's, a last resort for the title. `sharing` holds `SHARING_FIELDS`."""
    limits.check(viewer)
    chosen, limit = parse_sharing(viewer, sharing or {}), settings.HEATMAP_MAX_IMPORT_BYTES
    if len(data) > limit:
        raise BodyTooLarge(f"The file must be at most {limit:,} bytes ({limit / 2**20:.3g} MB).")
    contents = read_file(data, limit)
    created = []
    for saved in contents.traces:
        owner = claim(viewer)
        row = TraceRow(
            title=_title(saved, chosen.title, name, is_alone=len(contents.traces) == 1),
            description=chosen.description or saved.description,
            visibility=chosen.visibility,
            client=viewer.client,
            **owner.columns,
        )
        created.append(Created(row, owner.manage_key))
    pairs = [(each.row, saved) for each, saved in zip(created, contents.traces, strict=True)]
    requests = {row.pk: storage.pack_parts(request=saved.request) for row, saved in pairs}
    answers = [
        (row, kept.question, pack(kept.value, kept.question.answer_type))
        for row, saved in pairs
        for kept in saved.answers
    ]

    @contextmanager
    def admitted() -> Iterator[None]:
        with limits.admit(viewer, math.ceil(len(pairs) / TRACES_PER_REQUEST)):
            yield
            storage.write_parts(requests)
            for row, question, blob in answers:
                queue.keep_answer(row, question, blob)

    storage.store_finished([(row, saved.trace) for row, saved in pairs], within=admitted())
    return Imported(created, contents.warnings)


def _title(saved: Saved, given: str | None, file_name: str, *, is_alone: bool) -> str:
    info, own = saved.trace.info, saved.title if saved.title and saved.title.strip() else ""
    if given and own and not is_alone:
        # A batch's names tell its traces apart, so it is the given title that is cut to fit.
        return f"{given[: max(TITLE_LENGTH - len(own) - 2, TITLE_LENGTH // 4)]}: {own}"
    text = next((text for text in (info.prompt, info.text) if text and text.strip()), file_name)
    return given or own or default_title(Params(prompt=text))
