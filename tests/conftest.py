"""Fixtures that every area shares. torch is imported only by those that need it."""

import shutil
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from django.db import connection
from hypothesis import HealthCheck, settings

from tests.support import model_servers
from tests.support.needs import program
from tests.support.stack import Stack

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


# The installs and the system tests are the longest, so none of them is left to run alone at the end. The
# engine's tests need gigabytes, which are free before the shared site starts.
FIRST = (
    "tests/system/test_install.py",
    "tests/system/",
    "tests/inference/probes/test_todays",
    "tests/inference/",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("django_db") or {"db", "transactional_db"} & set(item.fixturenames):
            item.add_marker("database")
        if item.nodeid.startswith("tests/system/"):
            item.add_marker("system")
    yield
    items.sort(key=lambda item: [*map(item.nodeid.startswith, FIRST), True].index(True))


@pytest.fixture(scope="module", autouse=True)
def reference_models_freed():
    """In float64 each real one takes a gigabyte, and two test processes share the machine."""
    yield
    if (
        reference := sys.modules.get("tests.support.reference")
    ) and reference.plain_model.cache_info().currsize:
        from inference.network.devices import release_memory

        reference.plain_model.cache_clear()
        release_memory()


@pytest.fixture(scope="session")
def pool():
    """Real models, loaded on first use and kept within a budget."""
    from inference.catalog import Catalog
    from tests.support.pools import LightPool

    return LightPool(Catalog.load())


@pytest.fixture
def runner(db, pool):
    from traces.jobs.heartbeat import Presence
    from traces.tasks import Runner

    return Runner(pool, Presence(serves=list(pool.catalog.entries)))


@pytest.fixture
def run_jobs(runner):
    """Call it to do every queued job now, in this thread, with the worker's own code and the real model."""

    def run():
        while runner.run_next_job():
            pass

    return run


@pytest.fixture
def background_worker(transactional_db, runner):
    """The worker's runner and watchdog in threads of this process, for requests that wait for their job."""
    from traces.jobs.watchdog import Watchdog

    watchdog, stop = Watchdog(runner.presence, lambda: runner.attempts), threading.Event()

    def work():
        while not stop.wait(0.01):
            runner.run_waiting_jobs(stop.is_set)
        connection.close()

    thread = threading.Thread(target=work, daemon=True)
    runner.presence.publish()
    watchdog.start()
    thread.start()
    yield runner
    stop.set()
    thread.join()
    watchdog.finish()


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """`heatmap serve` with GPT-2 loaded, no examples and no rate limit."""
    with Stack(tmp_path_factory.mktemp("site"), HEATMAP_MODEL_MEMORY_MB=1500) as stack:
        yield stack


@pytest.fixture(scope="session")
def gguf(tmp_path_factory):
    """SmolLM2 for the real model servers. It is half a gigabyte, so it does not outlast the run."""
    program("llama-server", "ollama")
    from benchmarks.peers.write_gguf import write_gguf

    folder = tmp_path_factory.mktemp("gguf")
    write_gguf(model_servers.twin_folder(), folder / "model.gguf")
    yield folder / "model.gguf"
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def llama_cpp(gguf):
    with model_servers.llama_cpp(gguf, gguf.parent / "llama.cpp") as url:
        yield url


@pytest.fixture(scope="module")
def ollama(gguf):
    with model_servers.ollama(gguf, Path(tempfile.mkdtemp(dir=gguf.parent))) as url:
        yield url
