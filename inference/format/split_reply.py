"""A local chat model's reply, split into reasoning, text and tool calls as OpenAI's API gives them.

`parse_response` in `transformers` needs a `response_template`, which Granite's and SmolLM's tokenizers lack,
and the web process, which splits a reply while it streams, may not import it.
A reply that is still growing gives only what no later token can take back.
"""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import msgspec

from inference.format.reply import REASONING_MARKERS, last_turn, reply_start
from inference.format.trace import Token, ToolCall
from inference.params import Params

OPENS_CALL, CLOSES_CALL = "<tool_call>", "</tool_call>"
# Some tokenizers flag these as special, which would leave them out of the text.
MARKERS = {*REASONING_MARKERS, *REASONING_MARKERS.values(), OPENS_CALL, CLOSES_CALL}
# How a chat template tells its model to call tools, if that is the way that is read here.
ASKS_FOR_JSON_CALLS = re.compile(rf'{OPENS_CALL}\s*\[?\s*\{{\s*"(name|arguments)"')
_CALL = re.compile(rf"{OPENS_CALL}(.*?)(?:{CLOSES_CALL}|(?={OPENS_CALL})|\Z)", re.DOTALL)


@dataclass(frozen=True)
class SplitReply:
    reasoning: str = ""
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    # The steps that wrote `content`.
    content_steps: range = range(0)


class _WrittenCall(msgspec.Struct):
    name: str
    arguments: msgspec.Raw = msgspec.Raw(b"{}")


def split_reply(
    params: Params, prompt_tokens: Sequence[Token], steps: Sequence[Token], *, is_whole: bool = True
) -> SplitReply:
    """A stop string is left out. A tool call that cannot be read stays in the text, as it was written."""
    pieces = _pieces(steps, is_whole)
    text = _before_stop("".join(pieces), params.stop, is_whole)
    # A schema leaves no room for reasoning, even if the template has opened it.
    opening = "" if params.response_format else last_turn(prompt_tokens)
    reasoning, start = _reasoning(text, opening, is_whole)
    content, calls = _tool_calls(text[start:], is_whole) if params.tools else (text[start:], ())
    # What follows a tool call is no longer one run of steps.
    length = len(text[start:].partition(OPENS_CALL)[0][: len(content)]) if calls else len(content)
    ends = list(accumulate(map(len, pieces)))
    first = sum(end <= start for end in ends) if start else 0
    last = next((index + 1 for index, end in enumerate(ends) if end >= start + length), 0) if length else 0
    return SplitReply(reasoning, content, calls, range(first, max(first, last)))


def token_bytes(token: Token) -> bytes:
    return bytes.fromhex(token.bytes) if token.bytes else token.token.encode()


def _pieces(steps: Sequence[Token], is_whole: bool) -> list[str]:
    """What each step adds. A character that spans steps belongs to the last of them."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pieces = [
        "" if one.special and one.token not in MARKERS else decoder.decode(token_bytes(one)) for one in steps
    ]
    if is_whole and pieces:
        pieces[-1] += decoder.decode(b"", final=True)
    return pieces


def _before_stop(text: str, stops: Sequence[str], is_whole: bool) -> str:
    if found := [text.index(stop) for stop in stops if stop in text]:
        return text[: min(found)]
    return text if is_whole else _settled(text, stops)


def _settled(text: str, markers: Iterable[str]) -> str:
    """Without an end that may turn out to begin one of the markers."""
    begun = (n for marker in markers for n in range(1, len(marker)) if text.endswith(marker[:n]))
    return text[: len(text) - max(begun, default=0)]


def _reasoning(text: str, prompt_end: str, is_whole: bool) -> tuple[str, int]:
    """The reasoning that opens the reply, and where the answer starts."""
    begun, is_open = text.lstrip(), reply_start("", prompt_end) is None
    for opens, closes in REASONING_MARKERS.items():
        if not is_whole and opens.startswith(begun):
            return "", len(text)
        if begun.startswith(opens) or (is_open and opens in prompt_end):
            reasoning, closed, answer = begun.removeprefix(opens).partition(closes)
            if not (closed or is_whole):
                reasoning = _settled(reasoning, [closes])
            return reasoning.strip(), len(text) - len(answer.lstrip())
    return "", 0


def _tool_calls(text: str, is_whole: bool) -> tuple[str, tuple[ToolCall, ...]]:
    if not is_whole:
        return _settled(text.partition(OPENS_CALL)[0], [OPENS_CALL]).rstrip(), ()
    calls: list[ToolCall] = []

    def take(match: re.Match[str]) -> str:
        calls.extend(found := _calls_in(match[1]))
        return "" if found else match[0]

    rest = _CALL.sub(take, text)
    return (rest.rstrip() if calls else text), tuple(calls)


def _calls_in(text: str) -> list[ToolCall]:
    try:
        written = msgspec.json.decode(text, type=_WrittenCall | list[_WrittenCall])
        return [_call(one) for one in (written if isinstance(written, list) else [written])]
    except (msgspec.DecodeError, RecursionError):
        return []


def _call(written: _WrittenCall) -> ToolCall:
    """A model that has seen OpenAI's logs may write the arguments as a string of JSON."""
    arguments = bytes(written.arguments).decode()
    is_quoted = arguments.startswith('"')
    return ToolCall(written.name, msgspec.json.decode(arguments, type=str) if is_quoted else arguments)
