"""A model's files when the hub is slow, down or closed. The hub's address is read once, at import."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from inference.catalog import Catalog
from inference.hub import repository
from inference.hub.spec import read_spec
from tests.support.hub import COMMIT, Hub
from tests.support.needs import ROOT
from tests.support.tiny_models import save_tiny_model

FETCH = f"""
from inference.catalog import CatalogEntry
from inference.errors import ModelUnavailable
from inference.hub.spec import read_spec

def fetch(name):
    try:
        spec = read_spec(CatalogEntry(name, "tests/" + name, "{COMMIT}"))
    except ModelUnavailable as error:
        return print(error.message)
    print(len(spec.files.fetch_weights()), "chat" if spec.encoder.is_chat else "plain", flush=True)
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("plain", "chat", "sharded"):
        save_tiny_model("gpt2", folder / name)
    (folder / "chat/chat_template.jinja").write_text("{{ messages[0].content }}{{ eos_token }}")
    (folder / "chat/additional_chat_templates").mkdir()
    (folder / "chat/additional_chat_templates/tool_use.jinja").write_text("{{ tools | length }} tool")
    sharded = folder / "sharded"
    (sharded / "model.safetensors").rename(sharded / "1.safetensors")
    (sharded / "2.safetensors").write_bytes(b"Only its name matters.")
    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    (sharded / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


@pytest.fixture
def hub(models, tmp_path):
    with Hub(models, tmp_path) as hub:
        yield hub


def run(hub, script):
    command = [sys.executable, "-c", FETCH + script]
    ended = subprocess.run(
        command, env=os.environ | hub.environment, cwd=ROOT, capture_output=True, text=True, timeout=60
    )
    return ended.stdout.splitlines() or ended.stderr


def leave_file_list(hub, name):
    """What `hf download` writes beside a snapshot, whichever of the files it was told to fetch."""
    model, trees = hub.models / name, hub.home / "hub" / f"models--tests--{name}" / "trees"
    listed = {str(file.relative_to(model)): {"size": 1, "blob_id": "0"} for file in model.rglob("*.*")}
    trees.mkdir()
    (trees / f"{COMMIT}.json").write_text(json.dumps({"format_version": 1, "files": listed}))


def test_a_model_that_was_loaded_once_or_downloaded_whole_needs_no_hub(hub):
    assert run(hub, "fetch('chat')") == ["1 chat"]
    hub.fill_cache("sharded")
    leave_file_list(hub, "sharded")
    hub.stop()

    assert run(hub, "fetch('chat'); fetch('sharded')") == ["1 chat", "2 plain"]


@pytest.mark.parametrize("alias", ["gpt2", "smollm2-135m-instruct", "granite-4.0-350m"])
def test_a_built_in_model_in_the_cache_needs_no_hub(alias, monkeypatch):
    entry = Catalog.load().get(alias)
    read_spec(entry)
    monkeypatch.setattr(repository, "ask", lambda *_, **__: pytest.fail("The hub was asked."))

    assert read_spec(replace(entry, alias="read anew")).encoder.is_chat == (alias != "gpt2")


def test_a_chat_model_never_runs_without_a_template_that_a_silent_hub_may_have(hub):
    hub.fill_cache("chat", without=["*.jinja"])
    hub.hanging = ("chat_template.jinja",)

    (refusal,) = run(
        hub, "from inference.hub import repository; repository.OPTIONAL_FILE_SECONDS = 1; fetch('chat')"
    )
    hub.release.set()

    assert "does not say whether it has a chat_template.jinja" in refusal
    assert run(hub, "fetch('chat')") == ["1 chat"]


def test_offline_mode_trusts_the_cache_unless_it_is_known_to_be_partial(hub):
    hub.fill_cache("plain")
    hub.fill_cache("chat", without=["*.jinja"])
    leave_file_list(hub, "chat")
    hub.environment["HF_HUB_OFFLINE"] = "1"

    plain, chat = run(hub, "fetch('plain'); fetch('chat')")

    assert plain == "1 plain"
    assert "its chat_template.jinja is not on this machine" in chat


def test_what_a_partial_download_left_out_is_fetched_once(hub):
    hub.fill_cache("chat", without=["*.jinja"])
    hub.fill_cache("sharded", without=["2.safetensors"])

    assert run(hub, "fetch('chat'); fetch('sharded')") == ["1 chat", "2 plain"]
    assert list(hub.home.rglob("tool_use.jinja"))
    hub.requests.clear()
    assert run(hub, "fetch('chat'); fetch('sharded')") == ["1 chat", "2 plain"]
    assert hub.requests == []


def test_a_gated_repository_is_refused_with_the_way_in(hub):
    hub.gated.add("plain")

    refusal = run(hub, "fetch('plain')")[-1]

    assert "gated" in refusal
    assert "set HF_TOKEN" in refusal


def test_a_process_forked_on_macos_leaves_the_network_to_a_fresh_one(hub):
    """Here a forked process dies at its first connection, as it may on macOS."""
    script = """
import os, socket, sys
sys.platform = "darwin"
if os.fork() == 0:
    socket.socket.connect = lambda *_: os._exit(1)
    fetch("chat")
    os._exit(0)
os.wait()
"""
    assert run(hub, script) == ["1 chat"]
