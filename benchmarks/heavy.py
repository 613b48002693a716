"""Eight clients on the heaviest routes of the largest traces: the web's memory, and the gallery's speed.

`python -m benchmarks.heavy [FOLDER [ROUTE ...]]` keeps the traces in FOLDER, so that they are made only once.
"""

import http.client
import json
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import PROMPT, peak_megabytes
from benchmarks.imports import chat
from tests.support.stack import UNFINISHED, Stack

CLIENTS = 8
SECONDS = 4
IMPORTED_TOKENS, PROBED_TOKENS = 249_000, 2040
MODEL = "smollm2-135m-instruct"
VIEWED_HEADS = 3
MOST_MEGABYTES, MOST_SLOWDOWN = 500, 5

# `{id}` is each of the two traces in turn.
ROUTES = {
    "page": "/t/{id}/",
    "embed": "/t/{id}/embed/",
    "compare page": "/compare/?a={id}&b={id}",
    "compare": "/api/compare/?a={id}&b={id}",
    "detail": "/api/traces/{id}/",
    "steps": "/api/traces/{id}/steps/",
    "part": "/api/traces/{id}/parts/{part}/",
    "trace.json": "/api/traces/{id}/trace.json",
    "trace.csv": "/api/traces/{id}/trace.csv",
    "tokens.csv": "/api/traces/{id}/tokens.csv",
    "archive": "/api/traces/{id}/archive.json.gz",
    "offline": "/t/{id}/offline.html",
}


def make_traces(site: Stack) -> dict[str, str]:
    """A full gallery page, and the ids of the two large traces."""
    for seed in range(24):
        sample = site.make_trace(prompt=PROMPT, seed=seed, max_new_tokens=16, probes=[], visibility="public")
    document = site.get(f"/api/traces/{sample['id']}/trace.json").json()
    file = chat(document, IMPORTED_TOKENS, alternatives=0)
    (imported,) = site.request("POST", "/api/imports/", files={"file": file}, timeout=300).json()["traces"]
    text = "".join(page.read_text() for page in sorted(Path("docs").glob("*.md")))[:20_000]
    tokens = site.post("/api/tokenize/", {"prompt": text, "use_chat_template": False}).json()["tokens"]
    ids = [token["token_id"] for token in tokens[: PROBED_TOKENS - 1]]
    probed = site.submit(continuation_token_ids=ids)
    site.wait_until(lambda: site.progress(probed)["status"] not in UNFINISHED, "the probes", 1800, pause=2)
    assert site.progress(probed)["status"] == "done"
    for head in range(VIEWED_HEADS):
        path = f"/api/traces/{probed['id']}/attention/?layer=0&head={head}"
        site.wait_until(lambda path=path: site.get(path).status_code == 200, "a head's matrix")
    return {"import": imported["id"], "probed": probed["id"]}


def fetch(port: int, path: str) -> tuple[int, int]:
    """The status and the size. It asks for no compression, which is the most work for the site."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
    connection.request("GET", path)
    response, size = connection.getresponse(), 0
    while chunk := response.read(2**20):
        size += len(chunk)
    connection.close()
    return response.status, size


def keep_fetching(port: int, path: str, until: float) -> list[tuple[int, int]]:
    answers = [fetch(port, path)]
    while time.time() < until:
        answers.append(fetch(port, path))
    return answers


def gallery_seconds(port: int) -> float:
    time.sleep(0.05)
    started = time.perf_counter()
    status, _ = fetch(port, "/")
    assert status == 200
    return time.perf_counter() - started


def measure(site: Stack, traces: dict[str, str], names: list[str]) -> None:
    idle = statistics.median(gallery_seconds(site.port) for _ in range(40))
    print(f"Idle gallery: {idle * 1000:.0f} ms. Targets: {MOST_MEGABYTES} MB, {MOST_SLOWDOWN}× idle.")
    print(f"{'':22}{'size':>9}{'peak so far':>13}{'gallery: median':>17}{'p95':>7}  statuses")
    with ProcessPoolExecutor(CLIENTS, multiprocessing.get_context("fork")) as clients:
        for name in names:
            for kind, trace_id in traces.items():
                path = ROUTES[name].format(id=trace_id, part="steps" if kind == "import" else "activations")
                until = time.time() + SECONDS
                running = [clients.submit(keep_fetching, site.port, path, until) for _ in range(CLIENTS)]
                times = []
                while not all(client.done() for client in running):
                    times.append(gallery_seconds(site.port))
                answers = [answer for client in running for answer in client.result()]
                peak = max(peak_megabytes(process.pid) for process in site.web_processes())
                median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
                statuses = dict(Counter(status for status, _ in answers))
                print(
                    f"{f'{name}, {kind}':22}{max(size for _, size in answers) / 2**20:6.1f} MB{peak:10.0f} MB"
                    f"{median / idle:16.1f}×{slow / idle:6.1f}×  {statuses}",
                    flush=True,
                )


def run(folder: Path, names: list[str]) -> None:
    site = Stack(folder, HEATMAP_DEFAULT_MODEL=MODEL, HEATMAP_JOB_SECONDS=1800)
    listing = folder / "traces.json"
    if not listing.exists():
        with site:
            listing.write_text(json.dumps(make_traces(site)))
    # Started anew, so that the peaks are those of reading, and not of the import.
    try:
        measure(site.start("--no-worker"), json.loads(listing.read_text()), names)
    finally:
        site.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder, *names = sys.argv[1:] or [temporary]
        run(Path(folder), names or list(ROUTES))


if __name__ == "__main__":
    main()
