"""A server's answer so far, as a trace. The readers parse it, so what it does not say stays unknown."""

import codecs
import dataclasses
from copy import deepcopy
from datetime import UTC, datetime
from itertools import accumulate

from msgspec.structs import replace

from inference.catalog import CatalogEntry
from inference.format.dictation import with_dictation
from inference.format.readers.assembly import assemble, plain_text
from inference.format.readers.limits import BadFile, quote
from inference.format.readers.response import ParsedResponse
from inference.format.trace import Choice, FinishReason, Info, ModelRef, Token, Trace
from inference.hub.turns import searched_turns
from inference.params import PROBES, Params
from inference.requests import Request
from inference.servers.connection import Connection
from inference.servers.protocol import Start
from inference.servers.supported_params import protocol_of

NEEDS_LOCAL_MODEL = (
    "This needs a local model, since a server does not show a model's insides. "
    "Look inside scores the same text with one."
)
INSIDES = (*PROBES, "attribution", "ablation", "trajectories", "probabilities")
BY_TEXT = "This server takes text, not tokens, so it may have split the kept steps otherwise than shown."
UNKNOWN_FORCED = "The server gives no probability for a text that was put in, so some steps have none."
FAILED_ENDINGS: dict[FinishReason | None, tuple[str, str]] = {
    "content_filter": ("cut its answer short with its content filter", "server_filtered"),
    "abort": ("aborted the request before its answer was complete", "server_cut_short"),
    "error": ("ended its answer with an error", "server_error"),
}
MERGED = (
    "{server} merges the tokens that are parts of one character, and gives the numbers of only the last. "
    "So those of {count} of the steps are unknown."
)
LOST_TOKENS = (
    "{server} left {count} of the tokens that it drew out of its answer, as it does with control tokens."
)
WOULD_LOSE_TOKENS = "Going on from this text would lose them, and so give other numbers."


