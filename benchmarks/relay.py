"""What relaying adds to a call's first chunk, and how the gallery answers under the most open streams."""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import requests

from tests.support.chat_stand_in import ChatStandIn
from tests.support.stack import Stack

BODY = {"model": "lab", "messages": [{"role": "user", "content": "Say hello."}], "stream": True}
WARM_UPS, TARGET_MS = 5, 50
# The defaults: two web processes, each with this many open calls.
PROCESSES, OPEN_CALLS = 2, 16
ISSUE_KEYS = (
    "from django.contrib.auth.models import User; from traces.models import ApiToken; "
    "print(*(ApiToken.objects.issue(User.objects.create_user(name).pk, 'app') for name in ('a', 'b')))"
)


def open_stream(url: str, key: str) -> requests.Response:
    headers = {"Authorization": f"Bearer {key}"}
    return requests.post(f"{url}/chat/completions", json=BODY, headers=headers, stream=True, timeout=60)


def first_chunk_ms(url: str, key: str) -> float:
    started = time.perf_counter()
    with open_stream(url, key) as response:
        response.raise_for_status()
        while not response.raw.readline().startswith(b"data: {"):
            pass
        milliseconds = 1000 * (time.perf_counter() - started)
        if b"[DONE]" not in response.raw.read():
            raise RuntimeError("A stream did not end well, so its time is no use.")
    return milliseconds


def gallery_ms(site: Stack) -> float:
    started = time.perf_counter()
    site.get("/").raise_for_status()
    return 1000 * (time.perf_counter() - started)


def report(label: str, times: list[float]) -> None:
    p95 = statistics.quantiles(times[WARM_UPS:], n=20, method="inclusive")[-1]
    print(f"{label:36}{statistics.median(times[WARM_UPS:]):8.1f}{p95:8.1f}")


def fill(site: Stack, keys: list[str], streams: ExitStack) -> int:
    """Open streams until every web process has all that it allows. Which one gets a request is chance."""
    count = 0
    for attempt in range(5000):
        response = open_stream(f"{site.url}/v1", keys[attempt % len(keys)])
        if response.status_code == 429:
            response.close()
            continue
        streams.enter_context(response).raise_for_status()
        if (count := count + 1) == PROCESSES * OPEN_CALLS:
            break
    with open_stream(f"{site.url}/v1", keys[0]) as further:
        if count < PROCESSES * OPEN_CALLS or further.status_code != 429:
            raise RuntimeError(f"With {count} streams open, a further one got {further.status_code}.")
    return count


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeats", type=int, default=100)
    rounds = range(WARM_UPS + parser.parse_args().repeats)
    with tempfile.TemporaryDirectory() as folder, ChatStandIn() as server, ExitStack() as streams:
        models = Path(folder, "models.toml")
        models.write_text(f'[models.lab]\nurl = "{server.url}"\ndaily_tokens = 100_000_000\n')
        site = Stack(folder, HEATMAP_MODELS_FILE=models, HEATMAP_DEFAULT_MODEL="lab")
        streams.callback(site.close)
        site.start("--no-worker")
        keys = site.run("shell", "--no-imports", "-c", ISSUE_KEYS, check=True).stdout.split()
        pairs = [
            (first_chunk_ms(server.url, "none"), first_chunk_ms(f"{site.url}/v1", keys[0])) for _ in rounds
        ]
        print(f"A server that answers at once, with a daily cap, in ms\n{'':36}{'median':>8}{'95th':>8}")
        report("First chunk, direct", [direct for direct, _ in pairs])
        report("First chunk, relayed", [relayed for _, relayed in pairs])
        report(f"Added by the relay (target {TARGET_MS})", [relayed - direct for direct, relayed in pairs])

        report("Gallery, idle", [gallery_ms(site) for _ in rounds])
        server.faults = ["hang"] * PROCESSES * OPEN_CALLS
        count = fill(site, keys, streams)
        report(f"Gallery, {count} streams open", [gallery_ms(site) for _ in rounds])
        if server.hung_up.is_set():
            raise RuntimeError("A stream was closed before the measurement ended.")


if __name__ == "__main__":
    main()
