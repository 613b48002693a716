"""Neurons and circuits, through the API and the worker."""

import math

import msgspec
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from inference.params.edits import Edit
from tests.support.visitor import refusal, route
from traces.jobs import answers
from traces.models import Job

OFF = {"op": "zero", "site": "neuron", "layer": 10, "index": 1318}


@pytest.fixture
def pair(api, run_jobs):
    a, b = (api.submit(prompt=f"The {noun} on the cabinet", continuation=" are") for noun in ("keys", "key"))
    run_jobs()
    return {"a": a["id"], "b": b["id"], "step": 0}


def test_a_circuits_neurons_copied_by_edits_give_its_curves_value(api, run_jobs, pair, monkeypatch):
    monkeypatch.setattr(answers, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(answers, "SHORTEST_TURN_SECONDS", 0)
    # It pauses after every batch, so the chosen neurons go through the job's payload.
    monkeypatch.setattr("traces.jobs.runner.Run.should_pause", lambda *_: True)
    found = api.computed("/api/circuit/", run_jobs, **pair, size=3).json()
    monkeypatch.undo()
    patch = {"op": "patch", "site": "neuron", "text": "The keys on the cabinet"}
    edits = [
        patch | {"layer": one["layer"], "index": one["index"], "positions": [one["position"]]}
        for one in found["neurons"]
    ]
    patched = api.queue(route({"id": pair["b"]}, "rerun/"), {"edits": edits})
    run_jobs()

    assert [point["size"] for point in found["curve"]] == [1, 2, 3]
    assert api.steps(patched)[0]["logprob"] == pytest.approx(found["curve"][2]["value"], abs=2e-3)
    assert math.exp(found["curve"][2]["value"]) > 10 * math.exp(found["corrupted"])
    assert api.detail(patched)["params"]["edits"] == edits


def test_a_neuron_that_is_off_reads_as_zero_and_its_answers_survive_the_archive(api, run_jobs, pair):
    intact = api.computed(route({"id": pair["a"]}, "neuron/"), run_jobs, layer=10, index=1318).json()
    off = api.queue(route({"id": pair["a"]}, "rerun/"), {"edits": [OFF | {"from_position": 4}]})
    run_jobs()
    asked = {"neuron/": {"layer": 10, "index": 1318}, "attribution/neurons/": {"step": 0, "layer": 10}}
    found = {tail: api.computed(route(off, tail), run_jobs, **query).json() for tail, query in asked.items()}
    archive = SimpleUploadedFile("off.json.gz", api.get(route(off, "archive.json.gz")).getvalue())
    imported = api.client.post("/api/imports/", {"file": archive}).json()["traces"][0]

    assert intact["activations"][4] > 1
    assert found["neuron/"]["activations"] == pytest.approx([*intact["activations"][:4], 0, 0], abs=1e-4)
    assert "neuron 10.1318 zeroed from position 4" in api.get(off["url"]).text
    assert {tail: api.read(route(imported, tail), **query) for tail, query in asked.items()} == found


def test_an_edit_of_another_site_is_encoded_as_in_release_1_1():
    """Kept answers are found by a hash that takes in their trace's edits."""
    assert msgspec.json.encode(Edit("zero", "mlp_out", 3)) == (
        b'{"op":"zero","site":"mlp_out","layer":3,"head":null,"positions":null,"from_position":0,'
        b'"texts":[],"text":null,"plus":[],"minus":[],"strength":null}'
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (OFF | {"index": 3072}, "index must be between 0 and 3071; found 3072"),
        (OFF | {"index": -1}, "index must be a whole number"),
        (OFF | {"site": "mlp_out"}, "index goes with the site neuron"),
        ({"op": "zero", "site": "neuron", "layer": 1}, "index goes with the site neuron"),
    ],
)
def test_a_bad_edit_of_a_neuron_is_refused_before_it_is_queued(api, edit, message):
    (fault,) = refusal(api.post("/api/traces/", {"prompt": "Hi", "edits": [edit]}), 400)["fields"]["edits"]
    assert message in fault


def test_a_bad_question_is_refused_before_it_is_queued(api, run_jobs, pair, monkeypatch):
    longer = api.submit(prompt="The old keys on the cabinet", continuation=" are")
    run_jobs()
    monkeypatch.setattr("inference.questions.circuit.MAX_REACH", 3)
    neuron, shares = (route({"id": pair["a"]}, tail) for tail in ("neuron/", "attribution/neurons/"))
    refused = [
        (neuron, {"layer": 12, "index": 0}, "layer must be between 0 and 11"),
        (neuron, {"layer": 0, "index": 3072}, "index must be between 0 and 3071"),
        (neuron, {"layer": 0, "index": -1}, "index must be between 0 and 3071"),
        (neuron, {"layer": 0}, "index is required"),
        (shares, {"step": 0, "layer": 12}, "layer must be between 0 and 11"),
        ("/api/circuit/", pair | {"size": 0}, "size must be a whole number between 1 and 1000"),
        ("/api/circuit/", pair | {"versus_token_id": 50257}, "versus_token_id must be between 0 and 50256"),
        ("/api/circuit/", pair | {"token": 2}, "Give either step or token"),
        ("/api/circuit/", pair | {"b": longer["id"]}, "these have 5 and 6 tokens"),
        ("/api/circuit/", pair, "first differ 4 tokens before the one that is explained"),
    ]
    for path, query, message in refused:
        assert message in refusal(api.get(path, **query), 400)["message"]
    assert not Job.objects.waiting().exists()
