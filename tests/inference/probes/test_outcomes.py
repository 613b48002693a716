"""Outcomes: each sample against the rerun with its seed, and the shares against exact probabilities."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from inference.answers import answer
from inference.derive import branch_request, resample_request
from inference.engine import make_trace
from inference.errors import InvalidInput
from inference.questions import OutcomesQuestion
from inference.requests import Limits, Sample, SweepProgress
from tests.support.reference import plain_logits, plain_model
from tests.support.tiny_models import EOS
from tests.support.tracing import TINY, ids_of, trace_of

PLAIN = {"use_chat_template": False, "max_new_tokens": 9}
# Ids that spell letters in both tiny tokenizers, so that different tokens give different texts.
LETTERS = dict.fromkeys(map(str, range(70, 90)), 50)


@pytest.fixture(scope="module")
def tiny(tiny_pools):
    return tiny_pools(True)


def assert_samples_are_reruns(pool, trace, **query):
    """Returns the texts, by step and seed."""
    question, progress = OutcomesQuestion.about(trace, **query), SweepProgress()
    found = answer(question, pool, progress=progress)
    model, texts = pool.get(trace.info.model.alias), {}
    for place, one in enumerate(found.steps):
        for cell, seed in enumerate(question.seeds, place * found.samples):
            request = resample_request(trace, one.step, {"seed": seed, "temperature": found.temperature})
            texts[one.step, seed] = make_trace(model, request).info.text
            assert progress.samples[cell].text == texts[one.step, seed], (one.step, seed)
        assert sorted(seed for group in one.groups for seed in group.seeds) == question.seeds
        assert all(group.example == texts[one.step, group.seeds[0]] for group in one.groups)
    return texts


@pytest.mark.parametrize("name", [*TINY, "tiny-mixtral", "tiny-granite_mamba", "tiny-lfm2"])
def test_every_sample_is_the_rerun_with_its_seed(tiny, name):
    # With few tokens to choose from, samples share rows for a while, and part at different steps.
    trace = trace_of(tiny.get(name), **PLAIN, sample_top_k=2, temperature=2, logit_bias=LETTERS)
    texts = assert_samples_are_reruns(tiny, trace, steps=[0, len(trace.steps) // 2], samples=5)
    assert len(set(texts.values())) > 3


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0},
        {"logit_bias": {str(EOS): 5}, "seed": 2},
        {"stop": ["a", "\ufffd", "x8"], "top_p": 1},
        {"repetition_penalty": 1.5, "presence_penalty": 1, "frequency_penalty": 1, "min_p": 0.3},
        {"ablate": [{"layer": 1, "head": 2}, {"layer": 0, "mlp": True, "from_position": 12}]},
        {"continuation": " sat on the mat"},
        {"prompt": "the cat sat on the mat and " * 5, "sample_top_k": 2},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_samples_follow_the_traces_settings(tiny, monkeypatch, fields):
    monkeypatch.setattr("inference.probes.replayer.FEWEST_TOKENS", 30)
    trace = trace_of(tiny.get("tiny-llama"), **PLAIN | fields)
    assert_samples_are_reruns(
        tiny, trace, steps=[0, min(1, len(trace.steps) - 1), len(trace.steps) - 1], samples=4
    )


def test_kept_steps_that_end_the_text_end_the_sample_as_they_end_a_rerun(tiny):
    model = tiny.get("tiny-llama")
    trace = make_trace(model, branch_request(trace_of(model, **PLAIN), 1, [EOS, 70], {}))
    texts = assert_samples_are_reruns(tiny, trace, steps=[0, 2, 3], samples=3)
    assert len({texts[2, seed] for seed in (1, 2, 3)}) == 1


def test_samples_obey_the_traces_schema(tiny):
    schema = {"type": "object", "properties": {"a": {"enum": ["x", "y", "z"]}}, "required": ["a"]}
    wanted = {
        "type": "json_schema",
        "json_schema": {"name": "a", "schema": schema | {"additionalProperties": False}},
    }
    # Against spaces, which the schema allows and which would only make it longer.
    model = tiny.get("tiny-qwen2")
    spaces = {str(i): -100 for i in range(290) if model.spec.encoder.vocabulary.piece(i).token.isspace()}
    trace = trace_of(
        model, **PLAIN | {"max_new_tokens": 40}, response_format=wanted, logit_bias=spaces, temperature=5
    )
    texts = assert_samples_are_reruns(tiny, trace, steps=[0, 3], samples=4, answer="json:a")
    assert len({json.loads(text)["a"] for text in texts.values()} & {"x", "y", "z"}) > 1


def test_a_real_models_samples_are_its_reruns(pool):
    trace = trace_of(pool.get("gpt2"), prompt="The capital of Australia is", temperature=0)
    assert_samples_are_reruns(pool, trace, steps=[0, 3], samples=3)


def test_the_shares_of_a_one_token_answer_agree_with_its_exact_probabilities(pool):
    model = pool.get("gpt2")
    trace = trace_of(
        model, prompt="The capital of Australia is the city of", max_new_tokens=1, temperature=0.7, top_p=1
    )
    found = answer(OutcomesQuestion.about(trace, samples=256), pool)
    exact = (plain_logits(plain_model(model.spec.files.folder), ids_of(trace)[:-1])[-1] / 0.7).softmax(-1)
    groups = found.steps[0].groups
    assert [group.count for group in groups] == sorted((group.count for group in groups), reverse=True)
    counts = {group.answer: group.count for group in groups}
    for prob, token_id in zip(*exact.topk(4), strict=True):
        city = model.spec.encoder.vocabulary.piece(int(token_id)).token.strip()
        assert binomtest(counts[city], 256, float(prob)).pvalue > 0.005, city
    for group in groups:
        assert group.interval == pytest.approx(
            binomtest(group.count, 256).proportion_ci(method="wilson"), abs=1e-5
        )


def test_a_paused_sweep_goes_on_and_ends_the_same(tiny, monkeypatch):
    question = OutcomesQuestion.about(trace_of(tiny.get("tiny-llama"), **PLAIN), steps=[0, 4], samples=5)
    whole, shares, pauses = answer(question, tiny), [], 0
    monkeypatch.setattr("inference.probes.outcomes.BATCH_SAMPLES", 2)

    def pause(share):
        raise InterruptedError

    progress = SweepProgress(on_batch=pause, on_step=shares.append)
    while True:
        try:
            assert answer(question, tiny, progress=progress) == whole
            break
        except InterruptedError:
            pauses += 1
    assert pauses >= 4 and shares == sorted(shares) and 0 < shares[0] < shares[-1] < 1


@pytest.fixture(scope="module")
def tiny_trace(tiny):
    return trace_of(tiny.get("tiny-llama"), **PLAIN, seed=2)


def test_the_traces_own_seed_is_no_sample(tiny_trace):
    assert OutcomesQuestion.about(tiny_trace, samples=3).seeds == [1, 3, 4]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["1,000", "It is 1000.0.", "7", "none", ""]), min_size=1, max_size=12))
def test_equal_answers_form_one_group_and_no_answer_is_counted(tiny_trace, replies):
    question = OutcomesQuestion.about(tiny_trace, samples=len(replies), answer="number")
    (found,) = question.counted({cell: Sample(reply, reply) for cell, reply in enumerate(replies)}).steps
    expected = {"1000": sum("1" in reply for reply in replies), "7": replies.count("7")}
    expected[None] = len(replies) - sum(expected.values())
    assert {group.answer: group.count for group in found.groups} == {k: n for k, n in expected.items() if n}


@pytest.mark.parametrize("prompt", ["the cat <think>", "the cat\n<think>\n" + "the cat sat " * 5])
def test_a_sample_that_is_cut_off_inside_its_reasoning_has_no_answer(tiny, prompt):
    trace = trace_of(tiny.get("tiny-llama"), **PLAIN, prompt=prompt)
    found = answer(OutcomesQuestion.about(trace, samples=4), tiny)
    assert (found.answer, [(group.answer, group.count) for group in found.steps[0].groups]) == (
        None,
        [(None, 4)],
    )


def test_a_sweep_past_the_limit_says_what_to_narrow(tiny, tiny_trace):
    with pytest.raises(
        InvalidInput, match=r"576 tokens, and the limit is 500\. Ask for fewer samples or steps"
    ):
        answer(OutcomesQuestion.about(tiny_trace, steps=[0, 1]), tiny, Limits(max_sweep_tokens=500))
