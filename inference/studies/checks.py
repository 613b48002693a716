"""The checks of a study that need its models' tokenizers, made before anything runs. No torch."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from msgspec.structs import replace

from inference.errors import InvalidInput
from inference.fields import describe_value
from inference.format.model_size import size_factor
from inference.hub.spec import ModelSpec
from inference.plan import plan, token_limit
from inference.requests import Limits, Request
from inference.studies.cases import Cases
from inference.studies.definition import PLACEHOLDER, Definition, Filled, Labels, with_texts, without_probes
from inference.studies.encoding import Known, encode_row
from inference.studies.parsing import in_variant
from inference.studies.sizes import CaseSizes

# A model's spec, or None for one that is behind a server or not yet downloaded.
SpecOf = Callable[[str], ModelSpec | None]

# Tokenizing every case would take too long, so this many stand for all, or fewer where they are long.
SAMPLE_CASES = 24
SAMPLE_BYTES = 400_000
# However long the cases are, this many must have a fault before it is taken for the variant's.
FEWEST_FAULTS = 3
USUAL_BYTES_PER_TOKEN = 4
# After one of these, or white space, a word has no space before it.
OPENERS = "\"'“‘«([{<>=/*_`-：，。「"
# From Thai on, most scripts put no space between words.
UNSPACED_SCRIPTS = "\u0e00"


def check_study(
    definition: Definition,
    cases: Cases,
    spec_of: SpecOf,
    limits: Limits,
    admit: Callable[[int], AbstractContextManager[object]] = nullcontext,
) -> Definition:
    """Returns the definition with its models' revisions, and with warnings about its labels.

    `admit` is told about how many bytes will be tokenized. It may refuse that, or make it take a turn.
    """
    if (rows := len(cases.rows) * len(definition.variants)) > limits.max_study_rows:
        raise InvalidInput.of(
            "cases",
            f"{len(cases.rows):,} cases × {len(definition.variants)} variants make {rows:,} rows, and "
            f"the limit is {limits.max_study_rows:,}. Use fewer of either.",
            code="study_too_large",
        )
    specs = [spec_of(variant.params.model or "") for variant in definition.variants]
    sizes, known = CaseSizes(definition, cases), Known()
    samples = [_Sample(definition, index, sizes, spec, limits) for index, spec in enumerate(specs)]
    with admit(sum(sample.planned_work() for sample in samples)):
        for sample in samples:
            sample.encode(cases, known)
    counts = [sample.estimate_tokens() for sample in samples]
    factors = [size_factor(spec.shape) if spec else 1 for spec in specs]
    if (work := sum(map(operator.mul, counts, factors))) > limits.max_study_tokens:
        tokens = sum(counts)
        limit = f"{limits.max_study_tokens * tokens // work:,}{' on models of this size' * (work > tokens)}"
        raise InvalidInput.of(
            "cases",
            f"This study would read about {tokens:,} tokens, and the limit is {limit}. "
            "Use fewer cases or variants, or shorter texts.",
            code="study_too_large",
        )
    warnings = [warning for sample in samples for warning in sample.warnings()]
    variants = [
        replace(one, revision=spec and spec.ref.revision)
        for one, spec in zip(definition.variants, specs, strict=True)
    ]
    return replace(
        definition, variants=variants, warnings=list(dict.fromkeys(definition.warnings + warnings))
    )


class _Sample:
    """One variant on a few cases. A fault that they all have is the variant's, and refuses the study."""

    def __init__(
        self, definition: Definition, variant: int, sizes: CaseSizes, spec: ModelSpec | None, limits: Limits
    ) -> None:
        self.definition, self.variant, self.spec, self.limits = definition, variant, spec, limits
        self.params = definition.variants[variant].params
        self.new_tokens = 0 if definition.labels or self.params.is_scoring else self.params.max_new_tokens
        # By case: the bytes of its prompt and of its spellings, and what it costs to encode them.
        self.prompt_sizes, self.label_sizes = sizes.of_variant(variant), sizes.of_spellings()
        self.work = sizes.work(variant)
        self.spread = range(0, len(self.work), math.ceil(len(self.work) / SAMPLE_CASES))
        self.room = SAMPLE_BYTES // len(definition.variants)
        # By case: how many tokens the prompt and the spellings have.
        self.counts: dict[int, tuple[int, int]] = {}
        self.first: tuple[Filled, list[int]] | None = None

    def planned_work(self) -> int:
        return int(min(self.work[self.spread].sum(), self.room + self.work[0]))

    def encode(self, cases: Cases, known: Known) -> None:
        faults, room = [], self.room
        for tried, case in enumerate(self.spread):
            if room <= 0 and (self.counts or tried >= FEWEST_FAULTS):
                break
            room -= self.work[case]
            try:
                filled = self.definition.fill(self.variant, cases.rows[case], case)
                prompt_ids, tokens = self._encode(filled, known)
            except InvalidInput as error:
                faults.append(error)
            else:
                spelled = tokens - len(prompt_ids) if filled.labels else 0
                self.counts[case] = tokens - spelled, spelled
                self.first = self.first or (filled, prompt_ids)
        if not self.counts:
            self._refuse(faults[0], cases.places[0])

    def _refuse(self, fault: InvalidInput, place: str) -> None:
        if "labels" in fault.fields:
            message = f"{place}: {fault.message}" if self.definition.has_options else fault.message
            raise InvalidInput.of("labels", message, code=fault.code) from fault
        with in_variant(self.variant):
            if fault.code != "prompt_too_long":
                raise fault
            # Cases that are too long fail alone, unless the variant leaves no room for any.
            shortest = with_texts(self.params, lambda text: PLACEHOLDER.sub("a", text))
            self._encode(Filled(shortest, {"a": ["a"]} if self.definition.labels else {}, None), Known())

    def _encode(self, filled: Filled, known: Known) -> tuple[list[int], int]:
        """The prompt's ids, and how many tokens are read with the given texts that follow it."""
        if self.spec is None:
            return [], 0
        if filled.labels:
            encoded = encode_row(filled, self.spec, None, self.limits, known)
            return encoded.plan.prompt_ids, encoded.token_count
        planned = plan(Request(without_probes(filled.params)), self.spec, self.limits)
        return planned.prompt_ids, len(planned.prompt_ids) + len(planned.given_ids)

    def estimate_tokens(self) -> int:
        """From all the cases' sizes, at the sample's rates.

        A prompt that is too long reads nothing more. The spellings are read one after another, so
        together they may be far longer than the model's context.
        """
        rates = [1 / USUAL_BYTES_PER_TOKEN] * 2
        if self.spec and self.counts:
            read, sampled = np.sum(list(self.counts.values()), axis=0), list(self.counts)
            rates = read / [max(1, own[sampled].sum()) for own in (self.prompt_sizes, self.label_sizes)]
        most = token_limit(self.spec.shape, self.limits) if self.spec else math.inf
        prompts = np.minimum(most, self.prompt_sizes * rates[0] + self.new_tokens)
        return round(float(prompts.sum() + self.label_sizes.sum() * rates[1]))

    def warnings(self) -> Iterator[str]:
        if self.spec is None or self.first is None:
            return
        filled, ids = self.first
        ending = self.spec.encoder.vocabulary.tokens(ids[-2:])[-1]
        found = self.spec.encoder.warnings(filled.params)
        found += _space_warnings("\n" if ending.special else ending.text, filled.labels)
        yield from (f"{self.definition.variants[self.variant].name}: {warning}" for warning in found)


def _space_warnings(ending: str, labels: Labels) -> list[str]:
    """A word's space is a part of its first token, so ` yes` and `yes` are different answers."""
    if ending.endswith(" "):
        return [
            "The prompt ends in a space. A model usually writes the space as part of the next word, so its "
            "answers may be odd. Remove the space unless you meant it."
        ]
    if ending[-1:].isspace() or ending[-1:] in OPENERS:
        spaced = [listed[0] for listed in labels.values() if all(text.startswith(" ") for text in listed)]
        return [
            "After this prompt, an answer usually starts with no space, but every spelling of the label "
            f"{describe_value(text)} starts with one. To count such answers, add the spelling "
            f"{describe_value(text.lstrip())}."
            for text in spaced[:1]
            if text.strip()
        ]
    bare = [own[0] for own in labels.values() if all(t[:1].isalnum() and t < UNSPACED_SCRIPTS for t in own)]
    return [
        f"The label {describe_value(text)} lacks a leading space, so it would be joined to the prompt's last "
        f"word. Put a space before it, as in {describe_value(' ' + text)}."
        + (" Do the same for every label that lacks one." if bare[1:] else "")
        for text in bare[:1]
    ]
