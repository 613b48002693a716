"""How large a study is once its cases fill it in, counted before anything is filled in or tokenized."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from inference.errors import InvalidInput
from inference.studies.cases import MAX_BYTES, Cases
from inference.studies.definition import Definition, texts_in
from inference.studies.placeholders import PLACEHOLDER, CaseReader, Source

# Of all the texts in the variants, the labels and `expected`, as they are written.
MAX_TEMPLATE_CHARACTERS = 2_000_000
MAX_PLACEHOLDERS, MAX_DIFFERENT_PLACEHOLDERS = 20_000, 500
# Of all the spellings of one case, filled in. Ten options of a page each hold a third of this.
MAX_SPELLING_BYTES = 100_000
# Over all cases: the steps along paths, and the placeholders in `expected` and in the labels' names.
MAX_LOOKUPS = 500_000
# Handling one more text or placeholder costs about as much as tokenizing this many bytes.
TEXT_OVERHEAD, PLACEHOLDER_OVERHEAD = 40, 4
# A nested cell is decoded at least this many times as fast as a text is tokenized.
DECODING_SPEED = 16

# A number for each case.
ByCase = NDArray[np.int64]


def check_templates(texts: Sequence[str]) -> None:
    if (size := sum(map(len, texts))) > MAX_TEMPLATE_CHARACTERS:
        raise _too_large(
            "variants", "The variants and labels hold", size, "characters", MAX_TEMPLATE_CHARACTERS
        )
    names = [name for text in texts for name in PLACEHOLDER.findall(text)]
    for count, noun, most in (
        (len(names), "placeholders", MAX_PLACEHOLDERS),
        (len(set(names)), "different placeholders", MAX_DIFFERENT_PLACEHOLDERS),
    ):
        if count > most:
            raise _too_large("variants", "The variants and labels hold", count, noun, most)


class CaseSizes:
    """The bytes that each case gives each placeholder. The size of any filled text follows from them."""

    def __init__(self, definition: Definition, cases: Cases) -> None:
        self._definition, self._places = definition, cases.places
        self._naming = [definition.expected or "", *definition.labels]
        self._spellings = list(chain(*definition.labels.values()))
        sources = list(dict.fromkeys(map(definition.source, definition.placeholders)))
        each = sum(len(source.path) for source in sources) + len(definition.sources_in(*self._naming))
        if (count := each * len(cases.rows)) > MAX_LOOKUPS:
            subject = "The paths, the labels' names and expected take"
            raise _too_large("cases", subject, count, "look-ups in the cases", MAX_LOOKUPS)
        # The sources that lead to a value in some case, and for each source the cases that leave it blank.
        self.found: set[Source] = set()
        self.blank: dict[Source, list[int]] = {source: [] for source in sources}
        self._sizes = {source: np.zeros(len(cases.rows), np.int64) for source in sources}
        for source in sources:
            if not source.path:
                texts = [cells[source.column] for cells in cases.rows]
                self._sizes[source][:] = [len(text.encode()) for text in texts]
                self.blank[source] = [case for case, text in enumerate(texts) if not text.strip()]
        columns = {source.column for source in sources if source.path}
        self._nested_sizes = np.array(
            [sum(len(cells[at]) for at in columns) for cells in cases.rows], np.int64
        )
        if nested := [source for source in sources if source.path]:
            self._measure_nested(nested, cases)

    def _measure_nested(self, sources: list[Source], cases: Cases) -> None:
        for case, cells in enumerate(cases.rows):
            reader = CaseReader(cells)
            for source in sources:
                text = reader.text(source)
                self._sizes[source][case] = len(text.encode())
                if not text.strip():
                    self.blank[source].append(case)
                if text or reader.find(source) is not None:
                    self.found.add(source)

    def of_variant(self, variant: int) -> ByCase:
        return self._of(self._texts(variant))

    def of_spellings(self) -> ByCase:
        return self._of(self._spellings)

    def work(self, variant: int) -> ByCase:
        """What it costs to fill in and tokenize each row, in bytes of ordinary text."""
        texts = [*self._texts(variant), *self._spellings]
        placeholders = sum(text.count("{{") for text in texts)
        overhead = TEXT_OVERHEAD * len(texts) + PLACEHOLDER_OVERHEAD * placeholders
        return self._of(texts) + overhead + self._nested_sizes // DECODING_SPEED

    def check(self) -> None:
        every_text = chain.from_iterable(map(self._texts, range(len(self._definition.variants))))
        for field, sizes, place, most in (
            ("labels", self.of_spellings(), "the labels' spellings", MAX_SPELLING_BYTES),
            ("cases", self._of(every_text), "the variants", MAX_BYTES),
        ):
            if sizes[case := int(np.argmax(sizes > most))] > most:
                subject = f"{self._places[case]} would put"
                raise _too_large(field, subject, int(sizes[case]), f"bytes in {place}", most)
        naming = [text for text in self._naming if PLACEHOLDER.search(text)]
        if (size := int(self._of(naming).sum())) > 2 * MAX_BYTES:
            noun = "bytes in expected and the labels' names"
            raise _too_large("expected", "The cases would put", size, noun, 2 * MAX_BYTES)

    def _texts(self, variant: int) -> list[str]:
        return [text for _, text in texts_in(self._definition.variants[variant].params)]

    def _of(self, texts: Iterable[str]) -> ByCase:

        texts = list(texts)
        uses = Counter(self._definition.sources_in(*texts))
        fixed = sum(len(PLACEHOLDER.sub("", text).encode()) for text in texts)
        sizes = np.full(len(self._places), fixed, np.int64)
        for source, count in uses.items():
            sizes += count * self._sizes[source]
        return sizes


def _too_large(field: str, subject: str, count: int, noun: str, most: int) -> InvalidInput:
    message = f"{subject} {count:,} {noun}; the limit is {most:,}. Use fewer or shorter texts."
    return InvalidInput.of(field, message, code="study_too_large")
