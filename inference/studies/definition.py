"""What a study is, and how a case fills it in. Stored as JSON, so a change here is a change of format."""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct

from inference.answer_rule import expected_key
from inference.errors import InvalidInput
from inference.fields import describe_value
from inference.format.model_size import HALF_PRECISIONS
from inference.params import FIELDS, Params, params_as_request
from inference.params.conversation import Message
from inference.studies.placeholders import PLACEHOLDER, CaseReader, Cells, Source, pruned

__all__ = ["PLACEHOLDER", "Cells", "Definition", "Filled", "Labels", "Variant"]

TEXT_FIELDS = ("prompt", "system_prompt", "continuation")
# A placeholder that is a part of a word, as in " walk{{ending}}". With an empty cell, the word is left.
IN_A_WORD = re.compile(r"\w\{\{|\}\}\w")

# Each label's spellings, by its name.
Labels = dict[str, list[str]]


class Variant(Struct, frozen=True):
    """`params` still hold their placeholders. With `revision`, any other of the model is refused."""

    name: str
    params: Params
    revision: str | None = None
    # Whether the one message in `params` is a placeholder that stands for a whole conversation.
    takes_conversation: bool = False
    # "bfloat16" or "float16", if any of its rows was computed in that.
    half_precision: str | None = None

    def as_request(self) -> dict[str, Any]:
        """The JSON object that reads back as this variant, without the fields that are at their default."""
        fields = params_as_request(self.params)
        if self.takes_conversation:
            fields["messages"] = self.params.last_prompt
        changed = [name for name in fields if getattr(self.params, name) != FIELDS[name].default]
        return {"name": self.name} | {name: fields[name] for name in changed}


@dataclass(frozen=True)
class Filled:
    """One case under one variant. `expected` is a label's name, or else the right answer.

    `absent` names the labels whose option is empty in this case. They are not among `labels`.
    """

    params: Params
    labels: Labels
    expected: str | None
    absent: tuple[str, ...] = ()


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
    # For the placeholders that reach into a nested cell: the path from their column.
    paths: dict[str, tuple[str, ...]] = {}
    # Without labels: the rule that takes the answer out of each reply, and how `expected` is held against it.
    answer: str | None = None
    match: Literal["equal", "contains"] | None = None

    @property
    def used_columns(self) -> list[int]:
        """Those that any variant, label or `expected` uses, whole or in part."""
        return sorted(set(self.placeholders.values()))

    def used_part(self, column: int, cell: str) -> str:
        """As much of a used column's cell as the study uses. It fills the study in as the whole cell does."""
        if not self.paths:
            return cell
        paths = [self.paths.get(name, ()) for name, own in self.placeholders.items() if own == column]
        return cell if () in paths else pruned(cell, paths)

    @property
    def has_options(self) -> bool:
        """Whether the labels' spellings differ by case, as the options of a multiple-choice question do."""
        return any(PLACEHOLDER.search(text) for listed in self.labels.values() for text in listed)

    def computed_in(self, dtype: str | None, variants: Container[int]) -> "Definition":
        """With these variants marked, if `dtype` is a half precision."""
        marked = [
            msgspec.structs.replace(one, half_precision=dtype) if index in variants else one
            for index, one in enumerate(self.variants)
        ]
        return msgspec.structs.replace(self, variants=marked) if dtype in HALF_PRECISIONS else self

    def source(self, placeholder: str) -> Source:
        return Source(self.placeholders[placeholder], self.paths.get(placeholder, ()))

    def sources_in(self, *texts: str) -> list[Source]:
        """One for each placeholder in the texts."""
        return [self.source(name) for text in texts for name in PLACEHOLDER.findall(text)]

    def fill(self, variant: int, cells: Cells, case: int) -> Filled:
        """Raises `InvalidInput` for a fault of this one case, such as an option that it has twice."""
        reader, own = CaseReader(cells), self.variants[variant]
        params = with_texts(own.params, lambda text: self._substitute(text, reader))
        if own.takes_conversation:
            params = replace(params, messages=_conversation(params.last_prompt or ""))
        if params.seed is None and self.seed is not None:
            params = replace(params, seed=self.seed + case)
        labels, expected = self._labels(reader), self._expected(reader)
        absent = tuple(name for name in self.labels if name not in labels)
        _check_options(labels, expected, absent)
        return Filled(params, labels, expected, absent)

    def substitute(self, text: str, cells: Cells) -> str:
        """In one pass, so braces in a cell's own text stay as they are."""
        return self._substitute(text, CaseReader(cells))

    def expected_of(self, cells: Cells) -> str | None:
        """The label or the answer that the case expects. None if the study or the case gives none."""
        return self._expected(CaseReader(cells))

    def as_request(self) -> dict[str, Any]:
        """The fields that, with cases, make this study again."""
        variants = [variant.as_request() for variant in self.variants]
        request = {"variants": variants, "labels": self.labels or None, "expected": self.expected}
        return request | ({"answer": self.answer, "match": self.match} if self.answer else {})

    def _substitute(self, text: str, reader: CaseReader) -> str:
        return PLACEHOLDER.sub(lambda found: reader.text(self.source(found[1])), text)

    def _labels(self, reader: CaseReader) -> Labels:
        def is_empty(text: str) -> bool:
            sources = self.sources_in(text) if "{{" in text and not IN_A_WORD.search(text) else []
            return bool(sources) and not any(reader.text(source).strip() for source in sources)

        labels = {
            name: [self._substitute(text, reader) for text in listed if not is_empty(text)]
            for name, listed in self.labels.items()
            if self._substitute(name, reader).strip()
        }
        return {name: listed for name, listed in labels.items() if listed}

    def _expected(self, reader: CaseReader) -> str | None:
        text = self._substitute(self.expected or "", reader).strip()
        if self.answer is not None:
            return None if expected_key(self.answer, text) is None else text
        if not (wanted := label_key(text)):
            return None
        fixed, varying = _names(tuple(self.labels))
        return fixed.get(wanted) or next(
            (name for name in varying if label_key(self._substitute(name, reader)) == wanted), None
        )


