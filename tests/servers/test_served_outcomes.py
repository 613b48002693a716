"""Outcomes behind a server, where each sample is a call that someone may pay for."""

from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import Q
from django.utils import timezone

from inference.servers import generation
from inference.servers.connection import ATTEMPTS
from tests.servers.conftest import run_server_jobs
from tests.support.visitor import Visitor, refusal, route
from traces.jobs import cleanup
from traces.jobs.answer_cache import evict_answers
from traces.jobs.lease import LostJob
from traces.models import Answer, Job, TraceRow
from traces.trace.kind import TraceKind


@pytest.fixture
def served(lab, visitor, finish):
    def make(model, **fields):
        trace = visitor.queue(
            "/api/traces/", {"model": model, "prompt": "Hi", "max_new_tokens": 12, **fields}
        )
        finish(trace)
        lab.bodies.clear()
        return trace

    return make


def counts(found, place=0):
    return [(group["answer"], group["count"]) for group in found["steps"][place]["groups"]]


def test_only_a_post_starts_it_and_the_result_is_never_lost(lab, visitor, served, settings, monkeypatch):
    trace = served("lab", temperature=0, seed=2)
    path = route(trace, "outcomes/?samples=3")
    assert refusal(visitor.client.get(path), 409)["code"] == "not_sampled" and not Job.objects.exists()
    assert [
        visitor.post(path).status_code,
        visitor.post(route(trace, "outcomes/"), {"samples": 3}).status_code,
    ] == [202] * 2
    assert Job.objects.count() == 1 and Answer.objects.get().expires_at is None
    lab.reply = "Goodbye."
    run_server_jobs()
    assert [(body["seed"], body["temperature"]) for body in lab.bodies] == [(1, 1), (3, 1), (4, 1)]
    settings.HEATMAP_KEPT_ANSWERS_MB = 1e-9
    evict_answers(lambda info: None)
    found = Visitor("192.0.2.9").read(route(trace, "outcomes/"), samples=3)
    assert (found["answer"], counts(found)) == ("Hello there", [("Goodbye", 3)])
    assert visitor.post(path).json() == found and len(lab.bodies) == 3 and TraceRow.objects.count() == 1

    archive = b"".join(visitor.get(route(trace, "archive.json.gz")).streaming_content)
    upload = {"file": SimpleUploadedFile("a.json.gz", archive)}
    copy = visitor.client.post("/api/imports/", upload).json()["traces"][0]
    assert visitor.read(route(copy, "outcomes/"), samples=3) == found


def test_a_later_step_works_where_branch_does(lab, visitor, served, finish):
    error = refusal(visitor.post(route(served("lab"), "outcomes/?steps=0,6")), 409)
    assert "cannot continue a given text" in error["message"] and not lab.bodies
    trace = served("vllm")
    visitor.queue(route(trace, "outcomes/?steps=6&samples=2"), None)
    lab.reply = "you"
    run_server_jobs()
    assert ["".join(map(chr, body["prompt"])) for body in lab.bodies] == ["user:Hi|assistant:Hello "] * 2
    assert counts(visitor.read(route(trace, "outcomes/"), steps=6, samples=2)) == [("Hello you", 2)]
    finish(visitor.queue(route(trace, "rerun/"), {"from_step": 6, "seed": lab.bodies[0]["seed"]}))
    assert lab.bodies[-1] == lab.bodies[0]


def test_the_calls_are_under_the_models_access_and_daily_tokens(lab, visitor, served, settings, tmp_path):
    capped, trace = served("capped"), served("vllm")
    assert "tokens of capped" in refusal(visitor.post(route(capped, "outcomes/?samples=8")), 429)["message"]
    error = refusal(visitor.post(route(trace, "outcomes/?samples=256&steps=0,1,2,3,4")), 400)
    assert error["code"] == "sweep_too_large"
    assert not Answer.objects.exists()
    visitor.queue(route(trace, "outcomes/?samples=1"), None)
    run_server_jobs()
    settings.HEATMAP_MODELS_FILE = closed = tmp_path / "closed.toml"
    closed.write_text(f'[models.vllm]\nurl = "{lab.url}"\nserver = "vllm"\naccess = "accounts"\n')
    assert refusal(visitor.post(route(trace, "outcomes/?samples=2")), 403)["code"] == "account_required"
    assert counts(visitor.read(route(trace, "outcomes/"), samples=1)) == [("Hello there", 1)]


