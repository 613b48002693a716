"""Models and prompts of a real size: the worker's memory, its speed, and a prompt that is read once.

`python -m benchmarks.real_size [PART ...]` runs some of `turns`, `long`, `speed` and `exact`. The last
two download 10 GB, and `exact` needs 16 GB of memory for its float32 reference.
"""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.harness import PROMPT, full_length_seed, interleaved, peak_megabytes, seconds_until_done
from benchmarks.peers.write_gguf import write_gguf
from benchmarks.speed import llama_cpp, plain_generate
from benchmarks.sweeps import STORY, ids_of, timed_answer
from inference.catalog import Catalog
from inference.hub.spec import ModelSpec, read_spec
from tests.support.stack import Stack

SMALL, MEDIUM, LARGE = "smollm2-135m-instruct", "smollm2-1.7b-instruct", "smollm3-3b"
TOKENS, ROUNDS = 32, 3
YARDSTICK = "transformers generate, bfloat16"
# A prompt's keys and values are kept for a browser or an account, and not for an address.
BROWSER = {"Sec-Fetch-Site": "same-origin", "Cookie": f"heatmap_browser={'b' * 32}"}


def downloaded(alias: str) -> tuple[ModelSpec, int]:
    """Its spec, and the bytes of its weights' files."""
    spec = read_spec(Catalog.load().get(alias))
    return spec, sum(file.stat().st_size for file in spec.files.fetch_weights())


def long_message(tokens: int, opening: str) -> dict[str, str]:
    encoder = read_spec(Catalog.load().get(SMALL)).encoder
    return {"role": "user", "content": opening + STORY * (tokens // len(encoder.encode(STORY)) + 1)}


def first_token(site: Stack, messages: list[dict[str, str]]) -> tuple[float, dict[str, Any]]:
    """The seconds from the request until a client that polls sees a step, and the finished trace."""
    started = time.perf_counter()
    body = {"messages": messages, "max_new_tokens": 16, "temperature": 0, "probes": []}
    trace = site.post("/api/traces/", body, headers=BROWSER).json()
    site.wait_until(lambda: site.progress(trace)["steps"], "a first step", pause=0.04)
    return time.perf_counter() - started, site.wait_for(trace)


def turns(folder: Path) -> None:
    firsts, seconds = [], []
    with Stack(folder, HEATMAP_DEFAULT_MODEL=SMALL) as site:
        for number in range(ROUNDS):
            # Each conversation opens differently, so that its first turn finds nothing to reuse.
            messages = [long_message(1800, f"Story {number}. ")]
            spent, trace = first_token(site, messages)
            reply = "".join(step["text"] for step in trace["steps"] if not step["special"])
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": "Who is Anna?"}]
            firsts.append(spent)
            seconds.append(first_token(site, messages)[0])
    first, second = statistics.median(firsts), statistics.median(seconds)
    print(f"The first token after {len(trace['prompt_tokens'])} tokens, {SMALL}, medians of {ROUNDS}")
    print(f"  second turn ÷ first: {second / first:.2f} ({second * 1000:.0f} ÷ {first * 1000:.0f} ms)")


def long(folder: Path) -> None:
    with Stack(folder, HEATMAP_DEFAULT_MODEL=SMALL) as site:
        started = time.perf_counter()
        trace = site.make_trace(messages=[long_message(6000, "")], max_new_tokens=16, temperature=0)
        end = len(ids_of(trace))
        print(f"{end} tokens on {SMALL}: {time.perf_counter() - started:.1f} s")
        for part in ("lens", "attention"):
            spent, _ = timed_answer(site, f"/api/traces/{trace['id']}/parts/{part}/", start=end - 1, end=end)
            print(f"  the last token's {part}: {spent:.1f} s")
        print(f"  the worker's peak: {peak_megabytes(site.child('worker').pid):.0f} MB")


def speed(folder: Path) -> None:
    spec, file_bytes = downloaded(MEDIUM)
    ids, contenders = spec.encoder.encode(PROMPT), dict[str, Callable[[], float]]()
    if program := shutil.which("llama-bench"):
        write_gguf(spec.files.folder, gguf := folder / "model.gguf")
        contenders["llama.cpp, float32"] = partial(llama_cpp, program, gguf, len(ids), TOKENS)
    network = transformers.AutoModelForCausalLM.from_pretrained(spec.files.folder, dtype=torch.bfloat16)
    with Stack(folder, HEATMAP_DEFAULT_MODEL=MEDIUM, HEATMAP_DEVICE="cpu") as site:
        body = {"prompt": PROMPT, "max_new_tokens": TOKENS, "use_chat_template": False}
        body["seed"] = full_length_seed(site, body)
        contenders |= {
            YARDSTICK: partial(plain_generate, network, ids, TOKENS),
            "this site, no probes": partial(seconds_until_done, site, "/api/traces/", body | {"probes": []}),
            "this site, all probes": partial(seconds_until_done, site, "/api/traces/", body),
        }
        medians = interleaved(contenders, ROUNDS)
        print(f"{MEDIUM}: {len(ids)} + {TOKENS} tokens, medians of {ROUNDS}")
        for name, seconds in medians.items():
            print(f"  {name:32} {seconds / medians[YARDSTICK]:5.2f}  {seconds * 1000:6.0f} ms")
        report_peak(site, file_bytes)


def report_peak(site: Stack, file_bytes: int) -> None:
    peak = peak_megabytes(site.child("worker").pid) * 2**20
    print(f"  peak ÷ the file: {peak / file_bytes:.2f} ({peak / 1e9:.2f} ÷ {file_bytes / 1e9:.2f} GB)")


def short_trace(folder: Path, alias: str) -> dict[str, Any]:
    """With all probes. It reports the worker's time to start and its peak."""
    (_, file_bytes), started = downloaded(alias), time.perf_counter()
    with Stack(folder / alias, HEATMAP_DEFAULT_MODEL=alias, HEATMAP_DEVICE="cpu") as site:
        print(f"{alias}: ready after {time.perf_counter() - started:.0f} s")
        trace = site.make_trace(prompt=PROMPT, max_new_tokens=TOKENS, use_chat_template=False, seed=1)
        report_peak(site, file_bytes)
    return trace


@torch.inference_mode()
def exact(folder: Path) -> None:
    for alias in (MEDIUM, LARGE):
        trace = short_trace(folder, alias)
        ids, files = ids_of(trace), downloaded(alias)[0].files
        network = transformers.AutoModelForCausalLM.from_pretrained(files.folder, dtype=torch.float32)
        logprobs = network(torch.tensor([ids])).logits[0].double().log_softmax(-1)
        del network
        expected = logprobs[range(len(ids) - 1), ids[1:]]
        found = torch.tensor([token["logprob"] for token in (trace["prompt_tokens"] + trace["steps"])[1:]])
        worst, in_probability = (found - expected).abs().max(), (found.exp() - expected.exp()).abs().max()
        print(f"  off from float32 by at most {worst:.1e} nats, {in_probability:.1e} as a probability")


PARTS = {part.__name__: part for part in (turns, long, speed, exact)}


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder))


if __name__ == "__main__":
    main()
