"""One choice of a call to a local model: its trace as it grows, and that trace in OpenAI's shape."""

import math
from typing import Any

from inference.errors import InferenceFailed
from inference.fields import describe_value
from inference.format.split_reply import SplitReply, split_reply, token_bytes
from inference.format.trace import Distribution, Token
from inference.params import Params
from inference.params.grammar import fits
from traces import storage
from traces.calls.local_request import strict_schemas
from traces.models import Status, TraceRow

Json = dict[str, Any]
# OpenAI's stand-in for a probability of 0.
LEAST_LOGPROB = -9999.0


class Choice:
    def __init__(self, index: int, row: TraceRow, params: Params, top_logprobs: int | None) -> None:
        self.index, self.row = index, row
        self.prompt_tokens: list[Token] = []
        self.steps: list[Token] = []
        self.reply = SplitReply()
        self._params, self._top_logprobs = params, top_logprobs
        self._ended: Json = {}
        self._sent = SplitReply()
        self._has_sent_end = False

    @property
    def is_done(self) -> bool:
        return self.row.status == Status.DONE

    def follow(self, row: TraceRow) -> None:
        """Take the row as it is now, and read what the worker has added to it."""
        has_changed = (row.stored_bytes, row.status) != (self.row.stored_bytes, self.row.status)
        self.row = row
        if not has_changed:
            return
        if self.is_done:
            self._ended = storage.load_parts(row, "info", *(["candidates"] if self._top_logprobs else []))
        parts = storage.load_parts(row, "steps", *([] if self.prompt_tokens else ["prompt_tokens"]))
        self.prompt_tokens = parts.get("prompt_tokens", self.prompt_tokens)
        self.steps = parts.get("steps", self.steps)
        self.reply = split_reply(self._params, self.prompt_tokens, self.steps, is_whole=self.is_done)
        self._check_strict_calls()

    def _check_strict_calls(self) -> None:
        """The model writes a call freely, so `strict` is kept by never handing on one that breaks it."""
        schemas = strict_schemas(self._params)
        for call in self.reply.tool_calls:
            if call.name in schemas and not fits(schemas[call.name], call.arguments):
                raise InferenceFailed(
                    f"The model called the strict tool {describe_value(call.name)} with arguments that do "
                    f"not fit its schema: {call.arguments[:200]}",
                    code="tool_call_invalid",
                )

    def whole(self) -> Json:
        reply = self.reply
        content = reply.content or (None if reply.tool_calls else "")
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.tool_calls:
            message["tool_calls"] = self._tool_calls()
        return self._choice(self._finish_reason(), reply.content_steps, message=message)

    def opening(self) -> Json:
        return self._choice(delta={"role": "assistant", "content": ""})

    def news(self) -> list[Json]:
        """The stream's pieces since the last call. Candidates are stored last, so those who asked wait."""
        if self._has_sent_end or (self._top_logprobs and not self.is_done):
            return []
        reply, sent, pieces = self.reply, self._sent, []
        if reasoning := reply.reasoning[len(sent.reasoning) :]:
            pieces.append(self._choice(delta={"reasoning_content": reasoning}))
        if content := reply.content[len(sent.content) :]:
            steps = reply.content_steps[len(sent.content_steps) :]
            pieces.append(self._choice(None, steps, delta={"content": content}))
        if self.is_done:
            for index, call in enumerate(self._tool_calls()):
                pieces.append(self._choice(delta={"tool_calls": [{"index": index, **call}]}))
            pieces.append(self._choice(self._finish_reason(), delta={}))
        self._sent, self._has_sent_end = reply, self.is_done
        return pieces

    def _choice(self, finish_reason: str | None = None, steps: range | None = None, **body: Json) -> Json:
        logprobs = None
        if self._top_logprobs is not None and steps is not None:
            logprobs = {"content": [self._logprob(step) for step in steps], "refusal": None}
        return {"index": self.index, **body, "logprobs": logprobs, "finish_reason": finish_reason}

    def _finish_reason(self) -> str:
        if self._ended["info"].finish_reason == "length":
            return "length"
        return "tool_calls" if self.reply.tool_calls else "stop"

    def _tool_calls(self) -> list[Json]:
        return [
            {
                "id": f"call_{self.row.pk}_{index}",
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for index, call in enumerate(self.reply.tool_calls)
        ]

    def _logprob(self, step: int) -> Json:
        token, top = self.steps[step], []
        if self._top_logprobs:
            listed = self._ended["candidates"][len(self.prompt_tokens) + step].model
            top = [_entry(_candidate(listed, place, token)) for place in range(self._top_logprobs)]
        return _entry(token) | {"top_logprobs": top}


def _candidate(listed: Distribution, place: int, chosen: Token) -> Token:
    """The chosen token has the same number among them as by itself, though the two are rounded apart."""
    token_id, token, prob = listed.token_ids[place], listed.tokens[place], listed.probs[place]
    if token_id == chosen.token_id:
        return chosen
    return Token(token_id, token, token, math.log(prob) if prob else None, bytes=listed.bytes.get(place))


def _entry(token: Token) -> Json:
    logprob = LEAST_LOGPROB if token.logprob is None else token.logprob
    return {"token": token.token, "logprob": logprob, "bytes": list(token_bytes(token))}
