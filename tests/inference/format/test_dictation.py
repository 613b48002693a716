"""An imported answer shows what its schema dictated, however its request asked for one."""

import gzip
import itertools
import json
import math
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from inference.errors import InvalidInput
from inference.format.archive import Saved, write_archive
from inference.format.dictation import SECONDS_PER_FILE, UNMARKED
from inference.format.readers import read_file
from inference.format.readers.request import read_request
from inference.params import Params
from inference.params.grammar import schemas_timed
from inference.params.response_format import schema_of
from tests.support.schemas import MOOD, closed, format_of

PIECES = ['{"', "mood", '":', ' "', "s", "ad", '"}']
CAPITALS = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "nullable": True}}}
IN_JSON_SCHEMA = {
    "type": "object",
    "properties": {"type": {"anyOf": [{"type": "string", "nullable": True}, {"type": "null"}]}},
}


def imported(pieces, response_format, rivals=(), content=None):
    """Each piece has 5%, and its rival, if it has one, 60%."""

    def entry(piece):
        own = {"token": piece, "logprob": math.log(0.05)}
        above = [{"token": rival, "logprob": math.log(0.6)} for beaten, rival in rivals if beaten == piece]
        return own | {"top_logprobs": [*above, own]}

    message = {"role": "assistant", "content": content or "".join(pieces)}
    choice = {"message": message, "logprobs": {"content": list(map(entry, pieces))}, "finish_reason": "stop"}
    request = {"messages": [{"role": "user", "content": "Mood?"}], "response_format": response_format}
    (saved,) = read_file(json.dumps({"request": request, "response": {"choices": [choice]}}).encode()).traces
    return saved.trace


def test_the_answers_of_a_file_share_one_allowance_of_time(monkeypatch):
    clock = itertools.count(step=SECONDS_PER_FILE / 20)
    monkeypatch.setattr("inference.format.dictation.time", SimpleNamespace(thread_time=lambda: next(clock)))
    content = [{"token": piece, "logprob": -1} for piece in PIECES]
    choice = {"message": {"content": "".join(PIECES)}, "logprobs": {"content": content}}
    request = {"messages": [{"role": "user", "content": "Mood?"}], "response_format": format_of(MOOD)}
    line = json.dumps({"request": request, "response": {"choices": [choice]}})
    first, *_, last = (saved.trace for saved in read_file("\n".join([line] * 5).encode()).traces)
    assert len(chosen(first)) < len(PIECES) and UNMARKED not in first.info.warnings
    assert chosen(last) == PIECES and UNMARKED in last.info.warnings


def chosen(trace):
    return [step.text for step in trace.steps if not step.dictated]


def test_keys_are_dictated_and_only_an_illegal_first_choice_is_wanted():
    trace = imported(PIECES, format_of(MOOD), [("s", "negative"), ("mood", "m"), ('{"', "The")])

    assert chosen(trace) == ["s"]
    assert [step.wanted for step in trace.steps] == ["The", None, None, None, "negative", None, None]
    assert {step.allowed for step in trace.steps} == {None}
    assert trace.info.reported.response_format == format_of(MOOD)


def test_with_no_schema_nothing_is_dictated():
    assert chosen(imported(PIECES, {"type": "text"})) == PIECES


def test_reasoning_and_a_fence_come_before_the_json():
    before, after = ["<think>", "{", "</think>", "\n```", "json", "\n"], ["\n```"]

    assert chosen(imported([*before, *PIECES, *after], format_of(MOOD))) == [*before[:3], "s"]


def test_a_fence_that_only_the_tokens_have_is_no_surprise_and_no_warning():
    pieces, text = ["```", "json", "\n", *PIECES, "\n", "```"], "".join(PIECES)
    trace = imported(pieces, format_of(MOOD), content=text)

    assert (chosen(trace), trace.info.warnings) == (["s"], [])
    assert "do not join" in imported(pieces, format_of(MOOD), content=text.upper()).info.warnings[0]


def test_marks_end_where_the_answer_leaves_its_schema():
    pieces = ['{"', "feeling", '":', ' "', "sad", '"}']

    assert chosen(imported(pieces, format_of(MOOD))) == pieces[1:]


def test_a_schema_that_this_site_cannot_enforce_is_still_read():
    costly = {
        "allOf": [{"type": "string", "pattern": f"s|a{key}"} for key in range(40)],
        "not": {"const": ""},
    }

    assert chosen(imported(PIECES, format_of(closed({"mood": costly})))) == ["s", "ad", '"}']


def test_a_response_format_that_is_none_is_left_out_with_a_warning():
    trace = imported(PIECES, {"type": "yaml"})

    assert chosen(trace) == PIECES
    assert "response_format.type must be one of" in trace.info.warnings[0]


def test_an_archive_with_a_malformed_format_is_refused():
    trace = imported(PIECES, format_of(MOOD))
    reported = replace(trace.info.reported, response_format={"type": "json_schema", "json_schema": 5})

    with pytest.raises(InvalidInput, match=r"response_format\.json_schema must be"):
        read_file(write_archive(Saved(replace(trace, info=replace(trace.info, reported=reported)))))


@pytest.mark.parametrize(
    ("spelling", "schema"),
    [
        ({"response_format": {"type": "json_object"}}, {"type": "object"}),
        ({"response_format": {"type": "json_object", "schema": MOOD}}, MOOD),
        ({"text": {"format": {"type": "json_schema", "name": "a", "schema": MOOD, "strict": True}}}, MOOD),
        ({"format": "json"}, {"type": "object"}),
        ({"format": MOOD}, MOOD),
        ({"json_schema": MOOD}, MOOD),
        ({"sampling_params": {"json_schema": json.dumps(MOOD)}}, MOOD),
        ({"extra_body": {"guided_json": MOOD}}, MOOD),
        ({"structured_outputs": {"json": MOOD}}, MOOD),
        ({"parameters": {"grammar": {"type": "json", "value": MOOD}}}, MOOD),
        ({"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": MOOD}}, MOOD),
        ({"generationConfig": {"responseSchema": CAPITALS}}, IN_JSON_SCHEMA),
    ],
)
def test_each_servers_spelling_is_read(spelling, schema):
    request = read_request({"prompt": "Mood?", **spelling})

    assert schema_of(request.settings["response_format"]) == schema
    assert (request.unread, request.warnings) == ({}, [])


def test_the_schemas_of_many_archives_share_one_limit_on_their_checks(monkeypatch):
    def archive(word):
        trace = imported(PIECES, None)
        params = Params("Mood?", response_format=format_of({"type": "string", "pattern": word}))
        return gzip.decompress(write_archive(Saved(replace(trace, info=replace(trace.info, params=params)))))

    file = b"\n".join(map(archive, ["one", "two"]))
    with schemas_timed():
        assert len(read_file(file).traces) == 2
    monkeypatch.setattr("inference.params.grammar.MAX_TOTAL_SECONDS", 0)
    with pytest.raises(InvalidInput, match="Send fewer different ones"), schemas_timed():
        read_file(file)
