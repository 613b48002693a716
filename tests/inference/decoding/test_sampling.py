import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from inference.decoding.distribution import Ranking, Softmax
from inference.decoding.sampling import Sampler
from inference.errors import InferenceFailed
from inference.params import MAX_SEED, Params
from inference.probes.lens import top_k
from tests.support.reference import Reference, entropy, processed_probs
from tests.support.tracing import assert_near, ids_of, trace_of

SEEDS = st.integers(0, 2**32)


def sampler_of(logits, previous_ids=(0,), step=0, **params):
    return Sampler(
        Softmax(Ranking(np.asarray(logits, dtype=np.float32))), Params(**params), list(previous_ids), step
    )


def chi_square_p_value(counts, probs):
    """Tokens that are expected fewer than five times are counted as one."""
    draws = sum(counts.values())
    common = (probs * draws >= 5).nonzero()[:, 0].tolist()
    observed, expected = [counts[i] for i in common], [float(probs[i]) * draws for i in common]
    if draws - sum(expected) > 1e-6:
        observed, expected = [*observed, draws - sum(observed)], [*expected, draws - sum(expected)]
    statistic = sum((o - e) ** 2 / e for o, e in zip(observed, expected, strict=True))
    return float(torch.special.gammaincc(torch.tensor((len(expected) - 1) / 2), torch.tensor(statistic / 2)))


@pytest.mark.parametrize("vary", ["seed", "step"])
def test_draws_from_gpt2_follow_the_processed_distribution(load, vary):
    ids = [464, 3797, 3332, 319, 262]
    logits = Reference(load("gpt2").spec.files.folder, ids).logits[-1]
    params = {"temperature": 0.9, "top_p": 0.8, "sample_top_k": 60, "repetition_penalty": 1.2}
    sampler = sampler_of(logits, ids, **params)
    counts = Counter(sampler.draw(n, 3) if vary == "seed" else sampler.draw(3, n) for n in range(6000))
    expected = processed_probs(logits, ids, Params(**params))
    assert all(expected[token_id] > 0 for token_id in counts)
    assert chi_square_p_value(counts, expected) > 0.001
    # The same test tells the distribution from one at a slightly different temperature.
    assert (
        chi_square_p_value(counts, processed_probs(logits, ids, Params(**params | {"temperature": 0.8})))
        < 1e-4
    )


def test_the_engine_draws_its_tokens_from_processed(load):
    model, params = load("tiny-llama"), {"temperature": 1.2, "top_p": 0.7, "max_new_tokens": 1}
    traces = [trace_of(model, prompt="the cat", seed=seed, **params) for seed in range(600)]
    prompt_ids = ids_of(traces[0])[:-1]
    expected = processed_probs(
        Reference(model.spec.files.folder, prompt_ids).logits[-1], prompt_ids, Params(**params)
    )
    assert chi_square_p_value(Counter(trace.steps[0].token_id for trace in traces), expected) > 0.001


def test_a_seed_gives_the_same_tokens_on_both_paths_and_another_gives_others(load):
    texts = [
        trace_of(load("gpt2", tuned), seed=seed, max_new_tokens=12).info.text
        for tuned, seed in [(True, MAX_SEED), (False, MAX_SEED), (True, MAX_SEED - 1)]
    ]
    assert texts[0] == texts[1] != texts[2]


@given(
    seed=SEEDS,
    size=st.sampled_from([3, 40, 5000]),
    temperature=st.floats(0.05, 5),
    top_p=st.floats(0.01, 1),
    top_k=st.integers(0, 60),
    penalty=st.floats(0.5, 3),
)
def test_processed_is_what_the_transformers_processors_give(seed, size, temperature, top_p, top_k, penalty):
    logits = np.random.default_rng(seed).normal(0, 3, size).astype(np.float32)
    params = {
        "temperature": temperature,
        "top_p": top_p,
        "sample_top_k": top_k,
        "repetition_penalty": penalty,
    }
    sampler = sampler_of(logits, [0, 2, 2], **params)
    expected = processed_probs(torch.from_numpy(logits).double(), [0, 2, 2], Params(**params))
    assert_near(sampler.probs(np.arange(size)), expected, 1e-4)
    assert_near(sampler.processed.entropy, entropy(expected), 1e-3)


@given(
    seed=SEEDS,
    temperature=st.floats(0.2, 3),
    top_p=st.floats(0.3, 1),
    min_p=st.floats(0, 1),
    repetition_penalty=st.floats(0.5, 3),
    presence_penalty=st.floats(-2, 2),
    frequency_penalty=st.floats(-2, 2),
    logit_bias=st.dictionaries(st.integers(0, 5), st.floats(-100, 100) | st.floats(-4, 4)),
)
def test_bias_penalties_and_min_p_agree_with_transformers_and_openais_formula(seed, **params):
    logits = np.random.default_rng(seed).normal(0, 2, 30).astype(np.float32)
    prompt, generated = [0, 1, 1], [1, 2, 2, 3]
    sampler = sampler_of(logits, prompt + generated, len(generated), **params)
    expected = processed_probs(
        torch.from_numpy(logits).double(), prompt + generated, Params(**params), generated
    )
    assert_near(sampler.probs(np.arange(30)), expected, 1e-4)


