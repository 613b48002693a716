import pytest

from inference.format.export import to_document
from tests.support.made_up import chat, entry, plain_trace, read_one

LOST_BYTES = list("\ufffd".encode())
# " 雪!", whose one character is cut after two of its three bytes.
SPELLINGS = {
    "literal": [entry(" \\xe9\\x9b"), entry("\\xaa"), entry("!")],
    "prefixed": [entry("bytes: \\xe9\\x9b"), entry("bytes:\\xaa"), entry("!")],
    "true bytes": [entry(" \ufffd", bytes=[32, 0xE9, 0x9B]), entry("\ufffd", bytes=[0xAA]), entry("!")],
    "useless bytes": [
        entry(" \ufffd", bytes=[32, *LOST_BYTES]),
        entry("\ufffd", bytes=LOST_BYTES),
        entry("!"),
    ],
    "BPE letters": [entry("ĠéĽ", bytes=list("ĠéĽ".encode())), entry("ª"), entry("!")],
}


def described(tokens):
    return [(token.text, token.bytes) for token in tokens]


@pytest.mark.parametrize("entries", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_character_and_each_tokens_bytes(entries):
    trace = read_one(chat(*entries, text=" 雪!"))
    assert described(trace.steps) == [(" ", "20e99b"), ("雪", "aa"), ("!", None)]
    assert trace.info.warnings == []


def test_candidates_that_are_parts_of_characters_have_their_bytes():
    trace = read_one(chat(entry("a", -0.1, [("a", -0.1), ("bytes:\\xe2\\x80", -3.0)])))
    assert trace.candidates[0].reported.bytes == {1: "e280"}


@pytest.mark.parametrize("tokens", [["print('", "\\xe9", "')"], ["Ġ", "gantija"], ["▁", "▂"]])
def test_text_that_only_looks_like_a_spelling_is_kept(tokens):
    assert [token.text for token in read_one(chat(*map(entry, tokens))).steps] == tokens


def test_sentencepiece_marks_and_byte_tokens_become_text():
    trace = read_one(chat(*map(entry, ["▁caf", "<0xC3>", "<0xA9>", "▁au"]), text="café au"))
    assert [token.text for token in trace.steps] == ["caf", "", "é", " au"]


def test_bytes_that_could_be_cut_in_two_ways_stay_unknown():
    trace = read_one(chat(*[entry("\ufffd")] * 5, entry("."), text="東京."))
    assert described(trace.steps) == [("", None)] * 4 + [("東京", None), (".", None)]


def test_tokens_that_do_not_join_to_the_text_are_kept_with_a_warning():
    trace = read_one(chat(entry("one"), text="two"))
    assert trace.info.text == "one" and "do not join" in trace.info.warnings[0]


def test_a_trace_file_wins_back_lost_spaces_and_special_tokens_from_its_text():
    document = to_document(plain_trace(prompt=["<s>", "The", "cat"], steps=["sat", "</s>"]))
    document["metadata"]["generated_text"] = "The cat sat"
    trace = read_one(document)
    assert [token.text for token in trace.tokens] == ["<s>", "The", " cat", " sat", "</s>"]
    assert [token.special for token in trace.tokens] == [True, False, False, False, True]
    assert trace.info.text == " sat"
