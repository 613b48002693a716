"""From a request and its cases to a `Definition`, with every check that needs no tokenizer."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from string import ascii_uppercase
from typing import Any

from inference.catalog import Catalog
from inference.errors import InvalidInput
from inference.fields import (
    Data,
    Field,
    Rule,
    Schema,
    Text,
    by_name,
    describe_value,
    expect,
    object_schema,
    parse_list,
    parse_text,
    read_all,
    without,
)
from inference.params import FIELDS, parse_params
from inference.servers.fitting import fit
from inference.studies.cases import MAX_BYTES, Cases
from inference.studies.definition import PLACEHOLDER, Definition, Labels, Variant, label_key, texts_in

MAX_VARIANTS = 16
MAX_LABELS = 100
MAX_SPELLINGS = 16
MAX_SPELLING_LENGTH = 2000

NAME = Text("What the results call it. Left out, a letter.", may_be_empty=False, max_length=100)
SPELLING = Text(may_be_empty=False, max_length=MAX_SPELLING_LENGTH)


class Variants(Rule):
    """Each entry is checked later as a trace's fields, so that its error can say which it is."""

    def parse(self, name: str, value: Any) -> Any:
        listed = parse_list(name, value)
        if not 1 <= len(listed) <= MAX_VARIANTS:
            raise InvalidInput.of(name, f"{name} must hold 1 to {MAX_VARIANTS} entries; found {len(listed)}.")
        for entry in listed:
            expect(name, entry, isinstance(entry, Mapping), 'made of objects, such as {"prompt": "{{text}}"}')
        return listed

    def schema(self) -> Schema:
        rules = {"name": NAME} | {name: field.rule for name, field in FIELDS.items()}
        variant = object_schema({name: r.schema() | {"description": r.help} for name, r in rules.items()})
        return {"type": "array", "items": variant, "minItems": 1, "maxItems": MAX_VARIANTS}


class LabelSpellings(Rule):
    def parse(self, name: str, value: Any) -> Any:
        shape = 'an object from each label to its spellings, such as {"yes": [" yes"], "no": [" no"]}'
        expect(name, value, isinstance(value, Mapping), shape)
        if not 2 <= len(value) <= MAX_LABELS:
            raise InvalidInput.of(name, f"{name} must have 2 to {MAX_LABELS} labels; found {len(value)}.")
        try:
            labels = {_name("A label's name", key): self._spellings(key, value[key]) for key in value}
        except InvalidInput as error:
            raise InvalidInput.of(name, error.message) from None
        if twice := _repeated([label_key(key) for key in value]):
            raise InvalidInput.of(name, f"Two labels are named {twice!r}, letter case and spaces aside.")
        return labels

    def schema(self) -> Schema:
        spellings = {"type": "array", "items": SPELLING.schema(), "minItems": 1, "maxItems": MAX_SPELLINGS}
        sizes = {"minProperties": 2, "maxProperties": MAX_LABELS}
        return {"type": "object", "additionalProperties": spellings, **sizes}

    def _spellings(self, label: str, value: Any) -> list[str]:
        name = f"The label {label!r}"
        listed = [value] if isinstance(value, str) else parse_list(name, value)
        expect(name, value, 1 <= len(listed) <= MAX_SPELLINGS, f"a list of 1 to {MAX_SPELLINGS} spellings")
        return list(dict.fromkeys(SPELLING.parse(f"A spelling of {label!r}", one) for one in listed))


DEFINITION_INPUT = by_name(
    Field("variants", Variants("Each has a name and a trace's fields. {{column}} stands for a case's text.")),
    Field("labels", LabelSpellings("The answers to compare. Left out, each row is generated."), None),
    Field("expected", Text("The name of the right label, such as {{label}}.", max_length=1000), None),
)


def placeholders_in(data: object) -> list[str]:
    """The columns that a request seems to use, before it is checked. They help to read its file."""
    if isinstance(data, str):
        return [name.strip() for name in PLACEHOLDER.findall(data)]
    if isinstance(data, Mapping):
        data = [data[key] for key in data if key not in ("cases", "title", "description")]
    return [name for item in data for name in placeholders_in(item)] if isinstance(data, list | tuple) else []


def parse_definition(data: Data, cases: Cases, catalog: Catalog) -> Definition:
    """Read the fields of `DEFINITION_INPUT`, and ignore the rest."""
    variants, labels, expected = read_all(
        lambda: _variants(DEFINITION_INPUT["variants"].read(data), catalog, data.get("labels") is not None),
        lambda: DEFINITION_INPUT["labels"].read(data) or {},
        lambda: DEFINITION_INPUT["expected"].read(data) or None,
    )
    if expected is not None and not labels:
        raise InvalidInput.of("expected", "expected names a label, so it needs labels.")
    uses: defaultdict[str, list[str]] = defaultdict(list)
    for index, variant in enumerate(variants):
        for field, text in texts_in(variant.params):
            uses[f"variants[{index}].{field}"] += PLACEHOLDER.findall(text)
    uses["labels"] = [n for listed in labels.values() for one in listed for n in PLACEHOLDER.findall(one)]
    # What the model reads, as against what only names a label.
    read = [name for names in uses.values() for name in names]
    do_labels_vary = bool(uses["labels"])
    uses["labels"] += PLACEHOLDER.findall("\n".join(labels))
    uses["expected"] = PLACEHOLDER.findall(expected or "")
    found = read_all(*(partial(_columns, field, names, cases) for field, names in uses.items()))
    placeholders = {name: column for columns in found for name, column in columns.items()}
    _check_filled_size(Counter(placeholders[name] for names in uses.values() for name in names), cases)
    warnings = [
        *cases.warnings,
        *_unfilled_warnings(variants, cases, do_labels_vary),
        *_gap_warnings(dict.fromkeys(placeholders[name] for name in read), cases),
    ]
    seed = None if labels else secrets.randbelow(2**30)
    definition = Definition(variants, labels, expected, cases.columns, placeholders, warnings, seed)
    _check_expected(definition, cases)
    return definition


