import json
import math

import msgspec
import pytest
from jsonschema import Draft202012Validator

from inference.format.document import WrittenStep
from inference.format.export import to_document
from inference.format.validation import InvalidDocument, encode_checked, load_schema, validate, validate_trace
from tests.support.made_up import plain_trace
from tests.support.needs import shared_file

NAMES = ("trace-2.0.0", "activation-diff-1.0.0")
PROBES = (
    None,
    True,
    "",
    "x",
    "1.2.3",
    "1.2",
    "cpu",
    "cuda",
    "mps",
    "auto",
    "token_id",
    "position",
    [],
    [1],
    {},
)
NUMBERS = (-2, -1.001, -1, -1e-9, 0, 1e-9, 0.5, 1, 1.0, 1.001, 2, 180, 180.5, 10**30)


def published(name):
    return json.loads(shared_file(f"spec/{name}.schema.json").read_text())


def fullest(rule, schema):
    """A valid document with every field that a schema knows."""
    if "$ref" in rule:
        return fullest(schema["$defs"][rule["$ref"].rpartition("/")[2]], schema)
    if "properties" in rule:
        return {name: fullest(field, schema) for name, field in rule["properties"].items()}
    if "items" in rule:
        return [fullest(rule["items"], schema)]
    if "enum" in rule:
        return rule["enum"][0]
    return "1.0.0" if "string" in rule["type"] else True if rule["type"] == "boolean" else 1


def single_changes(value):
    """Copies of a document that each differ from it in one place."""
    yield from PROBES + NUMBERS
    if isinstance(value, list):
        yield from ([changed] for changed in single_changes(value[0]))
    if isinstance(value, dict):
        yield value | {"surplus": 1}
        for name, field in value.items():
            yield {key: kept for key, kept in value.items() if key != name}
            yield from (value | {name: changed} for changed in single_changes(field))


@pytest.mark.parametrize("name", NAMES)
def test_our_schema_and_the_published_one_accept_and_reject_the_same_documents(name):
    ours, theirs = load_schema(name), published(name)
    Draft202012Validator.check_schema(ours)
    document = fullest(theirs, theirs)
    assert document == fullest(ours, ours)
    we_accept, they_accept = (Draft202012Validator(schema).is_valid for schema in (ours, theirs))

    verdicts = [(we_accept(changed), they_accept(changed), changed) for changed in single_changes(document)]

    assert [changed for mine, other, changed in verdicts if mine != other] == []
    assert {mine for mine, _, _ in verdicts} == {True, False}


@pytest.mark.parametrize("name", NAMES)
def test_a_refusal_names_the_place_and_the_cause(name):
    document = fullest(load_schema(name), load_schema(name))
    validate(document, name)
    document["steps"][0]["step"] = -1
    with pytest.raises(InvalidDocument, match=r"\$\.steps\[0\]\.step: -1 is less than the minimum of 0"):
        validate(document, name)


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
def test_a_number_that_is_not_finite_is_refused(number):
    document = fullest(load_schema(NAMES[0]), load_schema(NAMES[0]))
    document["steps"][0]["raw"]["selected_logprob"] = number
    with pytest.raises(InvalidDocument, match=r"steps\[0\]\.raw\.selected_logprob: a number is not finite"):
        validate_trace(document)


def changed_numbers(value):
    """Copies of a document that each have one other number."""
    if isinstance(value, list):
        yield from ([changed] for changed in changed_numbers(value[0]))
    elif isinstance(value, dict):
        for name, field in value.items():
            # The export itself keeps this sum within 1.
            if name != "top_mass_used":
                yield from (value | {name: changed} for changed in changed_numbers(field))
    elif value == 1:
        yield from (-1, -1e-9, 0, 0.5, 1.001, 2, 180.5)


def test_the_type_that_checks_an_exports_steps_has_the_schemas_bounds():
    schema = load_schema(NAMES[0])
    validator = Draft202012Validator({"$ref": "#/$defs/step", "$defs": schema["$defs"]})

    def is_written(step):
        try:
            return bool(encode_checked(step, WrittenStep, "a step"))
        except InvalidDocument:
            return False

    steps = list(changed_numbers(fullest(schema["$defs"]["step"], schema)))
    assert [step for step in steps if is_written(step) != validator.is_valid(step)] == []
    assert set(map(is_written, steps)) == {True, False}


@pytest.mark.parametrize("entropy", [math.nan, -0.001])
def test_an_export_is_valid_and_stops_at_a_step_that_is_not(entropy):
    trace = plain_trace()
    validate_trace(to_document(trace))
    last = trace.candidates[-1]
    trace.candidates[-1] = msgspec.structs.replace(
        last, raw=msgspec.structs.replace(last.raw, entropy=entropy)
    )
    with pytest.raises(InvalidDocument, match=rf"step {len(trace.steps) - 1}: .*raw\.entropy"):
        to_document(trace)
