"""Words, sentences and messages, over real tokenizers' tokens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.catalog import Catalog
from inference.format.trace import Info, ModelRef, Trace
from inference.hub.spec import read_spec
from inference.params import parse_params
from inference.questions.spans import UNITS, spans_before

SMOL = "smollm2-135m-instruct"


def pieces(unit, alias="gpt2", answer="", within=None, **fields):
    encoder, params = read_spec(Catalog.load().get(alias)).encoder, parse_params(fields)
    ids = encoder.encode_prompt(params)
    tokens = encoder.vocabulary.tokens(ids + encoder.encode(answer))
    trace = Trace(Info(ModelRef(), turns=encoder.turns(params, ids)), tokens[: len(ids)], tokens[len(ids) :])
    spans = spans_before(trace, len(tokens), unit, within)
    return ["".join(token.text for token in tokens[start:end]) for start, end in spans]


@pytest.mark.parametrize("alias", ["gpt2", SMOL])
def test_a_word_keeps_its_tokens_together_and_its_punctuation_apart(alias):
    found = pieces(
        "word", alias, prompt="Zbigniew didn't pay 1937.50, sadly.", use_chat_template=False, add_bos=True
    )
    assert found == ["Zbigniew", " didn't", " pay", " 1937.50", ",", " sadly", "."]


@pytest.mark.parametrize("alias", ["gpt2", SMOL])
def test_a_paragraph_is_a_line_or_an_item_of_a_list(alias):
    text = "\nOne. Two.\n\n \nThree:\r\n- a\n    - b\n\t1. c\n\n"
    found = pieces("paragraph", alias, prompt=text, use_chat_template=False)
    assert [piece.strip() for piece in found] == ["One. Two.", "Three:", "- a", "- b", "1. c"]
    assert "".join(found) == text


def test_sentences_end_at_stops_and_line_breaks_but_not_after_a_title():
    text = 'Dr. Lee paid 3.50 e.g. today. "Why?" She left.\n1. A list\n東京です。行きます。'
    expected = [
        "Dr. Lee paid 3.50 e.g. today.",
        ' "Why?"',
        " She left.\n",
        "1. A list\n",
        "東京です。",
        "行きます。",
    ]
    assert pieces("sentence", prompt=text) == expected


def test_text_without_spaces_comes_in_short_pieces():
    assert pieces("word", prompt="東京でラーメンを食べた。") == [
        "東京",
        "で",
        "ラーメン",
        "を",
        "食",
        "べた",
        "。",
    ]


def test_messages_leave_out_the_markers_and_role_names():
    messages = [
        {"role": role, "content": text}
        for role, text in (
            ("system", "Be brief."),
            ("user", "Hi there"),
            ("assistant", "Hello."),
            ("user", "Bye"),
        )
    ]
    assert pieces("message", SMOL, "See you", messages=messages) == [
        "Be brief.",
        "Hi there",
        "Hello.",
        "Bye",
        "See you",
    ]
    assert pieces("word", SMOL, "See you", messages=messages)[3:] == [
        "Hi",
        " there",
        "Hello",
        ".",
        "Bye",
        "See",
        " you",
    ]


def test_within_keeps_only_a_stretch():
    assert pieces("word", prompt="One two three four", within=(1, 3)) == [" two", " three"]


@given(st.text("ab .!\n'é東の😊ไ่\u200d", min_size=1, max_size=30), st.sampled_from(UNITS))
def test_spans_cover_the_text_and_never_split_a_character(text, unit):
    found = pieces(unit, prompt=text)
    assert "".join(found) == text
    assert all(found)
