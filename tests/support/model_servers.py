"""The real llama.cpp and Ollama on loopback, serving SmolLM2-135M-Instruct from a GGUF file."""

import hashlib
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import requests

from tests.support.needs import model_folder, program
from tests.support.servers import free_port, wait_until

LOCAL_TWIN = "smollm2-135m-instruct"
NAME = "smol"
CONTEXT = 512
# Ollama also serves the same weights with a template of a thinking model's kind: it opens a new reply with
# `<think>`, and leaves a last assistant message open.
THINKER = "thinker"
THINKING_TEMPLATE = (
    "{{- range $i, $_ := .Messages }}{{- $last := eq (len (slice $.Messages $i)) 1 }}"
    "<|im_start|>{{ .Role }}\n"
    "{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}"
    '{{ if not (and $last (eq .Role "assistant")) }}<|im_end|>\n'
    "{{ if $last }}<|im_start|>assistant\n<think>{{ if not $.Think }}</think>{{ end }}"
    "{{ end }}{{ end }}{{ end }}"
)
# SmolLM2's template, less the system message that it adds to a conversation with none.
WITHOUT_SYSTEM_MESSAGE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def twin_folder():
    return model_folder(LOCAL_TWIN)


@contextmanager
def llama_cpp(gguf, folder, *options):
    """Gives its address, as an operator would write it."""
    port = free_port()
    command = [program("llama-server"), "--model", gguf, "--alias", NAME, "--host", "127.0.0.1"]
    command += ["--port", port, "--ctx-size", CONTEXT, "--parallel", 1, "--threads", 1, *options]
    with _running([*command, "--offline", "--no-warmup"], folder, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama(gguf, folder):
    root = f"http://127.0.0.1:{free_port()}"
    # Where Ollama keeps a model's file. Linking it there saves `ollama create` copying it twice.
    with gguf.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    (folder / "models/blobs").mkdir(parents=True)
    os.link(gguf, folder / f"models/blobs/sha256-{digest}")
    settings = {
        "OLLAMA_HOST": root,
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT),
    }
    with _running([program("ollama"), "serve"], folder, f"{root}/api/version", **settings):
        model = {"model": NAME, "files": {gguf.name: f"sha256:{digest}"}, "parameters": {"num_thread": 1}}
        requests.post(f"{root}/api/create", json={**model, "stream": False}, timeout=120).raise_for_status()
        thinker = {"model": THINKER, "from": NAME, "template": THINKING_TEMPLATE, "stream": False}
        thinker["parameters"] = {"temperature": 0.6, "top_k": 20}
        requests.post(f"{root}/api/create", json=thinker, timeout=120).raise_for_status()
        yield f"{root}/v1"


@contextmanager
def _running(command, folder, health, **settings):
    folder.mkdir(exist_ok=True)
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **settings}
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            list(map(str, command)), env=environment, stdout=log, stderr=log, start_new_session=True
        )

    def is_up():
        assert process.poll() is None, (folder / "log").read_text()[-2000:]
        with suppress(requests.ConnectionError):
            return requests.get(health, timeout=30).ok

    try:
        wait_until(is_up, what=health, pause=0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
