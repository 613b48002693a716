"""Paths into nested cases, conversations from a cell, and templates that were written for another tool."""

import json

import pytest

from inference.catalog import Catalog
from inference.errors import InvalidInput
from inference.params.conversation import Message
from inference.studies.cases import read_cases
from inference.studies.parsing import parse_definition
from inference.studies.placeholders import placeholders_in
from tests.support.studies import define

CATALOG = Catalog.load()
CHAT = "smollm2-135m-instruct"
NESTED = (
    '{"doc": {"question": "Who hoots?", "email": "a@b.example", "price": 1.50}, '
    '"choices": ["an owl", "a cow", {"the text": "a bee"}], "answer": 0}\n'
    '{"doc": {"question": "Who moos?"}, "choices": ["an owl", "a cow"], "answer": 1}\n'
)
ASKED = [{"role": "system", "content": "Say {{input}}."}, {"role": "user", "content": "Is it?"}]


def parsed(table, prompt=None, **fields):
    data = {"variants": [{"prompt": prompt}]} | fields
    cases = read_cases(table, wanted=placeholders_in(data))
    return parse_definition(data, cases, CATALOG), cases.rows


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{doc.question}}\nA. {{choices.0}}\nB. {{choices[1]}}", "Who hoots?\nA. an owl\nB. a cow"),
        ("{{ Doc.price }}", "1.50"),
        ("{{choices[2]['the text']}} {{choices.2.the text}}", "a bee a bee"),
        ("{{choices.2}}", '{"the text": "a bee"}'),
    ],
)
def test_a_path_reaches_into_a_nested_case(template, text):
    definition, cases = parsed(NESTED, template)
    assert definition.fill(0, cases[0], 0).params.prompt == text


def test_paths_serve_in_labels_and_expected_and_a_shorter_list_has_fewer_options():
    table = (
        "Monday's cases\n\nitem\n"
        + '"{""o"": [""x"", ""y"", ""z""], ""gold"": 2}"\n"{""o"": [""x"", ""y""], ""gold"": 0}"\n'
    )
    labels = {str(n): [f" {{{{item.o[{n}]}}}}"] for n in range(3)}
    definition, cases = parsed(table, "Pick", labels=labels, expected="{{item.gold}}")
    first, second = (definition.fill(0, cells, 0) for cells in cases)
    assert (first.labels["2"], first.expected) == ([" z"], "2")
    assert (second.labels, second.absent) == ({"0": [" x"], "1": [" y"]}, ("2",))
    assert "'item.o.2', so an option that is left empty takes no part" in definition.warnings[-1]


def test_an_empty_ending_of_a_word_is_no_empty_option():
    definition, (cells,) = parsed("a,b\n,s\n", "He", labels={"a": [" walk{{a}}"], "b": [" walk{{b}}"]})
    assert definition.fill(0, cells, 0).labels == {"a": [" walk"], "b": [" walks"]}


def test_a_column_whose_name_has_a_dot_comes_before_a_path():
    definition, (cells,) = parsed('{"doc": {"q": "inner"}, "doc.q": "flat"}', "{{doc.q}}")
    assert definition.fill(0, cells, 0).params.prompt == "flat"


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{doc.query}}", "doc has 'question', 'email', 'price'"),
        ("{{choices[7]}}", "choices has items 0 to 2"),
        ("{{answer.text}}", "answer is '0', which is no JSON object or list"),
        ("{{docs.question}}", "They have 'doc', 'choices', 'answer'"),
        ("{{ answer | upper }}", "no filter or block is run"),
    ],
)
def test_a_path_that_no_case_has_is_refused_with_what_is_there(template, words):
    with pytest.raises(InvalidInput) as refusal:
        parsed(NESTED, template)
    assert (refusal.value.code, list(refusal.value.fields)) == ("unknown_column", ["variants[0].prompt"])
    assert words in refusal.value.message


def test_the_used_part_of_a_nested_cell_fills_the_study_in_alike():
    definition, cases = parsed(NESTED, "{{doc.question}} {{doc.price}} {{choices[1]}}")
    parts = [definition.used_part(column, cases[0][column]) for column in definition.used_columns]
    assert parts == ['{"question": "Who hoots?", "price": 1.50}', '[null, "a cow"]']
    assert definition.fill(0, parts, 0).params.prompt == "Who hoots? 1.50 a cow"


def test_messages_takes_a_cells_conversation_and_a_cell_that_has_none_fails_alone():
    data = {
        "cases": [{"input": ASKED}, {"input": "Is it?"}, {"input": [{"role": "robot", "content": ""}]}],
        "variants": [{"model": CHAT, "messages": "{{input}}"}],
    }
    definition, cases = define(CATALOG, data)
    assert definition.fill(0, cases[0], 0).params.messages == tuple(Message(**one) for one in ASKED)
    assert (definition.warnings, definition.as_request()["variants"][0]["messages"]) == ([], "{{input}}")
    for cells, words in zip(cases[1:], ["a JSON list", r"messages\[0\]\.role"], strict=True):
        with pytest.raises(InvalidInput, match=words):
            definition.fill(0, cells, 0)
    with pytest.raises(InvalidInput, match=r"In variants\[0\]: messages takes a cell with a JSON list"):
        define(CATALOG, data | {"cases": data["cases"][1:2]})
    with pytest.raises(InvalidInput, match="or a column that holds one"):
        define(CATALOG, data | {"variants": [{"model": CHAT, "messages": "Hi {{input}}"}]})


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{input}}", 'give "messages": "{{input}}"'),
        ("{% if hint %}{{ hint }}{% endif %} {{text}}", "'{% if hint %}', which is not run"),
        ("{# terse #}{{text}}", "which is not run"),
        ("{{text}} {Hint}", "write {{Hint}}"),
        ("{doc[0]} {{text}}", "write {{doc[0]}}"),
        ("{{text}} is {{label}}", "shows the model {{label}}, which holds the expected label"),
        ('{{text}} {"hint": 1} {other} 50% {{{hint}}}', None),
    ],
)
def test_a_template_that_will_not_do_what_it_seems_to_is_warned_of(template, words):
    table = json.dumps([{"input": ASKED, "text": "a", "hint": "b", "doc": [1], "label": "y"}] * 2)
    definition, _ = parsed(table, template, labels={"y": [" y"], "n": [" n"]}, expected="{{label}}")
    assert [words in warning for warning in definition.warnings] == [True] * bool(words)


def test_an_answer_is_given_away_by_its_whole_cell_but_not_by_being_an_option():
    table, fixed = '{"doc": {"q": "a", "gold": "y"}, "to": "Ann", "by": "Tom"}', {"y": ["y"], "n": ["n"]}
    assert parsed(table, "{{doc}}", labels=fixed, expected="{{doc.gold}}")[0].warnings
    assert not parsed(table, "{{doc.q}}", labels=fixed, expected="{{doc.gold}}")[0].warnings
    names = {"{{to}}": [" {{to}}"], "{{by}}": [" {{by}}"]}
    assert not parsed(table, "{{by}} and {{to}}", labels=names, expected="{{to}}")[0].warnings
