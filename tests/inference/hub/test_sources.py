"""From what an operator types to a pinned entry, or to a message that names the cause."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from inference.catalog import Catalog, CatalogEntry, Server
from inference.errors import InvalidInput, ModelUnavailable
from inference.hub.files import ModelFiles, current_revision
from inference.hub.sources import inspect_source
from tests.support.hub import COMMIT, Hub
from tests.support.needs import ROOT
from tests.support.sources import change_json, save_adapter
from tests.support.tiny_models import change_config, change_weights, save_tiny_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

INSPECT = """
import json, sys
from inference.errors import InvalidInput
from inference.hub.files import ModelFiles, current_revision, is_cached
from inference.hub.sources import inspect_source

found = {}
for name in sys.argv[2:]:
    try:
        source = inspect_source(name)
        found[name] = vars(source) | {"entry": source.entry.to_data()}
        if sys.argv[1] == "fetch":
            files = ModelFiles.locate(source.entry)
            found[name] = [len(files.fetch_weights()), is_cached(source.entry)]
    except InvalidInput as error:
        found[name] = error.message
assert "torch" not in sys.modules
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    base = save_tiny_model("llama", folder / "base", saved_as="bfloat16")
    save_adapter(base, folder / "adapter")
    for name, named in {"tuned": "tests/base", "lost": str(base), "with-config": "tests/base"}.items():
        shutil.copytree(folder / "adapter", folder / name)
        change_json(folder / name / "adapter_config.json", base_model_name_or_path=named)
    shutil.copy(base / "config.json", folder / "with-config")
    shutil.copytree(folder / "adapter", shutil.copytree(base, folder / "both"), dirs_exist_ok=True)
    shutil.copytree(base, folder / "gated")
    (shutil.copytree(base, folder / "pickled") / "model.safetensors").rename(
        folder / "pickled/pytorch_model.bin"
    )
    return folder


@pytest.fixture
def hub(models, tmp_path):
    with Hub(models, tmp_path) as hub:
        hub.gated.add("gated")
        yield hub


