"""Errors in the form's words. Services name a field as the API does, and pages show its label instead."""

import re
from collections.abc import Mapping

from inference.errors import HeatmapError, InvalidInput
from inference.params import FIELDS

LABELS = {name: field.rule.label for name, field in FIELDS.items()} | {
    "title": "Title",
    "visibility": "Who will see it",
    "samples": "Samples",
    "message": "Message",
    "text": "Text",
    "token_id": "Token id",
}
# Within a sentence, a name such as "prompt" or "layers" is an ordinary word. These two are not.
_NEVER_A_WORD = ("ablate", "continuation")
_NAME = re.compile(
    r"""
    ; \s found \s (?: '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | \w+ )    # What the user typed stays as it is.
    | “[^”]{0,200}”
    | (?P<opening> ^ | (?<=\.\s) )? (?<![\w./"'-]) (?P<name> [a-z_]+ ) (?=[\s,:;\[]|\.\s|\.$)
    """,
    re.VERBOSE,
)


def with_labels(message: str, labels: Mapping[str, str] = LABELS) -> str:
    """Such as "Top-k must be …", for "sample_top_k must be …"."""

    def reworded(match: re.Match[str]) -> str:
        if (name := match["name"]) not in labels:
            return match[0]
        if match["opening"] is not None:
            return labels[name]
        return f"“{labels[name]}”" if "_" in name or name in _NEVER_A_WORD else name

    return _NAME.sub(reworded, message)


def labelled(error: HeatmapError) -> HeatmapError:
    if not isinstance(error, InvalidInput):
        return error
    fields = {name: list(map(with_labels, messages)) for name, messages in error.fields.items()}
    return InvalidInput(with_labels(error.message), fields=fields, code=error.code)
