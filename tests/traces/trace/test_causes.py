"""Influence, patching and edits, through the API and the worker."""

import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from msgspec.structs import replace

from tests.support.visitor import Visitor, refusal, route
from traces import storage
from traces.jobs import answers
from traces.jobs.cleanup import drop_expired_answers
from traces.models import Answer, Job, TraceRow

CLEAN = "After John and Mary went to the store, Mary gave a bottle of milk to"
ANNA = "My sister Anna lives in Madrid and I live in Oslo. Where does Anna live?"
SMOL = "smollm2-135m-instruct"
MARY = 5335
STEER = {"op": "add", "site": "resid_pre", "layer": 6, "plus": ["Love"], "minus": ["Hate"], "strength": 8}


@pytest.fixture
def pair(api, run_jobs):
    """The query for patching "John gave" back into "Mary gave"."""
    prompts = (CLEAN, CLEAN.replace("Mary gave", "John gave"))
    a, b = (api.submit(prompt=prompt, continuation=" John", add_bos=True) for prompt in prompts)
    run_jobs()
    return {"a": a["id"], "b": b["id"], "token": 17, "versus_token_id": MARY}


@pytest.fixture
def short_slices(monkeypatch):
    monkeypatch.setattr("inference.probes.sweep.BATCH_TOKENS", 1)
    monkeypatch.setattr(answers, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(answers, "SHORTEST_TURN_SECONDS", 0)


def logprobs(api, trace):
    return [step["logprob"] for step in api.steps(trace)]


def prompt_ids(api, trace):
    return [token["token_id"] for token in api.detail(trace)["prompt_tokens"]]


def test_patching_gives_the_published_values(api, run_jobs, pair):
    found = api.computed("/api/patching/", run_jobs, **pair, site="resid_pre").json()
    clean, corrupted, values = found["clean"], found["corrupted"], found["values"]
    cells = [(0, 10), (8, 10), (9, 10), (8, 16), (9, 16)]
    recovered = [(values[layer][position] - corrupted) / (clean - corrupted) for layer, position in cells]
    assert [clean, corrupted] == pytest.approx([4.276, -2.738], abs=2e-3)
    assert recovered == pytest.approx([1.000, 0.770, 0.097, 0.450, 0.900], abs=1e-3)
    assert {value for row in values for value in row[:10]} == {corrupted}


@pytest.mark.parametrize(("site", "cell"), [("head", {"head": 9}), ("attn_out", {"position": 16})])
def test_a_cell_opens_as_a_trace_with_that_cells_value(api, run_jobs, pair, site, cell):
    query = {"a": pair["a"], "b": pair["b"], "token": 17, "site": site}
    values = api.computed("/api/patching/", run_jobs, **query).json()["values"]
    body = {"source": pair["a"], "token": 17, "site": site, "layer": 9, **cell}
    patched = api.queue(route({"id": pair["b"]}, "patch/"), body)
    run_jobs()
    assert logprobs(api, patched) == pytest.approx([values[9][next(iter(cell.values()))]], abs=2e-3)
    assert (
        f"#edits=patch:{site}.9"
        in json.loads(api.get(route(patched, "trace.json")).getvalue())["metadata"]["model"]
    )


def test_both_traces_must_be_readable_every_time_and_neither_exports_the_answer(api, run_jobs):
    a, b = api.submit(prompt="The cat sat on"), api.submit(prompt="The dog sat on")
    run_jobs()
    query, owner = {"a": a["id"], "b": b["id"], "step": 0}, Visitor.holding(a)
    assert api.computed("/api/patching/", run_jobs, **query).status_code == 200
    for trace in (a, b):
        assert (
            b"patching"
            not in api.get(f"/t/{trace['id']}/offline.html").getvalue().split(b'"answers"')[-1][:99]
        )
    owner.send("PATCH", route(a), {"visibility": "private"})
    body = {"source": a["id"], "step": 0, "layer": 0, "position": 1}
    refusal(api.get("/api/patching/", **query), 404)
    refusal(api.post(route(b, "patch/"), body), 404)
    assert TraceRow.objects.get(pk=owner.queue(route(b, "patch/"), body)["id"]).visibility == "private"


def test_madrid_is_found_and_can_be_run_without(api, run_jobs):
    trace = api.submit(model=SMOL, prompt=ANNA, continuation="Anna lives in Madrid")
    run_jobs()
    ids, step = prompt_ids(api, trace), len(api.steps(trace)) - 1
    found = api.computed(route(trace, "influence/"), run_jobs, step=step).json()
    assert found["total"] == pytest.approx(logprobs(api, trace)[-1], abs=2e-3)
    assert not {"user", "system", "assistant"} & {span["text"] for span in found["spans"]}
    strongest = max(
        (span for span in found["spans"] if span["end"] <= len(ids)), key=lambda span: span["effect"]
    )
    assert strongest["text"] == " Madrid"

    start, end = strongest["start"], strongest["end"]
    without = api.queue(route(trace, "without/"), {"start": start, "end": end})
    run_jobs()
    assert prompt_ids(api, without) == ids[:start] + ids[end:]
    assert logprobs(api, without)[-1] == pytest.approx(found["total"] - strongest["effect"], abs=2e-3)
    assert api.detail(without)["prompt"] == ANNA.replace(" Madrid", "")
    messages = api.computed(route(without, "influence/"), run_jobs, step=0, by="message").json()["spans"]
    assert messages[-1]["text"] == ANNA.replace(" Madrid", "")


def test_a_chat_from_the_first_release_keeps_its_role_names_out_of_the_spans(api, run_jobs, store):
    made = api.submit(model=SMOL, prompt="Hi", max_new_tokens=1)
    run_jobs()
    trace = storage.load_trace(TraceRow.objects.get(pk=made["id"]))
    old = store(replace(trace, info=replace(trace.info, turns=[])))
    assert (
        api.computed(route(old, "influence/"), run_jobs, step=0, by="message").json()["spans"][-1]["text"]
        == "Hi"
    )


def test_without_a_span_of_the_steps_the_text_goes_on_from_the_token(api, run_jobs):
    trace = api.submit(
        temperature=0, max_new_tokens=6, ablate=[{"layer": 3, "mlp": True, "from_position": 8}]
    )
    run_jobs()
    ids = prompt_ids(api, trace) + api.token_ids(trace)
    without = api.queue(route(trace, "without/"), {"start": 5, "end": 7, "token": 9})
    run_jobs()
    assert prompt_ids(api, without) == ids[:5] + ids[7:9]
    assert (len(api.steps(without)), api.detail(without)["ablate"][0]["from_position"]) == (2, 6)


def test_an_influence_goes_along_in_the_archive_and_the_offline_file(api, run_jobs):
    trace = api.submit(edits=[STEER])
    run_jobs()
    query = {"token": 5, "by": "token", "end": 7, "within": "1,4"}
    found = api.computed(route(trace, "influence/"), run_jobs, **query).json()
    assert (
        b"influence/?by=token&end=7&token=5&within=1%2C4"
        in api.get(f"/t/{trace['id']}/offline.html").getvalue()
    )
    archive = SimpleUploadedFile("a.json.gz", api.get(route(trace, "archive.json.gz")).getvalue())
    (imported,) = api.client.post("/api/imports/", {"file": archive}).json()["traces"]
    assert api.read(route(imported, "influence/"), **query) == found
    assert api.detail(imported)["params"]["edits"] == [STEER | {"from_position": 0}]


def test_a_sweep_lets_a_trace_in_and_shows_its_progress(api, runner, run_jobs, store, short_slices):
    whole = api.computed(route(store(), "influence/"), run_jobs, step=2).json()
    path = route(store(), "influence/")
    assert api.get(path, step=2).json()["progress"] == 0
    other = Visitor("192.0.2.9").submit()
    runner.run_next_job()
    assert 0 < api.get(path, step=2).json()["progress"] < 1
    runner.run_next_job()
    assert (api.detail(other)["status"], api.get(path, step=2).status_code) == ("done", 202)
    run_jobs()
    assert api.read(path, step=2) == whole
    assert not Answer.objects.exclude(expires_at=None).exists()


def test_only_whoever_started_a_sweep_can_abandon_it(api, store):
    path = route(store(), "influence/?step=2")
    api.get(path)
    assert Visitor("192.0.2.9").send("DELETE", path).status_code == 204
    assert Job.objects.count() == 1
    assert api.send("DELETE", path).status_code == 204
    assert (Job.objects.count(), Answer.objects.count()) == (0, 0)


def test_a_sweep_lasts_only_while_somebody_asks_for_it(api, store):
    path = route(store(), "influence/?step=2")
    api.get(path)
    Answer.objects.update(expires_at=timezone.now() + timedelta(seconds=5))
    api.get(path)
    assert Answer.objects.get().expires_at > timezone.now() + timedelta(seconds=50)
    Answer.objects.update(expires_at=timezone.now() - timedelta(seconds=5))
    drop_expired_answers()
    assert not Job.objects.exists()


def test_steering_changes_the_text_is_labelled_and_at_strength_0_changes_nothing(api, run_jobs):
    plain = api.submit(prompt="I think that you are", seed=3, add_bos=True, visibility="public")
    run_jobs()
    steered, idle = (
        api.queue(route(plain, "rerun/"), {"edits": [STEER | {"strength": strength}], "visibility": "public"})
        for strength in (8, 0)
    )
    run_jobs()
    assert logprobs(api, idle) == pytest.approx(logprobs(api, plain), abs=1e-4)
    assert api.token_ids(steered) != api.token_ids(plain)
    assert "Edited: layer 6’s input steered ×8 toward “Love”" in api.get(steered["url"]).content.decode()
    assert [row["is_edited"] for row in api.read("/api/traces/")["results"]] == [True, True, False]
    assert "-edited.csv" in api.get(route(steered, "trace.csv"))["Content-Disposition"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (STEER | {"site": "logits"}, "site must be one of resid_pre, head"),
        (STEER | {"layer": 12}, "layer must be between 0 and 11; found 12"),
        (STEER | {"site": "head"}, "head goes with the site head"),
        (STEER | {"site": "head", "head": 12}, "head must be between 0 and 11"),
        (STEER | {"positions": [9]}, "positions must be between 0 and 8"),
        (STEER | {"positions": [1], "from_position": 2}, "positions or from_position, not both"),
        (STEER | {"plus": []}, "plus must be a list of 1 to 64 texts"),
        (STEER | {"minus": [[60000]]}, "token id must be between 0 and 50256"),
        (STEER | {"strength": 1e39}, "strength must be a number between -10000 and 10000"),
        (STEER | {"text": "Hi"}, "'text' is not a known field"),
        ({"op": "mean", "site": "mlp_out", "layer": 0, "texts": ["Hi"]}, "needs at least two"),
        ({"op": "patch", "site": "mlp_out", "layer": 0, "text": "Hi", "positions": [3]}, "no position 3"),
    ],
)
def test_a_bad_edit_is_refused_with_its_place_and_cause(api, edit, message):
    body = {"prompt": "The cat sat on the", "max_new_tokens": 4, "edits": [STEER, edit]}
    (fault,) = refusal(api.post("/api/traces/", body), 400)["fields"]["edits"]
    assert fault.startswith("In edits[1], ") and message in fault


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"token": 0}, "token must be between 1 and 10"),
        ({"token": 5, "end": 5}, "end must be between 6 and 11"),
        ({"token": 5, "end": 7, "versus_token_id": 1}, "end or versus_token_id, not both"),
        ({"token": 5, "by": "letter"}, "by must be one of token, word, sentence, paragraph, message"),
        ({"token": 5, "within": "3"}, "within must be START,END"),
        ({"token": 10, "by": "token"}, "would read 55 tokens, and the limit is 50"),
    ],
)
def test_a_bad_influence_is_refused_before_it_runs(api, store, settings, query, message):
    settings.HEATMAP_MAX_SWEEP_TOKENS = 50
    assert message in refusal(api.get(route(store(), "influence/"), **query), 400)["message"]
    assert not Job.objects.exists()


