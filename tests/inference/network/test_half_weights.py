"""Weights published in half precision keep that size, and give the float32 model's numbers."""

import pytest
import torch
from safetensors.torch import load_file

from inference.network import half_weights
from inference.network.half_weights import HalfWeight
from inference.params import PROBES
from tests.support.tiny_models import EVERY_FAMILY, change_weights, pool_of, save_tiny_model
from tests.support.tracing import assert_exact


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_every_family_keeps_its_size_its_views_and_its_numbers(tmp_path, monkeypatch, load, family):
    monkeypatch.setattr(half_weights, "CPU_TILE", 1000)
    monkeypatch.setattr("inference.network.attention.QUERY_BLOCK", 3)
    model = pool_of(save_tiny_model(family, tmp_path, saved_as="bfloat16")).get("mine")
    published = load_file(tmp_path / "model.safetensors").values()
    # Vectors are held in float32, and the output layer may have a packed copy.
    expected = sum(one.nbytes * (1 if one.dim() > 1 else 2) for one in published)

    assert model.nbytes <= expected + 2 * model.architecture.head.weight.numel()
    assert model.capabilities == load(f"tiny-{family}").capabilities
    assert assert_exact(model, probes=list(PROBES)).info.dtype == "float32"


def test_a_matrix_published_in_float32_among_others_is_not_rounded(tmp_path, tuned):
    def refine(weights):
        weights["lm_head.weight"] = weights["lm_head.weight"].float() * 1.003

    change_weights(save_tiny_model("llama", tmp_path, saved_as="bfloat16"), refine)
    assert_exact(pool_of(tmp_path, tuned=tuned).get("mine"))


def test_a_change_in_place_is_refused_and_not_lost():
    with pytest.raises(TypeError, match="cannot be changed in place"):
        HalfWeight(torch.ones(2, 2, dtype=torch.bfloat16)).zero_()
