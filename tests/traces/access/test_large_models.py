"""A large model's download needs staff, its work counts for more, and half precision is always declared."""

from dataclasses import replace

import msgspec
import pytest
import torch
from django.contrib.auth.models import User

from inference.format.model_size import size_factor
from inference.format.trace import ModelShape
from inference.hub.files import ModelFiles
from tests.support.visitor import QUICK, Visitor, refusal, route
from traces.access import downloads
from traces.conf import site_catalog
from traces.models import Job
from traces.render.facts import caption

STUDY = {
    "cases": [{"text": "a b c"}],
    "variants": [{"prompt": "{{text}}", "model": "gpt2"}],
    "labels": {"x": [" x"], "y": [" y"]},
}


@pytest.fixture
def gpt2_is_a_large_download(monkeypatch):
    monkeypatch.setattr(downloads, "download_bytes", lambda entry: 3_400_000_000)
    monkeypatch.setattr(downloads, "is_cached", lambda entry: False)


@pytest.fixture
def gpt2_counts_three_times(monkeypatch):
    monkeypatch.setattr("inference.format.model_size.SMALL_MODEL", 50_000_000)


@pytest.mark.usefixtures("gpt2_is_a_large_download")
def test_nothing_that_a_visitor_does_starts_a_large_download(api, store):
    trace = store()
    responses = [
        api.post("/api/traces/", QUICK),
        api.post("/api/batches/", QUICK | {"samples": 2}),
        api.post("/api/studies/", STUDY),
        api.post(route(trace, "rerun/"), {}),
        api.post(route(trace, "score/"), {"model": "gpt2"}),
        api.get(route(trace, "attribution/"), step=0),
    ]
    for response in responses:
        error = refusal(response, 403)
        assert error["code"] == "staff_required"
        assert "3.4 GB" in error["message"] and error["message"].endswith("heatmap download gpt2")
    assert b"heatmap download gpt2" in api.post("/trace", {"text": "Hello", "token_indices": [0]}).content
    assert not Job.objects.exists()


@pytest.mark.usefixtures("gpt2_is_a_large_download")
@pytest.mark.parametrize(("is_staff", "status"), [(True, 202), (False, 403)])
def test_only_staff_may_start_a_large_download(db, is_staff, status):
    visitor = Visitor.browser()
    visitor.client.force_login(User.objects.create_user("ann", is_staff=is_staff))
    assert visitor.post("/api/traces/", QUICK).status_code == status


def test_anyone_may_run_a_large_model_that_is_on_the_machine(api, pool, monkeypatch):
    pool.get("gpt2")
    monkeypatch.setattr(downloads, "MOST_BYTES_FOR_VISITORS", 1)
    assert api.submit()["status"] == "queued"


def test_a_download_size_is_that_of_the_weights_and_is_estimated_where_it_is_not_listed(api, pool):
    entry = site_catalog().get("gpt2")
    size = sum(file.stat().st_size for file in ModelFiles.locate(entry).fetch_weights())
    listed = {model["alias"]: model["download_bytes"] for model in api.read("/api/models/")["models"]}
    assert listed["gpt2"] == pytest.approx(size, rel=0.001)
    assert downloads.download_bytes(replace(entry, download_mb=None)) == pytest.approx(size, rel=0.15)
    assert ">smollm3-3b (6.2 GB)</option>" in api.get("/new/").text


@pytest.mark.parametrize(
    ("layers", "width", "vocabulary", "factor"),
    [(12, 768, 50257, 1), (28, 1024, 151936, 1), (24, 2048, 49152, 3), (36, 2048, 128256, 5)],
    ids=["gpt2", "qwen3-0.6b", "smollm2-1.7b", "smollm3-3b"],
)
def test_a_token_counts_once_for_each_half_billion_parameters(layers, width, vocabulary, factor):
    assert size_factor(ModelShape("llama", layers, 16, width, vocabulary, 8192)) == factor


@pytest.mark.usefixtures("gpt2_counts_three_times")
def test_a_client_may_queue_fewer_traces_on_a_large_model_but_always_one_batch(api, settings):
    settings.HEATMAP_MAX_UNFINISHED_PER_CLIENT = 7
    api.submit(), api.submit()
    error = refusal(api.post("/api/traces/", QUICK), 429)
    assert "one on gpt2 counts as 3; this would make 9" in error["message"]
    Visitor("192.0.2.2").queue("/api/batches/", QUICK | {"samples": 7})


@pytest.mark.usefixtures("gpt2_counts_three_times")
def test_sweeps_and_studies_have_lower_limits_on_a_large_model(api, store, settings):
    settings.HEATMAP_MAX_SWEEP_TOKENS = settings.HEATMAP_MAX_STUDY_TOKENS = 12
    for response in (api.get(route(store(), "influence/"), step=0), api.post("/api/studies/", STUDY)):
        assert "the limit is 4 on " in refusal(response, 400)["message"]


def test_a_trace_in_half_precision_says_so_beside_the_model(api, store, cat_trace):
    info = msgspec.structs.replace(cat_trace.info, dtype="bfloat16")
    half = store(msgspec.structs.replace(cat_trace, info=info))
    assert "computed in bfloat16" in api.get(f"/t/{half['id']}/").text
    assert "computed in bfloat16" in caption(info)
    assert "computed in float32" not in api.get(f"/t/{store()['id']}/").text


def test_a_study_in_half_precision_says_so_beside_the_model(api, runner, run_jobs, monkeypatch):
    plain = api.queue("/api/studies/", STUDY)
    run_jobs()
    declared = replace(runner.pool.get("gpt2"), dtype=torch.bfloat16)
    monkeypatch.setattr(runner, "load", lambda run: declared)
    half = api.queue("/api/studies/", STUDY)
    run_jobs()

    assert api.read(f"/api/studies/{half['id']}/")["variants"][0]["half_precision"] == "bfloat16"
    assert "gpt2, computed in bfloat16" in api.get(half["url"]).text
    assert "computed in bfloat16" not in api.get(plain["url"]).text
