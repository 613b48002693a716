"""Outcomes through HTTP, beside `generate` with `num_return_sequences`."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.harness import PROMPT, interleaved
from benchmarks.sweeps import plain_model, timed_answer
from tests.support.stack import Stack

MODELS = ("gpt2", "smollm2-135m-instruct")
# A story soon goes a different way in every sample, so they can share little.
SETTINGS: dict[str, Any] = {"temperature": 0.8, "top_p": 0.95}
TARGET = 0.5


def through_the_site(site: Stack, body: dict[str, Any], samples: int) -> float:
    """On a new trace, since the answer for an earlier one is kept."""
    trace = site.make_trace(**body)
    seconds, found = timed_answer(site, f"/api/traces/{trace['id']}/outcomes/", samples=samples)
    if len(found["steps"][0]["groups"]) < samples / 2:
        raise RuntimeError("Most samples are the same, so their time is no use.")
    return seconds


@torch.inference_mode()
def with_generate(network: Any, ids: list[int], samples: int, tokens: int) -> float:
    started = time.perf_counter()
    network.generate(
        torch.tensor([ids]),
        attention_mask=torch.ones(1, len(ids), dtype=torch.long),
        do_sample=True,
        top_k=0,
        max_new_tokens=tokens,
        num_return_sequences=samples,
        pad_token_id=0,
        **SETTINGS,
    )
    return time.perf_counter() - started


def main(samples: int = 32, tokens: int = 24, rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder)) as site:
        for alias in MODELS:
            body = {"model": alias, "prompt": PROMPT, "use_chat_template": False, "probes": []}
            body |= {"max_new_tokens": tokens, "seed": 0, **SETTINGS}
            ids = [token["token_id"] for token in site.make_trace(**body)["prompt_tokens"]]
            seconds = interleaved(
                {
                    "Outcomes": partial(through_the_site, site, body, samples),
                    "generate": partial(with_generate, plain_model(alias), ids, samples, tokens),
                },
                rounds,
            )
            ours, plain = seconds["Outcomes"], seconds["generate"]
            print(
                f"{alias}, {samples} × {tokens} tokens: Outcomes {ours:.2f} s, generate {plain:.2f} s, "
                f"ratio {ours / plain:.2f} (target: at most {TARGET})"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
