import itertools
import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.answer_rule import ANSWER_RULE, expected_key, take_answer
from inference.errors import InvalidInput
from inference.format.reply import last_turn, reply_in
from inference.format.trace import Token
from inference.json_text import find_json, json_values, parse_path, spell_path

SEEDED = settings(max_examples=60, derandomize=True, deadline=None)
ORDER = 'See [1]:\n{"items": [{"name": " Tea. "}, {"name": null, "price": 1.50}], "a.b": true} Done.'


@pytest.mark.parametrize(
    ("rule", "reply", "answer"),
    [
        ("text", "  Canberra. \n", "Canberra"),
        ("text", "C++!?", "C++"),
        ("text", "東京。", "東京"),
        ("text", "?", "?"),
        ("text", " \n", None),
        ("number", "2 + 998 = 1,000.", "1000"),
        ("number", "1000.0", "1000"),
        ("number", r"\boxed{12{,}345.50}", "12345.5"),
        ("number", "1,2,30", "30"),
        ("number", "1,0000", "0"),
        ("number", "pages 3-5", "5"),
        ("number", "so x = −$0.50", "-0.5"),
        ("number", "-0.0", "0"),
        ("number", "about .5", "0.5"),
        ("number", "It is...5", "5"),
        ("number", "1.2e3 tonnes of CO2", "1200"),
        ("number", "答えは４２です", "42"),
        ("number", "12345678901234567890123456789012345", "12345678901234567890123456789012345"),
        ("number", "twelve", None),
        ("json:items[0].name", ORDER, "Tea"),
        ("json:$.items.1.price", ORDER, "1.50"),
        ('json:["a.b"]', ORDER, "true"),
        ("json:items[1].name", ORDER, None),
        ("json:items[2]", ORDER, None),
        ("json:a", 'Like {"a": "this example"}:\n```json\n{"a": 2}\n```', "2"),
        ("json:a", '{"b": {"a": 1}, "a": "cut sho', None),
        ("json:a", r'{"a": "\ud83d"}', "\ufffd"),
        ("json:$", ' "yes" ', "yes"),
        ("json:a", "[" * 100_000, None),
        (r"regex:Answer: (\w+)", "Answer: B. Answer: C", "B"),
        (r"regex:(?r)Answer: (\w+)", "Answer: B. Answer: C", "C"),
        (r"regex:\d{4}-\d{2}", "on 2024-05-01", "2024-05"),
        (r"regex:(a)|b", "b", None),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_rule_takes_its_answer(rule, reply, answer):
    found = take_answer(ANSWER_RULE.parse("answer", rule), reply)
    assert (found and found.text) == answer


def test_an_answer_says_where_it_stands():
    for rule, spelled in [
        ("number", "1.50"),
        ("json:items[0].name", " Tea. "),
        (r"regex:}( D\w+\.)", "Done"),
    ]:
        found = take_answer(rule, ORDER)
        assert ORDER[found.start : found.end] == spelled


def test_expected_is_read_as_the_answer_is():
    assert expected_key("text", "STRASSE ") == take_answer("text", "Straße!").key
    assert expected_key("number", "$1,000") == take_answer("number", "1000.0").key
    assert expected_key("json:a", "1,000") == "1,000"
    assert [expected_key("number", text) for text in ("", "ten", "1/2")] == [None] * 3


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("Number", "must be text, number, json:PATH or regex:PATTERN"),
        ("json:", "must be text, number"),
        ("json:items[x]", r"cannot be read from '\[x\]' on"),
        ("json:a..b", "needs a path such as"),
        (r'json:["\q"]', "needs a path such as"),
        ("regex:(a", r"missing \) at position 2"),
        ("regex:(a{1000}){1000}", "repeats multiply"),
        ("regex:" + "(" * 40 + "a" + ")+" * 40, "repeats multiply"),
        ("regex:(?x)a{1 000 000}", "flag x"),
        ("regex:" + "a" * 500, "at most 500"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_rule_is_refused_with_its_cause(rule, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        ANSWER_RULE.parse("answer", rule)
    assert list(refusal.value.fields) == ["answer"]


def test_a_pattern_has_a_time_limit(monkeypatch):
    monkeypatch.setattr("inference.answer_rule.PATTERN_SECONDS", 0.02)
    with pytest.raises(InvalidInput) as refusal:
        take_answer("regex:^(a|aa)+$", "a" * 80 + "!")
    assert refusal.value.code == "pattern_too_slow"


def test_a_pattern_that_is_just_within_the_limit_cannot_be_so_for_every_reply(monkeypatch):
    clock = itertools.count(step=0.4)
    monkeypatch.setattr("inference.answer_rule.time", SimpleNamespace(thread_time=lambda: next(clock)))
    assert [take_answer("regex:(s)low", "slow").text for _ in range(2)] == ["s", "s"]
    with pytest.raises(InvalidInput, match="one reply after another") as refusal:
        take_answer("regex:(s)low", "slow")
    assert refusal.value.code == "pattern_too_slow"
    assert take_answer("regex:(s)low", "slow").text == "s"


def steps(*texts):
    """Those in capitals between brackets are special tokens."""
    return [Token(token_id=0, token=text, text=text, special=text.startswith("[")) for text in texts]


@pytest.mark.parametrize(
    ("texts", "prompt_end", "stated", "reply"),
    [
        (["It", " is", " 4", "[EOS]"], "", 0, "It is 4"),
        (["<th", "ink>", "3?", "</think", ">4"], "", 0, "4"),
        (["[THINK]", "3?", "[/THINK]", "4"], "", 0, "4"),
        (["3?", "</think>", "4"], "", 0, "4"),
        (["\n<think>", "3?"], "", 0, ""),
        (["3?"], "assistant\n<think>\n", 0, ""),
        (["4"], "<think>\n\n</think>\n", 0, "4"),
        (["3?"], "assistant\n<think>\nSo it is", 0, ""),
        (["3?"], "<think>a</think>b\n<think>So it is", 0, ""),
        (["3?", "</think>", "4"], "assistant\n<think>\nSo it is", 0, "4"),
        (["4"], "Reason inside <think> tags.\nA:", 0, "4"),
        (["3?", "4"], "", 1, "4"),
    ],
)
def test_the_reply_is_what_follows_the_reasoning(texts, prompt_end, stated, reply):
    assert reply_in(steps(*texts), prompt_end, stated).text == reply


def test_only_the_last_turn_can_leave_the_reasoning_open():
    quoting = steps("[USER]", "<think>", "Whose is this?", "[BOT]")
    assert reply_in(steps("4"), last_turn(quoting)).text == "4"
    assert reply_in(steps("4"), last_turn(quoting + steps("[THINK]", *["So"] * 50))).text == ""


def test_an_answer_is_traced_back_to_its_steps():
    reply = reply_in(steps("<think>", "12", "</think>", "It is", " 1", "2.", " Yes"))
    assert reply.steps_of(*take_answer("number", reply.text)[2:]) == range(4, 6)


def test_a_character_has_all_the_steps_that_spell_it():
    reply = reply_in(steps("a", "", "", "東", "", "京b"))
    assert [reply.steps_of(at, at + 1) for at in range(4)] == [
        range(1),
        range(1, 4),
        range(4, 6),
        range(5, 6),
    ]


def test_a_reply_ends_before_its_stop_string():
    assert reply_in(steps("Q:", " Paris", "\n", "Q", ": W"), stops=["\nQ:", "Q:"]).text == "Q: Paris"


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a.[]"$ \\0é', max_size=3), inner),
    max_leaves=8,
)


@SEEDED
@given(VALUES, st.sampled_from([None, 2]))
def test_every_value_is_found_by_its_spelled_path(value, indent):
    text = f"Here:\n```json\n{json.dumps([value], indent=indent)}\n```"
    found = list(json_values(text, *find_json(text)))
    assert found[-1].path == ()
    for path, start, end in found:
        reached = [value]
        for step in parse_path(spell_path(path)):
            reached = reached[step]
        assert json.loads(text[start:end]) == reached


@SEEDED
@given(st.text("()[]{}?+*\\|a1,<>P=!:-^&~VuLe", min_size=1, max_size=12))
def test_any_pattern_is_taken_or_refused(pattern):
    try:
        found = take_answer(ANSWER_RULE.parse("answer", f"regex:{pattern}"), "a1 a")
    except InvalidInput as refusal:
        assert "answer" in refusal.fields
    else:
        assert found is None or found.text in "a1 a"
