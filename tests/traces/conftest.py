import pytest

from inference.params import parse_params
from inference.requests import Request
from tests.support.visitor import Visitor
from traces import storage
from traces.access.ownership import claim
from traces.access.viewers import Viewer
from traces.models import TraceRow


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
