import pytest

from inference.params import MAX_SEED
from tests.support.visitor import QUICK, Visitor, refusal, route
from traces.models import Job, TraceRow


def test_a_prompt_becomes_the_models_own_text(api, run_jobs):
    trace = api.submit(temperature=0, max_new_tokens=8)
    assert set(trace) == {"id", "url", "status", "manage_key"}
    assert (trace["status"], trace["url"]) == ("queued", f"/t/{trace['id']}/")
    run_jobs()

    detail, steps = api.detail(trace), api.steps(trace)
    assert (detail["status"], detail["finish_reason"], detail["error"]) == ("done", "length", None)
    assert detail["text"] == " floor, and the cat was still asleep"
    assert [row["token"] for row in detail["prompt_tokens"]] == ["The", " cat", " sat", " on", " the"]
    assert (steps[0]["step"], steps[0]["token_id"], steps[0]["rank"]) == (0, 4314, 1)
    assert steps[0]["logprob"] == pytest.approx(-2.5719, abs=1e-3)


def test_a_queued_trace_already_shows_its_request_and_its_place(api):
    api.submit()
    detail = api.detail(api.submit(prompt="Second"))
    assert (detail["status"], detail["queue_position"], detail["worker_available"]) == ("queued", 2, False)
    assert (detail["prompt"], detail["title"], detail["visibility"]) == ("Second", "Second", "unlisted")
    assert detail["model"]["repository"] == "openai-community/gpt2"
    assert isinstance(detail["params"]["seed"], int)


def test_posting_a_traces_params_back_gives_the_same_tokens(api, run_jobs):
    first = api.submit(temperature=1.5, seed=MAX_SEED, ablate=[{"layer": 1, "mlp": True}])
    run_jobs()
    detail = api.detail(first)
    second = api.queue("/api/traces/", detail["params"])
    run_jobs()
    assert api.token_ids(second) == api.token_ids(first)
    assert (detail["params"]["seed"], detail["seed_text"]) == (MAX_SEED, str(MAX_SEED))


@pytest.mark.parametrize(
    ("prompt", "ids"),
    [("a\r\nb", [64, 201, 198, 65]), ("a ", [64, 220]), ("\0", [188]), ("😊", [47249, 232]), (" ", [220])],
)
def test_the_prompt_reaches_the_model_exactly(api, run_jobs, prompt, ids):
    trace = api.submit(prompt=prompt, max_new_tokens=1)
    run_jobs()
    detail = api.detail(trace)
    assert (detail["prompt"], [row["token_id"] for row in detail["prompt_tokens"]]) == (prompt, ids)
    assert detail["title"].strip()


def test_a_prompt_that_is_too_long_is_refused_with_its_count_and_the_limit(api):
    error = refusal(api.post("/api/traces/", {"prompt": " cat" * 1100}), 400)
    assert (error["code"], list(error["fields"])) == ("prompt_too_long", ["prompt"])
    assert "1100 tokens" in error["message"] and "1024" in error["message"]
    assert not TraceRow.objects.exists()


def test_the_preview_shows_the_tokens_that_the_worker_will_read(api, run_jobs):
    fields = {"prompt": "Hi 😊 ", "add_bos": True}
    preview = api.post("/api/tokenize/", fields).json()
    trace = api.submit(**fields)
    run_jobs()
    detail = api.detail(trace)
    assert [row["token_id"] for row in preview["tokens"]] == [
        row["token_id"] for row in detail["prompt_tokens"]
    ]
    assert (preview["count"], preview["limit"]) == (len(preview["tokens"]), 1024)
    assert "space" in preview["warnings"][0] and preview["warnings"] == detail["warnings"]


def test_the_catalog_and_health_follow_the_workers(api, runner, run_jobs):
    assert api.read("/health") == {"status": "not_ready", "ready": False}
    assert api.read("/api/models/")["models"][0]["state"] == "no_worker"
    api.submit()
    run_jobs()
    runner.heartbeat.publish()
    gpt2 = api.read("/api/models/")["models"][0]
    assert (gpt2["alias"], gpt2["default"], gpt2["state"], gpt2["shape"]["num_layers"]) == (
        "gpt2",
        True,
        "loaded",
        12,
    )
    assert api.read("/health") == {"status": "ready", "ready": True}


def test_each_sample_of_a_batch_is_what_its_seed_gives_alone(api, run_jobs):
    batch = api.queue("/api/batches/", QUICK | {"samples": 3, "seed": 7})["traces"]
    assert Job.objects.count() == 1
    alone = api.submit(seed=9)
    run_jobs()
    assert [api.detail(trace)["params"]["seed"] for trace in batch] == [7, 8, 9]
    assert api.token_ids(batch[2]) == api.token_ids(alone)


def test_each_prompt_of_a_batch_is_its_own_trace_with_its_own_key(api, run_jobs):
    first, second = api.queue("/api/batches/", {"prompts": ["One", "Two, three"], "max_new_tokens": 2})[
        "traces"
    ]
    assert Visitor.holding(first).post(route(second, "cancel/")).status_code == 403
    assert Visitor.holding(first).post(route(first, "cancel/")).status_code == 200
    run_jobs()
    assert [(d["prompt"], d["status"]) for d in map(api.detail, (first, second))] == [
        ("One", "cancelled"),
        ("Two, three", "done"),
    ]


@pytest.mark.parametrize("bad", ["", 5, None, "\ud800", " cat" * 1100], ids=range(5))
@pytest.mark.parametrize("index", [0, 2])
def test_one_bad_prompt_refuses_the_whole_batch_and_is_named(api, bad, index):
    prompts = ["a", "b", "c"]
    prompts[index] = bad
    error = refusal(api.post("/api/batches/", {"prompts": prompts}), 400)
    assert error["fields"]["prompts"][0].startswith(f"prompts[{index}]: ")
    assert not TraceRow.objects.exists()


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"prompt": "a"}, "prompts"),
        ({"prompts": []}, "prompts"),
        ({"prompts": "abc"}, "prompts"),
        ({"prompts": ["a"] * 17}, "prompts"),
        ({"prompts": ["a"], "samples": 2}, "prompts"),
        ({"prompts": ["a"], "prompt": "b"}, "prompt"),
        ({"prompts": ["a"], "temperature": 9}, "temperature"),
        ({"prompts": ["a"], "layers": [12]}, "layers"),
        ({"prompt": "a", "samples": 17}, "samples"),
        ({"prompt": "a", "samples": True}, "samples"),
        ({"samples": 2}, "prompt"),
        ({"prompt": "a", "samples": 3, "seed": MAX_SEED - 1}, "seed"),
    ],
)
def test_a_malformed_batch_names_the_field(api, body, field):
    assert list(refusal(api.post("/api/batches/", body), 400)["fields"]) == [field]


def test_a_batch_may_end_on_the_last_seed(api):
    batch = api.queue("/api/batches/", QUICK | {"samples": 2, "seed": MAX_SEED - 1})["traces"]
    assert api.detail(batch[1])["params"]["seed"] == MAX_SEED
