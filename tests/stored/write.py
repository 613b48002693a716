"""Add this release's files to the ones that all later releases must read.

    python -m tests.stored.write RELEASE

It writes a folder beside this file for each of `WRITERS`. An existing folder is never written again.
"""

import json
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tests.stored.surface import http_surface, python_surface
from tests.support.chat_stand_in import ChatStandIn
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
ACCOUNT_TABLES = (*FINDING_TABLES, "traces.StoredSummary", "traces.AddedModel")
NEW_ACCOUNT = """
from django.contrib.auth.models import User
from traces.models import ApiToken
print(ApiToken.objects.issue(User.objects.create_user("ann").pk, "app"))
"""
MOOD = {
    "type": "object",
    "properties": {"mood": {"enum": ["glad", "sad"]}},
    "required": ["mood"],
    "additionalProperties": False,
}
UNDER_SCHEMA = {"response_format": {"type": "json_schema", "json_schema": {"name": "mood", "schema": MOOD}}}
TOOL_CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Rome"}'}}
NEURON = "layer=5&index=7"
GRADED_STUDY = {
    "title": "What comes next?",
    "cases": [{"numbers": "1, 2, 3,", "next": "4"}, {"numbers": "2, 3, 5, 7,", "next": "11"}],
    "variants": [LIGHT | {"prompt": "{{numbers}}"}],
    "expected": "{{next}}",
    "answer": "number",
}


class AccountSite(Stack):
    """Its requests are those of one account, once `open_account` has been called."""

    token = None

    def open_account(self):
        self.token = self.run("shell", "--no-imports", "-c", NEW_ACCOUNT, check=True).stdout.split()[-1]

    def request(self, method, path, headers=None, **options):
        signed = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return super().request(method, path, headers=signed | (headers or {}), **options)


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


def write_account(folder):
    """An account's calls, schemas, neurons and studies: its rows, its ZIP file, and what the API said."""
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, ChatStandIn() as server, AccountSite(scratch) as site:
        add_served_model(site, server)
        site.open_account()
        paths = [*record_calls(site, server), *make_explained_traces(site), *make_explained_studies(site)]
        paths.append(make_lesson(site))
        answers = {path: without_passing_state(wait_for_answer(site, path).json()) for path in paths}
        account = site.get("/account/traces.zip")
        account.raise_for_status()
        rows = site.run("dumpdata", *ACCOUNT_TABLES, "--format=jsonl", check=True)
    (folder / "account.jsonl").write_text(rows.stdout)
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
    (folder / "traces.zip").write_bytes(account.content)


def record_calls(site, server):
    """Like the next two, it returns the addresses in the API of what it made."""

    def call(text, **fields):
        body = {"model": "lab", "messages": [{"role": "user", "content": text}], **fields}
        link = site.post("/v1/chat/completions", body).headers["X-Heatmap-Trace"]
        return f"/api/traces/{link.split('/')[-2]}/"

    server.reply = '{"mood":"sad"}'
    scored = call("A call", **UNDER_SCHEMA)
    outcomes = f"{scored}outcomes/?samples=3&answer=json:mood"
    server.reply = '{"mood":"glad"}'
    site.post(outcomes).raise_for_status()
    wait_for_answer(site, outcomes)
    server.faults = [500]
    failed = call("A failed call")
    server.reply, server.refuses = "Hello there", lambda body: 400 if body.get("logprobs") else None
    unscored = call("A call with no numbers")
    server.reply, server.calls, server.finish = "", [TOOL_CALL], "tool_calls"
    tool = call("A tool call", tools=[{"type": "function", "function": {"name": "weather"}}])
    stored = [
        trace + tail for trace in (scored, failed, unscored, tool) for tail in ("parts/info/", "steps/")
    ]
    return [*stored, outcomes, f"{scored}fields/", f"{tool}fields/"]


def make_explained_traces(site):
    mood = LIGHT | UNDER_SCHEMA | {"max_new_tokens": 17}
    switched_off = [{"op": "zero", "site": "neuron", "layer": 5, "index": 7}]
    asked = [
        (
            site.make_trace(**mood, prompt="It rained. My mood:", title="A schema"),
            ("parts/candidates/", "fields/", "options/?path=mood"),
        ),
        (
            site.make_trace(**LIGHT, prompt="The cat sat on the", edits=switched_off, title="A neuron edit"),
            (f"neuron/?{NEURON}", "attribution/neurons/?step=0", "parts/lens/?start=1&end=2"),
        ),
        (
            site.make_trace(
                **LIGHT, prompt="Ann is in Rome.\n\nTom is in Oslo.\n\nAnn is in", title="Sources"
            ),
            ("sources/", "outcomes/?samples=4&steps=0,1"),
        ),
    ]
    return [
        *(
            f"/api/traces/{trace['id']}/{tail}"
            for trace, tails in asked
            for tail in ("parts/info/", "steps/", *tails)
        ),
        *pair_questions(site),
    ]


