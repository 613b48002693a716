"""Add this release's files to the ones that all later releases must read.

    python -m tests.stored.write RELEASE

It writes `RELEASE/` and `RELEASE-supplement/` beside this file. An existing folder is never written again.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.stored.surface import http_surface, python_surface
from tests.support.stack import Stack

REQUEST = {
    "prompt": "The cat sat on the",
    "temperature": 0,
    "max_new_tokens": 3,
    "layers": [0, 11],
    "max_k": 8,
}
QUESTIONS = ("attention/?layer=4&head=11", "trajectories/?positions=1,4", "attribution/?step=0")
MANAGE_KEY_FILE = "manage-key.txt"
ABLATE = [{"layer": 9, "head": 6, "from_position": 2}, {"layer": 3, "mlp": True}]
# These vary every optional part of a question, since each goes into the key of its kept answer.
ABLATED_QUESTIONS = (
    *QUESTIONS,
    "trajectories/?positions=4,1&normalize=true",
    "attribution/?token=3&versus_token_id=3290",
)
TABLES = ("traces.TraceRow", "traces.Part", "traces.Answer")


def write(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, Stack(scratch) as site:
        trace = site.make_trace(**REQUEST, title="The cat", visibility="public")
        path = f"/api/traces/{trace['id']}/"
        for question in QUESTIONS:
            wait_for_answer(site, path + question)
        branch = {
            "step": 1,
            "text": " 😊",
            "probes": [],
            "ablate": [{"layer": 9, "head": 6}],
            "max_new_tokens": 4,
        }
        site.wait_for(site.post(f"{path}branch/", branch | {"title": "A branch"}).json())
        files = {
            name: site.get(path + name).content for name in ("trace.json", "trace.csv", "archive.json.gz")
        }
        site.request("POST", "/api/imports/", files={"file": files["trace.csv"]}, data={"title": "An import"})
        rows = site.run("dumpdata", *TABLES, "--format=jsonl", check=True)
    for name, content in (files | {"rows.jsonl": rows.stdout.encode()}).items():
        (folder / name).write_bytes(content)
    (folder / MANAGE_KEY_FILE).write_text(trace["manage_key"])


def write_supplement(folder):
    """An ablated trace with every kind of kept answer, and the public surface."""
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, Stack(scratch) as site:
        request = REQUEST | {"max_new_tokens": 1, "layers": [11], "probes": [], "continuation": " floor"}
        intact = site.make_trace(**request, title="Intact")
        ablated = site.make_trace(**request, title="Ablated", ablate=ABLATE)
        path = f"/api/traces/{ablated['id']}/"
        answers = {question: wait_for_answer(site, path + question).json() for question in ABLATED_QUESTIONS}
        wait_for_answer(site, f"{path}sidecars/0.npz")
        wait_for_answer(site, f"/api/compare/activations.json?a={intact['id']}&b={ablated['id']}")
        archive = site.get(f"{path}archive.json.gz").content
        surface = {"python": python_surface(), "http": http_surface(site.get("/api/schema/").json())}
        rows = site.run("dumpdata", *TABLES, "--format=jsonl", check=True)
    (folder / "ablated-rows.jsonl").write_text(rows.stdout)
    (folder / "ablated-archive.json.gz").write_bytes(archive)
    (folder / "ablated-answers.json").write_text(json.dumps(answers) + "\n")
    (folder / "surface.json").write_text(json.dumps(surface, indent=1) + "\n")


def wait_for_answer(site, path):
    site.wait_until(lambda: site.get(path).status_code == 200, path, pause=0.5)
    return site.get(path)


if __name__ == "__main__":
    for suffix, writer in {"": write, "-supplement": write_supplement}.items():
        if not (folder := Path(__file__).parent / (sys.argv[1] + suffix)).exists():
            writer(folder)
