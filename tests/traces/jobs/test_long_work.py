"""Long work shows its progress, outlives the time limit while it advances, and shares the memory budget."""

import time

import pytest

from inference.params import PROBES
from inference.questions import PatchingQuestion
from tests.support.rows import fresh
from traces import storage
from traces.jobs import answers, interruptions
from traces.jobs.answer_cache import ask
from traces.models import Status, Study
from traces.trace import recorder

MODEL = "pythia-70m"
LABELS = {"yes": [" yes"], "no": [" no"]}
# Six layers of keys and values, each 512 float32 numbers wide.
TOKEN_BYTES = 6 * 2 * 512 * 4


@pytest.fixture
def at_checkpoints(monkeypatch, runner):
    """Call an action at each checkpoint of the first job, before others are let in."""
    monkeypatch.setattr(interruptions, "TURN_SECONDS", 0)

    def install(action):
        allow = interruptions.Interruptions.allow

        def after_action(self):
            if len(runner.leases) == 1:
                action()
            allow(self)

        monkeypatch.setattr(interruptions.Interruptions, "allow", after_action)

    return install


def queue_study(api, **fields):
    body = {
        "cases": [{"text": "word " * 100}],
        "variants": [{"prompt": "{{text}}", "model": MODEL}],
        **fields,
    }
    return Study.objects.get(pk=api.queue("/api/studies/", body)["id"])


def test_a_watcher_sees_how_much_of_the_prompt_is_read_and_then_how_much_is_probed(
    api, enqueue, run_jobs, at_checkpoints, monkeypatch
):
    monkeypatch.setattr(recorder, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr("inference.decoding.prefill.PIECE_TOKENS", 4)
    row, seen = enqueue(" a" * 10, max_new_tokens=2, probes=PROBES), {}

    def look():
        state = api.read(f"/api/traces/{row.pk}/steps/")
        seen[state["stage"], bool(state["steps"]), state["progress"]] = None

    at_checkpoints(look)
    run_jobs()

    generating = [(has_steps, share) for stage, has_steps, share in seen if stage == "generating"]
    assert generating == [(False, None), (False, 0.5), (False, 0.9), (True, None)]
    probing = [share for stage, _, share in seen if stage == "probing"]
    assert probing[:6] == [None, 0.167, 0.333, 0.5, 0.667, 0.833]
    assert api.read(f"/api/traces/{row.pk}/")["progress"] is None


@pytest.mark.parametrize(("share_of_limit", "status"), [(0.6, Status.DONE), (1.1, Status.FAILED)])
@pytest.mark.parametrize("kind", ["trace", "study"])
def test_the_time_limit_ends_only_work_that_does_not_advance(
    api, enqueue, run_jobs, at_checkpoints, monkeypatch, settings, kind, share_of_limit, status
):
    row = enqueue(probes=PROBES) if kind == "trace" else queue_study(api, labels=LABELS)
    skipped, clock = [], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(skipped))
    at_checkpoints(lambda: skipped.append(share_of_limit * settings.HEATMAP_JOB_SECONDS))
    run_jobs()

    row.refresh_from_db()
    assert (row.status, row.error_code) == (status, "" if status == Status.DONE else "time_limit")
    assert len(skipped) > 5 or status == Status.FAILED


@pytest.mark.parametrize(("room", "is_let_in"), [(5 + 20 + 2, True), (5 + 20 + 1, False)])
def test_a_job_that_does_not_fit_beside_running_work_waits_for_it(
    enqueue, runner, run_jobs, at_checkpoints, monkeypatch, room, is_let_in
):
    monkeypatch.setattr("inference.network.prefix_cache.SMALL_BYTES", 0)
    monkeypatch.setattr(runner.pool.get(MODEL).prefixes, "room", lambda: room * TOKEN_BYTES)
    long, short, statuses = enqueue(max_new_tokens=20), [], set()

    def visit():
        if fresh(long).status == Status.RUNNING:
            short[:] = short or [enqueue("Hello", client="bob", max_new_tokens=1)]
            statuses.add(fresh(*short).status)

    at_checkpoints(visit)
    run_jobs()

    assert (Status.DONE in statuses) == is_let_in
    assert fresh(long).status == fresh(*short).status == Status.DONE


@pytest.mark.parametrize("kind", ["sweep", "study"])
def test_sweeps_and_studies_hold_their_share_of_the_budget_while_they_run(
    api, enqueue, runner, run_jobs, at_checkpoints, monkeypatch, kind
):
    monkeypatch.setattr("inference.network.prefix_cache.SMALL_BYTES", 0)
    monkeypatch.setattr(answers, "SHORTEST_TURN_SECONDS", 1e9)
    model, has_room = runner.pool.get(MODEL), []
    monkeypatch.setattr(model.prefixes, "room", lambda: 4 * TOKEN_BYTES)
    if kind == "study":
        queue_study(api, labels=LABELS)
    else:
        rows = [enqueue(prompt, max_new_tokens=1) for prompt in ("The cat sat", "The dog sat")]
        run_jobs()
        sweep = PatchingQuestion.about(*map(storage.load_trace, rows), step=0, site="resid_pre")
        ask(rows[0], sweep, second=rows[1], client="ann")
    at_checkpoints(lambda: has_room.append(model.has_room_for(1)))
    run_jobs()

    assert not has_room[-1] and model.has_room_for(1)


def test_a_studys_long_row_lets_a_short_trace_in(api, enqueue, runner, at_checkpoints):
    study, short = queue_study(api, labels=LABELS), []
    at_checkpoints(lambda: short or short.append(enqueue("Hello", client="bob", max_new_tokens=1)))
    runner.run_next_job()

    study.refresh_from_db()
    assert study.status == fresh(*short).status == Status.DONE
