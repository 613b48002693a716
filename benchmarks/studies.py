"""A study beside a notebook's loop of whole passes, and how time, memory and its page grow with its rows."""

import argparse
import itertools
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from playwright.sync_api import sync_playwright

from benchmarks.harness import POLL_SECONDS, peak_megabytes
from benchmarks.sweeps import LOOP, STORY, plain_model, report
from inference.catalog import Catalog
from inference.hub.spec import read_spec
from tests.support.chromium import BROWSER_NAMES, DESKTOP, FLAGS
from tests.support.stack import UNFINISHED, Stack

THINGS = ("lid", "box", "lamp", "cable", "handle", "screen", "manual", "strap")
FATES = ("came cracked", "is lovely", "never arrived", "works well", "broke", "fits", "smells odd", "is fine")
OPENING_TOKENS = 60
LABELS = {"labels": {"yes": [" yes"], "no": [" no"]}, "expected": "{{label}}"}
# Milliseconds from the start of the navigation to the frame that has the table's rows.
TABLE_SHOWN = """async () => {
  while (!document.querySelector(".study-rows tbody tr")) await new Promise(requestAnimationFrame);
  return performance.now();
}"""


def cases(count: int) -> list[dict[str, str]]:
    pairs = itertools.islice(itertools.cycle(itertools.product(THINGS, enumerate(FATES))), count)
    return [
        {"text": f"The {thing} {fate}.", "label": "no" if odd % 2 else "yes"} for thing, (odd, fate) in pairs
    ]


def timed_study(site: Stack, body: dict[str, Any], pause: float = POLL_SECONDS) -> tuple[float, str]:
    """From the HTTP submit until a client that polls finds it done, and its page's address."""
    started = time.perf_counter()
    response = site.post("/api/studies/", body)
    response.raise_for_status()
    while (study := site.get(f"/api/studies/{response.json()['id']}/").json())["status"] in UNFINISHED:
        time.sleep(pause)
    if sum(variant["rows"] - variant["failed"] for variant in study["variants"]) != study["row_count"]:
        raise RuntimeError(f"A study ended {study['status']} with rows missing, so its time is no use.")
    return time.perf_counter() - started, site.url + study["url"]


@torch.inference_mode()
def loop_over_cases(network: Any, prompts: list[list[int]]) -> float:
    started = time.perf_counter()
    for ids in prompts:
        network(torch.tensor([ids]), logits_to_keep=1, use_cache=False).logits.log_softmax(-1)
    return time.perf_counter() - started


def measure_speed(folder: Path, count: int) -> None:
    alias = "smollm2-135m-instruct"
    encoder = read_spec(Catalog.load().get(alias)).encoder
    opening = "".join(
        token.text for token in encoder.vocabulary.tokens(encoder.encode(STORY * 2)[:OPENING_TOKENS])
    )
    prompt = opening + " {{text}} Complaint?"
    body = {"cases": cases(count), "variants": [{"prompt": prompt, "use_chat_template": False}], **LABELS}
    prompts = [encoder.encode(prompt.replace("{{text}}", case["text"])) for case in cases(count)]
    with Stack(folder / alias, HEATMAP_DEFAULT_MODEL=alias) as site:
        contenders = {
            LOOP: partial(loop_over_cases, plain_model(alias), prompts),
            "this site": lambda: timed_study(site, body)[0],
        }
        length = sum(map(len, prompts)) / count
        report(
            f"{count} cases of {length:.0f} tokens that share a {OPENING_TOKENS}-token opening, SmolLM2",
            contenders,
        )


def measure_growth(folder: Path, rows: int) -> None:
    variants = [{"prompt": "{{text}} Complaint?"}, {"prompt": "Is it bad? {{text}}"}]
    print("\nTwo variants on Pythia-70M, polled each second")
    with Stack(folder / "growth", HEATMAP_DEFAULT_MODEL="pythia-70m") as site:
        timed_study(site, {"cases": cases(64), "variants": variants, **LABELS})
        times = []
        for count in (rows // 10, rows):
            seconds, url = timed_study(site, {"cases": cases(count // 2), "variants": variants, **LABELS}, 1)
            worker = peak_megabytes(site.child("worker").pid)
            web = max(peak_megabytes(process.pid) for process in site.web_processes())
            print(f"  {count:6,} rows: {seconds:6.1f} s; peak MB: worker {worker:.0f}, web {web:.0f}")
            times.append(seconds)
        print(f"  ten times the rows take {times[1] / times[0]:.1f} times as long; target 12")
        print(f"  the page of {rows:,} rows shows its table after {opening_ms(url):.0f} ms; target 1000")


def opening_ms(url: str) -> float:
    """The median of five visits, each with an empty cache."""
    times = []
    with sync_playwright() as playwright:
        executable = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        for _ in range(5):
            page = browser.new_page(**DESKTOP)
            page.goto(url, wait_until="commit")
            times.append(page.evaluate(TABLE_SHOWN))
            page.close()
    return sorted(times)[2]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.studies")
    parser.add_argument("--cases", type=int, default=64, help="in the study that is set beside the loop")
    parser.add_argument("--rows", type=int, default=20_000, help="in the large study")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        measure_speed(Path(folder), arguments.cases)
        measure_growth(Path(folder), arguments.rows)


if __name__ == "__main__":
    main()
