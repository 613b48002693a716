"""Every stored probability, rank, entropy and k, against the independent computation."""

import pytest
import torch

from tests.support.reference import entropy, plain_model, processed_probs
from tests.support.tracing import REAL, TINY, Judge, assert_near, assert_rank, ids_of, slack_for, trace_of

SAMPLERS = {
    "default": {},
    "every filter": {
        "temperature": 1.3,
        "sample_top_k": 5,
        "top_p": 0.8,
        "repetition_penalty": 1.4,
        "max_k": 20,
    },
    "greedy": {"temperature": 0, "mass_threshold": 0.5, "min_k": 2},
}
CASES = [(alias, name) for alias in REAL for name in SAMPLERS] + [(alias, "every filter") for alias in TINY]


def check_basis(trace, judge, slack, basis, first_token, probs_at):
    params, ids = trace.info.params, ids_of(trace)
    tokens = range(first_token, len(ids))

    def all_probs(reference):
        return torch.stack([probs_at(reference.logits[j - 1], ids[:j]) for j in tokens])

    exact, tolerance = judge.expect(all_probs, 1e-4)
    stored = [getattr(trace.candidates[j], basis) for j in tokens]
    judge.check([one.entropy for one in stored], lambda reference: entropy(all_probs(reference)), 1e-3)
    for j, found, probs in zip(tokens, stored, exact, strict=True):
        k, descending = len(found.probs), probs.topk(params.max_k).values
        assert len(set(found.token_ids)) == k
        assert_near(found.probs, probs[found.token_ids], tolerance)
        assert_near(found.probs, descending[:k], tolerance)
        assert_near(found.selected_prob, probs[ids[j]], tolerance)
        assert_rank(found.selected_rank, probs.log(), ids[j], slack)
        fewest, most = (
            min(
                max(int((descending.cumsum(0) < params.mass_threshold + edge).sum()) + 1, params.min_k),
                params.max_k,
            )
            for edge in (-tolerance, tolerance)
        )
        assert fewest <= k <= most
    return exact, tolerance


@pytest.mark.parametrize(("alias", "sampler"), CASES)
def test_every_distribution_agrees_with_float64(load, alias, sampler, tuned):
    model = load(alias, tuned)
    trace = trace_of(model, **SAMPLERS[sampler])
    params, ids, start = trace.info.params, ids_of(trace), len(trace.prompt_tokens)
    judge, slack = Judge(model, ids), slack_for(model)
    assert model.decoder_name.startswith("tuned" if tuned else "stock")

    unscaled, tolerance = check_basis(trace, judge, slack, "model", 1, lambda z, _: z.softmax(-1))
    check_basis(trace, judge, slack, "raw", start, lambda z, _: (z / (params.temperature or 1)).softmax(-1))
    processed, sampler_tolerance = check_basis(
        trace, judge, slack, "processed", start, lambda z, before: processed_probs(z, before, params)
    )

    first, *rows = trace.tokens
    assert (first.logprob, first.rank, first.entropy) == (None, None, None)
    judge.check([row.entropy for row in rows], lambda r: entropy(r.logits[:-1].softmax(-1)), 1e-3)
    judge.check(
        [row.logprob for row in rows], lambda r: r.logits.log_softmax(-1)[range(len(rows)), ids[1:]], 1e-3
    )
    assert_near(torch.tensor([row.top_logprob for row in rows]).exp(), unscaled.amax(-1), tolerance)
    for row, probs in zip(rows, unscaled, strict=True):
        assert_rank(row.rank, probs.log(), row.token_id, slack)
    for choice, probs, token_id in zip(trace.candidates[start:], processed, ids[start:], strict=True):
        assert probs[token_id] > 0
        assert_near(choice.sampler_probs, probs[choice.model.token_ids], sampler_tolerance)
        assert [cut is not None for cut in choice.cut_by] == (probs[choice.model.token_ids] == 0).tolist()


@pytest.mark.parametrize("alias", [*REAL, *TINY, "tiny-cohere", "tiny-mamba", "tiny-opt"])
def test_greedy_text_is_that_of_transformers(load, alias, tuned):
    model = load(alias, tuned)
    trace = trace_of(model, temperature=0, max_new_tokens=12)
    prompt = torch.tensor([ids_of(trace)[: len(trace.prompt_tokens)]])
    plain = plain_model(model.spec.files.folder)
    expected = plain.generate(
        prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=12
    )
    assert ids_of(trace) == expected[0].tolist()


def test_gpt2_gives_the_published_greedy_text(load):
    trace = trace_of(load("gpt2"), prompt="The cat sat on the", temperature=0, max_new_tokens=8)
    assert trace.info.text == " floor, and the cat was still asleep"
    assert trace.steps[0].logprob == pytest.approx(-2.5719, abs=1e-3)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_weights_give_float32_probabilities(tiny_catalog, dtype):
    from inference.loading import ModelPool

    model = ModelPool(tiny_catalog, dtype=dtype).get("tiny-llama")
    trace = trace_of(model, min_k=256, max_k=256, probes=["logit_lens", "attention", "activations"])
    probs = torch.tensor(trace.candidates[-1].model.probs)
    assert (trace.info.dtype, trace.info.unavailable, model.decoder_name[:5]) == (dtype, {}, "tuned")
    assert (probs.to(model.dtype).float() != probs).float().mean() > 0.9
    exact = Judge(model, ids_of(trace)).exact.logits[-2].softmax(-1)
    assert_near(probs, exact[trace.candidates[-1].model.token_ids], 0.03)
