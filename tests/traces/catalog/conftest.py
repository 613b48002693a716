import io
import shutil

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

from tests.support.stand_in import StandIn
from traces import conf
from traces.jobs.heartbeat import Heartbeat


@pytest.fixture(autouse=True)
def no_model_outlasts_its_test(db, monkeypatch):
    monkeypatch.setattr(conf, "_added", ())


@pytest.fixture
def models():
    """Call it with the arguments of `heatmap models`. It gives what that printed."""

    def run(*arguments):
        out = io.StringIO()
        call_command("models", *map(str, arguments), stdout=out)
        return out.getvalue()

    return run


@pytest.fixture
def folder(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "secret-place" / "poems")


@pytest.fixture
def operator():
    client = Client()
    client.force_login(User.objects.create_superuser("root"))
    return client


@pytest.fixture
def stand_in():
    with StandIn() as server:
        yield server


@pytest.fixture
def worker():
    """A worker that started before any model was added."""
    from inference.loading import ModelPool
    from traces.jobs.local_runner import LocalRunner

    catalog = conf.site_catalog()
    runner = LocalRunner(ModelPool(catalog, tuned=False), Heartbeat(catalog.local_aliases))
    runner.choose_models = lambda catalog: catalog.local_aliases
    runner.heartbeat.publish()
    return runner
