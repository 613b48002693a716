"""What the list of calls says of each: what was asked and answered, how it ended, and its weakest spot."""

import math
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from threading import Lock

from cachetools import TTLCache, cached
from django.utils.text import Truncator

from inference.format.answer_fields import answer_fields, least_likely
from inference.format.reply import reply_of
from inference.format.trace import Info, ReportedSettings, Token, Trace
from inference.params import Params
from inference.params.conversation import Message
from traces import storage
from traces.models import Status, TraceRow
from traces.render.heat import level_of
from traces.render.study_finding import percent

SHOWN_CHARACTERS, SHOWN_VALUE = 200, 40
# Of processor time, for one page. The calls that are left are read when the page asks again.
READING_SECONDS = 0.4
ENDINGS = {
    "eos": "Finished",
    "stop": "Finished",
    "length": "Cut short",
    "tool_calls": "Tool call",
    "content_filter": "Filtered",
    "abort": "Cancelled",
    "error": "Failed",
}


@dataclass(frozen=True)
class LeastLikely:
    """A field of a JSON answer, or else a token, which has no `path`. `search` opens the trace at it."""

    path: str | None
    text: str
    logprob: float
    search: str

    @property
    def percent(self) -> str:
        return percent(max(math.exp(min(self.logprob, 0)), math.ulp(0)))

    @property
    def level(self) -> int | None:
        return level_of(self.logprob)


@dataclass(frozen=True)
class Summary:
    role: str
    message: str
    answer: str
    ending: str
    least_likely: LeastLikely | None
    is_read: bool = True


@dataclass(frozen=True)
class Exchange:
    """A call's request and answer, whether a local model or a server gave it."""

    settings: Params | ReportedSettings
    messages: Sequence[Message]
    trace: Trace | None

    @classmethod
    def of(cls, row: TraceRow) -> "Exchange":
        trace, request = storage.load_trace(row), storage.load_request(row)
        info = trace.info if trace else None
        params = (info and info.params) or (request and request.params) or None
        settings = params or (info and info.reported) or ReportedSettings()
        return cls(settings, params.conversation if params else _reported_messages(info), trace)

    @property
    def answer(self) -> str:
        """Its tool calls, if it has any, since the steps spell those in a form of the model's own."""
        if self.trace is None:
            return ""
        calls = "\n".join(f"{call.name}({call.arguments})" for call in self.trace.info.tool_calls)
        return calls or (reply_of(self.trace).text if self.trace.steps else self.trace.info.text).strip()


def _reported_messages(info: Info | None) -> Sequence[Message]:
    if info is None:
        return ()
    stated = info.reported or ReportedSettings()
    return stated.messages or Params(info.prompt, system_prompt=stated.system_prompt).conversation


_SUMMARIES: TTLCache[Hashable, Summary] = TTLCache(2048, 600)


def _version(row: TraceRow) -> Hashable:
    return row.pk, row.status, row.stored_bytes


def summaries_of(rows: Sequence[TraceRow]) -> list[Summary]:
    deadline = time.thread_time() + READING_SECONDS
    return [
        summary_of(row)
        if time.thread_time() < deadline or _version(row) in _SUMMARIES
        else Summary("user", row.title, "Reading…", row.get_status_display(), None, is_read=False)
        for row in rows
    ]


# The page asks again every few seconds, and only a call that has grown is read again.
@cached(_SUMMARIES, key=_version, lock=Lock())
def summary_of(row: TraceRow) -> Summary:
    exchange = Exchange.of(row)
    last = exchange.messages[-1] if exchange.messages else Message("user", row.title)
    trace = exchange.trace if row.is_finished else None
    return Summary(
        role=last.role,
        message=_cut(last.content),
        answer=_cut(exchange.answer or row.error_message),
        ending=_ending(row, exchange),
        least_likely=_least_likely(trace) if trace else None,
    )


def _cut(text: str, length: int = SHOWN_CHARACTERS) -> str:
    return Truncator(text.strip()[: 2 * length]).chars(length)


def _ending(row: TraceRow, exchange: Exchange) -> str:
    if row.status != Status.DONE or exchange.trace is None:
        return row.get_status_display()
    info = exchange.trace.info
    reason = info.finish_reason or "eos"
    return ENDINGS["tool_calls" if info.tool_calls and reason in ("eos", "stop") else reason]


def _least_likely(trace: Trace) -> LeastLikely | None:
    start = len(trace.prompt_tokens)
    if (field := least_likely(answer_fields(trace))) and field.logprob is not None:
        value = _cut(field.text, SHOWN_VALUE)
        return LeastLikely(
            field.path, value, field.logprob, f"?view=fields&token={start + (field.start or 0)}"
        )
    # The reasoning counts only if the answer was cut short inside it.
    first = next((step for step, piece in enumerate(reply_of(trace).pieces) if piece), 0)
    chosen = [
        (logprob, step)
        for step, token in enumerate(trace.steps)
        if step >= first and (logprob := _among_allowed(token)) is not None
    ]
    if not chosen:
        return None
    logprob, step = min(chosen)
    return LeastLikely(None, trace.steps[step].token[:SHOWN_VALUE], logprob, f"?token={start + step}")


def _among_allowed(token: Token) -> float | None:
    """None for text that a schema dictated, which was no choice of the model's."""
    if token.logprob is None or token.dictated:
        return None
    return token.logprob - math.log(token.allowed or 1)
