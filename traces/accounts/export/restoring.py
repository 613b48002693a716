"""Restoring a ZIP file: all of it, or nothing.

Each thing is read and saved in its turn, so that memory stays small and no long transaction holds up the
site. If the file is then refused, what was saved is deleted again.
"""

import math

from inference.format.readers.bundle_zip import Bundle
from inference.format.readers.limits import MAX_TRACES, BadFile
from traces.access import limits
from traces.access.sharing import Sharing
from traces.access.viewers import Viewer
from traces.accounts.export.collections import restore_collections
from traces.accounts.export.copies import Copies
from traces.accounts.export.studies import restore_study
from traces.accounts.export.traces import listed_traces, restore_traces
from traces.jobs import queue
from traces.models import Study, TraceRow
from traces.studies.queue import remove_study
from traces.trace.imports import TRACES_PER_REQUEST

MOST_WARNINGS = 100


def restore(viewer: Viewer, bundle: Bundle, chosen: Sharing) -> Copies:
    copies, traces = Copies(viewer, chosen, bundle), listed_traces(bundle)
    studies, collections = bundle.names(r"study-\w+\.json"), bundle.names(r"collection-\w+\.json")
    if not (count := len(traces) + len(studies) + len(collections)):
        raise BadFile(
            "The ZIP file holds no trace, study or collection. If it is a workbook, save it as CSV."
        )
    bundle.count(count, MAX_TRACES, "traces, studies and collections")
    # It stays counted if the file is then refused, since the work has been done.
    with limits.admit(viewer, math.ceil(count / TRACES_PER_REQUEST)):
        pass
    try:
        # A trace may be a study's row, and a collection's items are both.
        for name in studies:
            restore_study(copies, name)
        restore_traces(copies, traces)
        restore_collections(copies, collections)
        if not copies.made:
            raise BadFile(" ".join(["Nothing could be restored.", *copies.warnings[:5]]))
    except BaseException:
        _delete(copies)
        raise
    if not viewer.may_publish and any(copy.was_public for copy in copies.made):
        copies.warnings.append("Only accounts may publish here, so what was public is no longer.")
    warnings = copies.warnings = list(dict.fromkeys(copies.warnings))
    if len(warnings) > MOST_WARNINGS:
        warnings[MOST_WARNINGS:] = [f"There are {len(warnings) - MOST_WARNINGS} more warnings."]
    return copies


def _delete(copies: Copies) -> None:
    for row in (copy.row for copy in reversed(copies.made)):
        if isinstance(row, TraceRow):
            queue.remove(row)
        elif isinstance(row, Study):
            remove_study(row)
        else:
            row.delete()
