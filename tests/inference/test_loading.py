"""The catalog, loading, and the refusal of a model that would give wrong numbers."""

import subprocess
import sys

import pytest
import torch
import transformers

from inference.catalog import Catalog, CatalogEntry
from inference.errors import InferenceFailed, InvalidInput, ModelUnavailable
from inference.format.trace import ModelShape
from inference.loading import ModelPool
from inference.network.weights import no_hub_kernels
from tests.support.needs import ROOT
from tests.support.reference import plain_logits, plain_model
from tests.support.tiny_models import (
    change_config,
    change_weights,
    pool_of,
    save_tiny_model,
    save_tiny_tokenizer,
)
from tests.support.tracing import assert_exact, assert_logprobs, ids_of, trace_of


def test_an_operator_adds_models_from_the_hub_or_a_folder(tmp_path):
    save_tiny_model("gpt2", tmp_path / "tuned-on-poems")
    file = tmp_path / "models.toml"
    file.write_text(
        '[models.poems]\npath = "tuned-on-poems"\n[models."b.2"]\nrepository = "a/b"\nrevision = "c"'
    )
    catalog = Catalog.load(file, default="poems")
    assert catalog.get("b.2") == CatalogEntry("b.2", "a/b", "c")
    assert trace_of(ModelPool(catalog).get()).info.model.repository == "tuned-on-poems"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[models.a]\nrepository = 'a/b'", "needs repository and revision, or path; found repository"),
        ("[models.a.b]\npath = 'x'", "Quote an alias with a dot"),
        ("[model.a]\npath = 'x'", r"only \[models.ALIAS\] tables"),
        ("[models.a", "cannot be read"),
    ],
)
def test_a_bad_models_file_names_its_fault(tmp_path, text, message):
    (tmp_path / "models.toml").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        Catalog.load(tmp_path / "models.toml")


def test_a_folders_revision_changes_with_its_weights(tmp_path):
    first, second = (save_tiny_model("gpt2", tmp_path / name) for name in "ab")
    change_weights(second, lambda weights: weights["transformer.ln_f.bias"].add_(1))
    assert pool_of(first).get("mine").spec.ref.revision != pool_of(second).get("mine").spec.ref.revision


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"),
            "no safetensors",
        ),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "cannot be loaded"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda folder: (folder / "config.json").write_text("[1"), "config.json is not a JSON object"),
        (lambda folder: change_weights(folder, lambda w: w.pop("model.norm.weight")), "lack 1 tensors"),
    ],
)
def test_a_broken_model_is_refused_by_name_and_without_its_path(tmp_path, damage, message):
    damage(save_tiny_model("llama", tmp_path))
    with pytest.raises(ModelUnavailable, match=message) as refusal:
        pool_of(tmp_path).get("mine")
    assert refusal.value.message.count("The model mine") == 1
    assert str(tmp_path) not in refusal.value.message


def test_a_model_whose_output_is_not_finite_fails_visibly(tmp_path):
    change_weights(
        save_tiny_model("llama", tmp_path), lambda weights: weights["model.norm.weight"].fill_(torch.nan)
    )
    with pytest.raises(InferenceFailed, match="not finite"):
        trace_of(pool_of(tmp_path).get("mine"))


def test_the_least_recently_used_model_makes_way(tiny_catalog):
    # Each has about 180,000 bytes of weights.
    pool = ModelPool(tiny_catalog, device="cpu", memory_budget=400_000, tuned=False)
    for alias in ("tiny-llama", "tiny-qwen2", "tiny-llama", "tiny-mistral"):
        pool.get(alias)
    assert pool.loaded == ["tiny-llama", "tiny-mistral"]


def test_a_model_that_cannot_fit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    save_tiny_model("llama", tmp_path)
    monkeypatch.setattr("inference.hub.checkpoint.prod", lambda shape: 10**8)
    monkeypatch.setattr("inference.network.devices.total_memory", lambda device: 16 * 10**9)
    monkeypatch.delattr("inference.network.weights.read_network")
    # 51 tensors, each made out to hold 400 MB.
    with pytest.raises(ModelUnavailable, match=r"weights take 20\.4 GB .* has 16\.0 GB of memory"):
        pool_of(tmp_path).get("mine")


def test_a_masked_model_is_refused(tmp_path):
    folder = save_tiny_model("bert", tmp_path, num_attention_heads=4, intermediate_size=48)
    with pytest.raises(ModelUnavailable, match="not a causal language model"):
        pool_of(folder).get("mine")


def test_the_same_model_as_a_decoder_is_not(tmp_path):
    folder = save_tiny_model("bert", tmp_path, num_attention_heads=4, intermediate_size=48, is_decoder=True)
    assert_exact(pool_of(folder).get("mine"))


