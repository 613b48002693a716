"""Sites whose models are behind servers. Their jobs run in this process, with the worker's own code."""

import pytest

from tests.support.stand_in import KEY, StandIn
from tests.support.studies import make_study, route, rows_of
from tests.support.visitor import Visitor
from traces.conf import site_catalog
from traces.jobs.heartbeat import Heartbeat
from traces.jobs.runner import ServerRunner
from traces.models import Job


@pytest.fixture
def stand_in():
    with StandIn() as server:
        yield server


@pytest.fixture
def use_models(settings, tmp_path, monkeypatch):
    """Call it with the text of a models file."""
    monkeypatch.setenv("LAB_KEY", KEY)
    monkeypatch.setattr("inference.servers.connection.FIRST_PAUSE", 0.01)

    def use(text):
        settings.HEATMAP_MODELS_FILE = tmp_path / "models.toml"
        settings.HEATMAP_MODELS_FILE.write_text(text)

    return use


@pytest.fixture
def lab(use_models, stand_in):
    """The stand-in under several aliases."""
    tables = {
        "lab": 'api_key_env = "LAB_KEY"\naccess = "anyone"',
        "vllm": 'server = "vllm"',
        "ollama": 'server = "ollama"',
        "paid": 'server = "vllm"\napi_key_env = "LAB_KEY"',
        "members": 'access = "accounts"',
        "capped": 'server = "vllm"\ndaily_tokens = 100',
    }
    use_models("".join(f'[models.{name}]\nurl = "{stand_in.url}"\n{rest}\n' for name, rest in tables.items()))
    return stand_in


@pytest.fixture
def visitor(transactional_db):
    return Visitor.browser()


@pytest.fixture
def finish(visitor):
    """Call it with a queued trace, to run the servers' jobs. It gives the trace's detail and steps."""

    def run(trace):
        run_server_jobs()
        return visitor.detail(trace) | {"steps": visitor.steps(trace)}

    return run


@pytest.fixture
def run_study(visitor):
    """Call it with a study's fields. It gives the study's detail and its rows, in the order of the cases."""

    def run(**fields):
        study = make_study(visitor, **fields)
        run_server_jobs()
        return visitor.read(route(study)), sorted(rows_of(visitor, study), key=lambda row: row["case"])

    return run


def run_server_jobs():
    runner = ServerRunner(Heartbeat(site_catalog().server_aliases))
    while Job.objects.waiting().for_models(runner.heartbeat.serves).exists():
        runner.run_waiting_jobs()
        runner.join()
