"""Fixtures that every area shares. torch is imported only by those that need it."""

import gc
import shutil
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from django.db import connection
from hypothesis import HealthCheck, settings

from tests.support import model_servers
from tests.support.needs import model_folder, program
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


# The longest come first, so that none of them is left to run alone at the end.
FIRST = ("tests/system/test_install.py", "tests/system/test_faults.py", "tests/system/", "tests/servers/")
SITE = pytest.StashKey[Stack]()
SITE_GROUP = pytest.mark.xdist_group("site")


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """Otherwise every garbage collection walks all that torch and `transformers` import."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def uses_site(item):
    """A patch's site is a parameter of the same name."""
    return "site" in item.fixturenames and not (hasattr(item, "callspec") and "site" in item.callspec.params)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """A file's tests run in one process, and so do all the files that use the site, so there is only one."""
    system = {item.path for item in items if item.nodeid.startswith("tests/system/")}
    with_site = {item.path for item in items if uses_site(item)} - system
    for item in items:
        if item.get_closest_marker("django_db") or {"db", "transactional_db"} & set(item.fixturenames):
            item.add_marker("database")
        if item.path in system:
            item.add_marker("system")
        name = f"{item.path.parent.name}/{item.path.stem}"
        item.add_marker(SITE_GROUP if item.path in with_site else pytest.mark.xdist_group(name))
    yield
    items.sort(
        key=lambda item: [item.path in with_site, *map(item.nodeid.startswith, FIRST), True].index(True)
    )


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    """The site's memory is free for the tests that follow."""
    if SITE in item.config.stash and SITE_GROUP.mark in item.own_markers:
        *_, last = (one for one in item.session.items if SITE_GROUP.mark in one.own_markers)
        if item is last:
            item.config.stash[SITE].close()


@pytest.fixture(scope="module", autouse=True)
def reference_models_freed():
    """In float64 each real one takes a gigabyte, and two test processes share the machine."""
    yield
    if (reference := sys.modules.get("tests.support.reference")) and reference.LOADED:
        from inference.network.devices import release_memory

        reference.LOADED.clear()
        release_memory()


@pytest.fixture(scope="session")
def pool():
    """Real models, loaded on first use and kept within a budget."""
    from inference.catalog import Catalog
    from tests.support.pools import LightPool

    return LightPool(Catalog.load())


@pytest.fixture
def runner(db, pool):
    from traces.jobs.heartbeat import Heartbeat
    from traces.jobs.local_runner import LocalRunner

    return LocalRunner(pool, Heartbeat(serves=list(pool.catalog.entries)))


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

    watchdog, stop = Watchdog(runner), threading.Event()
    runner.should_stop = stop.is_set

    def work():
        while not stop.wait(0.01):
            runner.run_waiting_jobs()
        connection.close()

    thread = threading.Thread(target=work, daemon=True)
    runner.heartbeat.publish()
    watchdog.start()
    thread.start()
    yield runner
    stop.set()
    thread.join()
    watchdog.finish()


@pytest.fixture(scope="session")
def site(tmp_path_factory, pytestconfig):
    """`heatmap serve` with GPT-2 loaded, no examples and no rate limit."""
    with Stack(tmp_path_factory.mktemp("site"), HEATMAP_MODEL_MEMORY_MB=1500) as stack:
        pytestconfig.stash[SITE] = stack
        yield stack


@pytest.fixture(scope="session")
def gpt2_folder():
    """For an independent computation with the weights that the site runs."""
    return model_folder("gpt2")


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
