"""The bound on kept answers. Only those that a worker can compute again are ever deleted."""

import logging
from functools import cache

from django.conf import settings

from traces import queue, storage
from traces.models import TraceRow
from traces.services.replaying import cannot_rerun

logger = logging.getLogger(__name__)

# Evicting a little more than is needed spares the next questions the search.
KEPT_SHARE = 0.9


def evict_answers() -> None:
    """Past HEATMAP_KEPT_ANSWERS_MB, delete the oldest answers whose models this site still has."""
    bound = settings.HEATMAP_KEPT_ANSWERS_MB * 2**20
    if not bound or queue.computed_answer_bytes() <= bound:
        return

    @cache
    def is_replayable(trace_id: str) -> bool:
        info = storage.load_part(TraceRow(pk=trace_id), "info")
        return info is not None and cannot_rerun(info) is None

    room, evicted = bound * KEPT_SHARE, []
    for answer in queue.computed_answers():
        if all(map(is_replayable, answer.trace_ids)) and (room := room - answer.size) < 0:
            evicted.append(answer.id)
    if evicted:
        queue.forget_answers(evicted)
        logger.info("answers evicted", extra={"count": len(evicted)})
