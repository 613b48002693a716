"""Patching, paths and influence through HTTP, beside a loop of whole passes and TransformerLens."""

import itertools
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.harness import POLL_SECONDS, interleaved, peak_megabytes, peer_process
from tests.support.needs import model_folder
from tests.support.stack import Stack

ROUNDS = 3
LOOP = "a loop of whole passes"
CLEAN = "When John and Mary went to the shops, John gave the bag to"
CORRUPTED = CLEAN.replace("John gave", "Mary gave")
JOHN = 1757
NAME_MOVERS = ((9, 6), (9, 9), (10, 0))
TO_MOVERS = {"to": ",".join(f"{layer}.{head}" for layer, head in NAME_MOVERS), "input": "q"}
STORY = (
    "My sister Anna lives in Madrid and I live in Oslo. She moved there after university, to work as a nurse "
    "in a large hospital near the river. We talk on the phone every Sunday, and she visits us each summer "
    "with her two children and their old dog. "
)
QUESTION = "Where does Anna live?"


def plain_model(alias: str) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(model_folder(alias), dtype=torch.float32).eval()


def ids_of(trace: dict[str, Any]) -> list[int]:
    return [token["token_id"] for token in trace["prompt_tokens"] + trace["steps"]]


def timed_answer(site: Stack, path: str, /, **query: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    while (response := site.get(path, params=query)).status_code == 202:
        time.sleep(POLL_SECONDS)
    response.raise_for_status()
    return time.perf_counter() - started, response.json()


@torch.inference_mode()
def loop_over_heads(network: Any, clean: list[int], corrupted: list[int]) -> float:
    started = time.perf_counter()
    projections, kept = [block.attn.c_proj for block in network.transformer.h], []
    with ExitStack() as hooks:
        for projection in projections:
            hooks.enter_context(projection.register_forward_pre_hook(lambda _, x: kept.append(x[0])))
        network(torch.tensor([clean]), logits_to_keep=1, use_cache=False)

    def patch(layer: int, head: int, module: Any, inputs: Any) -> None:
        inputs[0].chunk(12, dim=-1)[head].copy_(kept[layer].chunk(12, dim=-1)[head])

    for layer, head in itertools.product(range(12), repeat=2):
        with projections[layer].register_forward_pre_hook(partial(patch, layer, head)):
            network(torch.tensor([corrupted]), logits_to_keep=1, use_cache=False).logits.log_softmax(-1)
    return time.perf_counter() - started


@torch.inference_mode()
def loop_over_paths(network: Any, clean: list[int], corrupted: list[int]) -> float:
    """Two passes for each head before the last name mover, whose queries receive."""
    started = time.perf_counter()
    attentions = [block.attn for block in network.transformer.h]

    def run(ids: list[int], outputs: dict[int, Any], queries: dict[int, Any]) -> tuple[Any, Any]:
        """Each layer's heads and queries, of which those that are given replace its own."""
        seen: tuple[Any, Any] = ({}, {})

        def on_heads(layer: int, module: Any, inputs: Any) -> Any:
            return seen[0].setdefault(layer, outputs.get(layer, inputs[0]))

        def on_queries(layer: int, module: Any, inputs: Any, output: Any) -> None:
            seen[1][layer] = output.chunk(36, dim=-1)
            for head in (head for at, head in NAME_MOVERS if at == layer and queries):
                seen[1][layer][head].copy_(queries[layer][head])

        with ExitStack() as hooks:
            for layer, attention in enumerate(attentions):
                hooks.enter_context(attention.c_proj.register_forward_pre_hook(partial(on_heads, layer)))
                hooks.enter_context(attention.c_attn.register_forward_hook(partial(on_queries, layer)))
            network(torch.tensor([ids]), logits_to_keep=1, use_cache=False).logits.log_softmax(-1)
        return seen

    sent, frozen = (run(ids, {}, {})[0] for ids in (clean, corrupted))
    for layer, head in itertools.product(range(NAME_MOVERS[-1][0]), range(12)):
        patched = frozen[layer].clone()
        patched.chunk(12, dim=-1)[head].copy_(sent[layer].chunk(12, dim=-1)[head])
        run(corrupted, {}, run(corrupted, frozen | {layer: patched}, {})[1])
    return time.perf_counter() - started


@torch.inference_mode()
def loop_over_spans(network: Any, ids: list[int], spans: list[dict[str, int]]) -> float:
    started = time.perf_counter()
    for row in (ids, *(ids[: span["start"]] + ids[span["end"] :] for span in spans)):
        network(torch.tensor([row]), logits_to_keep=1, use_cache=False).logits.log_softmax(-1)
    return time.perf_counter() - started


def patching(site: Stack, opening: str = "", **path: str) -> tuple[float, list[list[int]]]:
    """New traces each time, since a trace's answer is kept."""
    fields = {"continuation": " Mary", "add_bos": True, "probes": []}
    a, b = (site.make_trace(prompt=opening + prompt, **fields) for prompt in (CLEAN, CORRUPTED))
    query = {"a": a["id"], "b": b["id"], "step": 0, "versus_token_id": JOHN, "site": "head"} | path
    return timed_answer(site, "/api/patching/", **query)[0], [ids_of(trace)[:-1] for trace in (a, b)]


def influence(site: Stack, stories: int = 1, by: str = "word") -> tuple[float, list[int], Any]:
    trace = site.make_trace(prompt=STORY * stories + QUESTION, continuation="Anna lives in Madrid", probes=[])
    ids = ids_of(trace)[:-1]
    seconds, found = timed_answer(site, f"/api/traces/{trace['id']}/influence/", token=len(ids), by=by)
    return seconds, ids, found["spans"]


def report(title: str, contenders: dict[str, Callable[[], float]]) -> None:
    medians = interleaved(contenders, ROUNDS)
    print(f"\n{title}, medians of {ROUNDS}")
    for name, seconds in medians.items():
        print(f"  {name:24} {seconds / medians[LOOP]:5.2f}  {seconds * 1000:6.0f} ms")


def measure_patching(folder: Path) -> None:
    with Stack(folder / "gpt2") as site, ExitStack() as peers:
        ids = patching(site)[1]
        contenders = {
            LOOP: partial(loop_over_heads, plain_model("gpt2"), *ids),
            "this site": lambda: patching(site)[0],
        }
        if peer := peers.enter_context(peer_process("patch_transformer_lens.py", *ids)):
            contenders["TransformerLens"] = peer.run
        report(f"Patching GPT-2's 144 heads, {len(ids[0])} tokens", contenders)
        report_long_patching(site)


def measure_path_patching(folder: Path) -> None:
    with Stack(folder / "paths") as site:
        ids = patching(site, **TO_MOVERS)[1]
        contenders = {
            LOOP: partial(loop_over_paths, plain_model("gpt2"), *ids),
            "this site": lambda: patching(site, **TO_MOVERS)[0],
        }
        report(
            f"Path patching from GPT-2's heads to the name movers' queries, {len(ids[0])} tokens", contenders
        )
        report_long_patching(site, **TO_MOVERS)


def report_long_patching(site: Stack, **path: str) -> None:
    seconds, ids = patching(site, STORY * 2 + STORY[:140], **path)
    peak = peak_megabytes(site.child("worker").pid)
    print(f"  {len(ids[0])} tokens: {seconds:.1f} s, and the worker's peak memory is {peak:.0f} MB")


def measure_influence(folder: Path) -> None:
    alias = "smollm2-135m-instruct"
    with Stack(folder / alias, HEATMAP_DEFAULT_MODEL=alias) as site:
        _, ids, spans = influence(site)
        contenders = {
            LOOP: partial(loop_over_spans, plain_model(alias), ids, spans),
            "this site": lambda: influence(site)[0],
        }
        report(f"Removing each of {len(spans)} words from a SmolLM2 chat of {len(ids)} tokens", contenders)
        seconds, ids, spans = influence(site, stories=17, by="sentence")
        peak = peak_megabytes(site.child("worker").pid)
        print(f"  {len(ids)} tokens, {len(spans)} sentences: {seconds:.1f} s, and a peak of {peak:.0f} MB")


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        measure_patching(Path(folder))
        measure_path_patching(Path(folder))
        measure_influence(Path(folder))


if __name__ == "__main__":
    main()
