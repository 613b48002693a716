"""Finish a trace whose worker stopped during a server's stream. The steps that were shown stay."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from msgspec.structs import replace

from inference.catalog import CatalogEntry
from inference.format.readers.assembly import plain_text
from inference.format.trace import Choice, Token, Trace
from inference.requests import Decoded, Event, Finished, Reported, Request, Started, Stepped
from inference.servers.connection import ServerFailed
from inference.servers.deriving import ends_inside_character
from inference.servers.supported_params import protocol_of, server_name

Run = Callable[[Request], Generator[Event, None, None]]

RESUMED = (
    "The worker stopped after {count} steps, and the server then went on from them. "
    "Some of them have no candidates, and the seed alone will not give this text again."
)


def resume(
    entry: CatalogEntry, request: Request, shown: list[Token], run: Run
) -> Generator[Event, None, None]:
    """The request is sent again, since only that gives the shown steps' candidates.

    If the server then draws other tokens, it is asked to go on from the shown ones.
    """
    opening: list[Event] = []
    prompt: list[Token] = []
    repeated = 0
    with closing(run(request)) as events:
        for event in events:
            if isinstance(event, Started):
                opening, prompt = [event, *(Stepped(0, step) for step in shown)], event.trace.prompt_tokens
            elif isinstance(event, Stepped) and _is_same(event.token, shown[repeated]):
                if (repeated := repeated + 1) == len(shown):
                    yield from opening
                    yield from events
                    return
            elif isinstance(event, Stepped | Finished):
                break
        else:
            # It was cancelled, and what is stored stays as it is.
            return
    if not _can_go_on(entry, request, shown):
        message = (
            f"The worker stopped during this answer. {server_name(entry)} then gave another text, and cannot "
            "go on from the steps so far. They are kept; run it again for a whole answer."
        )
        raise ServerFailed(message, code="worker_lost")
    known = request.reported.candidates if request.reported else []
    kept = Reported(prompt, shown, (known + [Choice()] * len(shown))[: len(shown)])
    with closing(run(replace(request, reported=kept))) as events:
        yield from _with_warning(events, RESUMED.format(count=len(shown)))


def _is_same(step: Token, other: Token) -> bool:
    """A stream may not yet know how the parts of a character are spelled, so ids decide if there are any."""
    if step.token_id is not None or other.token_id is not None:
        return step.token_id == other.token_id
    return step.token == other.token


def _can_go_on(entry: CatalogEntry, request: Request, shown: list[Token]) -> bool:
    text = plain_text(shown)
    has_ended = shown[-1].special or any(stop in text for stop in request.params.stop)
    continues = protocol_of(entry).continues and request.params.response_format is None
    return continues and not has_ended and not ends_inside_character(shown)


def _with_warning(events: Iterator[Event], warning: str) -> Iterator[Event]:
    def warned(trace: Trace) -> Trace:
        return replace(trace, info=replace(trace.info, warnings=[warning, *trace.info.warnings]))

    for event in events:
        yield replace(event, trace=warned(event.trace)) if isinstance(event, Decoded | Finished) else event
