"""From a request and its cases to a `Definition`, with every check that needs no tokenizer."""

import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from string import ascii_uppercase
from typing import Any

import msgspec

from inference.answer_rule import ANSWER_RULE, DEFAULT_RULE
from inference.catalog import Catalog
from inference.errors import InvalidInput
from inference.fields import (
    Choice,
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
from inference.params.grammar import schemas_timed
from inference.servers.supported_params import fit
from inference.studies.cases import NO_HEADER, Cases, column_key
from inference.studies.definition import PLACEHOLDER, Definition, Labels, Variant, label_key, texts_in
from inference.studies.placeholders import CaseReader, Source, readings
from inference.studies.sizes import CaseSizes, check_templates
from inference.studies.template_warnings import template_warnings

MAX_VARIANTS = 16
MAX_LABELS = 100
MAX_SPELLINGS = 16
MAX_SPELLING_LENGTH = 2000
MAX_EXPECTED_ANSWER = 10_000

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
        schemas = {name: rule.schema() for name, rule in rules.items()}
        schemas["messages"] |= {"type": ["array", "string"]}
        variant = object_schema({name: schemas[name] | {"description": r.help} for name, r in rules.items()})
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
    Field(
        "expected",
        Text("The right label's name, or the right answer, such as {{label}}.", max_length=1000),
        None,
    ),
    Field("answer", ANSWER_RULE, None),
    Field(
        "match",
        Choice(
            "Whether a generated answer must equal expected, as by default, or contain it.",
            choices=("equal", "contains"),
        ),
        None,
    ),
)


@schemas_timed()
def parse_definition(data: Data, cases: Cases, catalog: Catalog) -> Definition:
    """Read the fields of `DEFINITION_INPUT`, and ignore the rest."""
    variants, labels, expected, answer, match = read_all(
        lambda: _variants(DEFINITION_INPUT["variants"].read(data), catalog, data.get("labels") is not None),
        lambda: DEFINITION_INPUT["labels"].read(data) or {},
        lambda: DEFINITION_INPUT["expected"].read(data) or None,
        lambda: DEFINITION_INPUT["answer"].read(data),
        lambda: DEFINITION_INPUT["match"].read(data),
    )
    _check_grading(labels, expected, answer, match)
    if expected is not None and not labels:
        answer, match = answer or DEFAULT_RULE, match or "equal"
    seed = None if labels else secrets.randbelow(2**30)
    advice = NO_HEADER if any(NO_HEADER in warning for warning in cases.warnings) else ""
    written = Definition(variants, labels, expected, cases.columns, {}, seed=seed, answer=answer, match=match)
    definition = with_sources(written, advice)
    sizes = CaseSizes(definition, cases)
    sizes.check()
    _check_paths(definition, cases, sizes)
    _check_expected(definition, cases)
    warnings = [*cases.warnings, *template_warnings(definition, cases, sizes)]
    return msgspec.structs.replace(definition, warnings=warnings)


def with_sources(definition: Definition, advice: str = "") -> Definition:
    """With each placeholder's column and path. One that names no column is refused, with `advice`."""
    texts = _texts_by_field(definition)
    check_templates([text for own in texts.values() for text in own])
    columns = {column_key(name): index for index, name in enumerate(definition.columns)}

    def find(field: str) -> dict[str, Source]:
        names = dict.fromkeys(name for text in texts[field] for name in PLACEHOLDER.findall(text))
        return {name: _source(field, name, columns, definition.columns, advice) for name in names}

    sources = {name: one for own in read_all(*(partial(find, f) for f in texts)) for name, one in own.items()}
    return msgspec.structs.replace(
        definition,
        placeholders={name: source.column for name, source in sources.items()},
        paths={name: source.path for name, source in sources.items() if source.path},
    )


def read_variant(name: str, fields: Data) -> Variant:
    """A trace's fields, whose `messages` may also be one placeholder that stands for a conversation."""
    if not isinstance(given := fields.get("messages"), str):
        return Variant(name, parse_params(fields))
    shape = 'a list of messages, or a column that holds one, such as "{{input}}"'
    expect("messages", given, PLACEHOLDER.fullmatch(given.strip()) is not None, shape)
    messages = [{"role": "user", "content": given.strip()}]
    return Variant(name, parse_params({**fields, "messages": messages}), takes_conversation=True)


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
        message = f"In {place}: {error.message}"
        raise InvalidInput(message, fields=fields, code=error.code, mentions=error.mentions) from error


def _variants(listed: list[Data], catalog: Catalog, has_labels: bool) -> list[Variant]:
    def parse(index: int, data: Data) -> Variant:
        with in_variant(index):
            name, variant = read_all(
                lambda: (
                    ascii_uppercase[index] if data.get("name") in (None, "") else _name("name", data["name"])
                ),
                lambda: read_variant("", without(data, ["name"])),
            )
            params = variant.params
            if has_labels and params.is_scoring:
                field = "continuation" if params.continuation else "continuation_token_ids"
                raise InvalidInput.of(
                    field, f"The labels are the texts that are scored, so leave {field} out."
                )
            entry = catalog.get(params.model)
            if entry.server is not None:
                params = fit(params, entry, [field for field in data if data[field] is not None])
        return msgspec.structs.replace(variant, name=name, params=replace(params, model=entry.alias))

    variants: list[Variant] = read_all(*(partial(parse, *entry) for entry in enumerate(listed)))
    if twice := _repeated([variant.name for variant in variants]):
        raise InvalidInput.of("variants", f"Two variants are named {twice!r}. Give each a name of its own.")
    return variants


