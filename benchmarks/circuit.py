"""A circuit through HTTP: what it restores, its time, and the worker's memory at ten times the length."""

import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import peak_megabytes
from benchmarks.sweeps import STORY, ids_of, timed_answer
from tests.support.stack import Stack

# With the megabytes that their weights take in float32.
MODELS = {"gpt2": 475, "smollm2-135m-instruct": 513}
KEYS = "The {} on the cabinet"
# About ten times the tokens of the usual pair for patching, which has fifteen.
FILLER = STORY * 2 + STORY[:140]
PROMPTS = {
    "the keys on the cabinet": KEYS,
    "after a long opening": FILLER + KEYS,
    # The costly case: every token after the change is scored, and run again for each neuron.
    "with the change at the start": f"{KEYS}, as in this story ({FILLER}),",
}
# The worker's bound is twice a model's weights and this much.
SPARE_MEGABYTES = 1500


def circuit(site: Stack, prompt: str, size: int) -> tuple[float, int, Any]:
    a, b = (
        site.make_trace(prompt=prompt.format(noun), continuation=verb, use_chat_template=False, probes=[])
        for noun, verb in (("keys", " are"), ("key", " is"))
    )
    query = {"a": a["id"], "b": b["id"], "step": 0, "versus_token_id": ids_of(b)[-1], "size": size}
    seconds, found = timed_answer(site, "/api/circuit/", **query)
    return seconds, len(a["prompt_tokens"]), found


def restored(found: dict[str, Any], size: int, which: str = "value") -> float:
    (point,) = (point for point in found["curve"] if point["size"] == size)
    return float((point[which] - found["corrupted"]) / (found["clean"] - found["corrupted"]))


def measure(folder: Path, alias: str, size: int) -> None:
    with Stack(folder / alias, HEATMAP_DEFAULT_MODEL=alias) as site:
        bound = 2 * MODELS[alias] + SPARE_MEGABYTES
        print(f"\nThe first {size} neurons on {alias}, where the worker's bound is {bound} MB")
        for name, prompt in PROMPTS.items():
            seconds, tokens, found = circuit(site, prompt, size)
            shares = restored(found, 10), restored(found, size), restored(found, size, "random")
            peak = peak_megabytes(site.child("worker").pid)
            print(f"  {name:30} {tokens:4} tokens {seconds:5.1f} s, peak {peak:.0f} MB")
            print("    restored: {:.2f} by ten, {:.2f} by all, {:.2f} by as many random ones".format(*shares))
        assert peak <= bound, "The worker's memory is past its bound."


def main(size: int = 100) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for alias in MODELS:
            measure(Path(folder), alias, size)


if __name__ == "__main__":
    main()