class Transcript:
    def __init__(self, entry: CatalogEntry, request: Request, connection: Connection) -> None:
        self.entry, self.connection, self.protocol = entry, connection, protocol_of(entry)
        self.is_complete = False
        self._start = Start(request.params)
        self._parsed = ParsedResponse(self.protocol.label)
        self._finish_reason: FinishReason | None = None
        self._text, self._decoder = "", codecs.getincrementaldecoder("utf-8")("replace")

    @property
    def step_count(self) -> int:
        return len(self._kept) + len(self._parsed.entries)

    @property
    def is_empty(self) -> bool:
        return not self.step_count and not self._parsed.calls

    @property
    def _kept(self) -> list[Token]:
        """A scored text's steps come back from the server, with their numbers."""
        return [] if self._start.params.is_scoring else self._start.given

    def begin(self, start: Start) -> list[Token]:
        """Returns the steps that a branch starts with."""
        self._start, self._text = start, plain_text(start.given)
        if not start.params.is_scoring and start.tokens_left <= 0:
            self._end("length")
        return self._kept

    def add(self, piece: ParsedResponse) -> list[Token]:
        """Returns the piece's steps, to show at once. `trace` reads all pieces again as a whole."""
        params, part = self._start.params, self._assemble(piece)
        steps: list[Token] = []
        stops = () if params.is_scoring else params.stop
        # Some servers ignore the limit, under the name that OpenAI now gives it.
        room = None if params.is_scoring else params.max_new_tokens - self.step_count
        for step in part.steps[:room] if part else ():
            earlier = len(self._text)
            text = self._decoder.decode(bytes.fromhex(step.bytes) if step.bytes else step.text.encode())
            self._text += "" if step.special else text
            is_merged = len(self._parsed.entries) + len(steps) in self._start.merged
            steps.append(replace(_unmeasured(step) if is_merged else step, text=text))
            if any(stop in self._text[max(0, earlier - len(stop) + 1) :] for stop in stops):
                self._end("stop")
                break
        if part and len(steps) < len(part.steps):
            self._end(self._finish_reason or "length")
            piece.entries, piece.text = piece.entries[: len(steps)], [plain_text(steps)]
        self._parsed.extend(piece)
        if piece.is_last and not self.is_complete:
            self._end(None if params.is_scoring else self._parsed.finish_reason)
        return steps

    def check_ending(self) -> None:
        """Raises if the answer ended, but is not a whole one with its numbers."""
        if self._finish_reason in FAILED_ENDINGS:
            raise self.connection.failure(*FAILED_ENDINGS[self._finish_reason])
        if self._start.params.is_scoring or self._start.tokens_left > 0:
            self._require_logprobs()

    def trace(self) -> Trace:
        start, answer = self._start, self._assemble(self._parsed)
        drawn = answer.steps if answer else []
        choices = (answer and answer.candidates) or [Choice()] * len(drawn)
        merged = {index for index in start.merged.copy() if index < len(drawn)}
        for index in merged:
            drawn[index], choices[index] = _unmeasured(drawn[index]), Choice()
        params, kept, server = start.params, self._kept, self.protocol.label
        if not self.connection.server.send_seed:
            params = dataclasses.replace(params, seed=None)
        if params.is_scoring:
            params = dataclasses.replace(params, max_new_tokens=max(1, len(start.given)))
            drawn = [replace(step, forced=True) for step in drawn]
        warnings = start.warnings + (answer.info.warnings if answer else [])
        warnings += [BY_TEXT] * bool(kept and not self.protocol.takes_ids)
        warnings += [UNKNOWN_FORCED] * any(step.logprob is None and step.forced for step in kept)
        warnings += [MERGED.format(server=server, count=len(merged))] * bool(merged)
        unavailable = dict.fromkeys(INSIDES, NEEDS_LOCAL_MODEL)
        if start.lost_tokens:
            warnings.append(LOST_TOKENS.format(server=server, count=start.lost_tokens))
            unavailable["branch"] = f"{warnings[-1]} {WOULD_LOSE_TOKENS}"
        info = Info(
            model=ModelRef(self.entry.alias, self.entry.repository),
            basis=start.basis,
            params=params,
            server=server,
            prompt=params.last_prompt,
            text=plain_text(kept + drawn),
            finish_reason=self._finish_reason,
            tool_calls=self._parsed.tool_calls,
            reasoning_steps=answer.info.reasoning_steps if answer and not kept else 0,
            rendered_prompt=start.rendered,
            generated_at=datetime.now(UTC),
            unavailable=unavailable,
            warnings=warnings,
            turns=searched_turns(params.conversation if params.use_chat_template else (), start.prompt),
        )
        candidates = [Choice()] * len(start.prompt) + start.candidates[: len(kept)]
        candidates += [_shortened(choice, params) for choice in choices]
        if start.basis == "raw":
            candidates = [Choice(raw=choice.reported) for choice in candidates]
        return with_dictation(Trace(info, start.prompt, kept + drawn, candidates), params.response_format)

    def _end(self, reason: FinishReason | None) -> None:
        self.is_complete, self._finish_reason = True, reason

    def _require_logprobs(self) -> None:
        parsed = self._parsed
        has_ended_at_once = self._kept and not parsed.entries and not any(parsed.text)
        if parsed.is_scored or has_ended_at_once:
            return
        if parsed.finish_reason == "tool_calls":
            names = quote(", ".join(call.name for call in parsed.tool_calls) or "a tool", 200)
            what = f"answered with a call of {names}, and gives no logprobs for a tool call"
        elif any(parsed.text) or any(parsed.reasoning):
            what = "answered with no logprobs. It may not give them for this model"
        else:
            what = "answered with no text and no logprobs"
        raise self.connection.failure(what, "server_no_logprobs")

    def _assemble(self, parsed: ParsedResponse) -> Trace | None:
        if not parsed.entries:
            return None
        # The readers repair a response in place, and would warn of one that has not ended.
        copy = dataclasses.replace(deepcopy(parsed), is_last=True, token_count=None, prompt_entries=[])
        try:
            return assemble(copy)
        except BadFile as error:
            what = f"sent an answer that cannot be true. {error.message.rstrip('.')}"
            raise self.connection.failure(what, "server_bad_answer") from None


def _unmeasured(step: Token) -> Token:
    return replace(step, logprob=None, rank=None, top_logprob=None)


def _shortened(choice: Choice, params: Params) -> Choice:
    """The candidates that `min_k`, `max_k` and `mass_threshold` keep."""
    if (listed := choice.reported) is None:
        return choice
    count = params.max_k
    if params.mass_threshold < 1:
        short_of_mass = sum(mass < params.mass_threshold for mass in accumulate(listed.probs))
        count = min(count, max(params.min_k, short_of_mass + 1))
    lists = {name: getattr(listed, name)[:count] for name in ("token_ids", "tokens", "probs")}
    raw = {place: spelled for place, spelled in listed.bytes.items() if place < count}
    return Choice(reported=replace(listed, bytes=raw, **lists))
