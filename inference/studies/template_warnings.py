"""Likely mistakes in how a study uses its cases. Each may be meant, so it only gets a warning.

Every reader of a study sees its warnings, so they name no column that it does not use.
"""

import re
from collections.abc import Iterator
from itertools import chain, islice

from inference.fields import describe_value
from inference.studies.cases import Cases, column_key
from inference.studies.definition import Definition, Variant, texts_in
from inference.studies.placeholders import PLACEHOLDER, CaseReader, Source, readings
from inference.studies.sizes import CaseSizes

# Jinja's and Liquid's blocks and comments.
BLOCK = re.compile(r"\{%[^{}\n]{1,200}%\}|\{#[^{}\n]{1,200}#\}")
SINGLE_BRACES = re.compile(r"\{([^{}\n]{1,100})\}")
MOST_BRACES = 200
CONVERSATION = re.compile(r'\s*\[\s*\{\s*"(?:role|content)"\s*:')
MOST_GAPS = 10


def template_warnings(definition: Definition, cases: Cases, sizes: CaseSizes) -> Iterator[str]:
    columns = set(map(column_key, cases.columns))
    spellings = list(chain(*definition.labels.values()))
    in_labels = set(definition.sources_in(*definition.labels, *spellings))
    # A column that is also an option is in the prompt by design, as the two names in a question are.
    answers = [one for one in definition.sources_in(definition.expected or "") if one not in in_labels]
    read: dict[Source, None] = {}
    noun = "label" if definition.labels else "answer"
    for variant in definition.variants:
        subject, texts = f"The variant “{variant.name}”", [text for _, text in texts_in(variant.params)]
        sources = dict.fromkeys(definition.sources_in(*texts))
        read |= sources
        foreign = list(_other_syntax(subject, texts, columns))
        yield from foreign
        if cases.rows[1:] and not (sources or foreign or definition.has_options):
            yield (
                f"{subject} uses no column, so it is the same for every case. "
                "Write a column's name, with two braces on each side, where its text belongs."
            )
        if given := next((one for one in sources for answer in answers if one.holds(answer)), None):
            yield (
                f"{subject} shows the model {_written(definition, given)}, which holds the expected {noun}. "
                "Its accuracy may only show that the model can copy."
            )
        yield from _conversations_as_text(subject, definition, variant, cases)
    yield from _other_syntax("A label", spellings, columns)
    if (
        definition.answer
        and column_key(text := (definition.expected or "").strip("{} ")) in columns
        and not answers
    ):
        yield (
            f"Every case expects the very text {describe_value(definition.expected)}. "
            f"For the column of that name, write {{{{{text}}}}}."
        )
    yield from islice(_gaps(definition, read, cases, sizes), MOST_GAPS)


def _other_syntax(subject: str, texts: list[str], columns: set[str]) -> Iterator[str]:
    text = PLACEHOLDER.sub("\n", "\n".join(texts))
    if block := BLOCK.search(text):
        yield (
            f"{subject} holds {describe_value(block[0])}, which is not run: the model reads it as it is "
            "written. Only {{column}} is filled in, so put text that differs by case in a column."
        )
    for found in islice(SINGLE_BRACES.finditer(text), MOST_BRACES):
        if any(column_key(name) in columns for name, _ in readings(found[1])):
            yield (
                f"{subject} holds {found[0]}, which is not filled in: the model reads it as it is written. "
                f"For the column's text, write {{{found[0]}}}, with two braces on each side."
            )
            return


def _conversations_as_text(
    subject: str, definition: Definition, variant: Variant, cases: Cases
) -> Iterator[str]:
    texts = [
        text
        for field, text in texts_in(variant.params)
        if field != "messages" or not variant.takes_conversation
    ]
    first = CaseReader(cases.rows[0])
    for source in dict.fromkeys(definition.sources_in(*texts)):
        if CONVERSATION.match(first.text(source)):
            written = _written(definition, source)
            yield (
                f"{subject} uses {written} as text, so the model reads a conversation's JSON. To run the "
                f'conversation, give "messages": "{written}", or choose “From a column” in the form.'
            )
            return


def _gaps(definition: Definition, read: dict[Source, None], cases: Cases, sizes: CaseSizes) -> Iterator[str]:
    """An empty cell may be meant, but a field that JSON lacks or misspells looks the same."""
    outcomes = dict.fromkeys(read, "nothing is filled in for it")
    for source in definition.sources_in(*chain(*definition.labels.values())):
        outcomes[source] = "an option that is left empty takes no part in its row"
    for source, outcome in outcomes.items():
        if gaps := sizes.blank[source]:
            others = f" {len(gaps):,} cases in all have none." if gaps[1:] else ""
            name = describe_value(_name(definition, source))
            yield f"{cases.places[gaps[0]]} has no text in the column {name}, so {outcome}.{others}"


def _name(definition: Definition, source: Source) -> str:
    return ".".join([definition.columns[source.column], *source.path])


def _written(definition: Definition, source: Source) -> str:
    return f"{{{{{_name(definition, source)}}}}}"
