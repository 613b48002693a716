"""The costliest requests that are known, against a site whose processes are killed if they pass a memory cap.

Each must be refused within a second, or stay within the bounds below, and a visitor's short trace must
finish meanwhile. It exits with status 1 if one does not. `python -m benchmarks.costs WORD ...` runs only the
cases whose names hold one of the words. The cases are in `costly_requests.py` and `costly_studies.py`.
"""

import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests

from benchmarks import costly_requests, costly_studies
from benchmarks.costly_case import Call, Case
from benchmarks.harness import PROMPT, peak_megabytes
from tests.support.stack import UNFINISHED, Stack

MODEL = "pythia-70m"
MB = 2**20
REFUSAL_SECONDS, WEB_SECONDS, ANSWER_MB, WEB_MB = 1, 2, 20, 500
VISITOR_SECONDS = 5
# For the web's processes and for the worker, whose model and libraries take about 1,100 MB.
WEB_CAP_MB, WORKER_CAP_MB = 1000, 2500
CASES = [*costly_requests.CASES, *costly_studies.CASES]


@dataclass(frozen=True)
class Measured:
    """`seconds` is the web's processor time, and `added_mb` how far its memory rose to its peak, `web_mb`."""

    status: int
    seconds: float
    answer_mb: float
    added_mb: float
    web_mb: float
    worker_mb: float
    visitor_seconds: float
    is_streamed: bool

    def misses(self, call: Call) -> list[str]:
        most_seconds = REFUSAL_SECONDS if self.status >= 400 else WEB_SECONDS
        missed = {
            f"status {call.status}": self.status != call.status,
            "time": self.seconds > most_seconds,
            "answer": self.answer_mb > ANSWER_MB and not (call.is_download and self.is_streamed),
            "memory": self.web_mb > WEB_MB,
            "visitor": self.visitor_seconds > VISITOR_SECONDS,
        }
        return [name for name, is_missed in missed.items() if is_missed]


@contextmanager
def memory_cap(site: Stack) -> Iterator[list[str]]:
    """Kill a process of the site that passes its cap, and list which. torch maps too much for an rlimit."""
    killed: list[str] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            for process in site.serve.children(recursive=True):
                with suppress(psutil.Error):
                    name = "worker" if "worker" in process.cmdline() else "web"
                    if process.memory_info().rss > (WORKER_CAP_MB if name == "worker" else WEB_CAP_MB) * MB:
                        process.kill()
                        killed.append(name)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield killed
    finally:
        done.set()
        watcher.join()


def processor_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def visitor_seconds(site: Stack) -> float:
    """Another browser's short trace, from its submission until it is done."""
    started = time.perf_counter()
    headers = {"Sec-Fetch-Site": "same-origin", "Cookie": f"heatmap_browser={'v' * 32}"}
    body = {"prompt": PROMPT, "max_new_tokens": 8, "probes": []}
    trace = site.post("/api/traces/", body, headers=headers).json()
    while (status := site.progress(trace, after=100)["status"]) in UNFINISHED:
        if time.perf_counter() - started > 4 * VISITOR_SECONDS:
            break
        time.sleep(0.25)
    return time.perf_counter() - started if status == "done" else float("inf")


def measure(site: Stack, call: Call) -> Measured:
    """The visitor comes while the request runs or, if it queues a job, once that has begun."""
    web, worker = site.web_processes(), site.child("worker")
    for process in (*web, worker):
        # This starts Linux's record of the peak anew.
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    resident_mb = max(peak_megabytes(process.pid) for process in web)
    with ThreadPoolExecutor(1) as visitors:
        before = processor_seconds(web)
        visit = None if call.status == 202 else visitors.submit(visitor_seconds, site)
        response = site.request(call.method, call.path, timeout=120, **call.options)
        seconds = processor_seconds(web) - before
        if visit is None:
            time.sleep(1)
            visit = visitors.submit(visitor_seconds, site)
        waited = visit.result()
    peaks = max(peak_megabytes(process.pid) for process in web), peak_megabytes(worker.pid)
    if response.status_code == 202:
        delete_what_it_made(site, call, response)
    elif response.status_code != call.status:
        print(f"  {response.text[:300]}")
    return Measured(
        response.status_code,
        seconds,
        len(response.content) / MB,
        peaks[0] - resident_mb,
        *peaks,
        waited,
        "Content-Length" not in response.headers,
    )


def delete_what_it_made(site: Stack, call: Call, response: requests.Response) -> None:
    """So that its job does not run on into the next case."""
    answer = response.json()
    for made in answer.get("traces") or [answer]:
        if "manage_key" in made:
            kind = "studies" if call.path.startswith("/api/studies/") else "traces"
            site.request("DELETE", f"/api/{kind}/{made['id']}/", headers={"X-Manage-Key": made["manage_key"]})


def run(site: Stack, cases: list[Case]) -> list[str]:
    """The names of the calls that missed a bound."""
    missed = []
    print(f"{'':58}status  web s  answer MB  added MB  web MB  worker MB  visitor s")
    for call in (call for case in cases for call in case(site)):
        found = measure(site, call)
        misses = found.misses(call)
        missed += [call.name] if misses else []
        print(
            f"{call.name:58}{found.status:6}{found.seconds:7.2f}{found.answer_mb:11.1f}{found.added_mb:10.0f}"
            f"{found.web_mb:8.0f}{found.worker_mb:11.0f}{found.visitor_seconds:11.1f}",
            f" MISSED: {', '.join(misses)}" if misses else "",
            flush=True,
        )
    return missed


def main() -> None:
    cases = [case for case in CASES if any(word in case.__name__ for word in sys.argv[1:] or [""])]
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(folder, HEATMAP_DEFAULT_MODEL=MODEL, HEATMAP_WEB_PROCESSES=1) as site,
        memory_cap(site) as killed,
    ):
        visitor_seconds(site)
        try:
            missed = run(site, cases)
        finally:
            for name in killed:
                print(f"The {name} passed its memory cap, and was killed.")
    if missed or killed:
        sys.exit(f"Bounds were missed by: {'; '.join(missed + killed)}.")


if __name__ == "__main__":
    main()
