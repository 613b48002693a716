"""A model's files when the hub is slow, down or closed. The hub's address is read once, at import."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.hub import COMMIT, Hub
from tests.support.needs import ROOT
from tests.support.tiny_models import save_tiny_model

FETCH = f"""
from inference.catalog import CatalogEntry
from inference.hub.spec import read_spec

def fetch(name):
    spec = read_spec(CatalogEntry(name, "tests/" + name, "{COMMIT}"))
    print(len(spec.files.fetch_weights()), "chat" if spec.encoder.is_chat else "plain", flush=True)
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("plain", "chat", "sharded"):
        save_tiny_model("gpt2", folder / name)
    (folder / "chat/chat_template.jinja").write_text("{{ messages[0].content }}{{ eos_token }}")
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


def test_a_cached_model_needs_no_hub(hub):
    hub.fill_cache("chat")
    hub.fill_cache("sharded")
    hub.stop()

    assert run(hub, "fetch('chat'); fetch('sharded')") == ["1 chat", "2 plain"]


def test_a_cached_model_asks_a_hanging_hub_only_once(hub):
    hub.fill_cache("plain")
    hub.hanging = ("",)

    assert run(hub, "fetch('plain')") == ["1 plain"]
    assert len([path for path in hub.requests if "/resolve/" in path]) == 1


def test_what_a_partial_download_left_out_is_fetched_once(hub):
    hub.fill_cache("chat", without=["*.jinja"])
    hub.fill_cache("sharded", without=["2.safetensors"])

    assert run(hub, "fetch('chat'); fetch('sharded')") == ["1 chat", "2 plain"]
    hub.requests.clear()
    assert run(hub, "fetch('chat'); fetch('sharded')") == ["1 chat", "2 plain"]
    assert hub.requests == []


def test_a_gated_repository_is_refused_with_the_way_in(hub):
    hub.gated.add("plain")

    refusal = run(hub, "fetch('plain')").splitlines()[-1]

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
