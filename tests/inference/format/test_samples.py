"""Real files from other tools, against the counts and sums that were published with them."""

import json
import math

import pytest

from inference.format.export import cannot_export, to_document
from inference.format.readers import read_file
from inference.format.readers.consistency import check_trace
from tests.support.needs import shared_file
from tests.support.samples import SAMPLES


def read_sample(name):
    return read_file(shared_file(f"samples/{name}").read_bytes())


def sample(name):
    return read_sample(name).traces[0].trace


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_has_its_published_count_sum_and_text(name):
    counts, sums, start = SAMPLES[name]
    traces = [saved.trace for saved in read_sample(name).traces]

    assert [len(trace.steps) for trace in traces] == counts
    assert [sum(t.logprob or 0 for t in trace.steps) for trace in traces] == pytest.approx(sums, abs=1e-6)
    assert "".join(token.text for token in traces[0].steps).startswith(start)
    for trace in traces:
        check_trace(trace)
        assert trace.info.source is not None
        assert not any("\ufffd" in token.text for token in trace.tokens)


def test_no_sample_is_left_untested():
    names = {file.name for file in shared_file("samples").iterdir() if file.suffix != ".md"}
    assert names == set(SAMPLES)


def test_a_token_outside_the_top_20_has_no_logprob_rank_or_entropy():
    trace = sample("openai_chat_minus9999.json")
    assert (trace.steps[83].logprob, trace.steps[83].rank) == (None, None)
    assert trace.candidates[83].reported.selected_prob is None
    assert len(trace.candidates[83].reported.probs) == 20
    assert {token.entropy for token in trace.steps} == {None}


def test_minus_9999_is_no_candidate_and_zero_is_a_measurement():
    last = sample("deepseek_chat_reasoning.json").candidates[-1].reported
    assert (last.tokens, last.probs, last.selected_prob) == (["Hello"], [1.0], 1.0)


def test_bpe_letters_become_the_text_of_the_response():
    stated = json.loads(shared_file("samples/vllm_chat_raw_bpe.json").read_text())["choices"][0]["message"]
    trace = sample("vllm_chat_raw_bpe.json")
    assert trace.info.text == stated["content"]
    assert trace.candidates[1].reported.tokens == ["\n", "\r\n"]
    assert (trace.steps[-1].token, trace.steps[-1].special) == ("<|im_end|>", True)


def test_tgi_prompt_tokens_keep_their_scores():
    prompt = sample("tgi_prefill_bloom.json").prompt_tokens
    assert len(prompt) == 11
    assert [(token.token_id, token.logprob) for token in prompt[:2]] == [(17934, None), (49833, -10.5703125)]


def test_batches_give_titles_and_prompts():
    openai, gemini = read_sample("openai_batch_output.jsonl"), read_sample("gemini_batch_output.jsonl")
    assert [saved.title for saved in openai.traces] == [f"familiarity_english_task_{n}" for n in (1, 2)]
    assert '"abdomen"' in gemini.traces[0].trace.info.prompt
    assert gemini.traces[0].trace.info.reported.temperature == 0


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("llamacpp_native_gpt2_split_utf8.json", "8 tokens in 3 entries"),
        ("token_heatmap_later.json", "left out: model_architecture"),
        ("token_heatmap_all_probes.csv", "left out: attention_entropy_mean"),
        ("openai_legacy_echo.json", "echoes its prompt"),
        ("gemini_thinking.json", "thoughts have no logprobs"),
    ],
)
def test_what_a_sample_leaves_in_doubt_is_warned_of(name, warning):
    assert any(warning in text for text in read_sample(name).warnings)


def test_a_file_that_breaks_its_own_schema_is_exported_valid_with_the_same_numbers():
    original = json.loads(shared_file("samples/token_heatmap_all_probes.json").read_text())
    exported = to_document(sample("token_heatmap_all_probes.json"))

    assert exported["activation_metadata"]["captured_submodules"][:2] == ["resid_pre", "resid_post"]
    for ours, theirs in zip(exported["steps"], original["steps"], strict=True):
        assert (ours["attention"], ours["activations"]) == (theirs["attention"], theirs["activations"])
        assert math.isclose(ours["raw"]["selected_logprob"], theirs["raw"]["selected_logprob"], abs_tol=1e-6)


def test_the_csv_and_the_json_of_one_trace_agree():
    from_csv, from_json = (sample(f"token_heatmap_all_probes.{kind}") for kind in ("csv", "json"))
    assert from_csv.steps == from_json.steps
    assert from_csv.candidates == from_json.candidates[len(from_json.prompt_tokens) :]
    assert "the model's name; the prompt" in cannot_export(from_csv)
