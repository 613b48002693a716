"""Each server's responses, above all those of which no real sample is at hand."""

import math

import pytest

from inference.format.readers import read_file
from inference.format.readers.limits import BadFile
from tests.support.made_up import as_lines, chat, entry, read_all, read_one

HALF, TENTH = math.log(0.5), math.log(0.1)


def rows(tokens):
    return [(token.token_id, token.token, token.logprob, token.rank) for token in tokens]


def texts(traces):
    return [trace.info.text for trace in traces]


def chunk(index, token=None, finish=None, response="c1"):
    logprobs = {"content": [entry(token)]} if token else None
    choice = {"index": index, "delta": {"content": token}, "logprobs": logprobs, "finish_reason": finish}
    return {"id": response, "choices": [choice]}


def legacy(tokens, logprobs, top=None, **more):
    lists = {"tokens": tokens, "token_logprobs": logprobs, "top_logprobs": top}
    return {"choices": [{"text": "".join(tokens), "logprobs": lists, "finish_reason": "length"}], **more}


def test_alternatives_are_sorted_and_a_token_outside_them_has_no_rank():
    listed = [("c", math.log(0.05)), ("b", TENTH), ("gone", None), ("a", HALF)]
    trace = read_one(chat(entry("b", TENTH, listed), entry("z", -7.0, listed), entry("y", -0.1)))

    assert rows(trace.steps) == [(None, "b", TENTH, 2), (None, "z", -7.0, None), (None, "y", -0.1, None)]
    assert trace.candidates[0].reported.tokens == ["a", "b", "c"]
    assert trace.candidates[0].reported.probs == pytest.approx([0.5, 0.1, 0.05])
    assert [token.top_logprob for token in trace.steps] == [HALF, HALF, None]


def test_of_a_whole_vocabulary_the_likeliest_are_kept_and_the_rank_is_still_true():
    trace = read_one(chat(entry("1200", -1200.0, [(str(n), -n) for n in range(1, 1501)])))
    assert (trace.steps[0].rank, len(trace.candidates[0].reported.probs)) == (1200, 1000)
    assert "1,000 likeliest" in trace.info.warnings[0]


def test_several_choices_are_several_traces():
    response = chat(entry("Yes"))
    response["choices"].append(chat(entry("No"))["choices"][0] | {"index": 1})
    assert texts(read_all(response)) == ["Yes", "No"]


@pytest.mark.parametrize("prefix", ["data: ", ""])
def test_interleaved_choices_of_a_stream_are_told_apart(prefix):
    pieces = [chunk(0, "a"), chunk(1, "x"), chunk(1, "y"), chunk(0, "b", "stop"), chunk(1, finish="length")]
    traces = read_all(as_lines(*pieces, prefix=prefix))
    assert [(trace.info.text, trace.info.finish_reason) for trace in traces] == [
        ("ab", "eos"),
        ("xy", "length"),
    ]


def test_streams_saved_one_after_another_stay_apart():
    first, second = (as_lines(chunk(0, token), prefix="data: ") for token in "ab")
    contents = read_file(first + b"data: [DONE]\n\n: keep-alive\n" + second)
    assert texts(saved.trace for saved in contents.traces) == ["a", "b"]
    assert "last tokens may be missing" in contents.warnings[0]


def test_json_lines_may_mix_servers():
    ollama = {"response": "b", "done": True, "logprobs": [entry("b")]}
    traces = read_all(as_lines(chat(entry("a")), ollama, chat(entry("c"))))
    assert [(trace.info.source, trace.info.text) for trace in traces] == [
        ("OpenAI chat", "a"),
        ("Ollama", "b"),
        ("OpenAI chat", "c"),
    ]


@pytest.mark.parametrize(
    "top", [{"a": HALF, "b": TENTH}, [["a", HALF], ["b", TENTH]], [entry("a", HALF), entry("b", TENTH)]]
)
def test_legacy_alternatives_may_be_maps_or_lists(top):
    trace = read_one(legacy(["a"], [HALF], [top]))
    assert (trace.candidates[0].reported.tokens, trace.steps[0].rank) == (["a", "b"], 1)


