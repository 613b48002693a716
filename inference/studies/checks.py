"""The checks of a study that need its models' tokenizers, made before anything runs. No torch."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from inference.errors import InvalidInput
from inference.fields import describe_value
from inference.hub.spec import ModelSpec
from inference.plan import plan, token_limit
from inference.requests import Limits, Request
from inference.studies.cases import Cases
from inference.studies.definition import PLACEHOLDER, Definition, Filled, Labels, light, texts_in
from inference.studies.encoding import encode_labels, encode_row
from inference.studies.parsing import in_variant

# A model's spec, or None for one that is behind a server or not yet downloaded.
SpecOf = Callable[[str], ModelSpec | None]

# Tokenizing every case would take too long, so this many stand for all.
SAMPLE_CASES = 24
USUAL_CHARACTERS_PER_TOKEN = 4
# After one of these, or white space, a word has no space before it.
OPENERS = "\"'“‘«([{<>=/*_`-：，。「"
# From Thai on, most scripts put no space between words.
UNSPACED_SCRIPTS = "\u0e00"


def check_study(definition: Definition, cases: Cases, spec_of: SpecOf, limits: Limits) -> Definition:
    """Returns the definition with its models' revisions, and with warnings about its labels."""
    if (rows := len(cases.rows) * len(definition.variants)) > limits.max_study_rows:
        raise InvalidInput.of(
            "cases",
            f"{len(cases.rows):,} cases × {len(definition.variants)} variants make {rows:,} rows, and "
            f"the limit is {limits.max_study_rows:,}. Use fewer of either.",
            code="study_too_large",
        )
    specs = [spec_of(variant.params.model or "") for variant in definition.variants]
    samples = [_Sample(definition, index, cases, spec, limits) for index, spec in enumerate(specs)]
    if (tokens := sum(sample.estimate_tokens() for sample in samples)) > limits.max_study_tokens:
        raise InvalidInput.of(
            "cases",
            f"This study would read about {tokens:,} tokens, and the limit is {limits.max_study_tokens:,}. "
            "Use fewer cases or variants, or shorter texts.",
            code="study_too_large",
        )
    for sample in {sample.spec.ref: sample for sample in samples if sample.spec}.values():
        sample.check_labels()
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
        self, definition: Definition, variant: int, cases: Cases, spec: ModelSpec | None, limits: Limits
    ) -> None:
        self.definition, self.variant, self.cases = definition, variant, cases
        self.spec, self.limits = spec, limits
        # By case: the prompt's ids, and how many tokens the row reads.
        self.encoded: dict[int, tuple[list[int], int]] = {}
        if spec is not None:
            self._encode_sample(spec)

    def _encode_sample(self, spec: ModelSpec) -> None:
        rows, faults = self.cases.rows, []
        for case in range(0, len(rows), math.ceil(len(rows) / SAMPLE_CASES)):
            try:
                self.encoded[case] = self._encode(self.definition.fill(self.variant, rows[case], case), spec)
            except InvalidInput as error:
                faults.append(error)
        if self.encoded or "labels" in faults[0].fields:
            return
        with in_variant(self.variant):
            if faults[0].code != "prompt_too_long":
                raise faults[0]
            # Cases that are too long fail alone, unless the variant leaves no room for any.
            shortest = self.definition.fill(self.variant, ["a"] * len(self.cases.columns), case=0)
            self._encode(Filled(shortest.params, {"a": ["a"]} if shortest.labels else {}, None), spec)

    def _encode(self, filled: Filled, spec: ModelSpec) -> tuple[list[int], int]:
        if filled.labels:
            encoded = encode_row(filled, spec, None, self.limits)
            return encoded.plan.prompt_ids, encoded.token_count
        planned = plan(Request(light(filled.params)), spec, self.limits)
        return planned.prompt_ids, len(planned.prompt_ids) + planned.params.max_new_tokens

    def estimate_tokens(self) -> int:
        """From all the cases' characters, at the sample's rate. A row that is too long reads nothing more."""
        params = self.definition.variants[self.variant].params
        texts = [text for _, text in texts_in(params)] + [
            t for own in self.definition.labels.values() for t in own
        ]
        uses = Counter(self.definition.placeholders[name] for t in texts for name in PLACEHOLDER.findall(t))
        new_tokens = 0 if self.definition.labels or params.is_scoring else params.max_new_tokens
        fixed = 1 + sum(len(PLACEHOLDER.sub("", text)) for text in texts)
        sizes = [
            fixed + sum(n * len(cells[column]) for column, n in uses.items()) for cells in self.cases.rows
        ]
        rate = 1 / USUAL_CHARACTERS_PER_TOKEN
        if self.encoded:
            read = sum(count - new_tokens for _, count in self.encoded.values())
            rate = read / sum(sizes[case] for case in self.encoded)
        most = token_limit(self.spec.shape, self.limits) if self.spec else math.inf
        return round(sum(min(most, size * rate + new_tokens) for size in sizes))

    def check_labels(self) -> None:
        assert self.spec is not None
        prompt_ids = next((ids for ids, _ in self.encoded.values()), self.spec.encoder.encode("a"))
        do_vary = any(
            PLACEHOLDER.search(text) for listed in self.definition.labels.values() for text in listed
        )
        for place, cells in zip(
            self.cases.places, self.cases.rows if do_vary else self.cases.rows[:1], strict=False
        ):
            try:
                encode_labels(self.definition.labels_of(cells), prompt_ids, self.spec)
            except InvalidInput as error:
                message = f"{place}: {error.message}" if do_vary else error.message
                raise InvalidInput.of("labels", message, code=error.code) from error

    def warnings(self) -> Iterator[str]:
        if self.spec is None or not self.encoded:
            return
        case, (ids, _) = next(iter(self.encoded.items()))
        filled = self.definition.fill(self.variant, self.cases.rows[case], case)
        ending = self.spec.encoder.vocabulary.tokens(ids[-2:])[-1]
        found = self.spec.encoder.warnings(filled.params)
        found += _space_warnings("\n" if ending.special else ending.text, filled.labels)
        yield from (f"{self.definition.variants[self.variant].name}: {warning}" for warning in found)


def _space_warnings(ending: str, labels: Labels) -> list[str]:
    """A word's space is a part of its first token, so ` yes` and `yes` are different answers."""
    if ending.endswith(" "):
        return ["The prompt ends in a space. Most tokens begin with their own, so what follows may be odd."]
    if ending[-1:].isspace() or ending[-1:] in OPENERS:
        spaced = [listed[0] for listed in labels.values() if all(text.startswith(" ") for text in listed)]
        return [
            f"The answer starts right after the prompt, with no space. For {describe_value(text)}, add the "
            f"spelling {describe_value(text.lstrip())}."
            for text in spaced[:1]
            if text.strip()
        ]
    bare = [own[0] for own in labels.values() if all(t[:1].isalnum() and t < UNSPACED_SCRIPTS for t in own)]
    return [
        f"The label {describe_value(text)} lacks a leading space, so it would be joined to the prompt's last "
        f"word. Spell it {describe_value(' ' + text)}" + (", and the others likewise." if bare[1:] else ".")
        for text in bare[:1]
    ]