def make_explained_studies(site):
    graded, labelled = make_study(site, GRADED_STUDY), make_study(site, STUDY)
    return [graded, f"{graded}rows/", labelled, f"{labelled}rows/", *study_questions(labelled)]


def make_lesson(site):
    """A collection with a paragraph and a named student's trace."""
    made = site.post("/api/collections/", {"title": "A lesson", "visibility": "unlisted"}).json()
    path = f"/api/collections/{made['id']}/"
    site.post(f"{path}items/", {"caption": "A **paragraph**."}).raise_for_status()
    key = site.post(f"{path}invitation/", {"instructions": "Change the animal."}).json()["key"]
    work = LIGHT | {"prompt": "The hen sat", "student_name": "Student 1"}
    site.wait_for(site.post(f"/api/exercises/{key}/", work).json())
    return path


def write_jobs(folder):
    """Waiting jobs of every kind, and the addresses at which their results are to appear."""
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, ChatStandIn() as server:
        with Stack(scratch, HEATMAP_DRAIN_SECONDS=1) as site, ThreadPoolExecutor() as threads:
            add_served_model(site, server)
            made = f"/api/traces/{site.make_trace(**LIGHT, prompt='The cat sat on the')['id']}/"
            paths = [
                f"{made}outcomes/?samples=2",
                f"{made}sources/?by=word",
                f"{made}neuron/?{NEURON}",
                *pair_questions(site),
                *study_questions(make_study(site, STUDY)),
                half_sampled_outcomes(site, server),
            ]
            site.stop()
            site.start("--no-worker")
            site.submit(**LIGHT, prompt="The cat sat on the", title="Waiting")
            site.post("/api/studies/", GRADED_STUDY).raise_for_status()
            assert {site.get(path).status_code for path in paths} == {202}
            # Its job lasts only as long as its request, so the site is killed during that.
            synchronous = {"prompt": "The cat sat on the", "model": "gpt2", "max_new_tokens": 1, "top_k": 2}
            threads.submit(site.post, "/v1/traces", synchronous)
            site.wait_until(lambda: "synchronous_trace" in waiting_kinds(site), "a synchronous job")
            site.close()
        rows = site.run("dumpdata", *ACCOUNT_TABLES, "traces.Job", "--format=jsonl", check=True)
    (folder / "jobs.jsonl").write_text(rows.stdout)
    (folder / "paths.json").write_text(json.dumps(paths, indent=1) + "\n")


def half_sampled_outcomes(site, server):
    """Two of the four samples are paid for, and the server hangs in the third."""
    path = f"/api/traces/{site.make_trace(model='lab', prompt='Hi')['id']}/outcomes/?samples=4"
    # Samples that come more quickly are not each stored.
    server.refuses = lambda body: time.sleep(0.5)
    server.faults = [None, None, "hang"]
    site.post(path).raise_for_status()
    site.wait_until(server.hanging.is_set, "the third sample")
    return path


def waiting_kinds(site):
    with closing(sqlite3.connect(site.data_dir / "heatmap.sqlite3")) as database:
        return [kind for (kind,) in database.execute("SELECT kind FROM traces_job")]


def add_served_model(site, server):
    site.run("models", "add", server.url, "--name", "org/chat:8b", "--alias", "lab", check=True)


def pair_questions(site):
    a, b = (
        site.make_trace(**LIGHT, prompt=f"The {noun} on the cabinet", title=noun) for noun in ("keys", "key")
    )
    pair = f"a={a['id']}&b={b['id']}"
    return [
        f"/api/circuit/?{pair}&step=0&size=3",
        f"/api/patching/?{pair}&step=0&site=head&to=1.0,1.5&input=q",
        f"/api/compare/divergence/?{pair}",
    ]


def study_questions(study):
    tails = (
        f"neuron/?{NEURON}",
        "divergence/?a=0&b=1",
        "patching/?clean=0&corrupted=1&site=head&to=1.0&input=v",
    )
    return [study + tail for tail in tails]


def make_study(site, study):
    """Its address in the API, once it is done."""
    path = f"/api/studies/{site.post('/api/studies/', study).json()['id']}/"
    site.wait_until(lambda: site.get(path).json()["status"] == "done", path, pause=0.5)
    return path


def without_passing_state(answer):
    """Also without `created_at`, which a dump keeps only to the millisecond."""
    if isinstance(answer, list):
        return answer
    return {name: value for name, value in answer.items() if name not in ("worker_available", "created_at")}


def wait_for_answer(site, path):
    site.wait_until(lambda: site.get(path).status_code != 202, path, pause=0.5)
    answer = site.get(path)
    assert answer.status_code == 200, f"{path}: {answer.text}"
    return answer


WRITERS = {
    "": write,
    "-supplement": write_supplement,
    "-findings": write_findings,
    "-account": write_account,
    "-jobs": write_jobs,
}

if __name__ == "__main__":
    for suffix, writer in WRITERS.items():
        if not (folder := Path(__file__).parent / (sys.argv[1] + suffix)).exists():
            writer(folder)
