"""A study's divergence beside a notebook's loop over both models, and how its memory grows with the cases."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.harness import peak_megabytes
from benchmarks.studies import cases, timed_study
from benchmarks.sweeps import LOOP, plain_model, report, timed_answer
from inference.catalog import Catalog
from inference.hub.spec import read_spec
from inference.params import Params
from tests.support.needs import model_folder
from tests.support.stack import Stack

ALIAS = "smollm2-135m-instruct"
PROMPT = "Answer this customer: {{text}}"
REPLY = "Thank you for telling us. We will look into it today."


def two_models(folder: Path, alias: str) -> dict[str, object]:
    """Settings for a site that also has the same weights as `twin`, which costs what a fine-tune would."""
    models_file = folder / f"{alias}.toml"
    models_file.write_text(f'[models.twin]\npath = "{model_folder(alias)}"\n')
    return {"HEATMAP_DEFAULT_MODEL": alias, "HEATMAP_MODELS_FILE": models_file}


def timed_divergence(site: Stack, alias: str, count: int) -> float:
    """From the first request for it until its answer. Each call makes a new study, so none is kept."""
    variants = [{"model": model, "prompt": PROMPT, "continuation": REPLY} for model in (alias, "twin")]
    _, url = timed_study(site, {"cases": cases(count), "variants": variants})
    seconds, found = timed_answer(site, f"/api/studies/{url.split('/')[-2]}/divergence/")
    if found["cases"] != count:
        raise RuntimeError("Some cases were left out, so the time is no use.")
    return seconds


@torch.inference_mode()
def loop_over_both(networks: list[Any], prompts: list[list[int]], reply: list[int]) -> float:
    started = time.perf_counter()
    for prompt in prompts:
        ids = torch.tensor([prompt + reply[:-1]])
        a, b = (
            one(ids, logits_to_keep=len(reply), use_cache=False).logits.log_softmax(-1) for one in networks
        )
        (a.exp() * (a - b)).sum(-1).tolist()
    return time.perf_counter() - started


def measure_speed(folder: Path, count: int) -> None:
    encoder = read_spec(Catalog.load().get(ALIAS)).encoder
    prompts = [encoder.encode_prompt(Params(PROMPT.replace("{{text}}", one["text"]))) for one in cases(count)]
    reply = encoder.encode_after(prompts[0], REPLY)
    with Stack(folder / "speed", **two_models(folder, ALIAS)) as site:
        contenders = {
            LOOP: partial(loop_over_both, [plain_model(ALIAS), plain_model(ALIAS)], prompts, reply),
            "this site": partial(timed_divergence, site, ALIAS, count),
        }
        length = sum(map(len, prompts)) / count
        title = f"{count} chats of {length:.0f} tokens with replies of {len(reply)}, two SmolLM2s; target 0.6"
        report(title, contenders)


def measure_growth(folder: Path, most: int) -> None:
    print("\nTwo Pythia-70Ms")
    with Stack(folder / "growth", **two_models(folder, "pythia-70m")) as site:
        for count in (most // 10, most):
            seconds = timed_divergence(site, "pythia-70m", count)
            worker = peak_megabytes(site.child("worker").pid)
            print(f"  {count:6,} cases: {seconds:6.1f} s; the worker's peak is {worker:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.divergence")
    parser.add_argument("--cases", type=int, default=64, help="in the study that is set beside the loop")
    parser.add_argument("--most", type=int, default=2000, help="cases in the large study")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        measure_speed(Path(folder), arguments.cases)
        measure_growth(Path(folder), arguments.most)


if __name__ == "__main__":
    main()
