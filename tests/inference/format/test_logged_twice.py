"""A response that a log holds several times is one trace, with its real prompt."""

import io
import json
import zipfile

import pytest

from inference.format.readers import read_file
from inference.format.readers.limits import BadFile
from tests.support.conversations import said
from tests.support.made_up import chat, entry

QUESTION = "How many legs have two spiders?"


def output(text, logprob):
    choice = {"message": said("assistant", text), "stop_reason": "max_tokens"}
    return {"model": "m", "choices": [choice | {"logprobs": {"content": [entry(text, logprob)]}}]}


def events(answer, **request):
    change = {"op": "add", "path": "/output/choices/0", "value": answer["choices"][0]}
    call = {"event": "model", "config": {"temperature": 0.3}, "tools": [], "output": answer, **request}
    return [call, {"event": "state", "changes": [change]}]


def sample(answer, logged, **more):
    attachments = {"a1": QUESTION}
    return {
        "epoch": 1,
        "input": QUESTION,
        "output": answer,
        "events": logged,
        "attachments": attachments,
        **more,
    }


def traces(log):
    return [saved.trace for saved in read_file(json.dumps(log).encode()).traces]


def test_each_epoch_of_an_inspect_sample_is_one_trace_with_its_attached_prompt_and_its_settings():
    answer = output("16", -0.75)
    logged = sample(answer, events(answer, input=[said("user", "attachment://a1")]))
    first, second = traces({"version": 2, "samples": [logged, logged | {"epoch": 2}]})
    assert first == second and first.steps[0].logprob == -0.75
    info = first.info
    assert (info.prompt, info.reported.temperature, info.finish_reason) == (QUESTION, 0.3, "length")
    assert info.warnings == []


def test_each_turn_of_an_inspect_sample_has_its_own_messages_from_the_shared_list():
    pool = [said("user", "attachment://a1"), said("assistant", "12"), said("user", "Again?")]
    wrong, right = output("12", -1.0), output("16", -0.5)
    logged = events(wrong, input=[], input_refs=[[0, 1]]) + events(right, input=[], input_refs=[[0, 3]])
    first, second = traces({"samples": [sample(right, logged, events_data={"messages": pool})]})
    assert (first.info.prompt, first.info.text, second.info.text) == (QUESTION, "12", "16")
    assert [one.content for one in second.info.reported.messages] == [QUESTION, "12", "Again?"]


def test_an_inspect_sample_with_no_events_is_read_from_its_output():
    (trace,) = traces({"samples": [sample(output("16", -0.5), [])]})
    assert (trace.info.prompt, trace.info.text) == (QUESTION, "16")


def test_attachments_that_would_unpack_past_the_limit_are_refused():
    answer = output("16", -0.5)
    logged = sample(answer, events(answer, input=[said("user", "attachment://a1")] * 900))
    with pytest.raises(BadFile, match="over the limit"):
        traces(logged | {"attachments": {"a1": "a" * 100_000}})


def test_a_packed_inspect_log_is_refused_with_the_command_that_converts_it():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as log:
        log.writestr("samples/1_epoch_1.json", "{}")
    with pytest.raises(BadFile, match="inspect log dump"):
        read_file(packed.getvalue())


def test_a_copy_without_the_request_or_among_other_responses_is_the_same_trace():
    best, other = chat(entry("16", -0.5)), chat(entry("12", -1.0))
    (one,) = traces({"call": {"prompt": QUESTION, "response": best}, "last": best})
    assert one.info.prompt == QUESTION
    assert [trace.info.text for trace in traces({"best": best, "all": [other, best]})] == ["12", "16"]


def test_equal_answers_to_different_prompts_stay_apart():
    log = {name: {"prompt": name, "response": chat(entry("16", -0.5))} for name in ("a", "b")}
    assert [trace.info.prompt for trace in traces(log)] == ["a", "b"]
