"""A request's errors under a form's labels."""

from collections.abc import Iterable, Mapping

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
# A failed job keeps only its message. Besides its subject, the checks that a worker makes can name these.
_NAMED_BY_JOBS = ("max_new_tokens", "max_k", "use_chat_template", "messages", *_NEVER_A_WORD, "edits")


def with_labels(message: str, paths: Iterable[str], labels: Mapping[str, str] = LABELS) -> str:
    """Such as "Top-k must be …", for "sample_top_k must be …" and the path `sample_top_k`.

    Each field of the paths is swapped once: a message names it before it quotes what the user typed.
    """
    names = {part.partition("[")[0] for path in paths for part in path.split(".")}
    words = message.split(" ")
    for place, word in enumerate(words):
        path = word.rstrip(".,:;")
        if (name := path.partition("[")[0]) in names:
            names.remove(name)
            words[place] = _label(path, labels, is_subject=place == 0) + word[len(path) :]
    return " ".join(words)


def _label(path: str, labels: Mapping[str, str], *, is_subject: bool) -> str:
    name, _, rest = path.partition("[")
    index, _, member = rest.partition("]")
    if name in _ITEMS and index.isdecimal() and len(index) < 10:
        item = _ITEMS[name] if is_subject else _ITEMS[name].lower()
        return f"{item} {int(index) + 1}{member.replace('.', '’s ', 1)}"
    if path not in labels:
        return path
    if is_subject:
        return labels[path]
    return f"“{labels[path]}”" if "_" in path or path in _NEVER_A_WORD else path


def failure_with_labels(message: str, labels: Mapping[str, str] = LABELS) -> str:
    """For a message that has no field beside it, such as a failed job's."""
    return with_labels(message, [message.partition(" ")[0], *_NAMED_BY_JOBS], labels)


def labelled_fields(error: InvalidInput, labels: Mapping[str, str] = LABELS) -> dict[str, list[str]]:
    return {
        path: [with_labels(message, [path, *error.mentions], labels) for message in messages]
        for path, messages in error.fields.items()
    }


def labelled(error: HeatmapError) -> HeatmapError:
    if not isinstance(error, InvalidInput):
        return error
    if not error.fields:
        return InvalidInput(failure_with_labels(error.message), code=error.code)
    fields = labelled_fields(error)
    if error.message == _joined(error.fields):
        return InvalidInput(_joined(fields), fields=fields, code=error.code)
    return InvalidInput(
        with_labels(error.message, [*fields, *error.mentions]), fields=fields, code=error.code
    )


def _joined(fields: Mapping[str, list[str]]) -> str:
    return " ".join(message for messages in fields.values() for message in messages)
