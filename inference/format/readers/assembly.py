"""From a parsed response to a trace. What the server did not say stays unknown."""

import math
import re
from collections.abc import Iterator
from copy import copy
from functools import cache

from msgspec.structs import replace

from inference.format.dictation import Allowance, with_dictation
from inference.format.readers.alignment import LOST, Alignment, align, running_texts
from inference.format.readers.consistency import check_trace
from inference.format.readers.invalid_logprobs import (
    clear_invalid_logprobs,
    drop_repeats,
    is_same_token,
    lists_extra_tokens,
)
from inference.format.readers.limits import MAX_CANDIDATES, MAX_NAME_LENGTH
from inference.format.readers.prompts import is_unknown, separate_prompt
from inference.format.readers.response import Entry, ParsedResponse
from inference.format.readers.spelling import (
    Spelling,
    is_marker,
    likely_spellings,
    listed_piece,
    piece_of,
    token_bytes,
)
from inference.format.trace import Choice, Distribution, Info, ModelRef, Piece, Token, Trace

_ID_LABEL = re.compile(r"token_id:([0-9]{1,15})")
_NOTHING = Choice()
# Empty lists take more memory than the rest of a token, so they are shared.
_NO_CANDIDATES = Distribution([], [], [])
ENDINGS: dict[str | None, str] = {
    "tool_calls": "The answer ended in a tool call. The server may have left the call's own tokens out.",
    "content_filter": "The server's content filter cut the answer short.",
    "abort": "The request was aborted before the answer was complete.",
    "error": "The server ended the answer with an error, so it is not complete.",
}
NOT_JOINED = "The tokens do not join to the response's own text. They are shown as the server listed them."


def assemble(parsed: ParsedResponse, allowance: Allowance | None = None) -> Trace | None:
    """None if none of its numbers is a log-probability at all. It uses up its steps' alternatives."""
    separate_prompt(parsed)
    entries = parsed.prompt_entries + parsed.entries
    for entry in _with_alternatives(entries):
        if entry.token.startswith("token_id:") and (label := _ID_LABEL.fullmatch(entry.token)):
            entry.id = int(label[1])
    if not clear_invalid_logprobs(parsed):
        return None
    stated_text = "".join(parsed.text)
    request = parsed.request = parsed.request.before(stated_text)
    spelling, fit, is_whole = _best_fit(parsed, entries, stated_text)
    if is_whole and fit.covered and fit.absent and drop_repeats(parsed, fit):
        spelling, fit, is_whole = _best_fit(parsed, entries, stated_text)
    prompt_fit = align(_pieces(parsed.prompt_entries, spelling), request.prompt or "")
    usual_length = _usual_length(entries) if parsed.appends_chosen or _lengths_vary(entries) else None
    is_cut = any(len(entry.top_logprobs) > MAX_CANDIDATES for entry in parsed.entries if entry.top_logprobs)
    # The choices of one response may share the prompt's entries.
    prompt_entries = list(map(copy, parsed.prompt_entries))
    prompt_tokens, prompt_choices = _columns(prompt_entries, prompt_fit, spelling, usual_length)
    steps, step_choices = _columns(parsed.entries, fit, spelling, usual_length)
    choices = prompt_choices + step_choices
    has_only_ids = not is_whole and any(_ID_LABEL.fullmatch(token.token) for token in steps)
    is_prompt_spelled = not any(map(is_unknown, parsed.prompt_entries[1:])) and not any(
        _ID_LABEL.fullmatch(token.token) for token in prompt_tokens
    )
    warnings = _warnings(parsed, steps, fit, is_whole, has_only_ids, is_cut)
    info = Info(
        model=ModelRef(repository=(parsed.model or request.model or "")[:MAX_NAME_LENGTH] or None),
        basis="reported",
        reported=request.settings,
        source=parsed.source,
        prompt=request.prompt or (plain_text(prompt_tokens) if is_prompt_spelled else "") or None,
        text=stated_text if has_only_ids else plain_text(steps),
        finish_reason=parsed.finish_reason,
        tool_calls=parsed.tool_calls,
        reasoning_steps=reasoning_steps(steps, "".join(parsed.reasoning)),
        generated_at=parsed.created,
        warnings=list(dict.fromkeys([*parsed.warnings, *warnings])),
    )
    trace = Trace(info, prompt_tokens, steps, choices if any(choice.reported for choice in choices) else None)
    check_trace(trace)
    return with_dictation(trace, request.settings.response_format if request.settings else None, allowance)