def _check_grading(labels: Labels, expected: str | None, answer: str | None, match: str | None) -> None:
    if labels and (answer or match):
        field = "answer" if answer else "match"
        message = (
            f"{field} is for generated replies, and with labels none is generated. Leave one of them out."
        )
        raise InvalidInput.of(field, message)
    if match == "contains" and expected is None:
        raise InvalidInput.of(
            "match", "match says how an answer is held against expected, so it needs expected."
        )
    if match == "contains" and answer == "number":
        raise InvalidInput.of("match", "A number is compared by its value, so match must be equal.")


def _name(field: str, value: object) -> str:
    name: str = NAME.parse(field, parse_text(field, value).strip())
    return expect(field, name, "\0" not in name, "free of NUL characters")


def _repeated(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _texts_by_field(definition: Definition) -> dict[str, list[str]]:
    texts: defaultdict[str, list[str]] = defaultdict(list)
    for index, variant in enumerate(definition.variants):
        for field, text in texts_in(variant.params):
            texts[f"variants[{index}].{field}"].append(text)
    texts["labels"] = list(chain(definition.labels, *definition.labels.values()))
    texts["expected"] = [definition.expected or ""]
    return texts


def _source(field: str, name: str, by_key: dict[str, int], columns: list[str], advice: str) -> Source:
    for column, path in readings(name):
        if (index := by_key.get(column_key(column))) is not None:
            return Source(index, path)
    message = (
        f"{field} uses {{{{{name[:60]}}}}}, and the cases have no such column. They have {_some(columns)}."
    )
    if re.search(r"[|(]|^\s*[#/]", name):
        message += " Only a column's name or a path can stand between the braces: no filter or block is run."
    raise InvalidInput.of(field, f"{message} {advice}".rstrip(), code="unknown_column")


def _some(names: list[str]) -> str:
    return ", ".join(map(describe_value, names[:20])) + (" and more" if names[20:] else "")


def _check_paths(definition: Definition, cases: Cases, sizes: CaseSizes) -> None:
    """A path that no case has is a slip, as a column that none has is."""
    for name in definition.paths:
        if (source := definition.source(name)) in sizes.found:
            continue
        reader, path = CaseReader(cases.rows[0]), source.path[:-1]
        while path and not reader.container(source.column, path):
            path = path[:-1]
        held = reader.container(source.column, path)
        place = ".".join([cases.columns[source.column], *path])
        if not held:
            has = f"is {describe_value(cases.rows[0][source.column])}, which is no JSON object or list"
        else:
            has = f"has {_some(list(held))}" if isinstance(held, dict) else f"has items 0 to {len(held) - 1}"
        written = f"{{{{{name}}}}}"
        field = next(f for f, own in _texts_by_field(definition).items() if any(written in t for t in own))
        message = f"{field} uses {written}, which no case has. In {cases.places[0].lower()}, {place} {has}."
        raise InvalidInput.of(field, message, code="unknown_column")


def _check_expected(definition: Definition, cases: Cases) -> None:
    """A case may leave it blank, and is then left out of the accuracy."""
    if definition.expected is None:
        return
    for place, cells in zip(cases.places, cases.rows if definition.answer else (), strict=False):
        if (length := len(definition.substitute(definition.expected, cells))) > MAX_EXPECTED_ANSWER:
            message = f"{place} expects {length:,} characters, and the limit is {MAX_EXPECTED_ANSWER:,}."
            raise InvalidInput.of("expected", message)
    faulty = [
        case
        for case, cells in enumerate(cases.rows)
        if definition.expected_of(cells) is None and definition.substitute(definition.expected, cells).strip()
    ]
    fault = "names no label" if definition.labels else "is not one number"
    if faulty and cases.column(definition.expected) is not None:
        column = definition.expected.strip()
        message = f"expected is {column!r}, which {fault}. For that column, write {{{{{column}}}}}."
        raise InvalidInput.of("expected", message)
    if faulty:
        found = describe_value(definition.substitute(definition.expected, cases.rows[faulty[0]]))
        if definition.labels:
            advice, others = f"The labels are {_listed(definition.labels)}.", "name none"
        else:
            advice, others = "Write it as 1234.5 or 1,234.5, or compare the answers as text.", "are like it"
        advice += f" {len(faulty):,} cases in all {others}." if faulty[1:] else ""
        raise InvalidInput.of(
            "expected", f"{cases.places[faulty[0]]} expects {found}, which {fault}. {advice}"
        )


def _listed(labels: Labels) -> str:
    return ", ".join(map(repr, labels))