def inspect_on(hub, action, *names):
    command = [sys.executable, "-c", INSPECT, action, *(f"tests/{name}" for name in names)]
    ended = subprocess.run(
        command, env=os.environ | hub.environment, cwd=ROOT, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    return list(json.loads(ended.stdout).values())


def test_a_hub_id_is_pinned_and_measured_before_its_weights_are_downloaded(hub, models):
    base, *adapters, both = inspect_on(hub, "inspect", "base", "tuned@v1", "with-config", "both")
    size = (models / "base/model.safetensors").stat().st_size
    with_adapter = size + (models / "tuned/adapter_model.safetensors").stat().st_size

    assert CatalogEntry.from_data(base["entry"]) == CatalogEntry("base", "tests/base", COMMIT, download_mb=0)
    assert (base["kind"], base["download_bytes"]) == ("hub", size)
    for adapter in adapters:
        entry = CatalogEntry.from_data(adapter["entry"])
        assert (entry.revision, entry.base.repository, entry.base.revision) == (COMMIT, "tests/base", COMMIT)
        assert (adapter["kind"], adapter["download_bytes"]) == ("adapter", with_adapter)
    assert (both["kind"], both["entry"]["base"], both["download_bytes"]) == ("adapter", None, with_adapter)
    assert not list(hub.home.rglob("snapshots/*/*.safetensors"))


def test_an_adapter_is_downloaded_with_its_base(hub):
    assert inspect_on(hub, "fetch", "tuned", "with-config", "both") == [[2, True]] * 3


def test_a_repository_that_cannot_be_had_is_refused_with_the_cause(hub):
    missing, gated, pickled, lost = inspect_on(hub, "inspect", "missing", "gated", "pickled", "lost")

    assert "the hub has no repository of that name at that revision" in missing
    assert "it is gated. Accept its terms" in gated
    assert "only a pickle (pytorch_model.bin)" in pickled
    assert "names as its base, base, is not on this machine. Give the base" in lost


def test_an_entry_is_stored_as_plain_data(models):
    adapter = inspect_source(f" {models / 'adapter'}\n", alias="mine").entry
    served = CatalogEntry("lab", "lab", server=Server("http://127.0.0.1:1/v1", "lab", "vllm"))

    assert (adapter.alias, adapter.repository, adapter.base.path) == ("mine", "adapter", models / "base")
    for entry in (adapter, served):
        assert CatalogEntry.from_data(json.loads(json.dumps(entry.to_data()))) == entry


@pytest.mark.parametrize("changed", ["base", "adapter"])
def test_a_folder_that_has_changed_since_it_was_added_is_refused(models, tmp_path, changed):
    base, adapter = (shutil.copytree(models / name, tmp_path / name) for name in ("base", "adapter"))
    entry = inspect_source(str(adapter), base=str(base)).entry
    revision = ModelFiles.locate(entry).revision
    if changed == "base":
        change_weights(base, lambda weights: weights["model.norm.weight"].add_(1))
    else:
        change_json(adapter / "adapter_config.json", lora_alpha=7)

    with pytest.raises(ModelUnavailable, match="have changed since it was added"):
        ModelFiles.locate(entry)
    assert current_revision(entry) == revision


def test_an_adapter_for_a_built_in_model_shares_its_pinned_revision(models, tmp_path):
    adapter = shutil.copytree(models / "adapter", tmp_path / "adapter")
    change_json(adapter / "adapter_config.json", base_model_name_or_path="openai-community/gpt2")
    files = ModelFiles.locate(CatalogEntry("mine", "mine", path=adapter))

    assert files.model.entry.revision == Catalog.load().get("gpt2").revision


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("llama", {"hidden_size": 64}, r"its \S+ is 32 by 48, and this base's is 48 by 64"),
        ("llama", {"num_hidden_layers": 2}, "it adapts 3 layers, and this base has 2"),
        ("llama", {"num_hidden_layers": 4}, "it was made for 3 layers, and this base has 4"),
        ("gpt2", {}, r"it adapts \S+, which this base does not have"),
    ],
)
def test_an_adapter_for_another_base_is_refused(models, tmp_path, family, settings, message):
    other = save_tiny_model(family, tmp_path / "other", **settings)

    with pytest.raises(InvalidInput, match=f"an adapter for another base than other: {message}"):
        inspect_source(str(models / "adapter"), base=str(other))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"peft_type": "PREFIX_TUNING"}, "only LoRA adapters are loaded"),
        ({"task_type": "SEQ_CLS"}, "not a causal language model: its adapter was trained for SEQ_CLS"),
        ({"init_lora_weights": "pissa"}, "rewrites its base's weights"),
        ({"alora_invocation_tokens": [5]}, "activated LoRA"),
        ({"megatron_config": {"a": 1}, "megatron_core": "mine"}, "Megatron"),
        ({"base_model_name_or_path": None}, "names no base model. Give the base"),
        ({"base_model_name_or_path": "/content/drive/base"}, "is not on this machine. Give the base"),
    ],
)
def test_an_adapter_that_cannot_be_applied_is_refused(models, tmp_path, changes, message):
    change_json(shutil.copytree(models / "adapter", tmp_path / "mine") / "adapter_config.json", **changes)

    with pytest.raises(InvalidInput, match=message):
        inspect_source(str(tmp_path / "mine"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bert", "architectures": ["BertModel"]}, "not a causal language model"),
        (
            {"model_type": "t5", "architectures": ["T5ForConditionalGeneration"]},
            "not a causal language model",
        ),
        ({"architectures": ["LlamaForSequenceClassification"]}, "but LlamaForSequenceClassification"),
        ({"model_type": "novel", "auto_map": {"AutoConfig": "novel.Config"}}, "own code, which is never run"),
        ({"quantization_config": {"quant_method": "awq"}}, r"quantised \(awq\)"),
    ],
)
def test_what_is_no_causal_model_that_can_be_read_is_refused(models, tmp_path, changes, message):
    change_config(shutil.copytree(models / "base", tmp_path / "mine"), **changes)

    with pytest.raises(InvalidInput, match=message):
        inspect_source(str(tmp_path / "mine"))


@pytest.mark.parametrize(
    ("source", "options", "field", "message"),
    [
        ("{}/nowhere", {}, "source", "is not a folder or a file on this machine"),
        ("model.gguf", {}, "source", "is not a folder or a file on this machine"),
        ("", {}, "source", "is not a folder or a file on this machine"),
        ("https://huggingface.co/a/b/tree/main", {}, "source", "by its id, such as a/b"),
        ("{}", {}, "source", "its folder has no config.json"),
        ("{}/base/model.safetensors", {}, "source", "not a GGUF file.* give the folder"),
        ("{}/base", {"memory": 700 * 10**6}, "source", r"too large: .* has 0\.7 GB of memory"),
        ("{}/base", {"base": "gpt2"}, "source", "given a base, but it is no adapter"),
        ("{}/base", {"alias": "my model"}, "alias", "An alias is up to 64"),
        ("{}/adapter", {"base": "./nowhere"}, "base", "is not a folder or a file"),
    ],
)
def test_a_mistake_is_refused_under_its_field(models, source, options, field, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        inspect_source(source.format(models), **options)
    assert list(refusal.value.fields) == [field]
