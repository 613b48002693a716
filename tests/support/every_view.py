"""Holds one number or more of each view against the reference, for a model that came from elsewhere."""

import numpy as np
import pytest
import torch

from inference.answers import answer
from inference.questions import AttentionQuestion, AttributionQuestion, PredictionsQuestion, Sequence
from tests.support.reference import Reference
from tests.support.tracing import assert_logprobs, assert_near, ids_of, trace_of

ABLATE = [{"layer": 1, "head": 2}, {"layer": 0, "mlp": True}]


def assert_every_view(pool, plain_folder):
    """`plain_folder` has ordinary weights that compute what the pool's model `mine` should."""
    model = pool.get("mine")
    assert model.unavailable == {}
    assert model.capabilities.sites == {"resid_pre", "head", "attn_out", "neuron", "mlp_out", "resid_post"}
    ablated = trace_of(model, use_chat_template=False, ablate=ABLATE)
    assert_logprobs(ablated, Reference(plain_folder, ids_of(ablated), ablate=ABLATE).logits)
    trace = trace_of(model, use_chat_template=False)
    ids, sequence = ids_of(trace), Sequence.of(trace)
    reference = Reference(plain_folder, ids)
    assert_logprobs(trace, reference.logits)

    attention = answer(AttentionQuestion(sequence, 1, 2), pool)
    assert_near(attention.matrix, reference.seen["weights"][1][2], 1e-4)
    lens = answer(PredictionsQuestion(sequence, 3), pool).predictions_by_layer[1]
    assert_near([top.probability for top in lens.top_tokens], reference.lens_probs(1)[3].topk(5).values, 1e-4)

    shares = answer(AttributionQuestion(sequence, 3, ids[4]), pool)
    logits = reference.uncapped_logits[3]
    assert shares.total == pytest.approx(float(logits[ids[4]] - logits.mean()), abs=1e-3)
    parts = shares.embedding + np.sum(shares.heads) + np.sum(shares.mlps) + shares.rest
    assert parts == pytest.approx(shares.total, abs=1e-3)
    assert shares.heads[1][2] == pytest.approx(_head_share(reference, 3, ids[4]), abs=1e-3)


@torch.no_grad()
def _head_share(reference, position, token_id):
    """Of head 2 in layer 1, in a family with no norm after attention."""
    heads = torch.zeros_like(reference.seen["heads"][1][position])
    heads[2] = reference.seen["heads"][1][position, 2]
    with_head, without = reference.projections[1](torch.stack([heads.flatten(), 0 * heads.flatten()]))
    written, whole = with_head - without, reference.seen["resid_post"][-1][position]
    if isinstance(norm := reference.norm, torch.nn.LayerNorm):
        written, whole = written - written.mean(), whole - whole.mean()
    eps = getattr(norm, "eps", None) or norm.variance_epsilon
    normed = written / (whole.square().mean() + eps).sqrt() * norm.weight
    logits = reference.network.get_output_embeddings().weight @ normed
    return float(logits[token_id] - logits.mean())
