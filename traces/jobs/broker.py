"""Wake-up messages through the broker. They only shorten the wait for a look at the queue."""

import hashlib
import logging

from celery import current_app

from traces.conf import added_aliases, site_catalog

logger = logging.getLogger(__name__)

TASK_NAME = "traces.work"


def queue_name(alias: str) -> str:
    if alias in added_aliases():
        return added_queue_name(site_catalog().is_behind_server(alias))
    # An alias may hold characters that a broker, or a file name, does not take.
    return f"heatmap-{hashlib.sha256(alias.encode()).hexdigest()[:16]}"


def added_queue_name(is_behind_server: bool) -> str:
    """Added models share a queue, so that a worker already listens for those that come after it starts."""
    return "heatmap-added-servers" if is_behind_server else "heatmap-added"


def wake_worker(alias: str) -> None:
    try:
        current_app.send_task(TASK_NAME, queue=queue_name(alias), ignore_result=True)
    except Exception as error:
        # Each transport has errors of its own, and none matters: an idle worker also polls the table.
        logger.warning("broker unreachable", extra={"model": alias, "error": type(error).__name__})