def plain_text(tokens: list[Token]) -> str:
    return "".join(token.text for token in tokens if not token.special)


def reasoning_steps(steps: list[Token], reasoning: str) -> int:
    """How many of the first steps spell the reasoning. 0 if the logprobs do not cover it."""
    reached = 0
    for count, step in enumerate(steps if reasoning else (), start=1):
        if not reasoning.startswith(step.text[: len(reasoning) - reached], reached):
            return 0
        reached += len(step.text)
        if reached >= len(reasoning):
            return count
    return 0


def _with_alternatives(entries: list[Entry]) -> Iterator[Entry]:
    for entry in entries:
        yield entry
        yield from entry.top_logprobs or ()


def _pieces(entries: list[Entry], spelling: Spelling) -> list[bytes]:
    return [token_bytes(entry.token, entry.bytes, spelling) for entry in entries]


def _best_fit(
    parsed: ParsedResponse, entries: list[Entry], stated_text: str
) -> tuple[Spelling, Alignment, bool]:
    """The spelling under which the tokens join to the response's text, and whether they wholly do."""
    # The logprobs may or may not cover the reasoning, and the text may repeat the prompt or a prefill.
    echo = parsed.request.prefill or "".join(entry.token for entry in parsed.prompt_entries)
    texts = dict.fromkeys(["".join(parsed.reasoning) + stated_text, stated_text.removeprefix(echo)])
    tried = []
    for spelling in likely_spellings(entry.token for entry in _with_alternatives(entries)):
        pieces = _pieces(parsed.entries, spelling)
        for text in texts:
            fit = align(pieces, text)
            if not text[fit.covered :].strip(f" \n{LOST}"):
                return spelling, fit, True
            tried.append((spelling, fit, False))
    return max(tried, key=lambda attempt: attempt[1].covered)


def _columns(
    entries: list[Entry], fit: Alignment, spelling: Spelling, usual_length: int | None
) -> tuple[list[Token], list[Choice]]:
    """Each entry's alternatives are dropped once they are read, so that memory never holds them twice."""
    tokens, choices = [], []
    for index, (entry, text) in enumerate(zip(entries, running_texts(fit.pieces), strict=True)):
        raw = fit.pieces[index]
        piece = Piece(entry.token) if index in fit.unsure or raw == entry.token.encode() else piece_of(raw)
        listed, place = _alternatives(entry, usual_length) if entry.top_logprobs else ([], None)
        rank, entry.top_logprobs = entry.rank, None
        if rank is None and place is not None:
            rank = 1 + [other.logprob for other in listed].index(listed[place].logprob)
        token = Token(
            token_id=entry.id,
            token=piece.token,
            text=piece.token if text == piece.token else text,
            logprob=entry.logprob,
            rank=rank,
            top_logprob=listed[0].logprob if listed else None,
            bytes=piece.bytes,
            special=entry.special or (index in fit.absent and fit.covered > 0 and is_marker(piece.token)),
        )
        tokens.append(token)
        prob = None if entry.logprob is None else math.exp(entry.logprob)
        if not listed:
            alone = replace(_NO_CANDIDATES, selected_prob=prob, selected_rank=rank)
            choices.append(_NOTHING if prob is None else Choice(reported=alone))
            continue
        pieces = [listed_piece(other.token, other.bytes, spelling) for other in listed]
        if place is not None and LOST in pieces[place].token and pieces[place].bytes is None:
            pieces[place] = piece
        del listed[MAX_CANDIDATES:], pieces[MAX_CANDIDATES:]
        ids = [other.id for other in listed]
        distribution = Distribution(
            token_ids=ids if ids.count(None) < len(ids) else _unknown_ids(len(ids)),
            tokens=[other.token for other in pieces],
            probs=[math.exp(other.logprob or 0) for other in listed],
            selected_prob=prob,
            selected_rank=rank,
            bytes={at: other.bytes for at, other in enumerate(pieces) if other.bytes} or _NO_CANDIDATES.bytes,
        )
        choices.append(Choice(reported=distribution))
    return tokens, choices


