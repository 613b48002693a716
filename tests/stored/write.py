"""Add this release's files to the ones that all later releases must read.

    python -m tests.stored.write RELEASE

It writes `RELEASE/`, `RELEASE-supplement/` and `RELEASE-findings/` beside this file. An existing folder is
never written again.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.stored.surface import http_surface, python_surface
from tests.support.stack import Stack, owner_headers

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
FINDING_TABLES = (
    *TABLES,
    *(f"traces.{name}" for name in ("CaseTable", "Study", "StudyCase", "StudyResult", "StudyTrace")),
    *(f"traces.{name}" for name in ("Collection", "CollectionItem")),
)
LIGHT = {"temperature": 0, "max_new_tokens": 2, "probes": [], "min_k": 2, "max_k": 2}
CHAT = {
    "model": "smollm2-135m-instruct",
    "messages": [
        {"role": "user", "content": "The capital of France?"},
        {"role": "assistant", "content": "Paris."},
        {"role": "user", "content": "And of Italy?"},
        {"role": "assistant", "content": "It is"},
    ],
    "stop": ["."],
    "min_p": 0.1,
    "logit_bias": {"198": -100},
    "description": "It carries the question over.",
}
EDITS = [
    {"op": "add", "site": "resid_pre", "layer": 6, "plus": ["Love"], "minus": ["Hate"], "strength": 4},
    {"op": "mean", "site": "head", "layer": 9, "head": 6, "texts": ["One two three"]},
    {"op": "patch", "site": "mlp_out", "layer": 2, "positions": [1], "text": "The dog sat on the"},
    {"op": "zero", "site": "attn_out", "layer": 11, "from_position": 4},
]
STUDY = {
    "title": "Who gets the drink?",
    "cases": [{"to": "Mary", "by": "John"}, {"to": "Tom", "by": "Anna"}],
    "variants": [
        {"name": "clean", "prompt": "When {{to}} and {{by}} met, {{by}} gave a drink to"},
        {"name": "swapped", "prompt": "When {{to}} and {{by}} met, {{to}} gave a drink to"},
    ],
    "labels": {"right": [" {{to}}"], "wrong": [" {{by}}"]},
    "expected": "right",
}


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


def write_findings(folder):
    """Conversations, edits, causes, studies and a collection, with what the API said of each."""
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, Stack(scratch) as site:
        chat = site.make_trace(**LIGHT, **CHAT)
        cat, dog = (site.make_trace(**LIGHT, prompt=f"The {pet} sat on the") for pet in ("cat", "dog"))
        edited = site.make_trace(**LIGHT, prompt="The cat sat on the", edits=EDITS)
        labelled = make_study(site, STUDY)
        generated = make_study(site, {"cases": STUDY["cases"], "variants": [LIGHT | {"prompt": "{{to}} is"}]})
        site.wait_for(site.post(f"{labelled}rows/0/0/trace/", {}).json())
        links = (
            f"{chat['url']}?token=3",
            f"/compare/?a={cat['id']}&b={edited['id']}",
            site.get(labelled).json()["url"],
        )
        items = [{"url": link, "caption": "See **this**."} for link in links]
        collection = site.post(
            "/api/collections/", {"title": "A story", "items": items, "share_unlisted": True}
        ).json()
        invitation = site.post(
            f"/api/collections/{collection['id']}/invitation/",
            {"instructions": "Change the animal.", "exercise": {"prompt": "The cow sat"}},
            headers=owner_headers(collection),
        ).json()
        exercise = f"/api/exercises/{invitation['key']}/"
        site.wait_for(site.post(exercise, LIGHT | {"prompt": "The hen sat"}).json())
        paths = [
            *(
                f"/api/traces/{trace['id']}/{tail}"
                for trace in (chat, edited)
                for tail in ("parts/info/", "steps/", "influence/?step=0&by=word")
            ),
            f"/api/patching/?a={cat['id']}&b={dog['id']}&step=0&site=resid_pre",
            *(study + tail for study in (labelled, generated) for tail in ("", "rows/")),
            f"{labelled}attribution/?variant=0",
            f"{labelled}patching/?clean=0&corrupted=1&site=mlp_out",
            f"/api/collections/{collection['id']}/",
            exercise,
        ]
        answers = {path: without_passing_state(wait_for_answer(site, path).json()) for path in paths}
        for name, trace in {"chat": chat, "edited": edited}.items():
            archive = site.get(f"/api/traces/{trace['id']}/archive.json.gz").content
            (folder / f"{name}-archive.json.gz").write_bytes(archive)
        rows = site.run("dumpdata", *FINDING_TABLES, "--format=jsonl", check=True)
    (folder / "findings.jsonl").write_text(rows.stdout)
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")


def make_study(site, study):
    """Its address in the API, once it is done."""
    path = f"/api/studies/{site.post('/api/studies/', study).json()['id']}/"
    site.wait_until(lambda: site.get(path).json()["status"] == "done", path, pause=0.5)
    return path


def without_passing_state(answer):
    """Also without `created_at`, which a dump keeps only to the millisecond."""
    return {name: value for name, value in answer.items() if name not in ("worker_available", "created_at")}


def wait_for_answer(site, path):
    site.wait_until(lambda: site.get(path).status_code == 200, path, pause=0.5)
    return site.get(path)


if __name__ == "__main__":
    for suffix, writer in {"": write, "-supplement": write_supplement, "-findings": write_findings}.items():
        if not (folder := Path(__file__).parent / (sys.argv[1] + suffix)).exists():
            writer(folder)