@contextmanager
def in_variant(index: int) -> Iterator[None]:
    """File a fault under the variant that it is in."""
    try:
        yield
    except InvalidInput as error:
        place = f"variants[{index}]"
        fields = {f"{place}.{name}": texts for name, texts in error.fields.items()} or {
            place: [error.message]
        }
        raise InvalidInput(f"In {place}: {error.message}", fields=fields, code=error.code) from error


def _variants(listed: list[Data], catalog: Catalog, has_labels: bool) -> list[Variant]:
    def parse(index: int, data: Data) -> Variant:
        with in_variant(index):
            name, params = read_all(
                lambda: (
                    ascii_uppercase[index] if data.get("name") in (None, "") else _name("name", data["name"])
                ),
                lambda: parse_params(without(data, ["name"])),
            )
            if has_labels and params.is_scoring:
                field = "continuation" if params.continuation else "continuation_token_ids"
                raise InvalidInput.of(
                    field, f"The labels are the texts that are scored, so leave {field} out."
                )
            entry = catalog.get(params.model)
            if entry.server is not None:
                params = fit(params, entry, [field for field in data if data[field] is not None])
        return Variant(name, replace(params, model=entry.alias))

    variants: list[Variant] = read_all(*(partial(parse, *entry) for entry in enumerate(listed)))
    if twice := _repeated([variant.name for variant in variants]):
        raise InvalidInput.of("variants", f"Two variants are named {twice!r}. Give each a name of its own.")
    return variants


def _name(field: str, value: object) -> str:
    name: str = NAME.parse(field, parse_text(field, value).strip())
    return expect(field, name, "\0" not in name, "free of NUL characters")


def _repeated(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _columns(field: str, names: list[str], cases: Cases) -> dict[str, int]:
    columns = {}
    for name in dict.fromkeys(names):
        if (column := cases.column(name)) is None:
            known = ", ".join(map(describe_value, cases.columns[:20])) + (
                " and more" if cases.columns[20:] else ""
            )
            message = (
                f"{field} uses {{{{{name[:60]}}}}}, and the cases have no such column. They have {known}."
            )
            raise InvalidInput.of(field, message, code="unknown_column")
        columns[name] = column
    return columns


def _check_filled_size(uses: Counter[int], cases: Cases) -> None:
    """Counted without filling anything in, since a long cell in many places could take all memory."""
    for place, cells in zip(cases.places, cases.rows, strict=True):
        if (size := sum(count * len(cells[column]) for column, count in uses.items())) > MAX_BYTES:
            message = f"{place} would put {size:,} characters in the variants; the limit is {MAX_BYTES:,}."
            raise InvalidInput.of("cases", message)


def _check_expected(definition: Definition, cases: Cases) -> None:
    if definition.expected is None:
        return
    faulty = [case for case, cells in enumerate(cases.rows) if definition.expected_of(cells) is None]
    if faulty and cases.column(definition.expected) is not None:
        column = definition.expected.strip()
        message = f"expected is {column!r}, which names no label. For that column, write {{{{{column}}}}}."
        raise InvalidInput.of("expected", message)
    if faulty:
        found = describe_value(definition.substitute(definition.expected, cases.rows[faulty[0]]))
        others = f" {len(faulty):,} cases in all name none." if faulty[1:] else ""
        raise InvalidInput.of(
            "expected",
            f"{cases.places[faulty[0]]} expects {found}, which names no label. "
            f"The labels are {_listed(definition.labels)}.{others}",
        )


def _listed(labels: Labels) -> str:
    return ", ".join(map(repr, labels))


def _unfilled_warnings(variants: list[Variant], cases: Cases, do_labels_vary: bool) -> Iterator[str]:
    for variant in variants if cases.rows[1:] and not do_labels_vary else ():
        if not any(PLACEHOLDER.search(text) for _, text in texts_in(variant.params)):
            yield (
                f"The variant “{variant.name}” uses no column, so it is the same for every case. "
                f"Write {{{{{cases.columns[0]}}}}}, with two braces on each side, where its text belongs."
            )


def _gap_warnings(columns: Iterable[int], cases: Cases) -> Iterator[str]:
    """An empty cell may be meant, but a field that JSON lacks or misspells looks the same."""
    for column in columns:
        gaps = [place for place, row in zip(cases.places, cases.rows, strict=True) if not row[column].strip()]
        if gaps:
            others = f" {len(gaps):,} cases in all have none." if gaps[1:] else ""
            name = describe_value(cases.columns[column])
            yield f"{gaps[0]} has no text in the column {name}, so nothing is filled in for it.{others}"
