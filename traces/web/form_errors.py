"""A request's errors under a form's labels."""

import re
from collections.abc import Mapping

from inference.errors import HeatmapError, InvalidInput
from inference.params import FIELDS

LABELS = {name: field.rule.label for name, field in FIELDS.items()} | {
    "title": "Title",
    "description": "Description",
    "caption": "Caption",
    "instructions": "Instructions",
    "url": "The link",
    "visibility": "Who will see it",
    "samples": "Samples",
    "message": "Message",
    "text": "Text",
    "token_id": "Token id",
}
# Within a sentence, a name such as "prompt" or "layers" is an ordinary word. These two are not.
_NEVER_A_WORD = ("ablate", "continuation")
# "messages[1].role" is "Message 2’s role".
_ITEMS = {
    "messages": "Message",
    "tools": "Tool",
    "stop": "Stop string",
    "ablate": "Ablation",
    "edits": "Edit",
    "variants": "Variant",
}
_NAME = re.compile(
    r"""
    ; \s found \s (?: '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | \w+ )    # What the user typed stays as it is.
    | “[^”]{0,200}”
    | (?P<opening> ^ | (?<=\.\s) )? (?<![\w./"'-]) (?P<name> [a-z_]+ )
      (?: \[ (?P<index> \d{1,9} ) \] (?P<dot> \.(?=[a-z]) )? | (?=[\s,:;\[]|\.\s|\.$) )
    """,
    re.VERBOSE,
)


def with_labels(message: str, labels: Mapping[str, str] = LABELS) -> str:
    """Such as "Top-k must be …", for "sample_top_k must be …"."""

    def reworded(match: re.Match[str]) -> str:
        name = match["name"]
        if match["index"] and name in _ITEMS:
            item = _ITEMS[name] if match["opening"] is not None else _ITEMS[name].lower()
            return f"{item} {int(match['index']) + 1}{'’s ' if match['dot'] else ''}"
        if name not in labels or match["index"]:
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
