"""Pythia, whose attention scores and logits are too large for plain float32."""

import pytest
import torch
import transformers

from inference.decoding.fused import kernels
from inference.loading import ModelPool
from inference.network.attention import score_dtype_of
from tests.support.reference import plain_logits
from tests.support.tracing import assert_logprobs, assert_near, ids_of, trace_of


@pytest.fixture(scope="module")
def exact_pythia(load):
    # Not eager attention, which rounds the scores to float32 even in a float64 model.
    return transformers.AutoModelForCausalLM.from_pretrained(
        load("pythia-70m").spec.files.folder, dtype=torch.float64, attn_implementation="sdpa"
    ).eval()


@pytest.mark.parametrize("kernel", [None, *kernels.KERNELS])
def test_pythia_is_as_exact_as_other_models_whichever_kernel_wins(pool, exact_pythia, monkeypatch, kernel):
    monkeypatch.setattr(kernels, "race", lambda _: [kernel] * len(kernels.RACED_ROWS))
    if kernel in ("split", "packed"):
        # These are raced only for a checkpoint in float32, and Pythia's is in float16.
        monkeypatch.setattr("inference.hub.checkpoint.HALF_KINDS", {})
    model = ModelPool(pool.catalog, tuned=kernel is not None).get("pythia-70m")
    trace = trace_of(model, probes=["logit_lens"])
    logits = plain_logits(exact_pythia, ids_of(trace))
    probs = logits.softmax(-1)[:-1]

    assert_logprobs(trace, logits, 2e-4)
    for candidates, top_ids, top_probs, exact in zip(
        trace.candidates[1:], trace.lens.top_ids, trace.lens.top_probs, probs, strict=True
    ):
        assert_near(candidates.model.probs, exact[candidates.model.token_ids], 1e-4)
        assert_near(top_probs[-1], exact[top_ids[-1]], 1e-4)


@pytest.mark.parametrize(("alias", "layers"), [("pythia-70m", [3, 4, 5]), ("gpt2", [])])
def test_only_layers_with_large_scores_pay_for_float64(load, alias, layers):
    dtypes = [score_dtype_of(block.mixer) for block in load(alias).architecture.blocks]
    assert [layer for layer, dtype in enumerate(dtypes) if dtype == torch.float64] == layers
