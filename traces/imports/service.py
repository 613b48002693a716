"""Adding what a file holds to the site: all of it, or none. Nothing comes back more open than it was."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

from django.conf import settings

from inference.fields import Data
from inference.format.readers import bundle_zip, read_file
from inference.format.readers.limits import MAX_TRACES, BadFile
from inference.params.grammar import schemas_timed
from traces.access import limits
from traces.access.export import Copies, Copy
from traces.access.kinds import KINDS, kind_of
from traces.access.ownership import claim
from traces.access.sharing import Sharing, parse_sharing
from traces.access.viewers import Viewer
from traces.errors import BodyTooLarge
from traces.models import TraceRow, Visibility
from traces.trace.imports import TRACES_PER_REQUEST, store_imported, title_of

MOST_WARNINGS = 100


@dataclass(frozen=True)
class Imported:
    """`is_restored` is true of a ZIP file, which alone can hold more than traces."""

    copies: list[Copy]
    warnings: list[str]
    is_restored: bool = False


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


@schemas_timed()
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
            added.append(Copy(row, owner.manage_key))
            pairs.append((row, saved))
        store_imported(pairs, within=limits.admit(viewer, math.ceil(len(pairs) / TRACES_PER_REQUEST)))
    return Imported(added, contents.warnings)


def import_whole_zip(operator: Viewer, file: IO[bytes], sharing: Data) -> Imported:
    """For the command: a ZIP file of any size, which is read a trace or a study at a time."""
    bundle = bundle_zip.Bundle(file, settings.HEATMAP_MAX_IMPORT_BYTES, is_bounded=False)
    return _restore(operator, bundle, parse_sharing(operator, sharing), "visibility" in sharing)


def _restore(viewer: Viewer, bundle: bundle_zip.Bundle, chosen: Sharing, is_chosen: bool) -> Imported:
    """A visibility that was chosen is the widest that anything gets.

    Each thing is read and saved in its turn, so that memory stays small and no long transaction holds up the
    site. If the file is then refused, what was saved is deleted again.
    """
    if not is_chosen and viewer.may_publish:
        chosen = replace(chosen, visibility=Visibility.PUBLIC)
    copies, found = Copies(viewer, chosen, bundle), {kind: kind.find_in(bundle) for kind in KINDS}
    if not (count := sum(map(len, found.values()))):
        raise BadFile(
            "The ZIP file holds no trace, study or collection. If it is a workbook, save it as CSV."
        )
    bundle.count(count, MAX_TRACES, "traces, studies and collections")
    # It stays counted if the file is then refused, since the work has been done.
    with limits.admit(viewer, math.ceil(count / TRACES_PER_REQUEST)):
        pass
    try:
        for kind in sorted(KINDS, key=lambda kind: kind.restore_rank):
            kind.restore(copies, found[kind])
        if not copies.made:
            raise BadFile(" ".join(["Nothing could be restored.", *copies.warnings[:5]]))
    except BaseException:
        for copy in reversed(copies.made):
            kind_of(type(copy.row)).remove(copy.row)
        raise
    copies.finish()
    if not viewer.may_publish and any(copy.was_public for copy in copies.made):
        copies.warnings.append("Only accounts may publish here, so what was public is no longer.")
    warnings = list(dict.fromkeys(copies.warnings))
    if len(warnings) > MOST_WARNINGS:
        warnings[MOST_WARNINGS:] = [f"There are {len(warnings) - MOST_WARNINGS} more warnings."]
    by_kind = [copy for kind in KINDS for copy in copies.made if isinstance(copy.row, kind.model)]
    return Imported(by_kind, warnings, is_restored=True)