@lru_cache(16)
def _names(labels: tuple[str, ...]) -> tuple[dict[str, str], list[str]]:
    """The names that are the same in every case, by their keys, and those that hold a column."""
    varying = [name for name in labels if PLACEHOLDER.search(name)]
    return {label_key(name): name for name in labels if name not in varying}, varying


def _conversation(text: str) -> tuple[Message, ...]:
    try:
        listed = msgspec.json.decode(text, type=list)
    except (msgspec.DecodeError, RecursionError):
        shape = '[{"role": "user", "content": "Hi"}]'
        message = f"messages takes a cell with a JSON list, such as {shape}; found {describe_value(text)}."
        raise InvalidInput.of("messages", message) from None
    messages: tuple[Message, ...] = FIELDS["messages"].rule.parse("messages", listed)
    return messages


def _check_options(labels: Labels, expected: str | None, absent: tuple[str, ...]) -> None:
    if expected in absent:
        message = f"The expected label, {expected!r}, has no text in this case."
        raise InvalidInput.of("labels", message, code="empty_option")
    if absent and not labels:
        message = "No label has any text in this case, so there is nothing to choose from."
        raise InvalidInput.of("labels", message, code="empty_option")
    owners: dict[str, str] = {}
    for name, texts in labels.items():
        for text in texts:
            if (first := owners.setdefault(text, name)) != name:
                raise spelled_alike(first, name, text)


def spelled_alike(name: str, other: str, text: str) -> InvalidInput:
    both = f"The labels {name!r} and {other!r} are both spelled {describe_value(text)}"
    return InvalidInput.of("labels", f"{both}, so it would be counted twice.", code="overlapping_labels")


def label_key(name: str) -> str:
    return name.strip().casefold()


def without_probes(params: Params) -> Params:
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
