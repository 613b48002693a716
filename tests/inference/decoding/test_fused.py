"""The fused decoder's kernels, and its checks at load."""

import pytest
import torch

from inference.decoding.fused import kernels
from inference.loading import ModelPool
from inference.network import half_weights
from inference.network.families import FAMILIES, BlockLayout
from tests.support.tiny_models import change_weights, pool_of, save_tiny_model
from tests.support.tracing import assert_exact, trace_of

HAS_KERNEL = {
    "onednn": torch.backends.mkldnn.is_available(),
    "packed": torch.backends.mkldnn.is_available(),
    "float16": "fbgemm" in torch.backends.quantized.supported_engines,
}


@pytest.mark.parametrize(
    ("name", "saved_as"),
    [
        *((name, "float32") for name in ("stock", "split", "onednn", "packed")),
        *((name, "bfloat16") for name in ("stock", "onednn", "float16")),
    ],
)
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_every_kernel_that_can_win_gives_exact_numbers(tmp_path, monkeypatch, name, saved_as, family):
    if not HAS_KERNEL.get(name, True):
        pytest.skip("This build of torch lacks that kernel.")
    folder = save_tiny_model(family, tmp_path, saved_as=saved_as)
    monkeypatch.setattr(half_weights, "CPU_TILE", 1000)
    monkeypatch.setattr(kernels, "race", lambda matrices: [name] * len(kernels.RACED_ROWS))
    # An odd count, so that the matrices need padding.
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    monkeypatch.setattr(kernels, "FLOAT16_TILE", 100)
    model = pool_of(folder, device="cpu").get("mine")
    assert name in model.decoder_name
    assert_exact(model)


@pytest.mark.parametrize(("odd_weight", "is_allowed"), [(0.5, True), (1e-9, True), (1e5, False)])
def test_the_float16_kernel_holds_the_weights_only_if_it_keeps_every_one(
    tmp_path, monkeypatch, odd_weight, is_allowed
):
    def set_last_weight(weights):
        weights["lm_head.weight"][-1, -1] = odd_weight

    change_weights(save_tiny_model("llama", tmp_path, saved_as="bfloat16"), set_last_weight)
    # Only the first matrix is tried, and the odd weight is in the last.
    monkeypatch.setattr(kernels, "RACED_BYTES", 1)
    model = pool_of(tmp_path, device="cpu").get("mine")
    assert ("float16" in model.decoder_name) == (is_allowed and HAS_KERNEL["float16"])


@pytest.mark.parametrize(("most_copied", "winner"), [(256, "packed"), (255, "stock")])
def test_only_small_float32_weights_get_a_packed_copy(monkeypatch, most_copied, winner):
    seconds = {"stock": 2, "split": 3, "onednn": 3, "packed": 1}
    monkeypatch.setattr(
        kernels, "_best_times", lambda entrants, _: {name: seconds[name] for name in entrants}
    )
    monkeypatch.setattr(kernels, "MOST_COPIED_BYTES", most_copied)
    assert kernels.race([kernels.Matrix(torch.ones(8, 8), None, 8)]) == [winner] * 4


def test_a_kernel_that_is_wrong_or_missing_never_wins(tiny_catalog, monkeypatch):
    def missing(matrix):
        raise AttributeError

    monkeypatch.setitem(kernels.KERNELS, "split", lambda matrix: lambda x: x.new_zeros(len(x), matrix.out))
    monkeypatch.setitem(kernels.KERNELS, "onednn", missing)
    monkeypatch.setitem(kernels.KERNELS, "packed", missing)
    model = ModelPool(tiny_catalog, device="cpu").get("tiny-llama")
    assert model.decoder_name.count("stock") == len(kernels.RACED_ROWS)


def test_a_fused_decoder_that_disagrees_with_the_model_gives_way_to_stock(tiny_catalog, monkeypatch):
    monkeypatch.setitem(FAMILIES, "llama", BlockLayout(mlp_norm="input_layernorm"))
    model = ModelPool(tiny_catalog).get("tiny-llama")
    assert model.decoder_name == "stock"
    assert_exact(model)


def test_attention_that_is_right_only_for_the_first_row_of_a_batch_is_noticed(tiny_catalog, monkeypatch):
    attend = torch.nn.functional.scaled_dot_product_attention

    def with_first_rows_keys(query, key, *rest, **options):
        return attend(query, key[:1].expand_as(key), *rest, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", with_first_rows_keys)
    assert ModelPool(tiny_catalog).get("tiny-llama").decoder_name == "stock"


def test_bfloat16_makes_no_false_ties(tmp_path, tuned):
    def push_logits_far_from_zero(weights):
        weights["transformer.ln_f.bias"][0] = 100
        weights["transformer.wte.weight"][:, 0] = -1

    change_weights(save_tiny_model("gpt2", tmp_path), push_logits_far_from_zero)
    trace = trace_of(pool_of(tmp_path, dtype="bfloat16", tuned=tuned).get("mine"), min_k=32)
    for choice in trace.candidates[1:]:
        # Near -100, bfloat16 counts in halves, which would leave a handful of values.
        assert len(set(choice.model.probs[:32])) >= 31
