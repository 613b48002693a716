from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from inference.params import Params, parse_params
from inference.requests import Request
from tests.support.tiny_models import save_tiny_model, save_tiny_tokenizer
from tests.support.visitor import Visitor
from traces import storage
from traces.access.ownership import claim
from traces.access.viewers import Viewer
from traces.models import Job, Priority, TraceRow
from traces.trace import queue

# As Llama 3's prints the date. It has no end token, so it is off unless it is asked for.
CLOCK_TEMPLATE = "{{ strftime_now('%S.%f') }} {{ messages[0]['content'] }}"


@pytest.fixture
def api(db):
    return Visitor()


@pytest.fixture(scope="session")
def cat_trace(pool):
    """Six greedy GPT-2 steps after "The cat sat on the", with every probe."""
    from inference.engine import make_trace

    fields = {
        "prompt": "The cat sat on the",
        "model": "gpt2",
        "temperature": 0,
        "max_new_tokens": 6,
        "seed": 1,
    }
    return make_trace(pool.get("gpt2"), Request(parse_params(fields)))


@pytest.fixture
def store(db, cat_trace):
    """Call it to store that trace, or another, with these columns. It returns the id and the manage key."""

    def store(trace=cat_trace, **columns):
        owner = claim(Viewer())
        row = TraceRow(**{"title": "The cat", **owner.columns, **columns})
        storage.store_finished([(row, trace)])
        return {"id": row.pk, "manage_key": owner.manage_key}

    return store


@pytest.fixture
def visitor(db):
    """A browser that has been to the site, and so has its cookie."""
    client = Client()
    client.get("/")
    return client


@pytest.fixture
def run_form(visitor):
    """Call it to send the form. It returns the trace that the browser is sent on to."""

    def run(path="/new/", **fields):
        response = visitor.post(path, fields)
        assert response.status_code == 302, response.context["form"].errors
        return TraceRow.objects.get(pk=response.url.split("/")[2])

    return run


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A model that loads in a moment, for tests that load one each."""
    folder = tmp_path_factory.mktemp("models") / "tiny-llama"
    save_tiny_model("llama", folder, max_position_embeddings=1024)
    save_tiny_tokenizer(folder, sentencepiece=True, chat_template=CLOCK_TEMPLATE)
    return folder


@pytest.fixture
def after_event(monkeypatch, runner):
    """Act as a visitor would between two of the real engine's events, then look as the watchdog would."""

    from inference import engine

    def install(matches, action):
        run = engine.run

        def interrupted(*args, **options):
            pending = [action]
            for event in run(*args, **options):
                yield event
                if pending and matches(event):
                    pending.pop()()
                    runner.leases[-1].refresh()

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
