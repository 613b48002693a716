"""What the timing benchmarks share."""

import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tests.support.needs import ROOT
from tests.support.stack import UNFINISHED, Stack

PROMPT = "Once upon a time, in a small village by the sea,"
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
PEERS = Path(__file__).parent / "peers"
POLL_SECONDS = 0.04
# Long enough for the last contender's threads to stop spinning.
REST_SECONDS = 0.3


class Peer(NamedTuple):
    run: Callable[[], float]
    pid: int


@contextmanager
def peer_process(script: str, *arguments: object) -> Iterator[Peer | None]:
    """A warm process that does one timed run for each line that it is sent. None if no peer is installed."""
    if not PEERS_PYTHON.exists():
        yield None
        return
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    with subprocess.Popen(
        [PEERS_PYTHON, PEERS / script, *map(str, arguments)], text=True, bufsize=1, **pipes
    ) as process:

        def run() -> float:
            print(file=process.stdin, flush=True)
            return next(
                float(line.split()[1]) for line in process.stdout or () if line.startswith("seconds ")
            )

        run()
        yield Peer(run, process.pid)


def interleaved(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each contender's median seconds, after a round to warm up. Taking turns shares the noise out."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            time.sleep(REST_SECONDS)
            times[name].append(contender())
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def seconds_until_done(site: Stack, route: str, body: dict[str, Any]) -> float:
    """From the HTTP submit until a client that polls finds every trace stored, done and of full length."""
    started = time.perf_counter()
    response = site.post(route, body)
    response.raise_for_status()
    for trace in response.json().get("traces") or [response.json()]:
        seen = 0
        while True:
            progress = site.progress(trace, **({"after": seen - 1} if seen else {}))
            seen += len(progress["steps"])
            if progress["status"] not in UNFINISHED:
                break
            time.sleep(POLL_SECONDS)
        if (progress["status"], seen) != ("done", body["max_new_tokens"]):
            raise RuntimeError(
                f"A trace ended {progress['status']} after {seen} steps, so its time is no use."
            )
    return time.perf_counter() - started


def full_length_seed(site: Stack, body: dict[str, Any], count: int = 1) -> int:
    """The first of `count` seeds in a row whose texts do not end early."""
    run = 0
    for seed in range(1000):
        trace = site.make_trace(**body | {"seed": seed, "probes": []})
        run = run + 1 if len(trace["steps"]) == body["max_new_tokens"] else 0
        if run == count:
            return seed - count + 1
    raise RuntimeError("Every seed ends the text early.")


def peak_megabytes(pid: int) -> float:
    """A process's highest resident memory so far, from Linux."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1024
