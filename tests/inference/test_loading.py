"""The catalog, loading, and what happens when a model or a kernel misbehaves."""

import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from inference.catalog import Catalog, CatalogEntry
from inference.decoding.fused import kernels
from inference.errors import InferenceFailed, InvalidInput, ModelUnavailable
from inference.loading import ModelPool
from inference.network.families import FAMILIES, BlockLayout
from tests.support.needs import ROOT
from tests.support.tiny_models import save_tiny_model
from tests.support.tracing import Judge, assert_near, ids_of, trace_of


def pool_of(folder, **options):
    return ModelPool(Catalog.load().with_entry(CatalogEntry("mine", "mine", path=folder)), **options)


def change_weights(folder, change):
    weights = load_file(folder / "model.safetensors")
    change(weights)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def assert_exact(model):
    trace = trace_of(model)
    ids = ids_of(trace)
    exact = Judge(model, ids).exact.logits.log_softmax(-1)[range(len(ids) - 1), ids[1:]]
    assert_near([token.logprob for token in trace.tokens[1:]], exact, 1e-4)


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


def test_a_device_that_is_not_there_is_named(tmp_path):
    with pytest.raises(ModelUnavailable, match="device is set to tpu, and this machine has only"):
        pool_of(save_tiny_model("gpt2", tmp_path), device="tpu").get("mine")


def test_the_least_recently_used_model_makes_way(tiny_catalog):
    pool = ModelPool(tiny_catalog, device="cpu", memory_budget=850_000)
    for alias in ("tiny-llama", "tiny-qwen2", "tiny-llama", "tiny-mistral"):
        pool.get(alias)
    assert pool.loaded == ["tiny-llama", "tiny-mistral"]


def test_running_out_of_memory_fails_that_trace_and_not_the_next(load):
    model = load("tiny-llama", False)
    too_much = (
        model.architecture.blocks[1]
        .mlps[0]
        .register_forward_pre_hook(lambda *_: torch.empty(2**60, dtype=torch.uint8, device=model.device))
    )
    with too_much, pytest.raises(InferenceFailed, match="ran out of memory") as failure:
        trace_of(model)
    assert failure.value.code == "out_of_memory"
    assert_exact(model)


@pytest.mark.parametrize("name", list(kernels.KERNELS))
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_every_kernel_that_can_win_gives_exact_numbers(tiny_catalog, monkeypatch, name, family):
    if name == "packed" and not torch.backends.mkldnn.is_available():
        pytest.skip("This build of torch has no oneDNN.")
    monkeypatch.setattr(kernels, "race", lambda matrices: [name] * len(kernels.RACED_ROWS))
    # An odd count, so that the matrices need padding.
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    model = ModelPool(tiny_catalog, device="cpu").get(f"tiny-{family}")
    assert name in model.decoder_name
    assert_exact(model)


def test_a_kernel_that_is_wrong_or_missing_never_wins(tiny_catalog, monkeypatch):
    def missing(matrix):
        raise AttributeError

    monkeypatch.setitem(kernels.KERNELS, "split", lambda matrix: lambda x: x.new_zeros(len(x), matrix.out))
    monkeypatch.setitem(kernels.KERNELS, "packed", missing)
    assert ModelPool(tiny_catalog, device="cpu").get("tiny-llama").decoder_name.count("stock") == len(
        kernels.RACED_ROWS
    )


def test_a_tuned_path_that_disagrees_with_the_model_gives_way_to_stock(tiny_catalog, monkeypatch):
    monkeypatch.setitem(FAMILIES, "llama", BlockLayout(mlp_norm="input_layernorm"))
    model = ModelPool(tiny_catalog).get("tiny-llama")
    assert model.decoder_name == "stock"
    assert_exact(model)


def test_the_engine_needs_no_django_and_its_planning_no_torch():
    script = (
        "import sys, inference.plan, inference.derive, inference.compare\n"
        "assert 'torch' not in sys.modules\n"
        "import inference.engine, inference.answers\n"
        "assert 'django' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
