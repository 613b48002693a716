"""A JSON answer's fields, read from its steps alone."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.errors import InvalidInput
from inference.format.answer_fields import answer_fields, least_likely, read_fields
from inference.format.trace import Info, ModelRef, ReportedSettings, Token, ToolCall, Trace
from inference.json_text import parse_path
from inference.params.schema_options import SchemaOptions, Visits


def trace_of(*pieces, **info):
    """Step `i` has the log-probability −2^i, so a sum says which steps are in it."""
    steps = [
        piece if isinstance(piece, Token) else Token(None, piece, piece, -(2.0 ** min(step, 20)))
        for step, piece in enumerate(pieces)
    ]
    return Trace(Info(ModelRef(), **info), [], steps)


def values_of(text, **info):
    return {field.path: field.value for field in answer_fields(trace_of(*text, **info))}


def test_a_field_has_the_steps_that_overlap_its_text_without_its_quotes():
    trace = trace_of('{"', "items", '":[{"', "name", '":', ' "', "An", 'na",', ' "n":', " 4", "2", "}]}")
    found = [(f.path, f.value, f.start, f.end, f.logprob) for f in answer_fields(trace)]
    assert found == [("items[0].name", "Anna", 6, 8, -64 - 128), ("items[0].n", 42, 9, 11, -512 - 1024)]
    assert least_likely(answer_fields(trace)).path == "items[0].n"


def test_a_probability_is_among_the_allowed_tokens_where_those_are_known():
    sad = Token(1, "sad", "sad", math.log(0.05), allowed=0.07)
    (field,) = answer_fields(trace_of('{"mood": "', sad, '"}'))
    assert (math.exp(field.logprob), math.exp(field.model_logprob)) == pytest.approx((5 / 7, 0.05))


def test_a_field_has_the_step_that_holds_only_the_first_bytes_of_its_first_character():
    opening, rest = Token(1, ' "�', ' "', -1, bytes="2022e6"), Token(2, "�", "日", -2, bytes="97a5")
    (field,) = answer_fields(trace_of('{"day":', opening, rest, '"}'))
    assert (field.value, field.start, field.end, field.logprob) == ("日", 1, 3, -3)


def test_an_unknown_step_makes_its_field_unknown_and_an_empty_string_is_read_at_its_closing_quote():
    unknown, empty = answer_fields(trace_of('{"a":', Token(None, "1", "1"), ',"b": "', '"}'))
    assert (unknown.logprob, empty.logprob, least_likely([unknown])) == (None, -8, None)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('See [1].\n```json\n{"a": [true, null]}\n```\nDone.', {"a[0]": True, "a[1]": None}),
        ('<think>Maybe {"a": "a longer draft"}</think>\n{"a": 1.5}', {"a": 1.5}),
        ('<think>Maybe {"a": 1}', {}),
        ("The bridge opened in 1932 [1].", {}),
        ("42", {}),
        ("[1, 2]", {"[0]": 1, "[1]": 2}),
        ('{"a.b": 1e999, "big": 12345678901234567890}', {'["a.b"]': "1e999", "big": 12345678901234567890}),
        ('{"a": 1, "b": {"c": "see [2] a', {"a": 1, "b.c": "see [2] a"}),
        ('```json\n{"a": 1, "b": tr', {"a": 1}),
        ('{"a": "x\\u00', {"a": "x"}),
        ('<tool_call>\n{"name": "f", "arguments": {"x": 1}}\n</tool_call>', {"name": "f", "arguments.x": 1}),
        (
            '{"name": "f", "arguments": {"x": 1}}\n{"name": "g", "arguments": {"y": 2}}',
            {"[0].name": "f", "[0].arguments.x": 1, "[1].name": "g", "[1].arguments.y": 2},
        ),
    ],
)
def test_the_json_is_found_in_a_reply(text, values):
    assert values_of(text) == values


def test_a_lone_value_is_a_field_under_a_schema():
    response_format = {"type": "json_schema", "json_schema": {"schema": {"enum": ["yes", "no"]}}}
    (field,) = answer_fields(
        trace_of('"', "no", '"', reported=ReportedSettings(response_format=response_format))
    )
    assert (field.path, field.value, field.has_options) == ("$", "no", True)


def test_a_servers_tool_call_is_tied_to_the_steps_that_it_left_in():
    call = ToolCall("weather", '{"city":"Oslo","days":2}')
    written = trace_of(
        '<c>{"name": "', "weather", '", "arguments": {"city": "', "Oslo", '", ', tool_calls=(call,)
    )
    found = [(field.path, field.value, field.logprob) for field in answer_fields(written)]
    assert found == [("name", "weather", -2), ("arguments.city", "Oslo", -8), ("arguments.days", 2, None)]
    assert values_of("", tool_calls=(call,)) == {
        "name": "weather",
        "arguments.city": "Oslo",
        "arguments.days": 2,
    }


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(max_size=6)
KEYS = st.text(max_size=4)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6)


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return [(path, value)]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, item in items for leaf in leaves(item, (*path, key))]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(KEYS, VALUES, min_size=1, max_size=3), st.booleans())
def test_any_json_gives_its_scalars_and_cut_anywhere_gives_the_first_of_them(value, is_ascii):
    text, expected = json.dumps(value, ensure_ascii=is_ascii), leaves(value)
    fields = answer_fields(trace_of(*text))
    assert [(parse_path(field.path), field.value) for field in fields] == expected
    assert all(text[field.start : field.end] == (field.text or '"') for field in fields)
    for length in range(2, len(text)):
        cut = read_fields(trace_of(*text[:length]))
        whole = [field for field in cut.fields if not field.is_cut_short]
        assert cut.is_cut_short and whole == fields[: len(whole)]
        assert len(whole) >= sum(field.end < length for field in fields)
        assert all(fields[len(whole)].text.startswith(field.text) for field in cut.fields[len(whole) :])


@pytest.mark.parametrize(
    "text",
    [json.dumps({"a": [0] * 10_001}), json.dumps({"k" * 100_000: [0] * 100}), "[]" * 50_001],
    ids=["fields", "paths", "lists"],
)
def test_an_answer_past_a_limit_is_refused(text):
    with pytest.raises(InvalidInput, match="the limit for reading fields"):
        read_fields(trace_of(text))
    assert answer_fields(trace_of(text)) == []


@pytest.mark.parametrize(
    ("schema", "value", "options"),
    [
        ({"$ref": "#/$defs/mood"}, "sad", ["glad", "sad"]),
        ({"anyOf": [{"$ref": "#/$defs/mood"}, {"type": "null"}]}, "sad", ["glad", "sad", None]),
        ({"anyOf": [{"$ref": "#/$defs/mood"}, {"type": "string"}]}, "sad", None),
        ({"$ref": "#/$defs/mood"}, "cross", None),
        ({"const": "sad"}, "sad", None),
        ({"$ref": "#/$defs/loop"}, "sad", None),
        ({"enum": 3, "anyOf": "no"}, False, [True, False]),
    ],
)
def test_options_come_from_the_schema(schema, value, options):
    definitions = {"mood": {"type": "string", "enum": ["glad", "sad"]}, "loop": {"$ref": "#/$defs/loop"}}
    root = {"$defs": definitions, "properties": {"days": {"type": "array", "items": schema}}}
    assert SchemaOptions(root).at(("days", 3), value) == options


def test_a_schema_that_takes_too_many_visits_gives_no_more_options():
    schema = {"anyOf": [{"items": {"$ref": "#"}} for _ in range(100)], "enum": ["a", "b"]}
    options = SchemaOptions(schema, Visits(1000))
    assert options.at((0,), "a") == ["a", "b"]
    assert options.at((0,) * 10, "a") is None
    assert options.at((0,), True) == [True, False]
