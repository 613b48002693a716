"""A tokenizer that spells a text exactly as it is given, for a text that continues another."""

import json
from typing import Any

from tokenizers import AddedToken, Tokenizer, models


def verbatim_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """The same ids and merges, without the steps that add a leading space, strip spaces or compose accents.

    It shares the vocabulary, which is nearly all of a tokenizer's memory.
    """
    steps = Tokenizer(models.BPE())
    steps.normalizer, steps.pre_tokenizer = tokenizer.normalizer, tokenizer.pre_tokenizer
    verbatim = Tokenizer.from_str(json.dumps(json.loads(steps.to_str(), object_hook=_leaving_text_alone)))
    verbatim.model = tokenizer.model
    # In the order of their ids, as a tokenizer.json is read. These copies swallow no space beside them.
    added = sorted(tokenizer.get_added_tokens_decoder().items())
    verbatim.add_tokens([AddedToken(token.content, normalized=token.normalized) for _, token in added])
    return verbatim


def _leaving_text_alone(step: dict[str, Any]) -> dict[str, Any]:
    match step.get("type"):
        case "Prepend" | "Strip" | "NFC":
            return {"type": "Sequence", "normalizers": []}
        case "Metaspace":
            return step | {"prepend_scheme": "never"}
        case "ByteLevel":
            return step | {"add_prefix_space": False}
    return step
