"""The options of an enum or a boolean in a JSON answer, each scored whole in the field's place."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from inference import fields
from inference.errors import InvalidInput
from inference.format.answer_fields import Located, locate_fields
from inference.format.reply import reply_of
from inference.format.trace import ModelShape, Probability, Trace
from inference.json_text import ScalarValue, parse_path, spell_path
from inference.questions.base import BaseQuestion, Dimensions, Sequence, check_sweep
from inference.requests import Limits

MAX_OPTIONS = 1000


class ScoredOption(Struct, frozen=True):
    """`logprob` is the model's own, with no schema. `share` is its part of all the options' probability."""

    value: ScalarValue
    logprob: float
    share: Probability
    is_chosen: bool


class ScoredOptions(Struct, frozen=True):
    """In the schema's order."""

    path: str
    options: list[ScoredOption]


@dataclass(frozen=True)
class OptionsQuery:
    """Score each option of an enum or a boolean in a JSON answer, as a study scores its labels.

    An option is read in the tokenizer's spelling. The chosen one also counts the tokens that it came in.
    """

    path: str = fields.declare(fields.Text("The field, such as items[0].mood.", may_be_empty=False))


class OptionsQuestion(BaseQuestion, frozen=True, tag="options"):
    """`texts` has each of `values` as it would stand in place of the tokens from `start` up to `end`."""

    answer_type = ScoredOptions
    capability = "probabilities"
    computed_by = "inference.studies.field_options:score_options"
    query_type = OptionsQuery
    is_sweep = True
    path: str
    start: int
    end: int
    values: list[ScalarValue]
    texts: list[str]
    chosen: int

    def check(self, shape: ModelShape, limits: Limits) -> None:
        is_inside = 0 < self.start < self.end <= len(self.sequence.ids)
        if not (is_inside and 0 <= self.chosen < len(self.values) == len(self.texts)):
            raise InvalidInput.of("path", "The options do not fit this trace.")
        if len(self.values) > MAX_OPTIONS:
            message = f"{self.path} has {len(self.values):,} options, and the limit is {MAX_OPTIONS:,}."
            raise InvalidInput.of("path", message, code="sweep_too_large")
        # A model that keeps no keys and values reads the text again for each option.
        tokens = sum(self.start + len(text) for text in self.texts)
        check_sweep("path", tokens, shape, limits, "Use fewer options, or a shorter prompt.")

    @classmethod
    def from_query(cls, query: OptionsQuery, *traces: Trace) -> Self:
        (trace,) = traces
        sequence, reply = Sequence.of(trace), reply_of(trace)
        path, scalar, values, _ = _field_at(query.path, locate_fields(trace.info, reply.text)[0])
        if values is None or scalar.is_cut_short:
            reason = "was cut short" if scalar.is_cut_short else "is neither a boolean nor a value of an enum"
            raise InvalidInput.of("path", f"{spell_path(path)} {reason}, so it has no options to score.")
        # Strings all have their quotes, so those need not be scored.
        quote = int(all(isinstance(value, str) for value in values))
        spelled = [json.dumps(value, ensure_ascii=False) for value in values]
        spelled = [text[quote : len(text) - quote] for text in spelled]
        own_quotes = scalar.is_quoted and not quote
        first, last = scalar.start - own_quotes, scalar.end + own_quotes
        # The probability of "low" would hold that of "lower", unless each is scored with what ends it.
        overlap = any(b.startswith(a) for a, b in itertools.pairwise(sorted(spelled)))
        steps = reply.steps_of(first, last + overlap)
        start, end = steps.start, steps.stop
        before, after = reply.text[reply.offsets[start] : first], reply.text[last : reply.offsets[end]]
        texts, prompt_length = [before + text + after for text in spelled], len(trace.prompt_tokens)
        # To Python, True is 1.
        kinds = [(isinstance(value, bool), value) for value in values]
        own = (isinstance(scalar.value, bool), scalar.value)
        chosen = kinds.index(own) if own in kinds else values.index(scalar.value)
        return cls(
            sequence, spell_path(path), prompt_length + start, prompt_length + end, values, texts, chosen
        )

    def to_query(self) -> OptionsQuery:
        return OptionsQuery(self.path)

    def dimensions(self, answer: ScoredOptions, shape: ModelShape) -> Iterator[Dimensions]:
        yield Dimensions("A field's options", answer.options, (len(self.values),))


def _field_at(text: str, located: list[Located]) -> Located:
    try:
        path = parse_path(text)
    except ValueError as error:
        raise InvalidInput.of("path", f"path must be such as items[0].name; {error}.") from None
    if found := next((one for one in located if one.path == path and one.is_written), None):
        return found
    message = f"This answer has no field {fields.describe_value(text)}. fields/ lists those that it has."
    raise InvalidInput.of("path", message)
