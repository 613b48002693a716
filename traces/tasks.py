"""The Celery task, and the worker's loop around it.

A job is a row in the database, so the task carries nothing: it wakes the worker to look at the queue.
"""

import signal
import threading
import time
from collections.abc import Callable, Collection

from celery import current_app, shared_task
from django.db import connection

from traces.access.quota import expire_anonymous
from traces.gallery.examples.seed import add_waiting_examples
from traces.jobs.broker import TASK_NAME, added_queue_name, queue_name
from traces.jobs.runner import Runner, ServerRunner
from traces.jobs.watchdog import Watchdog

# How often an idle worker looks at the queue unprompted, as it must while the broker is down.
IDLE_POLL_SECONDS = 1
STOP_POLL_SECONDS = 0.1

_woken, _is_idle = threading.Event(), threading.Event()


@shared_task(name=TASK_NAME)
def wake() -> None:
    # While the model runs, further messages are left to idle workers.
    _is_idle.wait()
    _is_idle.clear()
    _woken.set()
    # Nor is the broker polled meanwhile, which would interrupt the model's threads.
    _is_idle.wait()


def work(runner: Runner, *, serves_added: bool) -> None:
    """Run jobs until a signal says to stop. The watchdog and Celery each have a thread beside this one."""
    watchdog = Watchdog(runner, chores=lambda: _do_chores(runner.heartbeat.serves))
    runner.should_stop = lambda: watchdog.is_draining
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: watchdog.drain())
    watchdog.start()
    queues = set(map(queue_name, runner.heartbeat.serves))
    if serves_added:
        queues.add(added_queue_name(isinstance(runner, ServerRunner)))
    threading.Thread(target=_listen, args=[queues], name="listener", daemon=True).start()
    try:
        runner.prepare()
        while not runner.should_stop():
            connection.close_if_unusable_or_obsolete()
            runner.run_waiting_jobs()
            _wait_for_work(runner.should_stop)
        runner.join()
    finally:
        watchdog.finish()


def _do_chores(serves: Collection[str]) -> None:
    """The features' periodic work, which the watchdog does with each heartbeat."""
    expire_anonymous()
    add_waiting_examples(serves)


def _listen(queues: Collection[str]) -> None:
    current_app.WorkController(
        pool_cls="solo",
        concurrency=1,
        queues=sorted(queues),
        without_heartbeat=True,
        without_gossip=True,
        without_mingle=True,
    ).start()


def _wait_for_work(should_stop: Callable[[], bool]) -> None:
    _is_idle.set()
    deadline = time.monotonic() + IDLE_POLL_SECONDS
    while not should_stop() and time.monotonic() < deadline and not _woken.wait(STOP_POLL_SECONDS):
        pass
    _is_idle.clear()
    _woken.clear()