@pytest.mark.parametrize(
    "setting", [{"min_p": 0.3}, {"presence_penalty": 1}, {"frequency_penalty": -0.4}, {"logit_bias": {4: 2}}]
)
def test_draws_follow_each_further_setting(setting):
    logits, previous, plain = torch.linspace(2, 0, 8), [1, 0, 0, 2], {"temperature": 1, "top_p": 1}
    sampler = sampler_of(logits, previous, 3, **plain, **setting)
    counts = Counter(sampler.draw(seed, 3) for seed in range(3000))
    expected = processed_probs(logits, previous, Params(**plain, **setting), previous[1:])
    assert all(expected[token_id] > 0 for token_id in counts)
    assert chi_square_p_value(counts, expected) > 0.001
    assert chi_square_p_value(counts, processed_probs(logits, previous, Params(**plain))) < 1e-6


def test_the_engine_counts_only_generated_tokens_for_the_penalties(load):
    model, params = load("tiny-llama"), {"presence_penalty": -1.5, "frequency_penalty": -1.5, "top_p": 1}
    trace = trace_of(model, max_new_tokens=8, **params)
    ids, start = ids_of(trace), len(trace.prompt_tokens)
    logits = Reference(model.spec.files.folder, ids).logits
    for at in range(start, len(ids)):
        expected = processed_probs(logits[at - 1], ids[:at], Params(**params), ids[start:at])
        assert_near(trace.candidates[at].processed.selected_prob, expected[ids[at]], 1e-4)


def test_generation_ends_with_the_token_that_completes_a_stop_string(load):
    request = {"prompt": "one, two, three,", "temperature": 0, "max_new_tokens": 6}
    whole = [token.text for token in trace_of(load("gpt2"), **request).steps]
    assert whole[:4] == [" four", ",", " five", ","]
    # The first is in the prompt only, and the second would have to start there.
    for stop, steps in [(["two", ", four"], 6), (["never", "ur, fi"], 3), ("fo", 1)]:
        trace = trace_of(load("gpt2"), stop=stop, **request)
        assert [token.text for token in trace.steps] == whole[:steps]
        assert trace.info.finish_reason == ("length" if steps == 6 else "stop")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "params",
    [{"temperature": 5e-324}, {"top_p": 5e-324}, {"repetition_penalty": 5e-324, "temperature": 1e-20}],
)
def test_extreme_settings_give_finite_numbers(params):
    sampler = sampler_of([1, 900, -900, 899], [1], **params)
    assert sampler.probs(np.arange(4)).tolist() == [0, 1, 0, 0]
    assert sampler.draw(0, 0) == 1
    assert math.isfinite(sampler.raw.entropy)


def test_tied_tokens_share_a_rank_and_greedy_takes_the_lowest_id():
    sampler = sampler_of([0, 5, 5, 5, 1], temperature=0)
    assert [sampler.raw.ranking.rank(i) for i in range(5)] == [5, 1, 1, 1, 4]
    assert sampler.probs(np.arange(5)).tolist() == [0, 1, 0, 0, 0]


def test_each_cut_token_names_the_filter_that_cut_it():
    sampler = sampler_of(np.log([0.5, 0.3, 0.15, 0.05]), temperature=1, sample_top_k=3, top_p=0.6)
    assert sampler.cut_by(np.arange(4)) == [None, None, "top_p", "top_k"]
    settings = {"temperature": 1, "sample_top_k": 4, "top_p": 0.8, "min_p": 0.6}
    sampler = sampler_of(np.log([0.4, 0.3, 0.15, 0.1, 0.05]), **settings)
    assert sampler.cut_by(np.arange(5)) == [None, None, "min_p", "top_p", "top_k"]


def test_too_few_kept_tokens_are_padded_in_raw_order_at_probability_zero(load):
    choice = trace_of(load("gpt2"), sample_top_k=2, top_p=1, repetition_penalty=2).candidates[-1]
    kept, padding = choice.processed.token_ids[:2], choice.processed.token_ids[2:]
    assert padding == [i for i in choice.raw.token_ids if i not in kept][:6]
    assert choice.processed.probs[2:] == [0] * 6


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_logits_that_are_not_finite_fail_visibly(bad):
    with pytest.raises(InferenceFailed, match="not finite"):
        Ranking(np.array([0, bad, 1], dtype=np.float32))


@given(seed=SEEDS, width=st.integers(8, 4000))
def test_the_grouped_top_k_is_the_plain_one(seed, width):
    logits = torch.randn(3, width, generator=torch.Generator().manual_seed(seed))
    values, ids = top_k(logits, 8)
    assert values.equal(logits.topk(8).values)
    assert values.equal(logits.gather(1, ids))