def test_paid_samples_outlast_a_failing_server_and_a_pause(lab, visitor, served, monkeypatch):
    monkeypatch.setattr("inference.servers.outages.LONGEST_PAUSE", 0.01)
    monkeypatch.setattr("traces.jobs.answers.PROGRESS_SECONDS", 0)
    monkeypatch.setattr("traces.jobs.answers.SHORTEST_TURN_SECONDS", 0)
    monkeypatch.setattr("traces.jobs.runner.Run.should_pause", lambda *_: True)
    trace = served("lab")
    lab.faults = [None, *[503] * ATTEMPTS, None, "no logprobs"]
    visitor.queue(route(trace, "outcomes/?samples=4"), None)
    run_server_jobs()
    assert counts(visitor.read(route(trace, "outcomes/"), samples=4)) == [("Hello there", 3), (None, 1)]
    assert len(lab.bodies) == 4 + ATTEMPTS


def test_a_server_that_is_down_says_so_at_once_and_can_be_asked_again(lab, visitor, served):
    path = route(served("lab"), "outcomes/?samples=2")
    lab.faults = [503] * ATTEMPTS
    visitor.queue(path, None)
    run_server_jobs()
    assert "HTTP 503" in visitor.client.get(path).json()["error"]["message"]
    Answer.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    cleanup.drop_expired_answers()
    assert refusal(visitor.client.get(path), 409)["code"] == "not_sampled"
    visitor.queue(path, None)


def test_stop_and_a_failure_keep_the_samples_that_were_paid_for(lab, visitor, served, monkeypatch):
    trace = served("lab", seed=9)
    path, used = route(trace, "outcomes/?samples=4"), TraceKind().stored_bytes(Q())
    stranger, run = Visitor.browser("192.0.2.9"), generation.run

    def stop_at_the_second_call(*args, **options):
        if len(lab.bodies) == 1:
            assert stranger.send("DELETE", path).status_code == 204
            raise LostJob
        return run(*args, **options)

    def ask_again(drawn):
        Answer.objects.exclude(error_code="").update(expires_at=timezone.now() - timedelta(seconds=1))
        cleanup.drop_expired_answers()
        assert f"Only {drawn} of" in refusal(stranger.client.get(path), 409)["message"]
        stranger.queue(path, None)
        run_server_jobs()

    stranger.queue(path, None)
    with monkeypatch.context() as patched:
        patched.setattr(generation, "run", stop_at_the_second_call)
        run_server_jobs()
    lab.reply, lab.faults = "Later", [None, 401]
    ask_again(1)
    ask_again(2)
    assert [body["seed"] for body in lab.bodies] == [1, 2, 3, 3, 4]
    assert counts(visitor.read(route(trace, "outcomes/"), samples=4)) == [("Later", 3), ("Hello there", 1)]
    assert (TraceKind().stored_bytes(Q()), Answer.objects.get().paid_samples) == (used, None)


def test_python_samples_a_server_with_no_site(lab, settings):
    from inference.catalog import Catalog
    from inference.params import Params
    from inference.questions import ENTRIES, OutcomesQuestion
    from inference.requests import Limits, Request
    from traces.local.runner import LocalRunner
    from traces.notebook.origins import Local, ask

    runner = LocalRunner(Catalog.load(settings.HEATMAP_MODELS_FILE), Limits())
    trace = runner.run(runner.resolve(Request(Params("Hi", model="vllm"))))
    query = OutcomesQuestion.read_query({"samples": 2})
    found = ask(ENTRIES[OutcomesQuestion], query, [(trace, Local(runner))], lambda *_: None)
    assert [(group.answer, group.count) for group in found.steps[0].groups] == [("Hello there", 2)]
