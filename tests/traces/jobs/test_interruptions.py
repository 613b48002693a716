"""Long work lets short jobs in, and both end as they would have alone."""

import pytest

from inference import engine
from inference.answers import answer
from inference.errors import InvalidInput
from inference.network import edit_values
from inference.params import PROBES, parse_params
from inference.plan import plan
from inference.questions import AttentionQuestion, PatchingQuestion, Sequence
from inference.requests import DEFAULT_LIMITS, Request
from tests.support.rows import fresh
from tests.support.stored import load_whole_trace
from traces import storage
from traces.jobs import answers, interruptions
from traces.jobs.answer_cache import ask
from traces.models import Job, Status
from traces.trace import queue

MODEL = "pythia-70m"
STEERING = {"op": "add", "site": "resid_pre", "layer": 1, "plus": ["Love"], "minus": ["Hate"], "strength": 9}


def edits_of(*edits):
    return parse_params({"prompt": "-", "edits": list(edits)}).edits


def mean_of(texts, layer=0):
    return {"op": "mean", "site": "mlp_out", "layer": layer, "texts": list(texts)}


COSTLY = edits_of(mean_of([7, number] for number in range(64)))


def readings(trace):
    return trace.steps, trace.lens, trace.attention, trace.activations


@pytest.fixture
def at_checkpoints(monkeypatch, runner):
    """Call an action with the number of each checkpoint of the first job. Every one may let others in."""
    monkeypatch.setattr(interruptions, "TURN_SECONDS", 0)

    def install(action):
        allow, passed = interruptions.Interruptions.allow, []

        def counted(self):
            if len(runner.leases) == 1:
                passed.append(None)
                action(len(passed))
            allow(self)

        monkeypatch.setattr(interruptions.Interruptions, "allow", counted)

    return install


def test_short_traces_finish_at_every_stage_of_a_long_one_and_change_nothing(
    enqueue, runner, pool, at_checkpoints
):
    long = enqueue(max_new_tokens=4, probes=PROBES, edits=edits_of(STEERING))
    short, stages = [], set()

    def visit(number):
        assert all(fresh(row).status == Status.DONE for row in short)
        # Often enough to fall inside the edit's texts, the prompt, a step and the probes' replay.
        if number % 4 == 2:
            short.append(enqueue("Hello", client="bob", max_new_tokens=1, probes=PROBES))
            stages.add(fresh(long).stage)

    at_checkpoints(visit)
    runner.run_next_job()

    assert stages == {"generating", "probing"} and not Job.objects.exists()
    for rows in ([long], short):
        alone = engine.make_trace(pool.get(MODEL), storage.load_request(rows[0]))
        assert all(readings(load_whole_trace(row)) == readings(alone) for row in rows)


