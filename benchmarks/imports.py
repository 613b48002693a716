"""How long an import takes over HTTP, and how much memory, from small files up to the limit."""

import gzip
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from inference.format.readers import read_file
from inference.format.readers.limits import MAX_TOKENS
from inference.format.table import csv_chunks
from tests.support.stack import Stack

MEGABYTES = (5, 10, 25, 49)
REPEATS = 3
TARGET = "10 MB within 2 s, and straight lines"
MEASURE_MEMORY = """
import re, sys
from pathlib import Path
from inference.format.readers import read_file

def megabytes(name):
    return int(re.search(name + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

before = megabytes("VmRSS")
read_file(Path(sys.argv[1]).read_bytes())
print(megabytes("VmHWM") - before)
"""

Document = dict[str, Any]


def repeated_steps(document: Document, count: int) -> list[Document]:
    return [step | {"step": number} for number, step in enumerate(islice(cycle(document["steps"]), count))]


def trace_json(document: Document, count: int) -> bytes:
    steps = repeated_steps(document, count)
    text = document["metadata"]["prompt"] + "".join(step["selected"]["token"] for step in steps)
    metadata = document["metadata"] | {"generated_text": text}
    return json.dumps(document | {"metadata": metadata, "steps": steps}, separators=(",", ":")).encode()


def trace_csv(document: Document, count: int) -> bytes:
    plain = [{name: step[name] for name in ("selected", "raw", "processed")} for step in document["steps"]]
    content = trace_json(document | {"steps": plain}, count)
    return b"".join(csv_chunks(read_file(content, len(content)).traces[0].trace))


def entries(document: Document, count: int, alternatives: int) -> list[Document]:
    def entry(token: str, logprob: float) -> Document:
        return {"token": token, "logprob": logprob, "bytes": list(token.encode())}

    return [
        entry(step["selected"]["token"], step["raw"]["selected_logprob"])
        | {
            "top_logprobs": [
                entry(c["token"], c["logprob"]) for c in step["raw"]["candidates"][:alternatives]
            ]
        }
        for step in islice(cycle(document["steps"]), count)
    ]


def chat(document: Document, count: int, alternatives: int = 20) -> bytes:
    content = entries(document, count, alternatives)
    message = {"content": "".join(entry["token"] for entry in content)}
    return json.dumps({"choices": [{"message": message, "logprobs": {"content": content}}]}).encode()


def stream(document: Document, count: int) -> bytes:
    choices = (
        {"delta": {"content": e["token"]}, "logprobs": {"content": [e]}} for e in entries(document, count, 5)
    )
    return "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices).encode()


FORMATS = {
    "trace JSON, all probes": trace_json,
    "trace CSV": trace_csv,
    "chat, top 20": chat,
    "chat, no alternatives": partial(chat, alternatives=0),
    "stream, top 5": stream,
}


def of_size(build: Callable[[Document, int], bytes], document: Document, megabytes: int) -> bytes:
    """Or smaller, where the limit on tokens comes first."""
    sample = len(document["steps"])
    return build(document, min(MAX_TOKENS, int(megabytes * 10**6 * sample / len(build(document, sample)))))


def seconds(site: Stack, content: bytes, status: int = 201) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        response = site.request("POST", "/api/imports/", files={"file": content}, timeout=300)
        times.append(time.perf_counter() - started)
        assert response.status_code == status, response.text
    return statistics.median(times)


def reading_memory(content: bytes, file: Path) -> float:
    """In a process of its own, since a peak cannot be measured twice in one."""
    file.write_bytes(content)
    return float(subprocess.check_output([sys.executable, "-c", MEASURE_MEMORY, file]))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as site:
        trace = site.make_trace(prompt="The cat sat on the", seed=7, max_new_tokens=32)
        document = site.get(f"/api/traces/{trace['id']}/trace.json").json()
        print(f"Imports, from the upload until stored: median of {REPEATS} (target: {TARGET})")
        print(f"{'file':24}{'MB':>6}{'seconds':>9}{'s per 10 MB':>13}{'MB to read':>12}")
        for label, build in FORMATS.items():
            for megabytes in MEGABYTES:
                content = of_size(build, document, megabytes)
                size, spent = len(content) / 10**6, seconds(site, content)
                memory = reading_memory(content, Path(folder) / "import")
                print(f"{label:24}{size:6.1f}{spent:9.2f}{10 * spent / size:13.2f}{memory:12.0f}", flush=True)
        row = {"id": 1, "text": "The cat sat on the mat.", "tags": ["a", "b"], "error": None}
        refused = {
            "no logprobs anywhere": json.dumps({"rows": [row] * 600_000}).encode(),
            "nested too deep": b"[" * 49 * 10**6,
            "unpacks to 500 MB": gzip.compress(bytes(5 * 10**8), 1),
        }
        for label, content in refused.items():
            print(f"{label:24}{len(content) / 10**6:6.1f}{seconds(site, content, 400):9.2f}  refused")


if __name__ == "__main__":
    main()
