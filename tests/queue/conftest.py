from datetime import timedelta

import pytest
from django.utils import timezone

from inference import engine
from inference.params import Params
from inference.requests import Request
from traces.jobs import queue
from traces.models import Job, Priority, TraceRow


def fresh(row):
    return TraceRow.objects.get(pk=row.pk)


@pytest.fixture
def after_event(monkeypatch, runner):
    """Act as a visitor would between two of the real engine's events, then look as the watchdog would."""

    def install(matches, action):
        run = engine.run

        def interrupted(*args, **options):
            pending = [action]
            for event in run(*args, **options):
                yield event
                if pending and matches(event):
                    pending.pop()()
                    runner.attempts[-1].refresh()

        monkeypatch.setattr(engine, "run", interrupted)

    return install


@pytest.fixture
def enqueue(db):
    """Queue one job of short pythia-70m traces. Returns its row, or with `count` its rows."""

    def enqueue(prompt="The cat sat on the", *, client="ann", priority=Priority.TRACE, count=None, **fields):
        fields = {"model": "pythia-70m", "max_new_tokens": 6, "probes": (), **fields}
        traces = [(TraceRow(), Request(Params(prompt, seed=seed, **fields))) for seed in range(count or 1)]
        queue.queue_traces(traces, client=client, priority=priority)
        rows = [row for row, _ in traces]
        return rows if count else rows[0]

    return enqueue


@pytest.fixture
def let_leases_lapse(db):
    return lambda: Job.objects.running().update(lease_until=timezone.now() - timedelta(seconds=5))
