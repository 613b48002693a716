"""What a study is, and how a case fills it in. Stored as JSON, so a change here is a change of format."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from msgspec import Struct

from inference.params import FIELDS, Params, params_as_request

PLACEHOLDER = re.compile(r"\{\{([^{}\n]+)\}\}")
TEXT_FIELDS = ("prompt", "system_prompt", "continuation")

# A case: one text for each column.
Cells = Sequence[str]
# Each label's spellings, by its name.
Labels = dict[str, list[str]]


class Variant(Struct, frozen=True):
    """`params` still hold their placeholders. With `revision`, any other of the model is refused."""

    name: str
    params: Params
    revision: str | None = None

    def as_request(self) -> dict[str, Any]:
        """The JSON object that reads back as this variant, without the fields that are at their default."""
        fields = params_as_request(self.params)
        changed = [name for name in fields if getattr(self.params, name) != FIELDS[name].default]
        return {"name": self.name} | {name: fields[name] for name in changed}


@dataclass(frozen=True)
class Filled:
    """One case under one variant. `expected` is a label's name."""

    params: Params
    labels: Labels
    expected: str | None


class Definition(Struct, frozen=True):
    """All of a study but its cases. Without `labels`, its rows are generated."""

    variants: list[Variant]
    labels: Labels
    expected: str | None
    columns: list[str]
    # The column that each placeholder stands for, by the text between its braces.
    placeholders: dict[str, int]
    # What was assumed about the file of cases, and what looks like a mistake in the labels.
    warnings: list[str] = []
    # The first case's, for the variants that give none. With one seed for all cases, their texts would
    # share words; with one for all variants, a case's texts differ by their settings and not by luck.
    seed: int | None = None

    def fill(self, variant: int, cells: Cells, case: int) -> Filled:
        params = with_texts(self.variants[variant].params, lambda text: self.substitute(text, cells))
        if params.seed is None and self.seed is not None:
            params = replace(params, seed=self.seed + case)
        return Filled(params, self.labels_of(cells), self.expected_of(cells))

    def substitute(self, text: str, cells: Cells) -> str:
        """In one pass, so braces in a cell's own text stay as they are."""
        return PLACEHOLDER.sub(lambda found: cells[self.placeholders[found[1]]], text)

    def labels_of(self, cells: Cells) -> Labels:
        return {name: [self.substitute(one, cells) for one in listed] for name, listed in self.labels.items()}

    def expected_of(self, cells: Cells) -> str | None:
        """The label that the case expects. None if the study expects none, or the case names none."""
        if self.expected is None:
            return None
        wanted = label_key(self.substitute(self.expected, cells))
        return next((name for name in self.labels if label_key(self.substitute(name, cells)) == wanted), None)

    def as_request(self) -> dict[str, Any]:
        """The fields that, with cases, make this study again."""
        variants = [variant.as_request() for variant in self.variants]
        return {"variants": variants, "labels": self.labels or None, "expected": self.expected}


def label_key(name: str) -> str:
    return name.strip().casefold()


def light(params: Params) -> Params:
    """Without what only a whole trace keeps. The tokens and their probabilities are the same."""
    return replace(params, probes=(), min_k=1, max_k=1)


def with_texts(params: Params, change: Callable[[str], str]) -> Params:
    """With `change` applied to every text in which a placeholder may stand."""
    changed: dict[str, Any] = {name: change(text) for name in TEXT_FIELDS if (text := getattr(params, name))}
    if params.messages is not None:
        changed["messages"] = tuple(
            msgspec.structs.replace(message, content=change(message.content)) for message in params.messages
        )
    edits = (edit.with_texts(lambda t: change(t) if isinstance(t, str) else t) for edit in params.edits)
    return replace(params, edits=tuple(edits), **changed)


def texts_in(params: Params) -> Iterator[tuple[str, str]]:
    """The texts that `with_texts` changes, each with its field."""
    yield from ((name, text) for name in TEXT_FIELDS if (text := getattr(params, name)))
    yield from (("messages", message.content) for message in params.messages or ())
    yield from (("edits", t) for edit in params.edits for t in edit.all_texts if isinstance(t, str))
