"""What each contract says when the fault is not in a field."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from django.db import OperationalError

from inference.hub.spec import read_spec
from tests.support.tiny_models import save_tiny_model
from traces.jobs import synchronous
from traces.jobs.heartbeat import Heartbeat
from traces.models import ApiToken, Job
from traces.trace import model_specs

BODIES = {
    "/attention": {"text": "the cat", "layer": 0, "head": 0},
    "/v1/traces": {"prompt": "the cat", "max_new_tokens": 2},
}


@pytest.fixture
def refusals(post):
    """Call both contracts. Returns the explorer's status, Token Trail's status and code, and the message."""

    def refusals(model="gpt2", body=None, **headers):
        explorer, trail = (
            post(path, fields | {"model": model} if body is None else body, **headers)
            for path, fields in BODIES.items()
        )
        assert list(explorer.json()) == list(trail.json()) == ["error"]
        assert list(trail.json()["error"]) == ["code", "message"]
        assert isinstance(explorer.json()["error"], str)
        for response in (explorer, trail):
            assert ("Retry-After" in response) == (response.status_code in (429, 503))
        code, message = trail.json()["error"].values()
        return (explorer.status_code, trail.status_code, code), (explorer.json()["error"], message)

    return refusals


def all_say(words, messages):
    return all(words in message for message in messages)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"{", "not valid JSON"),
        (b'{"text": "\xff"}', "not valid UTF-8"),
        (b"[1]", "must be a JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        (b"", "is required"),
    ],
    ids=["cut", "bytes", "list", "deep", "empty"],
)
def test_a_malformed_body_is_the_callers_fault(refusals, body, words):
    statuses, messages = refusals(body=body)

    assert statuses == (400, 422, "invalid_request")
    assert all_say(words, messages)


def test_an_oversized_or_chunked_body_is_refused_unread(refusals):
    assert refusals(body=b" " * (2**20 + 1))[0] == (413, 413, "payload_too_large")
    assert refusals(transfer_encoding="chunked")[0] == (411, 411, "length_required")


def test_an_unknown_host_is_refused_in_json(refusals):
    assert refusals(host="elsewhere.invalid")[0] == (400, 422, "invalid_request")


def test_each_contract_keeps_its_default_model_and_never_answers_with_another(
    post, add_model, tmp_path, settings
):
    settings.HEATMAP_DEFAULT_MODEL = "pythia-70m"
    add_model("qwen2.5-0.5b", tmp_path)

    response = post("/v1/traces", {"prompt": "Hello"})

    assert (response.status_code, response.json()["error"]["code"]) == (503, "not_ready")
    assert "qwen2.5-0.5b" in response.json()["error"]["message"]
    assert post("/tokenize", {"text": "Hello"}).json()["tokens"][0]["token_id"] == 50256


@pytest.mark.parametrize("lost", ["tokenizer.json", "model.safetensors"])
def test_a_model_that_cannot_be_loaded_is_named(refusals, add_model, tmp_path, background_worker, lost):
    (save_tiny_model("gpt2", tmp_path) / lost).unlink()
    add_model("broken", tmp_path)

    statuses, messages = refusals("broken")

    assert statuses == (500, 503, "not_ready")
    assert all_say("The model broken", messages)


def test_a_model_that_fails_gives_the_contracts_server_error(
    refusals, add_model, tmp_path, background_worker
):
    add_model("faulty", save_tiny_model("gpt2", tmp_path))
    model = background_worker.pool.get("faulty")
    for parameter in model.network.parameters():
        parameter.data.fill_(float("nan"))

    assert refusals("faulty")[0] == (500, 500, "inference_failed")


@pytest.mark.parametrize(
    ("worker", "expected", "words"),
    [
        (Heartbeat(["gpt2"], loaded=["gpt2"]), (504, 504, "timeout"), "no answer within"),
        (Heartbeat(["gpt2"], loading="gpt2"), (503, 503, "not_ready"), "gpt2 is still being"),
    ],
    ids=["busy", "loading"],
)
def test_a_call_that_outlasts_its_wait_is_withdrawn(db, post, refusals, settings, worker, expected, words):
    worker.publish()
    post("/tokenize", {"text": "The tokenizer is read before the wait is cut short."})
    settings.HEATMAP_WAIT_SECONDS = 0.2

    statuses, messages = refusals()

    assert statuses == expected
    assert all_say(words, messages)
    assert not Job.objects.exists()


def test_a_call_does_not_wait_out_its_time_when_there_is_no_worker(db, refusals, monkeypatch, settings):
    monkeypatch.setattr(synchronous, "NO_WORKER_SECONDS", 0)
    settings.HEATMAP_WAIT_SECONDS = 3600

    statuses, messages = refusals()

    assert statuses == (503, 503, "not_ready")
    assert all_say("No worker is serving the model gpt2", messages)


def test_a_slow_download_counts_against_the_cap_and_outlives_its_callers(
    post, refusals, add_model, tmp_path, monkeypatch, settings
):
    add_model("slow", save_tiny_model("gpt2", tmp_path))
    arrived, downloads = threading.Event(), []

    def download(entry):
        downloads.append(entry)
        arrived.wait(60)
        return read_spec(entry)

    monkeypatch.setattr(model_specs, "LOCAL_READ_SECONDS", 0)
    monkeypatch.setattr(model_specs, "read_spec", download)
    settings.HEATMAP_MAX_WAITERS, settings.HEATMAP_WAIT_SECONDS = 1, 0.05

    assert refusals("slow")[0] == (503, 503, "not_ready")
    settings.HEATMAP_WAIT_SECONDS = 60
    with ThreadPoolExecutor() as threads:
        calls = as_completed(threads.submit(post, "/tokenize", {"text": "a", "model": "slow"}) for _ in "ab")
        refused = next(calls)
        arrived.set()
        served = next(calls)

    assert (refused.result().status_code, served.result().status_code, len(downloads)) == (429, 200, 1)


def test_calls_count_against_the_rate_limit_and_tokenizing_does_not(call, post, refusals, settings):
    settings.HEATMAP_RATE_LIMIT = (1, 3600)
    call("/attention", **BODIES["/attention"])

    assert refusals()[0] == (429, 429, "rate_limited")
    assert post("/tokenize", {"text": "free"}).status_code == 200


def test_a_full_queue_is_busy(db, refusals, settings):
    settings.HEATMAP_MAX_UNFINISHED = 0

    assert refusals()[0] == (429, 429, "busy")


def test_a_site_for_accounts_only_takes_an_api_token(
    background_worker, post, refusals, settings, django_user_model
):
    settings.HEATMAP_ANONYMOUS_RUN = False
    secret = ApiToken.objects.issue(django_user_model.objects.create_user("teacher").pk, "explorer")

    assert refusals()[0] == (403, 403, "account_required")
    assert refusals(authorization="Bearer revoked")[0] == (401, 401, "invalid_token")
    assert post("/attention", BODIES["/attention"], authorization=f"Bearer {secret}").status_code == 200


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(OperationalError, (503, 503, "not_ready")), (KeyError, (500, 500, "inference_failed"))],
)
def test_a_fault_of_the_site_is_json_too(db, refusals, monkeypatch, fault, expected):
    def fail(*_):
        raise fault("the cat")

    monkeypatch.setattr(synchronous, "queue_answer", fail)

    statuses, messages = refusals()

    assert statuses == expected
    assert "the cat" not in "".join(messages)
