"""The cache of answers about traces. Only those that a worker can compute again are ever evicted."""

import hashlib
import logging
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import Count, Max, QuerySet, Sum
from django.db.models.functions import Length
from django.utils import timezone

from inference.fields import query_string
from inference.format.parts import FORMAT_VERSION, pack, unpack, unpacked_size
from inference.format.trace import Info
from inference.questions import ENTRIES, OutcomesQuestion, Question
from inference.requests import NO_CACHE, CacheScope, Sample
from traces import storage
from traces.jobs import answers
from traces.jobs.answers import Pending, Ready
from traces.models import Answer, Job, TraceRow

# A few at a time, so that no deletion holds up the site.
DELETE_BATCH = 20
logger = logging.getLogger(__name__)

# Evicting a little more than is needed spares the next questions the search.
SHARE_AFTER_EVICTION = 0.9


class StoredAnswer(NamedTuple):
    id: int
    size: int
    trace_ids: list[str]


def ask(
    row: TraceRow,
    question: Question,
    *,
    client: str,
    second: TraceRow | None = None,
    admit: Callable[[], None] = lambda: None,
    wait: float = 0,
    scope: CacheScope = NO_CACHE,
    is_served: bool = False,
) -> Ready | Pending:
    """See `traces.jobs.answers.ask`. An answer that `is_served` is never evicted."""
    return answers.ask(
        "question",
        Answer.objects.filter(trace=row, key=_key(question, second)).defer("question", "paid_samples"),
        question.answer_type,
        lambda: (_new_answer(row, question, second, is_served=is_served), question),
        client=client,
        admit=admit,
        wait=wait,
        scope=scope,
    )


def abandon(row: TraceRow, question: Question, *, client: str, second: TraceRow | None = None) -> None:
    """Drop a question's job, if it is unfinished and this client started it. Paid samples stay."""
    with transaction.atomic():
        own = Job.objects.filter(client=client, answer__trace=row, answer__key=_key(question, second))
        # The job is locked first, as the worker does, so that the two cannot deadlock.
        if job := own.select_for_update(of=["self"]).first():
            Answer.objects.filter(job=job, paid_samples=None).delete()
            Answer.objects.filter(job=job).update(stage="", expires_at=timezone.now())
            job.delete()


def paid_samples(row: TraceRow, question: Question) -> dict[int, Sample]:
    """Those that a server has given for this question, by cell, if it has no answer yet."""
    asked = row.answers.filter(key=_key(question, None))
    packed = asked.values_list("paid_samples", flat=True).first()
    return msgspec.json.decode(bytes(packed), type=dict[int, Sample]) if packed else {}


def cached_answers(
    row: TraceRow, max_bytes: float = math.inf, max_count: int | None = None
) -> list[tuple[Question, Ready]]:
    """The answers to export with a trace, smallest first, as many as fit in `max_bytes` when unpacked.

    None is unpacked, and they are read one at a time, so those left out take no memory.
    """
    found: list[tuple[Question, Ready]] = []
    ready = row.answers.filter(second_trace=None, blob__isnull=False)
    for pk, packed_size in ready.order_by(Length("blob"), "pk").values_list("pk", Length("blob")):
        if packed_size > max_bytes or len(found) == max_count:
            break
        if (answer := ready.filter(pk=pk).first()) is None:
            continue
        question, blob = unpack(bytes(answer.question), Question, answer.version), bytes(answer.blob or b"")
        if ENTRIES[type(question)].exported and (size := unpacked_size(blob)) <= max_bytes:
            max_bytes -= size
            found.append((question, Ready(blob, question.answer_type, answer.version)))
    return found


def cache_answer(row: TraceRow, question: Question, blob: bytes) -> None:
    """Store an answer that was computed elsewhere and came in an archive."""
    answer = _new_answer(row, question, None, is_imported=True, blob=blob, version=FORMAT_VERSION)
    Answer.objects.bulk_create([answer], ignore_conflicts=True)


def computed_answers() -> list[StoredAnswer]:
    """Those that a worker here computed, newest first."""
    rows = (
        _ready()
        .filter(is_imported=False, is_served=False)
        .order_by("-pk")
        .values_list("pk", Length("blob"), "trace", "second_trace")
    )
    return [StoredAnswer(pk, size, list(filter(None, trace_ids))) for pk, size, *trace_ids in rows]


def computed_answer_bytes() -> int:
    return _total_bytes(_ready().filter(is_imported=False, is_served=False))


def imported_answer_bytes(rows: QuerySet[TraceRow]) -> int:
    """Of these traces' answers that came in archives. A server's are left out: any reader may ask for one."""
    return _total_bytes(_ready().filter(trace__in=rows, is_imported=True))


def answers_version(row: TraceRow) -> tuple[object, ...]:
    """A value that changes whenever the trace gains or loses a cached answer."""
    return tuple(_ready().filter(trace=row).aggregate(Count("pk"), Max("pk")).values())


def forget_answers(ids: Sequence[int]) -> None:
    for start in range(0, len(ids), DELETE_BATCH):
        # Without `only`, Django would load each blob to delete it.
        Answer.objects.filter(pk__in=ids[start : start + DELETE_BATCH]).only("pk").delete()


def _new_answer(row: TraceRow, question: Question, second: TraceRow | None, **columns: object) -> Answer:
    packed, key = pack(question, Question), _key(question, second)
    return Answer(trace=row, second_trace=second, question=packed, key=key, **columns)


def _key(question: Question, second: TraceRow | None) -> str:
    # Outcomes hold a whole request, which gains fields with releases, and a server's cannot be made again.
    asked = query_string(question.to_query()) if isinstance(question, OutcomesQuestion) else question
    return hashlib.sha256(msgspec.json.encode([asked, second and second.pk])).hexdigest()


def _ready() -> QuerySet[Answer]:
    return Answer.objects.filter(trace__isnull=False, blob__isnull=False)


def _total_bytes(answers: QuerySet[Answer]) -> int:
    return answers.aggregate(size=Sum(Length("blob")))["size"] or 0


def evict_answers(cannot_rerun: Callable[[Info], str | None]) -> None:
    """Past HEATMAP_KEPT_ANSWERS_MB, delete the oldest answers whose models this site still has."""
    bound = settings.HEATMAP_KEPT_ANSWERS_MB * 2**20
    if not bound or computed_answer_bytes() <= bound:
        return

    @cache
    def is_replayable(trace_id: str) -> bool:
        info = storage.load_part(TraceRow(pk=trace_id), "info")
        return info is not None and cannot_rerun(info) is None

    room, evicted = bound * SHARE_AFTER_EVICTION, []
    for answer in computed_answers():
        if all(map(is_replayable, answer.trace_ids)) and (room := room - answer.size) < 0:
            evicted.append(answer.id)
    if evicted:
        forget_answers(evicted)
        logger.info("answers evicted", extra={"count": len(evicted)})
