"""A prompt's tokens before it is run, from the same encoder that the worker uses."""

from dataclasses import replace

from msgspec import Struct

from inference.fields import Data, refuse_unknown
from inference.params import FIELDS, parse_params
from inference.plan import check_text_sizes, encode_request, texts_of, token_limit
from traces.access import limits
from traces.access.viewers import Viewer
from traces.conf import site_limits
from traces.trace.describe import TokenRow, prompt_warnings, token_rows
from traces.trace.model_specs import spec_of

TEXT_FIELDS = ("prompt", "messages", "prompt_token_ids", "continuation", "continuation_token_ids", "model")
PREVIEW_INPUT = {
    name: field for name, field in FIELDS.items() if name in TEXT_FIELDS or field.rule.group == "prompting"
}


class TokenPreview(Struct, frozen=True):
    """`limit` is for prompt and new tokens together. `tokens` stops there; `count` does not."""

    tokens: list[TokenRow]
    count: int
    limit: int
    warnings: list[str]
    # Those of the text to score, as it would be scored after the prompt. They stop at `limit` too.
    continuation_tokens: list[TokenRow]


def tokenize(viewer: Viewer, data: Data) -> TokenPreview:
    refuse_unknown(data, PREVIEW_INPUT)
    params = parse_params(data)
    limits.admit_text(viewer, *texts_of(params).values())
    spec = spec_of(params.model)
    check_text_sizes(texts_of(params), spec, site_limits())
    ids, added = encode_request(params, spec)
    limit = token_limit(spec.shape, site_limits())
    warnings = prompt_warnings(replace(params, use_chat_template=spec.encoder.uses_template(params)))
    warnings += spec.encoder.warnings(params)
    if len(ids) >= limit:
        warnings.append(f"The prompt has {len(ids)} tokens, and the limit with the new ones is {limit}.")
    shown = ids[:limit]
    tokens = spec.encoder.vocabulary.tokens(shown + added[:limit])
    prompt_rows, added_rows = token_rows(tokens[: len(shown)]), token_rows(tokens[len(shown) :])
    return TokenPreview(prompt_rows, len(ids), limit, warnings, added_rows)