def test_a_chosen_token_appended_to_the_legacy_alternatives_gets_no_rank():
    top = {"a": HALF, "b": TENTH}
    trace = read_one(legacy(["a", "z", "b"], [HALF, -9.0, TENTH], [top, top | {"z": -9.0}, top]))
    assert [token.rank for token in trace.steps] == [1, None, 2]
    assert trace.candidates[1].reported.tokens == ["a", "b"]


def test_an_echoed_prompt_is_split_off_when_the_usage_says_where_it_ends():
    usage = {"prompt_tokens": 2, "completion_tokens": 1}
    trace = read_one(legacy(["The", " cat", " sat"], [None, -3.0, -1.0], usage=usage))
    assert (trace.info.prompt, trace.info.text, trace.info.warnings) == ("The cat", " sat", [])


def test_the_shape_of_the_logprobs_decides_and_not_the_object_field():
    response = chat(entry("a"), object="chat.completion")
    response["choices"][0]["logprobs"] = {"tokens": ["a"], "token_logprobs": [-1.0], "token_ids": [64]}
    assert rows(read_one(response).steps) == [(64, "a", -1.0, None)]


@pytest.mark.parametrize("pick", [lambda choice: choice, lambda choice: choice["logprobs"]["content"]])
def test_a_part_of_a_response_is_enough(pick):
    assert read_one(pick(chat(entry("a"), entry("b"))["choices"][0])).info.text == "ab"


def scored(logprob, rank, token):
    return {"logprob": logprob, "rank": rank, "decoded_token": token}


def test_vllm_prompt_logprobs_give_scored_prompt_tokens():
    position = {"3797": scored(-9.0, 812, " cat"), "717": scored(-4.0, 1, " first")}
    trace = read_one(chat(entry(" sat"), prompt_logprobs=[None, position], prompt_token_ids=[464, 3797]))
    assert rows(trace.prompt_tokens) == [(464, "<id:464>", None, None), (3797, " cat", -9.0, 812)]
    assert trace.candidates[1].reported.tokens == [" first"]
    assert rows(read_one(chat(entry(" sat"), prompt_logprobs=[None, position])).prompt_tokens)[1][1] == " cat"


def test_a_rank_past_the_lists_length_marks_the_prompts_own_token():
    position = {"1": scored(-4.0, 1, "a"), "2": scored(-9.0, 812, "b"), "3": scored(-5.0, 2, "c")}
    just_past = {"1": scored(-4.0, 1, "a"), "2": scored(-5.0, 2, "b"), "3": scored(-6.0, 3, "c")}
    trace = read_one(chat(entry("x"), prompt_logprobs=[None, position, just_past]))
    assert rows(trace.prompt_tokens[1:]) == [(2, "b", -9.0, 812), (3, "c", -6.0, 3)]


def test_a_prompt_token_among_the_likeliest_is_unknown_unless_the_prompts_text_names_it():
    position = {"1": scored(-1.0, 1, " dog"), "2": scored(-2.0, 2, " cat")}
    response = chat(entry("x"), prompt_logprobs=[None, position])
    alone, beside = read_one(response), read_one({"prompt": "The cat", "response": response})

    assert (alone.prompt_tokens[1].logprob, alone.info.prompt) == (None, None)
    assert "reordered" in alone.info.warnings[0]
    assert rows(beside.prompt_tokens) == [(None, "The", None, None), (2, " cat", -2.0, 2)]
    assert beside.info.warnings == []


def test_vllm_offline_outputs_are_a_trace_each():
    position = {"1": scored(HALF, 1, "a"), "2": scored(-9.0, 40, "b")}
    outputs = [{"text": text, "token_ids": [n], "logprobs": [position]} for n, text in ((1, "a"), (2, "b"))]
    first, second = read_all([{"prompt": "Say", "prompt_token_ids": [9], "outputs": outputs}])
    assert rows(first.steps + second.steps) == [(1, "a", HALF, 1), (2, "b", -9.0, 40)]
    assert (second.info.source, second.info.prompt) == ("vLLM", "Say")


