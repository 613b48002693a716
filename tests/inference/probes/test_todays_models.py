"""Granite 4.0's real weights, hybrid models, Gemma 4 and BLOOM, against plain `transformers`."""

import io

import numpy as np
import pytest
import torch

from inference.answers import answer
from inference.catalog import Catalog
from inference.errors import InvalidInput
from inference.format.archive import Saved, write_archive
from inference.format.export import to_document
from inference.format.readers import read_file
from inference.loading import ModelPool
from inference.network.devices import release_memory
from inference.params import PROBES
from inference.questions import AttentionQuestion, AttributionQuestion, Sequence, SidecarQuestion
from tests.support.reference import Reference, plain_logits, plain_model
from tests.support.tiny_models import HYBRIDS
from tests.support.tracing import assert_exact, assert_logprobs, assert_near, ids_of, trace_of

KINDS = {"granite_mamba": "Mamba", "lfm2": "convolution", "qwen3_next": "linear attention"}


@torch.no_grad()
def plain_attention(model, ids):
    """For each layer that has attention, [heads, tokens, tokens]."""
    output = plain_model(model.spec.files.folder)(
        torch.tensor([ids]), output_attentions=True, use_cache=False
    )
    return [weights[0] for weights in output.attentions if weights is not None]


def sum_of(shares):
    return (
        shares.embedding + np.sum(shares.heads) + sum(shares.mlps) + sum(shares.mixers.values()) + shares.rest
    )


# Its reference takes three gigabytes. The tiny Granites cover the same code.
@pytest.mark.system
def test_granite_4_has_every_view_with_its_real_weights():
    pool, ablate = ModelPool(Catalog.load()), [{"layer": 20, "head": 3}, {"layer": 25, "mlp": True}]
    model = pool.get("granite-4.0-350m")
    assert (model.unavailable, model.decoder_name[:5]) == ({}, "tuned")
    fields = {"prompt": "The capital of France is", "use_chat_template": False, "temperature": 0}
    trace = trace_of(model, **fields, max_new_tokens=3, probes=list(PROBES), layers=[5, 27], ablate=ablate)
    ids, p = ids_of(trace), len(trace.prompt_tokens) - 1
    shares = answer(AttributionQuestion(Sequence.of(trace), p, ids[p + 1], 11), pool)
    # One copy of its weights at a time.
    folder = model.spec.files.folder
    del model, pool
    release_memory()
    exact = Reference(folder, ids, ablate=ablate)

    assert trace.steps[0].token == " Paris"
    assert_logprobs(trace, exact.logits)
    assert_near([row[0][0] for row in trace.lens.top_probs], exact.lens_probs(5)[:-1].amax(-1), 1e-4)
    assert_near(
        [row[0] for row in trace.attention.bos_weight], exact.seen["weights"][5].mean(0)[:-1, 0], 1e-4
    )
    norms = torch.stack([exact.seen[name][5][:-1].norm(dim=-1) for name in trace.activations.submodules], 1)
    assert_near([row[0] for row in trace.activations.l2_norm], norms, 1e-4, relative=1e-4)
    assert_near([shares.total, sum_of(shares)], [exact.logits[p, ids[p + 1]] - exact.logits[p, 11]] * 2, 1e-3)
    assert (shares.heads[20][3], shares.mlps[25]) == (0, 0)


@pytest.mark.parametrize("family", HYBRIDS)
def test_a_hybrids_attention_layers_have_their_views_and_the_others_say_what_they_are(load, pool_for, family):
    model, pool = load(f"tiny-{family}"), pool_for(f"tiny-{family}")
    trace = assert_exact(model, probes=list(PROBES))
    sequence, (weights,) = Sequence.of(trace), plain_attention(model, ids_of(trace))

    assert trace.info.layers_without_attention == {0: KINDS[family], 2: KINDS[family]}
    # The other two are mixtures of experts.
    assert set(trace.info.unavailable) == (set() if family == "lfm2" else {"neurons"})
    assert (trace.attention.layers, trace.activations.layers) == ([1], [0, 1, 2])
    assert_near([row[0] for row in trace.attention.self_weight], weights.mean(0).diagonal()[:-1], 1e-4)
    assert_near(answer(AttentionQuestion(sequence, 1, 2), pool).matrix, weights[2], 1e-4)
    sidecar = np.load(io.BytesIO(answer(SidecarQuestion(sequence, 0, 3, [0, 1, 2]), pool)))
    assert (
        list(sidecar["captured_layers"]) == to_document(trace)["attention_metadata"]["captured_layers"] == [1]
    )
    assert read_file(write_archive(Saved(trace))).traces[0].trace.attention == trace.attention
    assert trace_of(model, probes=["attention"], layers=[0]).attention is None
    with pytest.raises(InvalidInput, match=f"Layer 2 is a {KINDS[family]} layer, .* These have them: 1."):
        answer(AttentionQuestion(sequence, 2, 0), pool)
    with pytest.raises(InvalidInput, match="which has no heads"):
        trace_of(model, ablate=[{"layer": 0, "head": 0}])


@pytest.mark.parametrize("family", [*HYBRIDS, "bloom"])
def test_attribution_sums_to_the_models_own_logit_difference(load, pool_for, family):
    alias, ids = f"tiny-{family}", [5, 40, 7, 99, 40]
    shares = answer(AttributionQuestion(Sequence(alias, ids), 4, 7, 11), pool_for(alias))
    logits = plain_logits(plain_model(load(alias).spec.files.folder), ids)[4]
    assert_near([shares.total, sum_of(shares)], [logits[7] - logits[11]] * 2, 1e-4)
    assert list(shares.mixers) == ([0, 2] if family in HYBRIDS else [])
    assert all(share != 0 and not any(shares.heads[layer]) for layer, share in shares.mixers.items())


def test_gemma_4_loads_with_heads_that_differ_in_size_by_layer(load, pool_for):
    model, pool = load("tiny-gemma4_text"), pool_for("tiny-gemma4_text")
    trace = assert_exact(model, probes=list(PROBES))
    sequence, weights = Sequence.of(trace), plain_attention(model, ids_of(trace))
    sidecar = np.load(io.BytesIO(answer(SidecarQuestion(sequence, 0, 3, [0, 1]), pool)))

    assert [sidecar[f"layer_{layer}_q_last"].shape for layer in (0, 1)] == [(4, 8), (4, 16)]
    assert_near(trace.attention.bos_weight, torch.stack(weights).mean(1)[:, :-1, 0].T, 1e-4)
    assert_near(trace.lens.top_probs[-1][-1], trace.candidates[-1].model.probs[:8], 1e-4)
