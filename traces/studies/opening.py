"""Opening a study's row as a whole trace, which is made on demand."""

from dataclasses import dataclass, replace

from django.db import transaction

from inference.errors import InvalidInput
from inference.fields import Choice, Data, Field, Text, by_name, refuse_unknown
from inference.params import Params
from inference.plan import with_seed
from inference.requests import Request
from inference.studies.definition import Filled
from inference.studies.rows import Row
from inference.studies.served import params_to_send
from traces.access import limits
from traces.access.lookup import is_closed
from traces.access.ownership import owned_by
from traces.access.sharing import parse_sharing
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.errors import NotFound
from traces.models import Status, Study, StudyTrace, TraceRow, Visibility
from traces.studies.describe import definition_of, get_study
from traces.studies.results import cells_at, row_at
from traces.studies.submit import local_spec
from traces.trace.submit import check_request, enqueue

OPEN_INPUT = by_name(
    Field("label", Text("The label to score. Left out, the expected one, or else the predicted one."), None)
)
# A server cannot score a label, so its trace shows the start of what it says.
SERVED_TOKENS = 8
TITLE_CHARACTERS = 120


@dataclass(frozen=True)
class Opened:
    """There is no new key for a trace that was opened before, or that the study's own key manages."""

    row: TraceRow
    manage_key: str | None = None


def open_row(viewer: Viewer, study: Study, case: int, variant: int, data: Data) -> Opened:
    """The trace is the viewer's, and never more open than the study. Asking again gives the same one."""
    refuse_unknown(data, OPEN_INPUT)
    definition = definition_of(study)
    cells = cells_at(study, case) if case < study.case_count and variant < study.variant_count else None
    if cells is None:
        sizes = f"{study.case_count:,} cases and {study.variant_count} variants, each counted from 0"
        raise NotFound(f"There is no such row: this study has {sizes}.")
    filled, row = definition.fill(variant, cells, case), row_at(study, case, variant) or Row(case, variant)
    label = _label(filled, row, data)
    place = {"study": study, "case": case, "variant": variant, "label": label}
    made = TraceRow.objects.filter(pk__in=StudyTrace.objects.filter(**place).values("trace"))
    if earlier := made.filter(owned_by(viewer)).exclude(status__in=[Status.FAILED, Status.CANCELLED]).first():
        return Opened(earlier)

    limits.require_may_run(viewer)
    limits.admit_text(viewer, *cells)
    request = Request(with_seed(_params(filled, row, label)), revision=definition.variants[variant].revision)
    check_request(request, local_spec(str(request.params.model)))
    opening = study.title[:TITLE_CHARACTERS].rstrip(": ")
    title = f"{opening}: case {case + 1}, {definition.variants[variant].name}"[:200]
    sharing = parse_sharing(viewer, {"title": title})
    with transaction.atomic():
        (created,) = enqueue(viewer, [request], sharing)
        # Locked and read again, so that it is neither deleted nor closed unnoticed before the trace is saved.
        Study.objects.select_for_update().filter(pk=study.pk).exists()
        study = get_study(viewer, study.pk)
        StudyTrace.objects.create(trace=created.row, **place)
        if not viewer.owns(study):
            return Opened(created.row, created.manage_key)
        TraceRow.objects.filter(pk=created.row.pk).update(
            **{name: getattr(study, name) for name in ("owner_id", "browser_hash", "manage_key_hash")},
            visibility=Visibility.PRIVATE if is_closed(study) else Visibility.UNLISTED,
        )
        return Opened(created.row)


def _label(filled: Filled, row: Row, data: Data) -> str:
    if (label := OPEN_INPUT["label"].read(data)) is None:
        return (filled.expected or row.predicted or next(iter(filled.labels))) if filled.labels else ""
    if not filled.labels:
        raise InvalidInput.of("label", "This study has no labels, so leave label out.")
    chosen: str = Choice(choices=tuple(filled.labels)).parse("label", label)
    return chosen


def _params(filled: Filled, row: Row, label: str) -> Params:
    entry = site_catalog().get(filled.params.model)
    if not label:
        return filled.params
    if entry.server is not None:
        return replace(params_to_send(filled, entry), max_new_tokens=SERVED_TOKENS)
    return replace(filled.params, continuation=(row.spellings or {}).get(label, filled.labels[label][0]))