@pytest.mark.parametrize("is_cumulative", [True, False])
def test_an_sglang_stream_may_or_may_not_repeat_itself(is_cumulative):
    steps = [[-0.1 * (n + 1), n, letter] for n, letter in enumerate("abc")]

    def event(count):
        sent = steps[0 if is_cumulative else count - 1 : count]
        meta = {
            "finish_reason": {"type": "length"} if count == 3 else None,
            "prompt_tokens": 5,
            "completion_tokens": count,
            "input_token_logprobs": [[None, 9, ":"]],
            "output_token_logprobs": sent,
            "output_top_logprobs": [[step, [-5.0, 7, "z"]] for step in sent],
        }
        return {"text": "".join(step[2] for step in sent), "meta_info": meta}

    trace = read_one(as_lines(*map(event, (1, 2, 3)), prefix="data: "))
    assert rows(trace.tokens) == [(token_id, text, score, 1) for score, token_id, text in steps]
    assert (trace.info.finish_reason, trace.info.warnings) == ("length", [])


def test_sglang_without_token_texts_shows_ids():
    trace = read_one({"text": "Hi", "meta_info": {"output_token_logprobs": [[-0.5, 7, None], [-1.0, 8]]}})
    assert (trace.info.text, [token.token_id for token in trace.steps]) == ("Hi", [7, 8])


@pytest.mark.parametrize("prefix", ["data: ", ""])
def test_a_cohere_stream_keeps_each_number_of_a_chunk_of_several_tokens(prefix):
    def delta(text, ids, scores):
        chunk = {"text": text, "token_ids": ids, "logprobs": scores}
        return {"type": "content-delta", "delta": {"message": {"content": {"text": text}}}, "logprobs": chunk}

    events = [
        {"id": "c", "type": "message-start", "delta": {"message": {"role": "assistant", "content": []}}},
        delta("Hi", [1], [-0.5]),
        delta(" 雪", [2, 3], [-2.0, -0.25]),
        {"type": "content-end", "index": 0},
        {"type": "message-end", "delta": {"finish_reason": "COMPLETE"}},
    ]
    trace = read_one(as_lines(*events, prefix=prefix))
    assert rows(trace.steps) == [(1, "Hi", -0.5, None), (2, "", -2.0, None), (3, " 雪", -0.25, None)]
    assert trace.info.finish_reason == "eos"
    assert ["several tokens" in warning for warning in trace.info.warnings] == [True]


def test_together_streams_bare_numbers_and_echoes_its_prompt_apart():
    choice = {
        "text": "a",
        "logprobs": HALF,
        "top_logprobs": {"b": TENTH, "a": HALF},
        "delta": {"token_id": 5},
    }
    prompt = [{"text": "Say:", "logprobs": {"tokens": ["Say", ":"], "token_logprobs": [None, -3.0]}}]
    assert rows(read_one(as_lines({"choices": [choice]}, prefix="data: ")).steps) == [(5, "a", HALF, 1)]
    assert read_one(legacy(["a"], [HALF], prompt=prompt)).info.prompt == "Say:"


def test_an_echoed_prompt_is_split_off_by_the_request_or_by_a_late_usage():
    response = legacy(["The", " cat", " sat"], [None, -3.0, -1.0], id="c")
    usage = {"id": "c", "choices": [], "usage": {"prompt_tokens": 2, "completion_tokens": 1}}
    for data in ({"request": {"prompt": "The cat"}, "response": response}, as_lines(response, usage)):
        trace = read_one(data)
        assert (len(trace.prompt_tokens), trace.info.text, trace.info.warnings) == (2, " sat", [])


def test_vllm_tokens_given_as_ids_keep_the_id_and_the_text():
    with_bytes = read_one(chat(entry("token_id:17250", bytes=list(b"Hi")), text="Hi"))
    without = read_one(chat(entry("token_id:17250"), text="Hi"))
    assert rows(with_bytes.steps) == [(17250, "Hi", -0.5, None)]
    assert (without.steps[0].token_id, without.info.text) == (17250, "Hi")
    assert "shown as ids" in without.info.warnings[0]


def test_a_responses_stream_without_logprobs_in_its_deltas_uses_the_closing_event():
    output = [
        {"type": "reasoning"},
        {"type": "message", "content": [{"text": "a", "logprobs": [entry("a")]}]},
    ]
    events = [
        {"type": "response.output_text.delta", "delta": "a", "logprobs": []},
        {"type": "response.completed", "response": {"output": output, "status": "completed", "model": "m"}},
    ]
    trace = read_one(as_lines(*events, prefix="data: "))
    assert (trace.info.text, trace.info.model.repository, trace.info.warnings) == ("a", "m", [])


