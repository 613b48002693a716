"""A relayed call's share of its model's `daily_tokens`: reserved before it is sent, and settled after."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from inference.fields import MAX_INDEX, Data
from inference.params import MAX_NEW_TOKENS
from inference.servers.relaying import LENGTH_KEYS, media_of
from traces.access import meters, servers
from traces.calls.call import Call
from traces.errors import LimitReached
from traces.models import Charge

# Only the server knows what a picture costs. Its `usage` then corrects this.
PICTURE_TOKENS = 1000
# llama.cpp's and vLLM's other ways to ask for several choices.
CHOICE_KEYS = ("n", "n_cmpl", "best_of")


@dataclass(frozen=True)
class Reservation:
    """`body` is what to send. For a model with a cap, it always has a limit on each choice's tokens."""

    body: Data
    charges: Sequence[Charge] = ()

    def settle(self, tokens: int) -> None:
        if self.charges:
            meters.settle(self.charges, min(max(tokens, 0), MAX_INDEX))


def reserve(call: Call) -> Reservation:
    server, body = call.entry.server, dict(call.body)
    if server is None or not server.daily_tokens:
        return Reservation(body)
    most = _largest(body, LENGTH_KEYS) or MAX_NEW_TOKENS
    # Ollama reads only the older name, and OpenAI's newer models only the other.
    stated = [key for key in LENGTH_KEYS if key in body]
    is_openai = server.kind == "openai"
    is_limited = is_openai and {"max_tokens", "max_completion_tokens"} & body.keys()
    own = [] if is_limited else ["max_completion_tokens" if is_openai else "max_tokens"]
    body |= {key: _largest(body, [key]) or most for key in (*stated, *own)}
    tokens = _prompt_tokens(body) + most * (_largest(body, CHOICE_KEYS) or 1)
    try:
        return Reservation(body, servers.spend({call.entry.alias: tokens}))
    except LimitReached as error:
        hint = f"A call reserves its prompt, and max_tokens ({MAX_NEW_TOKENS} if unstated) for each choice."
        raise LimitReached(f"{error.message} {hint}", retry_after=error.retry_after) from None


def _largest(body: Data, keys: Sequence[str]) -> int | None:
    """Servers take -1, and some take 0, for no limit."""
    values = (body.get(key) for key in keys)
    return max((int(v) for v in values if isinstance(v, int | float) and 1 <= v <= MAX_INDEX), default=None)


def _prompt_tokens(body: Data) -> int:
    media = [part for message in body["messages"] for part in media_of(message)]
    size = _size([body["messages"], body.get("tools")]) - sum(map(_size, media))
    return size // servers.BYTES_PER_TOKEN + PICTURE_TOKENS * len(media)


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))