def test_the_context_ends_where_longrope_would_change_its_frequencies(tmp_path, tuned):
    rope = {"rope_type": "longrope", "short_factor": [1.0, 1.5], "long_factor": [4.0, 9.0]}
    folder = save_tiny_model("phi3", tmp_path, rope_parameters=rope, original_max_position_embeddings=24)
    model = pool_of(folder, tuned=tuned).get("mine")
    assert len(assert_exact(model, prompt="~" * 4, continuation="~" * 20).tokens) == 24
    with pytest.raises(InvalidInput, match="limit for both together on mine is 24"):
        trace_of(model, prompt="~" * 4, max_new_tokens=21)


def test_a_text_config_that_leans_on_its_class_defaults_loads(tmp_path):
    """As Gemma 3 4B's does, which states neither its vocabulary, its heads nor its context."""
    text = {"model_type": "gemma3_text", "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2}
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(text_config=text, vision_config=vision)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    change_config(tmp_path, text_config=text)
    save_tiny_tokenizer(tmp_path)
    model, full = pool_of(tmp_path).get("mine"), config.text_config
    sizes = (2, 8, 8, 262_208, full.max_position_embeddings, model.architecture.blocks[0].num_neurons)
    assert model.spec.shape == ModelShape("gemma3_text", *sizes)
    assert (model.unavailable, model.decoder_name[:5]) == ({}, "tuned")
    assert_exact(model)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, r"quantised \(gptq\), and"),
        ({"quantization": {"group_size": 64, "bits": 4}}, "quantised, and"),
    ],
)
def test_quantised_weights_are_refused_before_they_are_fetched(tmp_path, config, named):
    change_config(save_tiny_model("llama", tmp_path), **config)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(ModelUnavailable, match=f"{named} .* unquantised repository"):
        pool_of(tmp_path).get("mine")


def test_mxfp4_experts_are_unpacked_to_the_values_that_they_stand_for(tmp_path):
    packed, plain = (save_tiny_model("gpt_oss", tmp_path / n, intermediate_size=64) for n in "ab")
    # A weight is a sign and one of eight sizes in four bits, times a power of two that 32 weights share.
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    unpacked = {}

    def quantise(weights):
        for name in [
            name for name in weights if name.endswith(("experts.gate_up_proj", "experts.down_proj"))
        ]:
            experts, inputs, outputs = weights.pop(name).shape
            codes = torch.randint(16, (experts, outputs, inputs // 32, 32))
            scales = torch.randint(122, 125, codes.shape[:-1])
            values = torch.cat([sizes, -sizes])[codes] * 2.0 ** (scales[..., None] - 127)
            unpacked[name] = values.flatten(2).mT.contiguous()
            weights[f"{name}_blocks"] = (codes[..., ::2] + 16 * codes[..., 1::2]).byte()
            weights[f"{name}_scales"] = scales.byte()

    change_weights(packed, quantise)
    change_weights(plain, lambda weights: weights.update(unpacked))
    change_config(packed, quantization_config={"quant_method": "mxfp4"})
    trace = trace_of(pool_of(packed).get("mine"))
    assert len(unpacked) == 6
    assert_logprobs(trace, plain_logits(plain_model(plain), ids_of(trace)))


# A process of its own, since GPT-Neo's module looks for a kernel only when it is first imported.
LOAD_AND_COUNT_KERNELS = """
import sys, pathlib, kernels
asked = []
kernels.get_kernel = lambda name, **options: asked.append(name) or 1 / 0
from tests.support.tiny_models import pool_of
from tests.support.tracing import trace_of
for folder in sys.argv[1:]:
    trace_of(pool_of(pathlib.Path(folder)).get("mine"))
assert asked == [], asked
from transformers.utils.import_utils import is_flash_attn_kernel_fallback_available
is_flash_attn_kernel_fallback_available(2)
assert asked, "The caller's own use of hub kernels is left as it was."
"""


def test_no_hub_kernel_is_fetched(tmp_path):
    with no_hub_kernels():
        layers = [[["global"], 3]]
        neo = save_tiny_model("gpt_neo", tmp_path / "neo", num_heads=4, attention_types=layers)
    experts = save_tiny_model("mixtral", tmp_path / "experts")
    change_config(experts, attn_implementation="someone/kernel", experts_implementation="sonicmoe")
    command = [sys.executable, "-c", LOAD_AND_COUNT_KERNELS, neo, experts]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_engine_needs_no_django_and_its_planning_no_torch():
    script = (
        "import sys, inference.plan, inference.derive, inference.compare\n"
        "assert 'torch' not in sys.modules\n"
        "import inference.engine, inference.answers\n"
        "assert 'django' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
