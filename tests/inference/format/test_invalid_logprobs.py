"""Nothing is guessed, a contradiction is warned of, and one bad part never refuses the rest."""

import json
import math

import pytest

from inference.format.readers import read_file
from inference.format.readers.limits import BadFile
from tests.support.made_up import as_lines, chat, entry, read_one
from tests.support.needs import shared_file
from tests.support.samples import FAULTS

LINE = as_lines(chat(entry("a")))


def read_fault(name):
    return read_file(shared_file(f"faults/{name}").read_bytes())


def listed(**probs):
    return [(token, math.log(prob)) for token, prob in probs.items()]


def numbers(trace):
    return [(token.logprob, token.rank) for token in trace.steps]


@pytest.mark.parametrize("name", FAULTS)
def test_a_reported_fault_gives_its_right_result(name):
    tokens, prompt, warning = FAULTS[name]
    contents = read_fault(name)

    answered = [saved for saved in contents.traces if saved.trace.info.error is None]
    assert (len(answered), len(contents.traces)) == ((2, 3) if name.startswith("batch") else (1, 1))
    for saved in answered:
        assert [token.token for token in saved.trace.tokens] == [token for token, _ in tokens]
        assert [token.logprob for token in saved.trace.tokens] == pytest.approx(
            [score for _, score in tokens]
        )
        assert saved.trace.info.prompt == prompt
    assert warning in contents.warnings[0] if warning else contents.warnings == []


def test_no_fault_is_left_untested():
    names = {file.name for file in shared_file("faults").iterdir() if file.suffix not in (".md", ".txt")}
    assert names == set(FAULTS)
    with pytest.raises(BadFile, match=r"model_dump_json\(\)"):
        read_fault("printed_sdk_object.txt")


def test_the_ranks_and_lists_that_the_faults_leave_in_doubt_are_unknown():
    outside = read_fault("vllm_chat_sampled_outside_top5.json").traces[0].trace
    copied = read_fault("stream_copied_alternatives.sse").traces[0].trace
    real = read_file(shared_file("samples/vllm_chat_raw_bpe.json").read_bytes()).traces[0].trace

    assert (outside.steps[0].rank, outside.candidates[0].reported.tokens) == (None, ["A", "B", "C", "D"])
    assert [choice.reported.tokens for choice in copied.candidates] == [["Tea", "Milk"], [], []]
    assert [index for index, token in enumerate(real.steps) if token.rank is None] == [76]


@pytest.mark.parametrize(
    ("top", "rank"),
    [
        (listed(z=0.1, a=0.5), None),
        (listed(z=0.1), None),
        (listed(z=0.1, a=0.85), 2),
        (listed(z=0.1, a=0.5, b=0.05), 2),
        (listed(a=0.5, z=0.1), 2),
    ],
)
def test_a_token_listed_first_has_a_rank_only_where_no_likelier_one_can_be_missing(top, rank):
    assert read_one(chat(entry("z", math.log(0.1), top))).steps[0].rank == rank


def test_a_token_added_to_a_full_list_has_no_rank():
    full = entry("a", math.log(0.4), listed(a=0.4, b=0.2))
    added = entry("z", math.log(0.01), listed(a=0.5, b=0.1, z=0.01))
    assert [token.rank for token in read_one(chat(full, added)).steps] == [1, None]


@pytest.mark.parametrize(
    ("odd", "logprob", "warning"),
    [
        (entry("b", -0.5, listed(c=0.3, d=0.1)), -0.5, "contradict"),
        (entry("b", -0.5, listed(b=0.1, d=0.05)), None, "contradict"),
        (entry("b", math.log(0.7), listed(b=0.7, d=0.6)), math.log(0.7), "more than 1"),
        (entry("b", -0.5, [("b", -0.5), ("d", 12.0)]), -0.5, "above 0"),
        (entry("b", 0.0), None, "placeholder"),
    ],
)
def test_numbers_that_cannot_all_be_true_become_unknown(odd, logprob, warning):
    trace = read_one(chat(entry("a", -0.5, [("a", -0.5)]), odd))
    assert numbers(trace) == [(-0.5, 1), (logprob, None)]
    assert trace.steps[1].top_logprob is None and warning in trace.info.warnings[0]


