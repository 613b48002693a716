"""Detail on demand: a head's matrix, trajectories and sidecars."""

import io
import json
import re
from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone

from tests.support.needs import shared_file
from tests.support.visitor import refusal, route
from traces.models import Answer, Job

PROSE = "It was late in the evening when the two travellers reached the small inn beside the river."


def test_layer_5_head_3_is_the_published_matrix(api, run_jobs):
    example = re.search(
        r'"attention_matrix": (\[.*?\]\s*\])', shared_file("spec/gpt2-api.md").read_text(), re.S
    )
    trace = api.submit(prompt="The cat sat on the", continuation=" mat", add_bos=True)
    run_jobs()
    answer = api.computed(route(trace, "attention/"), run_jobs, layer=5, head=3).json()
    assert answer["tokens"] == ["<|endoftext|>", "The", " cat", " sat", " on", " the", " mat"]
    np.testing.assert_allclose(answer["matrix"], json.loads(example[1]), atol=0.006)


def test_head_4_11_attends_to_the_previous_token_more_than_any_other(api, run_jobs):
    trace = api.submit(prompt=None, continuation=PROSE, probes=["attention"])
    run_jobs()
    scores = np.array(api.read(route(trace, "parts/attention/"))["head_scores"]["previous_token"])
    matrix = api.computed(route(trace, "attention/"), run_jobs, layer=4, head=11).json()["matrix"]
    assert np.unravel_index(scores.argmax(), scores.shape) == (4, 11)
    assert scores[4, 11] == pytest.approx(0.98, abs=0.02)
    assert np.diagonal(matrix, -1).mean() == pytest.approx(scores[4, 11], abs=1e-3)


def test_an_answer_is_waited_for_computed_once_and_then_kept(api, store, run_jobs):
    path = route(store(), "attention/?layer=0&head=0")
    for _ in range(2):
        waiting = api.get(path)
        assert (waiting.status_code, waiting.json()["worker_available"]) == (202, False)
        assert int(waiting["Retry-After"]) >= 1 and "No worker" in waiting.json()["message"]
    assert Job.objects.count() == 1
    run_jobs()
    assert api.read(path) == api.read(path)
    assert not Job.objects.exists()


def test_a_sidecar_opens_in_numpy_and_agrees_with_the_heads_matrix(api, store, run_jobs):
    trace = store()
    sidecar = np.load(io.BytesIO(api.computed(route(trace, "sidecars/2.npz"), run_jobs).content))
    matrix = api.computed(route(trace, "attention/"), run_jobs, layer=3, head=7).json()["matrix"]
    position = 5 + 2 - 1
    assert (int(sidecar["step"]), sidecar["captured_layers"].tolist()) == (2, list(range(12)))
    np.testing.assert_allclose(
        sidecar["layer_3_attention_weights"][7], matrix[position][: position + 1], atol=1e-4
    )


def test_trajectories_give_a_path_through_every_layer_for_each_position(api, store, run_jobs):
    path = route(store(), "trajectories/")
    plain = api.computed(path, run_jobs, positions="1,5").json()
    normalized = api.computed(path, run_jobs, positions="1,5", normalize="true").json()
    assert plain["tokens"] == [{"index": 1, "token_str": " cat"}, {"index": 5, "token_str": " floor"}]
    assert [point["layer"] for point in plain["trajectories"]["5"]] == list(range(12))
    assert max(abs(point["x"]) for point in normalized["trajectories"]["5"]) <= 2
    assert max(abs(point["x"]) for point in plain["trajectories"]["5"]) > 2


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("attention/?layer=12&head=0", "layer must be between 0 and 11; found 12."),
        ("attention/?layer=0&head=-1", "head must be between 0 and 11; found -1."),
        ("attention/?layer=0", "head is required."),
        ("attention/?layer=one&head=0", "layer must be a whole number; found 'one'."),
        ("trajectories/?positions=1,11", "positions must be between 0 and 10; found 11."),
        ("trajectories/?positions=1,1", "positions must not repeat a position."),
        ("trajectories/?positions=1,,2", "positions must be a whole number; found ''."),
        ("sidecars/6.npz", "step must be between 0 and 5; found 6."),
        ("sidecars/-1.npz", "step must be between 0 and 5; found -1."),
        ("attribution/?step=6", "step must be between 0 and 5; found 6."),
        (
            "attribution/?step=0&versus_token_id=50257",
            "versus_token_id must be between 0 and 50256; found 50257.",
        ),
        (
            "attribution/?token=0",
            "token must be between 1 and 10, as nothing predicts the first token; found 0.",
        ),
        ("attribution/", "Give either step or token."),
    ],
)
def test_an_index_out_of_range_is_refused_with_the_valid_range(api, store, tail, message):
    assert refusal(api.get(route(store(), tail)), 400)["message"] == message
    assert not Job.objects.exists()


def test_an_answer_past_the_size_limit_is_refused_before_it_runs(api, store, settings):
    settings.HEATMAP_MAX_NUMBERS = 10_000
    error = refusal(api.get(route(store(), "trajectories/?positions=1,2")), 400)
    assert error["code"] == "result_too_large" and "fewer positions" in error["message"]
    assert not Job.objects.exists()


def test_an_unfinished_trace_cannot_be_looked_into(api):
    assert refusal(api.get(route(api.submit(), "attention/?layer=0&head=0")), 409)["code"] == "not_finished"


def test_a_failed_computation_says_why_and_is_tried_again_later(api, store, run_jobs, pool):
    def exhaust_memory(*_):
        raise MemoryError

    path = route(store(), "attention/?layer=0&head=0")
    with pool.get("gpt2").network.get_input_embeddings().register_forward_pre_hook(exhaust_memory):
        failed = api.computed(path, run_jobs)
    assert "memory" in refusal(failed, 503)["message"]
    assert Answer.objects.get().expires_at <= timezone.now() + timedelta(seconds=int(failed["Retry-After"]))

    Answer.objects.update(expires_at=timezone.now())
    assert api.computed(path, run_jobs).status_code == 200