def test_patching_needs_one_model_and_one_length(api, run_jobs, store):
    cat, longer, other = store(), api.submit(prompt="The big cat sat on the"), api.submit(model="distilgpt2")
    run_jobs()
    errors = [
        refusal(api.get("/api/patching/", a=cat["id"], b=b["id"], step=0), 400) for b in (longer, other)
    ]
    assert [error["code"] for error in errors] == ["different_lengths", "different_models"]
    assert "at position 1, where a has nothing and b has ' big'" in errors[0]["message"]


def test_without_a_word_a_phrase_has_the_probability_that_which_words_gave(api, run_jobs):
    trace = api.submit(temperature=0, max_new_tokens=4, probes=[])
    run_jobs()
    token = len(prompt_ids(api, trace)) + 1
    found = api.computed(route(trace, "influence/"), run_jobs, token=token, end=token + 2).json()
    span = found["spans"][1]
    body = {"start": span["start"], "end": span["end"], "token": token, "phrase_end": token + 2}
    without = api.queue(route(trace, "without/"), body)
    run_jobs()
    assert api.token_ids(without) == api.token_ids(trace)[:3]
    assert sum(logprobs(api, without)[1:]) == pytest.approx(found["total"] - span["effect"], abs=1e-3)
    assert without["compare_url"].endswith(f"&studied={token}&studied_count=2")
    refusal(api.post(route(trace, "without/"), body | {"phrase_end": token}), 400)