def test_zero_is_a_measurement_where_no_token_has_candidates():
    trace = read_one(chat(entry("a", 0.0), entry("b", 0.0001)))
    assert (numbers(trace), trace.info.warnings) == ([(0, None)] * 2, [])


def test_a_chunk_sent_twice_is_shown_once_but_a_true_repeat_stays():
    a, b, c = entry("a", -0.1), entry("b", -0.2), entry("c", -0.3)
    twice, true = read_one(chat(a, b, a, b, c, text="abc")), read_one(chat(a, a, b))
    assert (twice.info.text, true.info.text, true.info.warnings) == ("abc", "aab", [])
    assert "lists 5 tokens, but its text says 3" in twice.info.warnings[0]


def test_tokens_that_the_text_or_the_usage_lacks_are_warned_of_unless_they_are_a_stop_sequence():
    entries = [entry("a"), entry("b"), entry("c")]
    assert "do not join" in read_one(chat(*entries, text="ac")).info.warnings[0]
    assert "usage says 2" in read_one(chat(*entries, usage={"completion_tokens": 2})).info.warnings[0]
    assert read_one(chat(*entries, text="ab")).info.warnings == []


@pytest.mark.parametrize(
    "response",
    [
        chat(entry("a", bytes="not base64!", id="tok_1", rank=0, special=None)),
        chat(entry("a", bytes=[-61]), created={"seconds": 1}, usage="none", model=["m"], id={}),
        chat(entry("a") | {"top_logprobs": {"a": -0.5}}, prompt_logprobs=7),
        {"choices": [{"index": -1, "finish_reason": {"type": "stop"}, "logprobs": [entry("a")]}]},
        {"choices": [{"logprobs": {"tokens": ["a"], "token_logprobs": [-0.5], "token_ids": ["x"]}}]},
        {"response": "a", "done": True, "created_at": 5, "logprobs": [entry("a")]},
        {"request": {"messages": 3, "temperature": "hot"}, "response": chat(entry("a"))},
    ],
)
def test_an_odd_optional_field_is_unknown(response):
    assert [(token.token, token.logprob) for token in read_one(response).steps] == [("a", -0.5)]


def test_one_unreadable_number_or_list_leaves_the_others():
    lists = {"tokens": ["a", "b"], "token_logprobs": ["n/a", -1.0], "top_logprobs": [{"a": -0.5}]}
    trace = read_one({"choices": [{"logprobs": lists}]})
    assert numbers(trace) == [(None, None), (-1.0, None)]
    assert "2 tokens but 1 top_logprobs" in trace.info.warnings[0]


@pytest.mark.parametrize(
    "failed",
    [
        {"response": None, "error": {"code": "batch_expired", "message": "Too long."}},
        {"response": {"status_code": 400, "body": {"error": {"message": "Too long."}}}, "error": None},
        {"response": {"status_code": 400, "body": None}, "error": "Too long."},
        {"response": {"status_code": 400, "body": {"object": "error", "message": "Too long."}}},
        {"response": {"status_code": 422, "body": {"detail": "Too long."}}},
        {"status": "Too long.", "processed_time": "2025-01-01", "request": {}, "response": {}},
        {"response": {}, "status": "failure", "error_str": "Too long."},
    ],
)
def test_a_failed_line_of_a_batch_is_kept_with_its_error(failed):
    good = {"custom_id": "b", "response": {"body": chat(entry("x"))}}
    contents = read_file(as_lines({"custom_id": "a"} | failed, good))
    assert [saved.title for saved in contents.traces] == ["a", "b"]
    errors = [saved.trace.info.error for saved in contents.traces]
    assert errors == ["The server answered with an error, 'Too long.'.", None]
    assert contents.warnings == ["1 of the calls failed. Each is kept with its error."]


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        (b'{"a": tru}', "the JSON is broken"),
        (LINE[:40], "the JSON is broken"),
        (b'{"run": 3}', "Line 2 holds no logprobs"),
        (b'{"schema_version": "3.0.0", "steps": []}', "only version 2.x"),
        (json.dumps(chat(entry("a", 0.9))).encode(), "above 0"),
        (b'{"content": [{"text": "Hi"}], "stop_reason": "end_turn"}', "Anthropic"),
    ],
)
def test_a_bad_line_is_skipped_and_the_lines_around_it_are_read(line, warning):
    contents = read_file(LINE + line + b"\n" + LINE)
    assert len(contents.traces) == 2
    assert [warning in text and "Line 2" in text for text in contents.warnings] == [True]


