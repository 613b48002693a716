"""Many clients while the worker generates, and the worker's memory over many traces."""

import http.client
import json
import random
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from benchmarks.watching import LONGEST_PAUSE, Pace
from tests.support.stack import UNFINISHED, Stack

PROMPTS = ("The cat sat on the", "Once upon a time", "The capital of France is", "def fibonacci(n):")
# One client in four browses, and the others watch a trace being made.
BROWSER_EVERY = 4
READING_SECONDS = (2, 6)


@dataclass
class Crowd:
    site: Stack
    stored: list[str]
    live: str = ""
    generated: int = 0
    over: threading.Event = field(default_factory=threading.Event)
    latencies: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)

    def keep_worker_busy(self) -> None:
        following = self.site.submit(prompt=PROMPTS[0], max_new_tokens=128)
        while not self.over.is_set():
            current, following = (
                following,
                self.site.submit(prompt=random.choice(PROMPTS), max_new_tokens=128),
            )
            self.live = current["id"]
            while self.site.progress(current, after=128)["status"] in UNFINISHED:
                time.sleep(0.2)
            self.generated += 1

    def watch(self, chance: random.Random) -> None:
        """Follow whichever trace is being made, at the pace of static/js/pages/trace/watch.js."""
        trace, pace, pause = "", Pace(), chance.uniform(0, LONGEST_PAUSE)
        while not self.over.wait(pause):
            asked = time.monotonic()
            if trace != self.live:
                trace, pace = self.live, Pace()
            if body := self.fetch("watching", f"/api/traces/{trace}/steps/{pace.query}"):
                pause = pace.pause_after(json.loads(body), asked)

    def browse(self, chance: random.Random) -> None:
        while not self.over.wait(chance.uniform(*READING_SECONDS)):
            trace = chance.choice(self.stored)
            paths = ("/", "/?q=cat", f"/t/{trace}/", f"/api/traces/{trace}/parts/lens/")
            self.fetch("browsing", chance.choice(paths))

    def fetch(self, activity: str, path: str) -> bytes | None:
        """The standard library's client takes least from the cores that it shares with the site."""
        connection = http.client.HTTPConnection("127.0.0.1", self.site.port, timeout=30)
        started = time.perf_counter()
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            body, fault = response.read(), None if response.status == 200 else f"HTTP {response.status}"
        except (OSError, http.client.HTTPException) as error:
            body, fault = b"", type(error).__name__
        finally:
            connection.close()
        self.latencies[activity].append((time.perf_counter() - started) * 1000)
        if fault:
            self.errors.append(fault)
        return None if fault else body


def measure_crowd(site: Stack, clients: int = 200, seconds: float = 30) -> None:
    stored = [site.make_trace(prompt=p, max_new_tokens=32, visibility="public")["id"] for p in PROMPTS * 6]
    crowd = Crowd(site, stored, live=stored[0])
    with ThreadPoolExecutor(clients + 1) as threads:
        running = [threads.submit(crowd.keep_worker_busy)]
        for number in range(clients):
            behaviour = crowd.watch if number % BROWSER_EVERY else crowd.browse
            running.append(threads.submit(behaviour, random.Random(number)))
        time.sleep(seconds)
        crowd.over.set()
    for thread in running:
        thread.result()

    everything = [latency for latencies in crowd.latencies.values() for latency in latencies]
    print(f"{clients} clients for {seconds:g} s, watching at the pace of the trace page or browsing")
    print(f"  errors: {len(crowd.errors)} {sorted(set(crowd.errors)) or ''}")
    print(f"  traces of 128 tokens made meanwhile: {crowd.generated}")
    for name, latencies in {**crowd.latencies, "all": everything}.items():
        median, p95 = statistics.median(latencies), statistics.quantiles(latencies, n=20)[-1]
        print(f"  {name}: {len(latencies)} requests, median {median:.0f} ms, 95th percentile {p95:.0f} ms")


def measure_memory(site: Stack, traces: int = 500) -> None:
    worker, chance, sizes = site.child("worker"), random.Random(0), []
    for _ in range(traces):
        # Lengths vary, since caches that are keyed by shape are the likeliest thing to grow.
        prompt = " ".join(chance.choices(PROMPTS, k=chance.randint(1, 6)))
        site.make_trace(prompt=prompt, max_new_tokens=chance.randint(1, 4))
        sizes.append(worker.memory_info().rss / 2**20)
    fifth = traces // 5
    medians = [statistics.median(sizes[start : start + fifth]) for start in range(0, 5 * fifth, fifth)]
    print(f"Worker memory over {traces} distilgpt2 traces with all probes, as the median of each {fifth}")
    print(f"  {', '.join(f'{size:.0f}' for size in medians)} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as site:
        measure_crowd(site)
    with tempfile.TemporaryDirectory() as folder, Stack(folder, HEATMAP_DEFAULT_MODEL="distilgpt2") as site:
        measure_memory(site)


if __name__ == "__main__":
    main()
