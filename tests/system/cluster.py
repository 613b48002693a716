"""A site whose workers are started one by one, on each of the two stacks, and ways to break it."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from functools import cached_property

import psycopg
import pytest

from tests.support.servers import Postgres, Redis
from tests.support.stack import Stack

MODEL = "pythia-70m"
QUICK_START = {"HEATMAP_DEFAULT_MODEL": MODEL, "HEATMAP_TUNED": "off"}
# Long enough to be interrupted, and sampled, so that equal tokens show that the seed was kept.
LONG = {"prompt": "Once upon a time, there was a", "max_new_tokens": 80, "seed": 3, "probes": []}


def token_ids(trace):
    return [step["token_id"] for step in trace["steps"]]


def interrupt(stack, **fields):
    """Submit a long trace, and return as soon as it has its first steps."""
    trace = stack.submit(**LONG | fields)
    progress = stack.wait_until(lambda: (seen := stack.progress(trace))["steps"] and seen, "a first step")
    assert progress["status"] == "running"
    return trace


class Cluster(Stack):
    def __init__(self, folder, **settings):
        super().__init__(folder, HEATMAP_LEASE_SECONDS=3, **QUICK_START, **settings)
        self.workers = []
        self._jobs_before = 0

    def worker_settings(self):
        return {}

    def add_worker(self, model=MODEL):
        loads = len(self.events("model loaded"))
        self.workers.append(self.spawn("worker", "--models", model, **self.worker_settings()))
        self.wait_until(lambda: len(self.events("model loaded")) > loads, "a worker to start")
        return self.workers[-1]

    def reset(self):
        alive = [worker for worker in self.workers if worker.poll() is None]
        for spare in alive[1:]:
            spare.terminate()
            spare.wait(60)
        self.worker = alive[0] if alive else self.add_worker()
        assert len(self.undisturbed_tokens) == LONG["max_new_tokens"]
        self.wait_until(lambda: self.events("job ended"), "the first job's line")
        self._jobs_before = len(self.events("job ended"))

    @cached_property
    def undisturbed_tokens(self):
        return token_ids(self.make_trace(**LONG))

    def small_trace(self, **fields):
        small = {"prompt": "The cat sat on the", "max_new_tokens": 2, "temperature": 0}
        return self.make_trace(**small | fields)

    def endings(self, count):
        """The attempt and outcome of each job that has ended in this test, once there are `count`."""
        self.wait_until(lambda: len(self.events("job ended")) >= self._jobs_before + count, "jobs to end")
        return [(job["attempt"], job["outcome"]) for job in self.events("job ended")[self._jobs_before :]]

    def freeze(self, worker):
        worker.suspend()


class EmbeddedCluster(Cluster):
    def sql(self, statement, timeout=20):
        with closing(sqlite3.connect(self.data_dir / "heatmap.sqlite3", timeout, isolation_level=None)) as db:
            return db.execute(statement).fetchall()

    def freeze(self, worker):
        """Between two writes: a process frozen with the one lock of SQLite stops everyone."""
        while True:
            worker.suspend()
            self.wait_until(lambda: worker.status() == "stopped", "the worker to freeze")
            try:
                self.sql("BEGIN IMMEDIATE", timeout=0.5)
                return
            except sqlite3.OperationalError:
                worker.resume()

    @contextmanager
    def broker_down(self):
        folder = self.data_dir / "broker"
        shutil.rmtree(folder)
        folder.write_text("A file where the folder should be makes every publish fail.")
        try:
            yield
        finally:
            folder.unlink()

    @contextmanager
    def refusing_steps(self):
        self.sql(
            "CREATE TRIGGER refuse BEFORE INSERT ON traces_part WHEN NEW.name = 'steps' "
            "BEGIN SELECT RAISE(ABORT, 'disk full'); END"
        )
        try:
            yield
        finally:
            self.sql("DROP TRIGGER refuse")


class ScaledCluster(Cluster):
    """No two processes share a data directory."""

    def __init__(self, folder):
        self.redis, self.postgres = Redis(), Postgres()
        super().__init__(
            folder,
            HEATMAP_DATABASE_URL=self.postgres.url("postgres"),
            HEATMAP_BROKER_URL=self.redis.url,
            HEATMAP_SECRET_KEY="the same on every machine",
        )

    def worker_settings(self):
        return {"HEATMAP_DATA_DIR": self.folder / f"worker-{len(self.workers)}"}

    def close(self):
        super().close()
        self.redis.stop()
        self.postgres.close()

    def sql(self, statement):
        with psycopg.connect(self.postgres.url("postgres"), autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.description and cursor.fetchall()

    @contextmanager
    def broker_down(self):
        self.redis.stop()
        try:
            yield
        finally:
            self.redis.start()

    @contextmanager
    def refusing_steps(self):
        self.sql("ALTER TABLE traces_part ADD CONSTRAINT refuse CHECK (name <> 'steps') NOT VALID")
        try:
            yield
        finally:
            self.sql("ALTER TABLE traces_part DROP CONSTRAINT refuse")


only_scaled = pytest.mark.parametrize(
    "running_cluster", [ScaledCluster], indirect=True, ids=["postgresql-redis"]
)
only_embedded = pytest.mark.parametrize("running_cluster", [EmbeddedCluster], indirect=True, ids=["sqlite"])
