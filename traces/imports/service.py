"""Adding what a file holds to the site: all of it, or none. Nothing comes back more open than it was."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO

from django.conf import settings

from inference.fields import Data
from inference.format.readers import bundle_zip, read_file
from traces.access import limits
from traces.access.ownership import claim
from traces.access.sharing import Sharing, parse_sharing
from traces.access.viewers import Viewer
from traces.accounts.export.restoring import restore
from traces.errors import BodyTooLarge
from traces.models import Collection, Owned, Study, TraceRow, Visibility
from traces.trace.imports import TRACES_PER_REQUEST, store_imported, title_of


@dataclass(frozen=True)
class Added:
    row: Owned
    manage_key: str


@dataclass(frozen=True)
class Imported:
    """`is_restored` is true of a ZIP file, which alone can have studies and collections."""

    traces: list[Added]
    warnings: list[str]
    studies: list[Added] = field(default_factory=list)
    collections: list[Added] = field(default_factory=list)
    is_restored: bool = False

    @property
    def everything(self) -> list[Added]:
        return [*self.traces, *self.studies, *self.collections]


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


def import_file(viewer: Viewer, data: bytes, *, name: str = "", sharing: Data | None = None) -> Imported:
    """`name` is the file's, a last resort for the title. `sharing` holds `SHARING_FIELDS`."""
    limits.check(viewer)
    chosen, limit = parse_sharing(viewer, sharing or {}), settings.HEATMAP_MAX_IMPORT_BYTES
    is_chosen = "visibility" in (sharing or {})
    if len(data) > limit:
        raise BodyTooLarge(f"The file must be at most {limit:,} bytes ({limit / 2**20:.3g} MB).")
    if bundle_zip.recognises(data):
        return _restore(viewer, bundle_zip.Bundle.of(data, limit), chosen, is_chosen)
    with _collector_paused():
        contents = read_file(data, limit)
        added, pairs = [], []
        for saved in contents.traces:
            owner = claim(viewer)
            row = TraceRow(
                title=title_of(saved, chosen.title, name, is_alone=len(contents.traces) == 1),
                description=chosen.description or saved.description,
                visibility=Visibility.PRIVATE if saved.is_private and not is_chosen else chosen.visibility,
                client=viewer.client,
                **owner.columns,
            )
            added.append(Added(row, owner.manage_key))
            pairs.append((row, saved))
        store_imported(pairs, within=limits.admit(viewer, math.ceil(len(pairs) / TRACES_PER_REQUEST)))
    return Imported(added, contents.warnings)


def import_whole_zip(operator: Viewer, file: IO[bytes], sharing: Data) -> Imported:
    """For the command: a ZIP file of any size, which is read a trace or a study at a time."""
    bundle = bundle_zip.Bundle(file, settings.HEATMAP_MAX_IMPORT_BYTES, is_bounded=False)
    return _restore(operator, bundle, parse_sharing(operator, sharing), "visibility" in sharing)


def _restore(viewer: Viewer, bundle: bundle_zip.Bundle, chosen: Sharing, is_chosen: bool) -> Imported:
    """A visibility that was chosen is the widest that anything gets."""
    if not is_chosen and viewer.may_publish:
        chosen = replace(chosen, visibility=Visibility.PUBLIC)
    copies = restore(viewer, bundle, chosen)
    traces, studies, collections = (
        [Added(copy.row, copy.manage_key) for copy in copies.made if isinstance(copy.row, kind)]
        for kind in (TraceRow, Study, Collection)
    )
    return Imported(traces, copies.warnings, studies, collections, is_restored=True)
