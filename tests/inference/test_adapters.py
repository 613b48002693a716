"""A LoRA adapter gives `peft`'s numbers, in every view."""

import shutil

import pytest
import torch

from inference.catalog import Catalog
from inference.errors import ModelUnavailable
from inference.loading import ModelPool
from inference.network.half_weights import HalfWeight
from tests.support.every_view import assert_every_view
from tests.support.reference import plain_logits
from tests.support.sources import added, change_json, save_adapter, save_plain
from tests.support.tiny_models import TEMPLATE, VOCAB_SIZE, pool_of, save_tiny_model, save_tiny_tokenizer
from tests.support.tracing import assert_logprobs, ids_of, trace_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


@pytest.fixture
def base_of(tiny_catalog):
    return lambda family: tiny_catalog.get(f"tiny-{family}").path


def assert_gives_the_numbers_of(reference, model, tolerance=1e-4):
    trace = trace_of(model, use_chat_template=False)
    assert_logprobs(trace, plain_logits(reference, ids_of(trace)), tolerance)


KINDS = {
    "plain": ("llama", {}, True),
    "conv1d": ("gpt2", {}, True),
    "conv1d on half precision": ("gpt2-bfloat16", {}, True),
    "half precision": ("llama-bfloat16", {}, True),
    "heads packed together": ("gpt_neox", {"use_rslora": True}, True),
    "some modules": (
        "llama-bfloat16",
        {"target_modules": ["v_proj", "o_proj"], "layers_to_transform": [1], "rank_pattern": {"v_proj": 2}},
        True,
    ),
    "embedding and output": ("llama-bfloat16", {"target_modules": ["embed_tokens", "lm_head"]}, False),
    "dora": ("llama-bfloat16", {"use_dora": True}, False),
    "biases": ("llama", {"lora_bias": True, "bias": "all"}, False),
    "saved modules": ("llama-bfloat16", {"modules_to_save": ["lm_head", "norm"]}, False),
    "added tokens": (
        "llama",
        {"modules_to_save": ["embed_tokens", "lm_head"], "vocab_size": VOCAB_SIZE + 4},
        True,
    ),
    "trained tokens": ("llama-bfloat16", {"trainable_token_indices": list(range(250, 280))}, True),
}


@pytest.mark.parametrize(("family", "settings", "is_fused"), KINDS.values(), ids=KINDS)
def test_an_adapter_gives_pefts_numbers_in_every_view(base_of, tmp_path, family, settings, is_fused):
    reference = save_adapter(base_of(family), tmp_path / "adapter", **settings).double()
    pool = added(tmp_path / "adapter")

    assert_gives_the_numbers_of(reference, pool.get("mine"))
    assert_every_view(pool, save_plain(reference.merge_and_unload(), tmp_path / "merged"))
    assert not is_fused or pool.get("mine").decoder_name != "stock"


@pytest.mark.parametrize(
    "family", ["gemma2", "phi3", "qwen3", "granitemoehybrid", "lfm2", "mixtral", "bloom"]
)
def test_an_adapter_keeps_all_that_its_base_can_do(base_of, load, tmp_path, family):
    reference = save_adapter(base_of(family), tmp_path)
    model, base = added(tmp_path).get("mine"), load(f"tiny-{family}")

    assert_gives_the_numbers_of(reference, model)
    assert model.capabilities == base.capabilities
    assert (model.decoder_name == "stock") == (base.decoder_name == "stock")


def test_an_adapter_too_faint_for_half_precision_is_not_rounded_away(base_of, tmp_path):
    reference = save_adapter(base_of("llama-bfloat16"), tmp_path, lora_alpha=0.02).double()
    model = added(tmp_path, tuned=False).get("mine")
    ids = ids_of(trace_of(model))
    with reference.disable_adapter():
        without = plain_logits(reference, ids)

    assert (plain_logits(reference, ids) - without).abs().max() > 1e-3
    assert_gives_the_numbers_of(reference, model, tolerance=2e-5)
    assert isinstance(model.architecture.blocks[0].attention_output.weight, HalfWeight)


def test_an_adapter_runs_in_half_precision_arithmetic_too(base_of, tmp_path):
    reference = save_adapter(base_of("llama"), tmp_path, target_modules=["o_proj", "up_proj", "lm_head"])
    model = added(tmp_path, dtype="float16").get("mine")

    assert_gives_the_numbers_of(reference, model, tolerance=0.03)
    assert model.unavailable == {}
    assert model.decoder_name != "stock"


def test_an_adapter_beside_full_weights_is_applied_to_them_once(base_of, tmp_path):
    folder = shutil.copytree(base_of("llama-bfloat16"), tmp_path / "mine")
    reference = save_adapter(folder, folder)
    change_json(folder / "adapter_config.json", base_model_name_or_path="/gone/base")

    assert_gives_the_numbers_of(reference, pool_of(folder).get("mine"))


def test_a_given_base_replaces_the_named_one_and_changes_the_revision(base_of, tmp_path):
    save_adapter(base_of("llama"), tmp_path / "adapter")
    reference = save_adapter(base_of("llama-bfloat16"), tmp_path / "twin")
    file = tmp_path / "models.toml"
    file.write_text(
        f'[models.mine]\npath = "adapter"\nbase = "half"\n[models.half]\npath = "{base_of("llama-bfloat16")}"'
    )
    model = ModelPool(Catalog.load(file)).get("mine")

    assert_gives_the_numbers_of(reference, model)
    assert model.spec.ref.revision != added(tmp_path / "adapter").get("mine").spec.ref.revision


@pytest.mark.parametrize(
    ("own", "opening"), [({"chat_template": "<turn>{{ eos_token }}"}, "<turn>"), ({}, "<s>")]
)
def test_an_adapters_own_tokenizer_and_template_win_over_its_bases(tmp_path, own, opening):
    base = save_tiny_model("llama", tmp_path / "base")
    (base / "chat_template.jinja").write_text(TEMPLATE)
    save_adapter(base, tmp_path / "adapter")
    save_tiny_tokenizer(tmp_path / "adapter", **own)
    model = added(tmp_path / "adapter").get("mine")

    assert trace_of(model).prompt_tokens[0].token == opening
    assert model.spec.encoder.fingerprint != pool_of(base).get("mine").spec.encoder.fingerprint


def test_new_tokens_with_no_trained_output_rows_are_refused(base_of, tmp_path):
    model = save_adapter(base_of("llama"), tmp_path, modules_to_save=["embed_tokens"], vocab_size=340)
    (tmp_path / "adapter_model.safetensors").unlink()
    model.save_pretrained(tmp_path, save_embedding_layers=False)

    with pytest.raises(ModelUnavailable, match="adds tokens, but does not hold both"):
        added(tmp_path).get("mine")


def test_an_adapter_that_lacks_some_of_its_matrices_is_refused_at_load(base_of, tmp_path):
    save_adapter(base_of("llama"), tmp_path, target_modules=["q_proj"])
    change_json(tmp_path / "adapter_config.json", target_modules=["q_proj", "v_proj"])

    with pytest.raises(ModelUnavailable, match=r"another base: it has no \S+v_proj"):
        pool_of(tmp_path).get("mine")


def test_a_pickled_adapter_is_never_opened(base_of, tmp_path, monkeypatch):
    save_adapter(base_of("llama"), tmp_path)
    (tmp_path / "adapter_model.safetensors").rename(tmp_path / "adapter_model.bin")
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("A pickle was opened."))

    with pytest.raises(ModelUnavailable, match=r"only a pickle \(adapter_model.bin\)"):
        pool_of(tmp_path).get("mine")
