"""One choice of a relayed call as a trace of its model, which can be branched and rerun like any other."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from inference.catalog import CatalogEntry
from inference.errors import InvalidInput
from inference.fields import Data
from inference.format.readers.assembly import assemble
from inference.format.readers.invalid_logprobs import is_merged
from inference.format.readers.limits import BadFile
from inference.format.readers.request import GROUPS, RequestInfo, read_request
from inference.format.readers.response import Entry, ParsedResponse
from inference.format.readers.unscored import assemble_unscored
from inference.format.trace import ModelRef, Trace
from inference.params import MAX_NEW_TOKENS, Params, parse_params
from inference.params.conversation import Message
from inference.servers.relaying import CANDIDATES, media_of
from inference.servers.supported_params import most_candidates, protocol_of
from inference.servers.transcript import INSIDES, MERGED, NEEDS_LOCAL_MODEL, WOULD_LOSE_TOKENS

# Other APIs' ways to give settings and prompts, which mean nothing on this route.
UNREAD = (*GROUPS, "system", "system_prompt", "instructions", "think", "num_predict", "max_new_tokens")
UNREAD_BY_OLLAMA = (
    *("max_completion_tokens", "n_predict", "top_k", "min_p", "repeat_penalty", "repetition_penalty"),
    *("logit_bias", "chat_template_kwargs"),
)
LOST_TOKENS = (
    "{server} drew {drawn:,} tokens, and gave the numbers of only {listed:,}. "
    "The steps and their totals lack the others."
)
HELD_BACK = (
    "In a stream it leaves out the tokens around a tool call; a call that is not streamed has them all."
)
HAS_MEDIA = "This call had a picture or a file, which was not kept, so the model cannot go on from its steps."
NO_TOKENS = "The server gave no tokens for this tool call, so the model cannot go on from its steps."
OWN_DEFAULTS = (
    "The call states no temperature. OpenAI's default is shown, but {server} may have used another."
)


class RelayedCall:
    """`defaults` are the settings that the server uses where a call states none."""

    def __init__(self, entry: CatalogEntry, body: Data, defaults: Mapping[str, float]) -> None:
        assert entry.server is not None
        self.entry, self.label, kind = entry, protocol_of(entry).label, entry.server.kind
        unread = UNREAD + (UNREAD_BY_OLLAMA if kind == "ollama" else ())
        read = {key: value for key, value in body.items() if key not in unread}
        if (
            kind not in ("llama.cpp", "ollama")
            and body["messages"][-1:]
            and not read.get("continue_final_message")
        ):
            # These start a new reply after one of the assistant's.
            read.setdefault("add_generation_prompt", True)
        self.request, self.has_media = RequestInfo.of(read), any(map(media_of, body["messages"]))
        self.warnings: list[str] = []
        self.params = self._params(read, defaults)
        if kind in ("vllm", "sglang") and body.get("temperature") is None:
            self.warnings.append(OWN_DEFAULTS.format(server=self.label))

    def _params(self, body: Data, defaults: Mapping[str, float]) -> Params:
        """Always valid: a setting that this site does not take is left out, with a warning."""
        request, most = read_request(dict(body)), min(CANDIDATES, most_candidates(self.entry))
        params = Params(
            messages=request.messages or (Message("user", ""),),
            model=self.entry.alias,
            use_chat_template=True,
            probes=(),
            min_k=min(Params.min_k, most),
            max_k=most,
            mass_threshold=1.0,
        )
        stated: dict[str, Any] = {**defaults, **request.settings}
        stated["max_new_tokens"] = min(stated.get("max_new_tokens") or MAX_NEW_TOKENS, MAX_NEW_TOKENS)
        for name, value in stated.items():
            try:
                if value is not None:
                    params = parse_params({name: _as_json(value)}, params)
            except InvalidInput as error:
                self.warnings.append(
                    f"The call's {name} is not shown, and a rerun leaves it out: {error.message}"
                )
        return params

    def trace(self, parsed: ParsedResponse, drawn: int | None, error: str | None) -> Trace:
        """`drawn` is the server's count of this choice's tokens, if it gave one."""
        parsed = dataclasses.replace(
            parsed, source=self.label, request=self.request, is_last=True, token_count=drawn
        )
        merged = [entry for entry in parsed.entries if is_merged(entry, self.label)]
        lost = self._lost(parsed, merged, drawn)
        for entry in merged:
            entry.logprob = entry.top_logprobs = entry.id = None
        scored = None
        with suppress(BadFile):
            scored = assemble(copy(parsed)) if parsed.is_scored else None
        trace = scored or assemble_unscored(parsed)
        notes = [MERGED.format(server=self.label, count=len(merged))] * bool(merged) + lost
        unavailable = dict.fromkeys(INSIDES, NEEDS_LOCAL_MODEL)
        if self.has_media or (parsed.calls and not scored):
            unavailable["branch"] = HAS_MEDIA if self.has_media else NO_TOKENS
        elif lost:
            unavailable["branch"] = f"{self.label} left tokens out of this answer. {WOULD_LOSE_TOKENS}"
        info = replace(
            trace.info,
            model=ModelRef(self.entry.alias, self.entry.repository),
            params=self.params,
            reported=None,
            source=None,
            server=self.label,
            prompt=self.params.last_prompt,
            generated_at=trace.info.generated_at or datetime.now(UTC),
            unavailable=unavailable,
            warnings=notes + trace.info.warnings + self.warnings,
            error=error,
        )
        return replace(trace, info=info)

    def _lost(self, parsed: ParsedResponse, merged: list[Entry], drawn: int | None) -> list[str]:
        """Elsewhere a higher count is usual, since it takes in hidden reasoning."""
        if self.label not in ("llama.cpp", "Ollama") or not drawn or not parsed.is_scored:
            return []
        if self.params.stop and not parsed.calls:
            # The tokens of a stop string are counted and not sent.
            return []
        listed = sum(entry.logprob is not None for entry in parsed.entries)
        # The end token may be missing, and a merged step is at most a token for each of its bytes.
        if drawn <= listed + 1 + sum(len(entry.token.encode()) - 1 for entry in merged):
            return []
        warning = LOST_TOKENS.format(server=self.label, drawn=drawn, listed=listed)
        return [f"{warning} {HELD_BACK}" if parsed.calls and self.label == "llama.cpp" else warning]


def _as_json(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))