@pytest.mark.parametrize("end", [b"data: " + LINE[:40], b"curl: (18) transfer closed"])
def test_a_stream_that_was_cut_short_keeps_its_tokens(end):
    trace = read_one(as_lines({"choices": [{"delta": {}, "logprobs": [entry("a")]}]}, prefix="data: ") + end)
    assert trace.info.text == "a"
    assert "Skipped. Line 2" in trace.info.warnings[0] and "may be missing" in trace.info.warnings[1]


@pytest.mark.parametrize("own", [-14.5, -0.25])
def test_two_numbers_for_one_token_are_both_dropped_whichever_is_the_lower(own):
    lists = {"tokens": [" rye"], "token_logprobs": [own], "top_logprobs": [{" rye": -1.5}]}
    trace = read_one({"choices": [{"text": " rye", "logprobs": lists}]})
    assert (numbers(trace), trace.steps[0].top_logprob) == ([(None, None)], None)
    assert "contradict" in trace.info.warnings[0]


def test_tokens_that_are_spelled_alike_but_have_other_ids_do_not_contradict_each_other():
    top = [entry("a", -0.5, id=1), entry("b", -2.0, id=2)]
    trace = read_one(chat(entry("a", -6.0, id=3) | {"top_logprobs": top}))
    assert (numbers(trace), trace.info.warnings) == ([(-6.0, None)], [])


def test_a_list_in_which_one_id_is_several_candidates_is_dropped():
    trace = read_one(chat(entry("token_id:9", -0.5, [("token_id:9", score) for score in (-0.5, -2.0, -3.0)])))
    assert (numbers(trace), trace.steps[0].top_logprob) == ([(-0.5, None)], None)
    assert "listed as several candidates" in trace.info.warnings[0]


def test_a_candidate_that_is_listed_twice_alike_is_shown_once():
    top = [entry("a", -0.25, id=1), entry("a", -0.25, id=1), entry("b", -2.0, id=2)]
    trace = read_one(chat(entry("a", -0.25, id=1) | {"top_logprobs": top}))
    assert (trace.candidates[0].reported.tokens, trace.info.warnings) == (["a", "b"], [])


def test_a_stated_rank_that_the_candidates_contradict_is_dropped():
    trace = read_one(chat(entry("b", -2.0, [("a", -0.5), ("b", -2.0)], rank=1)))
    assert numbers(trace) == [(-2.0, None)] and "rank" in trace.info.warnings[0]


def test_logits_are_not_taken_for_logprobs_even_where_one_looks_like_them():
    entries = [entry("a", top, [("a", top), ("b", top - 1)]) for top in (-41.5, -88.0, -3.0)]
    trace = read_one(chat(*entries))
    assert numbers(trace) == [(None, None)] * 3 and "may be logits" in trace.info.warnings[0]


def test_a_very_unlikely_token_keeps_its_number_where_nothing_calls_it_the_likeliest():
    trace = read_one(chat(entry("a", -41.5, [("a", -41.5)]), entry("b", -30.0, [("c", -0.1)])))
    assert (numbers(trace), trace.info.warnings) == ([(-41.5, None), (-30.0, None)], [])


@pytest.mark.parametrize(("candidate", "is_merged"), [("\ufffd", True), ("東", False)])
def test_a_character_that_ollama_merged_from_several_tokens_is_warned_of(candidate, is_merged):
    response = {"response": "東", "done": True, "logprobs": [entry("東", -0.01, [(candidate, -0.01)])]}
    assert any("merged" in warning for warning in read_one(response).info.warnings) == is_merged