@cache
def _unknown_ids(count: int) -> list[int | None]:
    return [None] * count


def _ranked(entry: Entry) -> tuple[list[Entry], int | None]:
    """The alternatives, likeliest first, and the chosen token's place among them."""
    if not entry.top_logprobs:
        return [], None
    listed = sorted(entry.top_logprobs, key=lambda other: -(other.logprob or 0))
    places = [place for place, other in enumerate(listed) if is_same_token(entry, other)]
    if entry.logprob is None or not places:
        return listed, None
    if len(places) == 1:
        return listed, places[0]
    return listed, min(places, key=lambda place: abs((listed[place].logprob or 0) - (entry.logprob or 0)))


def _lengths_vary(entries: list[Entry]) -> bool:
    return len({len(entry.top_logprobs) for entry in entries if entry.top_logprobs}) > 1


def _usual_length(entries: list[Entry]) -> int:
    """How many alternatives were asked for, judged by the lists that cannot have had a token appended."""
    lists = map(_ranked, entries)
    return max((len(listed) for listed, place in lists if place != len(listed) - 1), default=0)


def _alternatives(entry: Entry, usual_length: int | None) -> tuple[list[Entry], int | None]:
    """As `_ranked`, less a chosen token that may be there only because it was chosen: its rank is unknown.

    vLLM puts that token first and cuts the list; others add it to a full one.
    """
    listed, place = _ranked(entry)
    if place != len(listed) - 1:
        return listed, place
    if entry.rank is not None:
        is_added = entry.rank > len(listed)
    else:
        is_first = listed[-1] is (entry.top_logprobs or listed)[0]
        is_extra = usual_length is not None and len(listed) > usual_length
        probs = [math.exp(other.logprob or 0) for other in listed]
        leaves_room_for_likelier = 1 - sum(probs) > probs[-1]
        is_added = (is_first or is_extra) and leaves_room_for_likelier
    return (listed[:-1], None) if is_added else (listed, place)


def _lacks_only_a_fence(text: str, steps: list[Token]) -> bool:
    """Under a schema, llama.cpp lists the tokens of a code fence, and leaves it out of the text."""
    written = "".join(step.text for step in steps if not step.special).strip()
    inside = written.removeprefix("```").removeprefix("json").removesuffix("```").strip()
    return written.startswith("```") and inside == text.strip()


def _warnings(
    parsed: ParsedResponse,
    steps: list[Token],
    fit: Alignment,
    is_whole: bool,
    has_only_ids: bool,
    is_cut: bool,
) -> Iterator[str]:
    stated_count = parsed.token_count or 0
    yield from parsed.request.warnings
    if not parsed.is_last:
        yield "Nothing marks the end of the response, so its last tokens may be missing."
    if parsed.finish_reason in ENDINGS:
        yield ENDINGS[parsed.finish_reason]
    temperature = parsed.request.settings and parsed.request.settings.temperature
    if parsed.source == "SGLang" and temperature not in (None, 0, 1):
        yield f"By default, SGLang's probabilities are taken after the temperature, here {temperature}."
    if has_only_ids:
        yield "The response gives token ids without their text, so the tokens are shown as ids."
    elif not is_whole or (fit.covered and not any(parsed.reasoning) and lists_extra_tokens(parsed, fit)):
        if not _lacks_only_a_fence("".join(parsed.text), steps):
            yield NOT_JOINED
    elif 0 < stated_count < sum(not is_marker(token.token) and bool(token.token) for token in steps):
        yield f"The response lists {len(steps)} tokens, but its usage says {stated_count}."
    if is_cut:
        yield f"Only the {MAX_CANDIDATES:,} likeliest candidates for each token were kept."
    if unknown := sum(token.logprob is None for token in steps):
        yield f"The response has no measured log-probability for {unknown} of its {len(steps)} tokens."
