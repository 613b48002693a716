"""Make one trace on a server, as the same events that the engine gives."""

import asyncio
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError
from inference.format.readers.draft import Draft
from inference.format.trace import Choice, Token
from inference.requests import Decoded, Event, Finished, Request, Started, Stepped
from inference.servers.connection import Connection
from inference.servers.fitting import protocol_of, subject_of
from inference.servers.protocol import Protocol, Start
from inference.servers.transcript import Transcript

DEFAULT_SILENCE_SECONDS = 120
POLL_SECONDS = 0.05
CLOSING_SECONDS = 2

# What the connection's thread hands over: the start, then pieces, then an error or None.
Delivery = Start | Draft | Exception | None


def run(
    entry: CatalogEntry,
    request: Request,
    *,
    silence_seconds: float = DEFAULT_SILENCE_SECONDS,
    is_stopped: Callable[[], bool] = lambda: False,
) -> Generator[Event, None, None]:
    """`request` has been through `fit`. Before a failure is raised, `Decoded` gives the steps so far."""
    assert entry.server is not None
    connection = Connection(entry.server, subject_of(entry), silence_seconds)
    transcript = Transcript(entry, request, connection)
    try:
        with _deliveries(protocol_of(entry)(connection), request) as deliveries:
            yield from _follow(deliveries, transcript, is_stopped)
        trace = transcript.trace()
    except HeatmapError:
        if transcript.step_count:
            with suppress(HeatmapError):
                yield Decoded(0, transcript.trace(), stopped=False)
        raise
    yield Decoded(0, trace, stopped=not transcript.is_complete)
    if transcript.is_complete:
        yield Finished(0, trace)


def _follow(
    deliveries: "queue.SimpleQueue[Delivery]", transcript: Transcript, is_stopped: Callable[[], bool]
) -> Iterator[Event]:
    while not transcript.is_complete and not is_stopped():
        try:
            delivery = deliveries.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue
        if isinstance(delivery, Start):
            steps = transcript.begin(delivery)
            yield Started(0, replace(transcript.trace(), steps=[]))
        elif isinstance(delivery, Draft):
            steps = transcript.add(delivery)
        else:
            raise delivery or transcript.connection.cut_short()
        yield from (Stepped(0, step) for step in steps)


@contextmanager
def _deliveries(protocol: Protocol, request: Request) -> "Iterator[queue.SimpleQueue[Delivery]]":
    """The exchange runs in an event loop of its own, so that leaving closes even a silent connection."""
    deliveries: queue.SimpleQueue[Delivery] = queue.SimpleQueue()

    async def exchange() -> None:
        try:
            async with protocol.connection:
                await _exchange(protocol, request, deliveries.put)
            deliveries.put(None)
        except Exception as error:
            deliveries.put(error)

    loop = asyncio.new_event_loop()
    task = loop.create_task(exchange())

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    thread = threading.Thread(target=serve, name="server", daemon=True)
    thread.start()
    try:
        yield deliveries
    finally:
        # The loop is closed already if the exchange has ended.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(task.cancel)
        thread.join(CLOSING_SECONDS)


async def _exchange(protocol: Protocol, request: Request, deliver: Callable[[Delivery], None]) -> None:
    start, params = Start(request.params), request.params
    if request.reported is not None:
        kept = request.reported
        start.prompt, start.given, start.candidates = kept.prompt_tokens, kept.steps, kept.candidates
    elif params.continuation is not None:
        start.given = [Token(None, params.continuation, params.continuation, forced=True)]
        start.candidates = [Choice()]
    if protocol.takes_ids and not start.prompt:
        await protocol.read_prompt(start)
    if protocol.takes_ids:
        await _give_ids(protocol, start)
    deliver(start)
    if params.is_scoring:
        deliver(await protocol.score(start))
    elif start.tokens_left > 0:
        async for piece in protocol.stream(start):
            deliver(piece)


async def _give_ids(protocol: Protocol, start: Start) -> None:
    given = list(zip(start.given, start.candidates, strict=True))
    start.given, start.candidates = [], []
    for step, choice in given:
        tokens = [step] if step.token_id is not None else await _split(protocol, step)
        start.given += tokens
        start.candidates += [choice] + [Choice()] * (len(tokens) - 1)


async def _split(protocol: Protocol, step: Token) -> list[Token]:
    """A step that is known by its text alone, as the server's tokens. Its numbers hold only if it is one."""
    tokens = await protocol.tokenize(step.text)
    if "".join(token.text for token in tokens) != step.text:
        # SentencePiece puts a space before a text, so it is read after a line break instead.
        lead = await protocol.tokenize("\n")
        tokens = (await protocol.tokenize(f"\n{step.text}"))[len(lead) :]
    if not tokens or "".join(token.text for token in tokens) != step.text:
        raise protocol.connection.failure("has no tokens that spell the given text exactly", "server_refused")
    if len(tokens) == 1:
        return [replace(step, token_id=tokens[0].token_id)]
    return [replace(token, forced=step.forced, special=False) for token in tokens]
