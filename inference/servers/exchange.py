"""Run requests to a server from code that is not asynchronous, and stay able to leave at any time."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import suppress
from typing import TypeVar

from inference.servers.connection import Connection

POLL_SECONDS = 0.05
CLOSING_SECONDS = 2

T = TypeVar("T")


def exchange(
    connection: Connection, results: AsyncIterator[T], is_stopped: Callable[[], bool]
) -> Generator[T, None, None]:
    """Each of `results`, until they end or `is_stopped` holds.

    They are made in an event loop of their own, so that closing this closes even a silent connection.
    """
    # The results, then an error or None.
    arrived: queue.SimpleQueue[T | Exception | None] = queue.SimpleQueue()

    async def collect() -> None:
        try:
            async with connection:
                async for result in results:
                    arrived.put(result)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    loop = asyncio.new_event_loop()
    task = loop.create_task(collect())

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    thread = threading.Thread(target=serve, name="server", daemon=True)
    thread.start()
    try:
        while not is_stopped():
            try:
                result = arrived.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(result, Exception):
                raise result
            if result is None:
                return
            yield result
    finally:
        # The loop is closed already if the results have ended.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(task.cancel)
        thread.join(CLOSING_SECONDS)
