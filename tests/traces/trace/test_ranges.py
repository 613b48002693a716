"""Any view of a trace that stores no probes, however long it is."""

import gzip
import json

import numpy as np
import pytest

from inference.loading import ModelPool
from inference.params import PROBES
from tests.support.reference import Reference
from tests.support.tiny_models import save_tiny_model
from tests.support.visitor import refusal, route
from traces import storage
from traces.conf import site_catalog
from traces.local.flags import changed_fields, write_flags
from traces.models import Part, TraceRow

LONGEST = 8192


@pytest.fixture(scope="module")
def long_model(tmp_path_factory):
    return save_tiny_model(
        "llama", tmp_path_factory.mktemp("models") / "long", max_position_embeddings=LONGEST
    )


@pytest.fixture(autouse=True)
def pool(settings, long_model):
    settings.HEATMAP_MODELS_FILE = long_model.parent / "models.toml"
    settings.HEATMAP_MODELS_FILE.write_text('[models.long]\npath = "long"')
    return ModelPool(site_catalog())


def scored(api, length, **fields):
    ids = np.random.default_rng(0).integers(10, 250, length).tolist()
    body = {"model": "long", "prompt_token_ids": ids[:-2], "continuation_token_ids": ids[-2:]}
    return api.queue("/api/traces/", body | fields), ids


def test_a_missing_part_is_computed_for_the_range_and_is_not_stored(api, run_jobs, long_model):
    trace, ids = scored(api, 20, probes=[])
    run_jobs()
    lens = api.computed(route(trace, "parts/lens/"), run_jobs, start=5, end=9).json()
    exact = Reference(long_model, ids).lens_probs(1)[range(4, 8), ids[5:9]]
    assert lens["first_token"] == 5
    np.testing.assert_allclose([row[1] for row in lens["selected_prob"]], exact, atol=1e-4)
    for name in ("attention", "activations"):
        whole = api.computed(route(trace, f"parts/{name}/"), run_jobs).json()
        assert (whole["first_token"], len(whole["top_weights" if name == "attention" else "l2_norm"])) == (
            1,
            19,
        )
    assert not Part.objects.filter(name__in=["lens", "attention", "activations"]).exists()
    assert b"logit_lens" not in api.get(route(trace, "trace.json")).getvalue()
    assert "tokens 1 to 19" in refusal(api.get(route(trace, "parts/lens/"), start=20), 400)["message"]

    answers = json.loads(gzip.decompress(api.get(route(trace, "archive.json.gz")).getvalue()))["answers"]
    assert lens in [kept["json"] for kept in answers]


def test_every_view_answers_for_the_last_token_of_the_longest_trace(api, run_jobs):
    trace, ids = scored(api, LONGEST)
    run_jobs()
    detail, last = json.loads(api.get(route(trace)).getvalue()), LONGEST - 1
    assert (detail["status"], detail["params"]["probes"]) == ("done", [])
    logprob = json.loads(api.get(route(trace, "steps/")).getvalue())["steps"][-1]["logprob"]

    def read(tail, **query):
        response = api.computed(route(trace, tail), run_jobs, **query)
        body = response.getvalue()
        assert response.status_code == 200 and len(body) < 2_000_000
        return json.loads(body)

    near = {"start": LONGEST - 128}
    assert np.log(read("parts/lens/", **near)["selected_prob"][-1][-1]) == pytest.approx(logprob, abs=1e-3)
    means = read("parts/attention/", **near)
    heads = [read("attention/", layer=2, head=head, start=LONGEST - 16)["matrix"][-2] for head in range(4)]
    strongest = np.mean(heads, axis=0)[means["top_positions"][-1][2]]
    np.testing.assert_allclose(means["top_weights"][-1][2], strongest, atol=1e-4)
    assert len(read("parts/activations/", **near)["l2_norm"]) == 128
    assert list(read("trajectories/", positions=f"{last - 1},{last}")["trajectories"]) == ["8190", "8191"]
    assert read("logits/", token=last)["chosen"]["model_logprob"] == pytest.approx(logprob, abs=1e-3)
    for pins in (read("pins/", token_ids=ids[-1]), read("pins/lens/", token_ids=ids[-1], token=last)):
        assert pins["pins"][0]["logprobs"][-1] == pytest.approx(logprob, abs=1e-3)
    assert len(read("attribution/", token=last)["heads"]) == 3
    assert "rows at a time" in refusal(api.get(route(trace, "attention/"), layer=0, head=0), 400)["message"]


def test_probes_that_a_long_trace_names_are_stored_or_refused(api, run_jobs, settings):
    settings.HEATMAP_MAX_NUMBERS = 50_000
    left_out, ids = scored(api, 100)
    run_jobs()
    assert "lens" not in api.detail(left_out)["parts"]
    named = {"probes": list(PROBES)}
    for path, body in [
        ("/api/traces/", {"model": "long", "prompt_token_ids": ids, "max_new_tokens": 1}),
        (route(left_out, "rerun/"), {}),
    ]:
        assert refusal(api.post(path, body | named), 400)["code"] == "result_too_large"


def test_the_commands_that_reproduce_a_trace_name_the_probes_that_it_named(api):
    for fields in ({}, {"probes": list(PROBES)}):
        trace, _ = scored(api, 20, **fields)
        request = storage.load_request(TraceRow.objects.get(pk=trace["id"]))
        assert ("--probes" in write_flags(request)) == ("probes" in changed_fields(request)) == bool(fields)


def test_the_form_runs_a_long_trace_with_its_probes_ticked_as_they_come(run_form, settings):
    settings.HEATMAP_MAX_NUMBERS = 50_000
    assert run_form(model="long", prompt="the cat", max_new_tokens=90, probes=list(PROBES)).status == "queued"
