"""The table of kinds, and what a new one gets from the protocol."""

import pytest

from inference.errors import InvalidInput
from tests.support.stack import Stack
from traces.jobs.heartbeat import Heartbeat
from traces.jobs.kinds import Handler
from traces.jobs.queue import add_job
from traces.jobs.runner import ServerRunner
from traces.models import Job, Priority

IMPORT_ALL = """
import sys, celery, traces.tasks
from django.conf import settings
from traces.jobs.kinds import handler_for
handlers = [handler_for(kind) for kind in settings.JOB_HANDLERS]
print("torch" in sys.modules, traces.tasks.TASK_NAME in celery.current_app.tasks)
"""
SEEN = []


class Countdown(Handler):
    payload_type = int

    def run_on_server(self, run, entry):
        if (left := self.payload(run.job)) < 0:
            raise InvalidInput("It is below zero.")
        if left:
            run.pause(lambda: SEEN.append(left), payload=self.pack(left - 1))
        run.finish(lambda: SEEN.append("done"))

    def on_failure(self, job, error):
        SEEN.append(error.message)


def test_the_celery_task_and_every_handler_load_without_torch(tmp_path):
    ended = Stack(tmp_path).run("shell", "--no-imports", "-c", IMPORT_ALL, check=True)
    assert ended.stdout.split() == ["False", "True"]


@pytest.mark.parametrize(
    ("start", "seen", "outcomes"),
    [(2, [2, 1, "done"], {"paused": 2, "done": 1}), (-1, ["It is below zero."], {"failed": 1})],
)
def test_a_handler_and_its_row_are_all_that_a_new_kind_needs(
    transactional_db, settings, tmp_path, start, seen, outcomes
):
    settings.HEATMAP_MODELS_FILE = tmp_path / "models.toml"
    settings.HEATMAP_MODELS_FILE.write_text('[models.lab]\nurl = "http://never-called.invalid/v1"\n')
    settings.JOB_HANDLERS = {"countdown": f"{__name__}.Countdown"}
    SEEN.clear()
    add_job("countdown", start, model="lab", priority=Priority.TRACE)

    runner = ServerRunner(Heartbeat(["lab"]))
    while runner.run_next_job():
        runner.join()

    assert (SEEN, runner.heartbeat.outcomes, Job.objects.count()) == (seen, outcomes, 0)
