"""A whole trace, from HTTP submit to stored, beside plain `generate`, TransformerLens and llama.cpp."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.harness import (
    PEERS,
    PEERS_PYTHON,
    PROMPT,
    full_length_seed,
    interleaved,
    peak_megabytes,
    peer_process,
    seconds_until_done,
)
from inference.catalog import Catalog
from inference.hub.spec import read_spec
from inference.network.devices import choose_device
from inference.params import Params
from tests.support.stack import Stack

MODELS = ("gpt2", "smollm2-135m-instruct")
TOKENS = 64
ROUNDS = 5
YARDSTICK = "transformers generate"
STAGES = ("queued", "generate", "probes", "store")

Contender = Callable[[], float]


def plain_generate(network: Any, ids: list[int], tokens: int = TOKENS) -> float:
    prompt, defaults = torch.tensor([ids], device=network.device), Params()
    started = time.perf_counter()
    network.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=True,
        temperature=defaults.temperature,
        top_p=defaults.top_p,
        top_k=0,
        min_new_tokens=tokens,
        max_new_tokens=tokens,
    ).tolist()
    return time.perf_counter() - started


def reading_the_weights(weights: torch.Tensor) -> float:
    """The limit: the time that merely reading this many bytes takes, once for each token."""
    started = time.perf_counter()
    for _ in range(TOKENS // 8):
        weights.sum().item()
    return (time.perf_counter() - started) * 8


def llama_cpp(program: str, model: Path, prompt_tokens: int, tokens: int = TOKENS) -> float:
    """By its own clock, so without loading. It does no sampling."""
    command = [program, "-m", model, "-p", "0", "-n", "0", "-pg", f"{prompt_tokens},{tokens - 1}", "-r", "1"]
    options = ["-t", str(torch.get_num_threads()), "-o", "json"]
    (result,) = json.loads(subprocess.run([*command, *options], capture_output=True, check=True).stdout)
    return float(result["avg_ns"]) / 1e9


def measure(alias: str, folder: Path) -> None:
    spec, device = (
        read_spec(Catalog.load().get(alias)),
        choose_device(os.environ.get("HEATMAP_DEVICE", "auto")),
    )
    spec.files.fetch_weights()
    ids = spec.encoder.encode(PROMPT)
    network = transformers.AutoModelForCausalLM.from_pretrained(spec.files.folder, dtype=torch.float32).to(
        device
    )
    weights = torch.ones(network.num_parameters(), device=device)
    settings = {"HEATMAP_DEFAULT_MODEL": alias, "HEATMAP_DEVICE": device, "HEATMAP_DTYPE": "float32"}
    with ExitStack() as stack:
        site = stack.enter_context(Stack(folder / alias, **settings))
        body = {"prompt": PROMPT, "max_new_tokens": TOKENS, "use_chat_template": False}
        body["seed"] = full_length_seed(site, body)
        contenders: dict[str, Contender] = {
            YARDSTICK: partial(plain_generate, network, ids),
            "this site, no probes": partial(seconds_until_done, site, "/api/traces/", body | {"probes": []}),
            "this site, all probes": partial(seconds_until_done, site, "/api/traces/", body),
            "reading the weights": partial(reading_the_weights, weights),
        }
        processes = {"this site's worker": site.child("worker").pid}
        repository = spec.ref.repository or alias
        if peer := stack.enter_context(peer_process("run_transformer_lens.py", repository, ids, TOKENS)):
            contenders["TransformerLens"], processes["TransformerLens"] = peer
            if (program := shutil.which("llama-bench")) and device.type == "cpu":
                gguf = folder / f"{alias}.gguf"
                subprocess.run([PEERS_PYTHON, PEERS / "write_gguf.py", spec.files.folder, gguf], check=True)
                contenders["llama.cpp"] = partial(llama_cpp, program, gguf, len(ids))
        medians = interleaved(contenders, ROUNDS)
        print(f"\n{alias} on {device}: {len(ids)} + {TOKENS} tokens, float32, medians of {ROUNDS}")
        report(medians, site.events("job ended")[-2 * ROUNDS :], weights.nbytes)
        print(f"  worker: {site.events('model loaded')[0].get('decoder')}")
        for name, pid in processes.items():
            print(f"  peak memory, {name}: {peak_megabytes(pid):.0f} MB")
        print(f"  weights: {weights.nbytes / 2**20:.0f} MB")


def report(medians: dict[str, float], jobs: list[dict[str, Any]], weight_bytes: int) -> None:
    for name, seconds in medians.items():
        print(f"  {name:24} {seconds / medians[YARDSTICK]:5.2f}  {seconds * 1000:6.0f} ms")
    print(f"  memory bandwidth: {weight_bytes * TOKENS / medians['reading the weights'] / 1e9:.0f} GB/s")
    for name, runs in (("this site, no probes", jobs[::2]), ("this site, all probes", jobs[1::2])):
        spent = {stage: statistics.median(run.get(f"{stage}_ms", 0) for run in runs) for stage in STAGES}
        spent["HTTP and polling"] = medians[name] * 1000 - sum(spent.values())
        print(f"  {name}, ms: " + ", ".join(f"{stage} {ms:.0f}" for stage, ms in spent.items()))


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for peer, is_there in (
        ("TransformerLens", PEERS_PYTHON.exists()),
        ("llama.cpp", shutil.which("llama-bench")),
    ):
        if not is_there:
            print(f"{peer} is not installed, so it is left out.")
    with tempfile.TemporaryDirectory() as folder:
        for alias in sys.argv[1:] or MODELS:
            measure(alias, Path(folder))


if __name__ == "__main__":
    main()
