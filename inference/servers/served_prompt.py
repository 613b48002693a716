"""Give a local model the very prompt that a server's model read, where its tokenizer can read that."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import msgspec

from inference.compare.context import extras_of
from inference.errors import InvalidInput
from inference.format.trace import Token, Trace
from inference.hub.prompt import PromptEncoder
from inference.hub.spec import ModelSpec
from inference.hub.turns import searched_turns
from inference.params import Params
from inference.plan import token_limit
from inference.requests import Limits, Request

# A change to one of these asks for another prompt than the server's.
PROMPT_FIELDS = (
    *("prompt", "messages", "system_prompt", "tools", "chat_template_kwargs"),
    *("use_chat_template", "add_bos", "prompt_token_ids"),
)
_MARKER = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")


def with_served_prompt(
    params: Params, trace: Trace, changed: Collection[str], spec: ModelSpec, limits: Limits
) -> Request:
    """`params` score the trace's text after its conversation, which the local template may wrap otherwise."""
    info, encoder = trace.info, spec.encoder
    is_served_chat = info.server is not None and info.params is not None and info.params.use_chat_template
    if not is_served_chat or any(name in changed for name in PROMPT_FIELDS):
        return Request(params)
    assert info.params is not None
    ids = served_prompt_ids(trace.prompt_tokens, info.rendered_prompt, info.params, spec, limits.max_tokens)
    if not ids:
        return Request(params)
    if _same_ids(trace.prompt_tokens, spec) and (step_ids := _same_ids(trace.steps, spec)):
        params = replace(params, continuation=None, continuation_token_ids=tuple(step_ids))
    with suppress(InvalidInput):
        if encoder.encode_prompt(params) == ids:
            return Request(params)
    if len(ids) >= token_limit(spec.shape, limits):
        # It cannot be read whole in any case, and only a prompt that is text can be cut to fit.
        return Request(params)
    turns = searched_turns(info.params.conversation, encoder.vocabulary.tokens(ids))
    by_id = replace(params.with_prompt_ids(ids), use_chat_template=None, add_bos=None)
    return Request(by_id, turns=turns, chat_extras=extras_of(info))


def served_prompt_ids(
    tokens: list[Token], rendered: str | None, params: Params, spec: ModelSpec, most_tokens: int
) -> list[int]:
    """The prompt that a server gave as tokens or as text, in the local model's ids. Empty if it has none."""
    if ids := _same_ids(tokens, spec):
        return ids
    text, encoder = rendered or "".join(token.text for token in tokens), spec.encoder
    if not text or encoder.is_far_longer(text, most_tokens) or not _can_read(text, params, encoder):
        return []
    # As Ollama does, the tokenizer adds its start token if the text has none.
    return encoder.encode_prompt(Params(text, use_chat_template=False, add_bos=None if rendered else False))


def _same_ids(tokens: list[Token], spec: ModelSpec) -> list[int]:
    """The server's ids, if each is the same token to the local model. Otherwise none."""
    ids = [
        one.token_id for one in tokens if one.token_id is not None and one.token_id < spec.shape.vocab_size
    ]
    spelled = [piece.token for piece in spec.encoder.vocabulary.pieces(ids)]
    return ids if spelled == [token.token for token in tokens] else []


def _can_read(text: str, params: Params, encoder: PromptEncoder) -> bool:
    """Whether it has the template's special tokens: the first marker, and all that are shaped like `<|x|>`.

    Templates also hold markers that are plain text, such as `<tools>`.
    """
    given = msgspec.json.encode([params.conversation, params.tools]).decode()
    markers = [marker for marker in dict.fromkeys(_MARKER.findall(text)) if marker not in given]
    special = markers[:1] + [marker for marker in markers if marker[1] in "|｜"]
    return all(len(encoder.encode(marker)) == 1 for marker in special)
