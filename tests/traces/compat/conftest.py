import json

import pytest
from django.db import OperationalError
from django.test import Client

from inference.catalog import CatalogEntry
from traces.conf import site_catalog


@pytest.fixture(autouse=True)
def added_models_unreadable(request, monkeypatch):
    """In a test with no database, the look for added models fails as it does while the database is down."""

    def fail():
        raise OperationalError

    if not request.node.get_closest_marker("database"):
        monkeypatch.setattr("traces.conf.read_added_models", fail)


@pytest.fixture
def post():
    """Send a JSON value, or bytes as they are, with no cookie and no CSRF token."""
    client = Client(enforce_csrf_checks=True, raise_request_exception=False)

    def post(path, body, content_type="application/json", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body)
        return client.generic("POST", path, data, content_type, headers=headers)

    return post


@pytest.fixture
def call(post, background_worker):
    """The answer to a call that the worker must serve."""

    def call(path, **body):
        response = post(path, body)
        assert response.status_code == 200, response.content
        return response.json()

    return call


@pytest.fixture(autouse=True)
def patient_calls(settings):
    # The first call also loads its model, on a machine that may be busy.
    settings.HEATMAP_WAIT_SECONDS = 180


@pytest.fixture
def add_model(monkeypatch, request):
    """Put a folder in the site's catalog, and in the worker's if the test has one."""

    def add(alias, folder):
        entry = CatalogEntry(alias, folder.name, path=folder)
        monkeypatch.setitem(site_catalog().entries, alias, entry)
        if "runner" in request.fixturenames:
            runner = request.getfixturevalue("runner")
            monkeypatch.setitem(runner.pool.catalog.entries, alias, entry)
            runner.heartbeat.serves.append(alias)
            runner.heartbeat.publish()

    return add