def test_a_question_is_answered_inside_a_sweep_and_changes_nothing(
    enqueue, runner, pool, at_checkpoints, monkeypatch
):
    monkeypatch.setattr(answers, "SHORTEST_TURN_SECONDS", 1e9)
    rows = [enqueue(prompt, max_new_tokens=1) for prompt in ("The cat sat", "The dog sat")]
    runner.run_next_job()
    traces = [storage.load_trace(row) for row in rows]
    sweep = PatchingQuestion.about(*traces, step=0, site="resid_pre")
    looks = [AttentionQuestion(Sequence.of(traces[0]), 3, head) for head in range(8)]

    def visit(number):
        if number % 2 == 0 and number // 2 <= len(looks):
            ask(rows[0], looks[number // 2 - 1], client="bob")

    ask(rows[0], sweep, second=rows[1], client="ann")
    at_checkpoints(visit)
    runner.run_next_job()

    assert ask(rows[0], sweep, second=rows[1], client="ann").value == answer(sweep, pool)
    assert all(ask(rows[0], look, client="bob").value == answer(look, pool) for look in looks)


def test_a_job_of_about_the_same_size_waits_for_its_turn(enqueue, runner, at_checkpoints):
    first, second = enqueue(), []
    at_checkpoints(lambda number: number == 1 and second.append(enqueue(client="bob", max_new_tokens=5)))
    runner.run_next_job()
    assert (fresh(first).status, fresh(*second).status) == (Status.DONE, Status.QUEUED)


def test_the_time_of_a_short_job_does_not_count_against_the_long_one(
    enqueue, runner, at_checkpoints, monkeypatch, settings
):
    long, clock, run = enqueue(), interruptions.time.monotonic, engine.run
    skipped = []

    def slow_if_short(model, requests, *args, **options):
        if requests[0].params.prompt == "Hello":
            skipped.append(2 * settings.HEATMAP_JOB_SECONDS)
        return run(model, requests, *args, **options)

    monkeypatch.setattr(interruptions.time, "monotonic", lambda: clock() + sum(skipped))
    monkeypatch.setattr(engine, "run", slow_if_short)
    at_checkpoints(lambda number: number == 1 and enqueue("Hello", client="bob", max_new_tokens=1))
    runner.run_next_job()
    assert skipped and fresh(long).status == Status.DONE


@pytest.mark.parametrize("is_first", [True, False])
def test_costly_edits_share_no_batch(enqueue, runner, monkeypatch, is_first):
    monkeypatch.setattr(interruptions, "TURN_SECONDS", 1e9)
    edits = [COSTLY, ()] if is_first else [(), COSTLY]
    rows = [enqueue(client=name, edits=own, max_new_tokens=1) for name, own in zip("ab", edits, strict=True)]
    runner.run_next_job()
    assert [fresh(row).status for row in rows] == [Status.DONE, Status.QUEUED]


def test_cancelling_stops_the_texts_of_edits(enqueue, runner, at_checkpoints):
    row, passed = enqueue(edits=COSTLY), []

    def cancel(number):
        passed.append(number)
        queue.cancel(row)
        runner.leases[0].refresh()

    at_checkpoints(cancel)
    runner.run_next_job()
    assert passed == [1] and fresh(row).status == Status.CANCELLED


def test_a_text_that_many_edits_share_is_run_once(pool, monkeypatch):
    passes, replay = [], edit_values.replay
    monkeypatch.setattr(edit_values, "replay", lambda *given: (passes.append(None), replay(*given)))
    edits = edits_of(*(mean_of([[7, 8], [7, 9]], layer) for layer in range(6)))
    edit_values.tensor_edits(pool.get(MODEL), (), edits, lambda: None)
    assert len(passes) == 2


def test_a_part_that_is_ablated_twice_is_off_from_the_earlier_position(pool):
    def steps(*starts):
        ablate = [{"layer": 1, "mlp": True, "from_position": start} for start in starts]
        params = parse_params({"prompt": "The cat sat on", "ablate": ablate, "seed": 1, "max_new_tokens": 1})
        return engine.make_trace(pool.get(MODEL), Request(params)).steps

    assert steps(3, 1, 2) == steps(1) != steps(3)


def test_more_ablations_than_any_model_needs_are_refused(pool):
    ablate = [{"layer": 0, "head": number % 8, "from_position": number // 8} for number in range(1025)]
    request = Request(parse_params({"prompt": "a", "max_new_tokens": 200, "ablate": ablate}))
    with pytest.raises(InvalidInput, match="at most 1,024 entries"):
        plan(request, pool.get(MODEL).spec, DEFAULT_LIMITS)


def test_edits_with_too_many_different_texts_are_refused_before_any_runs(pool):
    def planned(count):
        edits = [mean_of(f"{edit} {text}" for text in range(64)) for edit in range(count)]
        return plan(
            Request(parse_params({"prompt": "a", "edits": edits})), pool.get(MODEL).spec, DEFAULT_LIMITS
        )

    assert len(planned(4).edits) == 4
    with pytest.raises(InvalidInput, match="16,384 different texts, and the limit is 256"):
        planned(256)
