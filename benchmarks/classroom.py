"""A class that presses Run at once, and the memory of a batch of long traces."""

import http.client
import json
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import urlencode

import psutil

from benchmarks.harness import PROMPT, peak_megabytes
from benchmarks.watching import Pace
from tests.support.stack import UNFINISHED, Stack

VISITORS, TOKENS, ROUNDS, ALONE_PER_ROUND = 40, 32, 3, 5
# With the seeds from this one on, no visitor's text ends early.
SEED = 0
LONG_MODEL, LONG_PROMPT_TOKENS, SAMPLES = "smollm2-135m-instruct", 1980, 16


class Visitor:
    """A browser that has the form open. The standard library's client takes least from the site's cores."""

    def __init__(self, site: Stack, number: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=120)
        self.cookies: dict[str, str] = {}
        self.polls, self.last_answer = 0, 0.0
        (token,) = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', self.fetch("/new/").decode())[:1]
        # The prompts differ, so that no two share the pass that reads them.
        asked = {"prompt": f"{number}. {PROMPT}", "max_new_tokens": TOKENS, "seed": SEED + number}
        self.form: dict[str, object] = {**asked, "csrfmiddlewaretoken": token}

    def fetch(self, path: str, form: dict[str, object] | None = None) -> bytes:
        """The body, or for a redirect its address."""
        headers = {
            "Cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items()),
            "Accept-Encoding": "gzip" if "/parts/" in path else "identity",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        # gunicorn closes a connection after two idle seconds. A browser retries if it meets that moment.
        if time.monotonic() - self.last_answer > 1.5:
            self.connection.close()
        self.connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
        response = self.connection.getresponse()
        body, self.last_answer = response.read(), time.monotonic()
        if response.status >= 400:
            raise RuntimeError(f"{path} answered {response.status}.")
        for cookie in response.headers.get_all("Set-Cookie", []):
            name, _, value = cookie.partition(";")[0].partition("=")
            self.cookies[name] = value
        return response.getheader("Location", "").encode() or body

    def run_and_watch(self) -> None:
        """Every request that the page makes, but for its static files."""
        page, pace = self.fetch("/new/", self.form).decode(), Pace()
        api, seen = page.replace("/t/", "/api/traces/"), set()
        if b'"info":null' not in self.fetch(page).replace(b" ", b""):
            seen.add("info")
        while True:
            asked = time.monotonic()
            progress = json.loads(self.fetch(f"{api}steps/{pace.query}"))
            self.polls += 1
            pause, new = pace.pause_after(progress, asked), set(progress["parts"]) - seen
            seen |= new
            has_ended = progress["status"] not in UNFINISHED
            if has_ended or "info" in new:
                self.fetch(page)
            if "candidates" in new:
                self.fetch(f"{api}parts/candidates/")
            if has_ended:
                break
            time.sleep(pause)
        if (progress["status"], pace.steps, "lens" in seen) != ("done", TOKENS, True):
            raise RuntimeError(f"A trace ended {progress['status']} after {pace.steps} steps.")


def seconds_until_stored(site: Stack, visitors: list[Visitor]) -> float:
    """By the worker's log, since a watcher hears of the end only at its next poll."""
    before, started = len(site.events("job ended")), time.time()
    with ThreadPoolExecutor(len(visitors)) as threads:
        list(threads.map(Visitor.run_and_watch, visitors))
    site.wait_until(lambda: len(site.events("job ended")) == before + len(visitors), "the log's last line")
    return datetime.fromisoformat(site.events("job ended")[-1]["time"]).timestamp() - started


def processor_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure_class(site: Stack) -> None:
    sides = [site.web_processes(), [site.child("worker")]]
    seconds_until_stored(site, [Visitor(site, number) for number in range(4)])
    print(f"{VISITORS} visitors' {TOKENS}-token traces at once, on GPT-2 with all probes, each one watched")
    ratios = []
    for _ in range(ROUNDS):
        alone = statistics.median(
            seconds_until_stored(site, [Visitor(site, number)]) for number in range(ALONE_PER_ROUND)
        )
        visitors = [Visitor(site, number) for number in range(VISITORS)]
        before = list(map(processor_seconds, sides))
        together = seconds_until_stored(site, visitors)
        web, worker = (processor_seconds(side) - spent for side, spent in zip(sides, before, strict=True))
        ratios.append(together / (VISITORS * alone))
        print(
            f"  {ratios[-1]:.2f} = {together:.1f} s ÷ ({VISITORS} × {alone:.2f} s); processor time: web "
            f"{web:.1f} s with {sum(visitor.polls for visitor in visitors)} polls, worker {worker:.1f} s"
        )
    print(f"  median: {statistics.median(ratios):.2f}")


def measure_long_batch(site: Stack) -> None:
    body = {"prompt": " the" * LONG_PROMPT_TOKENS, "use_chat_template": False, "max_new_tokens": 16}
    worker = site.child("worker").pid
    site.make_trace(**body)
    one = peak_megabytes(worker)
    for trace in site.post("/api/batches/", body | {"samples": SAMPLES}).json()["traces"]:
        if (ended := site.wait_for(trace))["status"] != "done":
            raise RuntimeError(f"A sample ended {ended['status']}: {ended['error']}")
    batch = peak_megabytes(worker)
    print(f"The worker's peak memory: {SAMPLES} samples of a {LONG_PROMPT_TOKENS}-token prompt ÷ one trace")
    print(f"  {batch / one:.2f} = {batch:.0f} MB ÷ {one:.0f} MB, on {LONG_MODEL} with all probes")


def main() -> None:
    parts = {"class": ("gpt2", measure_class), "memory": (LONG_MODEL, measure_long_batch)}
    for name in sys.argv[1:] or parts:
        alias, measure = parts[name]
        with tempfile.TemporaryDirectory() as folder, Stack(folder, HEATMAP_DEFAULT_MODEL=alias) as site:
            measure(site)


if __name__ == "__main__":
    main()