def test_llama_cpp_streams_and_probabilities_after_sampling():
    token = {"id": 7, "token": "a", "prob": 0.5}
    piece = {"content": "a", "stop": False, "completion_probabilities": [token | {"top_probs": [token]}]}
    trace = read_one(as_lines(piece, piece, {"content": "", "stop": True, "prompt": "Say"}, prefix="data: "))
    assert rows(trace.steps) == [(7, "a", HALF, 1)] * 2
    assert trace.info.prompt == "Say" and "after the sampler" in trace.info.warnings[0]


def test_older_llama_cpp_gives_a_logprob_only_for_a_listed_token():
    listed = [{"tok_str": "a", "prob": 0.5}, {"tok_str": "b", "prob": 0.0}]
    steps = [{"content": token, "probs": listed} for token in "az"]
    trace = read_one({"content": "az", "completion_probabilities": steps})
    assert rows(trace.steps) == [(None, "a", HALF, 1), (None, "z", None, None)]


def test_tgi_top_tokens_best_of_and_streams():
    a, b = ({"id": i, "text": text, "logprob": score} for i, text, score in ((1, "a", HALF), (2, "b", TENTH)))
    end = {"id": 0, "text": "</s>", "logprob": -1.0, "special": True}
    details = {
        "tokens": [b],
        "top_tokens": [[a, b]],
        "best_of_sequences": [{"generated_text": "a", "tokens": [a]}],
    }
    best, other = read_all([{"generated_text": "b", "details": details}])
    last = {"token": end, "generated_text": "b", "details": {"finish_reason": "eos_token"}}
    streamed = read_one(
        as_lines({"token": b, "top_tokens": [a, b], "generated_text": None}, last, prefix="data:")
    )

    assert rows(best.steps) == rows(streamed.steps[:1]) == [(2, "b", TENTH, 2)]
    assert (other.info.text, streamed.info.text, streamed.info.finish_reason) == ("a", "b", "eos")


def test_gemini_as_its_python_sdk_saves_it_and_as_a_streamed_list():
    token = {"token": "a", "token_id": 5, "log_probability": HALF}
    logprobs = {"chosen_candidates": [token], "top_candidates": [{"candidates": [token]}]}
    answer = {"content": {"parts": [{"text": "a", "thought": None}]}, "logprobs_result": logprobs}
    pieces = [
        {"candidates": [answer | {"finish_reason": end}], "model_version": "g"}
        for end in (None, "MAX_TOKENS")
    ]
    trace = read_one(pieces)
    assert rows(trace.steps) == [(5, "a", HALF, 1)] * 2
    assert (trace.info.model.repository, trace.info.finish_reason) == ("g", "length")


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        ({"choices": [{"message": {"content": "Hi"}, "logprobs": None}]}, '"top_logprobs": 5'),
        ({"output": [{"content": [{"text": "Hi", "logprobs": []}]}]}, "message.output_text.logprobs"),
        ({"content": "Hi", "stop": True}, "n_probs"),
        ({"response": "Hi", "done": True}, '"logprobs": true'),
        ({"text": "Hi", "meta_info": {"id": "a"}}, "return_logprob"),
        ({"outputs": [{"text": "Hi", "token_ids": [1], "logprobs": None}]}, "SamplingParams"),
        ({"message": {"content": [{"text": "Hi"}]}, "finish_reason": "COMPLETE"}, '"logprobs": true'),
        ({"log": [{"reply": {"choices": [{"message": {"content": "Hi"}}]}}]}, '"top_logprobs": 5'),
        ({"generated_text": "Hi"}, "top_n_tokens"),
        ({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}, "responseLogprobs"),
    ],
)
def test_a_response_without_logprobs_is_kept_and_says_how_to_ask_for_them(response, advice):
    trace = read_one(response)
    assert [(step.text, step.logprob) for step in trace.steps] == [("Hi", None)]
    assert advice in " ".join(trace.info.warnings)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ({"content": [{"text": "Hi"}], "stop_reason": "end_turn"}, "that API gives no logprobs"),
        ({"error": {"message": "Incorrect API key"}}, "Incorrect API key"),
    ],
)
def test_a_response_with_nothing_to_keep_is_refused(response, cause):
    with pytest.raises(BadFile, match=cause):
        read_one(response)
