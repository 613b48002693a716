"""Make one trace on a server, as the same events that the engine gives."""

import dataclasses
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import closing, suppress

from msgspec.structs import replace

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError
from inference.format.readers.response import ParsedResponse
from inference.format.trace import Choice, Token
from inference.requests import Decoded, Event, Finished, Request, Started, Stepped
from inference.servers.exchange import exchange
from inference.servers.protocol import Protocol, Start
from inference.servers.supported_params import connect
from inference.servers.transcript import Transcript

DEFAULT_SILENCE_SECONDS = 120
SCHEMA_DROPPED = (
    "A server cannot take up a schema in the middle of an answer, so the new tokens did not follow one. "
    "To keep it, look inside with a local model and branch there."
)


def run(
    entry: CatalogEntry,
    request: Request,
    *,
    silence_seconds: float = DEFAULT_SILENCE_SECONDS,
    is_stopped: Callable[[], bool] = lambda: False,
) -> Generator[Event, None, None]:
    """`request` has been through `fit`. Before a failure is raised, `Decoded` gives the steps so far."""
    protocol = connect(entry, silence_seconds)
    transcript = Transcript(entry, request, protocol.connection)
    try:
        yield from _follow(protocol, request, transcript, is_stopped)
        trace = transcript.trace()
    except HeatmapError:
        if not transcript.is_empty:
            with suppress(HeatmapError):
                yield Decoded(0, transcript.trace(), stopped=False)
        raise
    yield Decoded(0, trace, stopped=not transcript.is_complete)
    if transcript.is_complete:
        yield Finished(0, trace)


def _follow(
    protocol: Protocol, request: Request, transcript: Transcript, is_stopped: Callable[[], bool]
) -> Iterator[Event]:
    pieces = exchange(protocol.connection, _answer(protocol, request), is_stopped)
    with closing(pieces):
        for piece in pieces:
            if isinstance(piece, Start):
                steps = transcript.begin(piece)
                yield Started(0, replace(transcript.trace(), steps=[]))
            else:
                steps = transcript.add(piece)
            yield from (Stepped(0, step) for step in steps)
            if transcript.is_complete:
                transcript.check_ending()
                return
    if not is_stopped():
        raise protocol.connection.cut_short()


async def _answer(protocol: Protocol, request: Request) -> AsyncIterator[Start | ParsedResponse]:
    """The start, and then the pieces of the answer."""
    start, params = Start(request.params), request.params
    if request.reported is not None:
        kept = request.reported
        start.prompt, start.given, start.candidates = kept.prompt_tokens, kept.steps, kept.candidates
    elif params.continuation is not None:
        start.given = [Token(None, params.continuation, params.continuation, forced=True)]
        start.candidates = [Choice()]
    if start.given and params.response_format and not params.is_scoring:
        start.params = dataclasses.replace(params, response_format=None)
        start.warnings.append(SCHEMA_DROPPED)
    if not start.prompt:
        await protocol.read_prompt(start)
    if protocol.takes_ids:
        await _give_ids(protocol, start)
    yield start
    if params.is_scoring:
        yield await protocol.score(start)
    elif start.tokens_left > 0:
        async for piece in protocol.stream(start):
            yield piece


async def _give_ids(protocol: Protocol, start: Start) -> None:
    given = list(zip(start.given, start.candidates, strict=True))
    start.given, start.candidates = [], []
    for step, choice in given:
        tokens = [step] if step.token_id is not None else await _split(protocol, step)
        start.given += tokens
        start.candidates += [choice] + [Choice()] * (len(tokens) - 1)


async def _split(protocol: Protocol, step: Token) -> list[Token]:
    """A step that is known by its text alone, as the server's tokens. Its numbers hold only if it is one."""
    tokens = await protocol.spell(step.text)
    if len(tokens) == 1:
        return [replace(step, token_id=tokens[0].token_id)]
    return [replace(token, forced=step.forced, special=False) for token in tokens]
