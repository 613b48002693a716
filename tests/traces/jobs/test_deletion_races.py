"""Deleting something while another request adds a row that refers to it."""

import threading

import pytest
from django.db import connection
from django.db.models.sql import DeleteQuery

from tests.support.studies import make_study, route
from tests.support.visitor import Visitor, refusal
from traces.accounts.data import delete_account
from traces.models import Answer, Collection, Study, StudyTrace, TraceRow
from traces.studies import opening


@pytest.fixture
def owner(transactional_db):
    return Visitor.browser()


def test_a_row_that_is_opened_as_its_study_is_deleted_leaves_no_trace(owner, monkeypatch):
    study = make_study(owner)
    monkeypatch.setattr(opening, "check_request", lambda *_: owner.send("DELETE", route(study)))
    refusal(owner.post(route(study, "rows/0/0/trace/"), {}), 404)
    assert (Study.objects.count(), TraceRow.objects.count()) == (0, 0)


def test_a_row_that_is_opened_as_its_study_is_closed_is_private(owner, monkeypatch):
    study, private = make_study(owner), {"visibility": "private"}
    monkeypatch.setattr(opening, "check_request", lambda *_: owner.send("PATCH", route(study), private))
    assert owner.detail(owner.queue(route(study, "rows/0/0/trace/"), {}))["visibility"] == "private"


def test_a_request_that_refers_to_what_was_just_deleted_gets_404(owner, monkeypatch):
    monkeypatch.setattr(opening, "check_request", lambda *_: Answer.objects.create(study_id="gone"))
    error = refusal(owner.post(route(make_study(owner), "rows/0/0/trace/"), {}), 404)
    assert "just been deleted" in error["message"]


def at_the_last_moment(monkeypatch, model, ask):
    """The thread that calls `ask` once all that referred to a row of this model has been deleted."""
    delete_batch = DeleteQuery.delete_batch

    def run():
        ask()
        connection.close()

    thread = threading.Thread(target=run)

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return cursor.fetchone() is not None

    def delete_after_rival(query, *args):
        if query.model is model:
            thread.start()
            while thread.is_alive() and not is_waiting():
                thread.join(0.01)
        return delete_batch(query, *args)

    monkeypatch.setattr(DeleteQuery, "delete_batch", delete_after_rival)
    return thread


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time.")
def test_an_account_is_deleted_although_it_makes_something_at_the_last_moment(
    owner, monkeypatch, django_user_model
):
    user, statuses = django_user_model.objects.create_user("ada"), []
    owner.client.force_login(user)

    def ask():
        statuses.append(owner.post("/api/collections/", {"title": "A story"}).status_code)

    thread = at_the_last_moment(monkeypatch, django_user_model, ask)
    delete_account(user)
    thread.join()
    assert (statuses, django_user_model.objects.count(), Collection.objects.count()) == ([404], 0, 0)


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time.")
@pytest.mark.parametrize("rival", ["opens a row", "collects it"])
def test_a_study_is_deleted_although_another_request_refers_to_it_at_the_last_moment(
    owner, monkeypatch, rival
):
    study, statuses = make_study(owner), []
    collection = owner.post("/api/collections/", {"title": "A story"}).json()

    def ask():
        if rival == "opens a row":
            statuses.append(owner.post(route(study, "rows/0/0/trace/"), {}).status_code)
        else:
            path = f"/api/collections/{collection['id']}/items/"
            statuses.append(owner.post(path, {"url": study["url"], "share_unlisted": True}).status_code)

    thread = at_the_last_moment(monkeypatch, Study, ask)
    assert Visitor.holding(study).send("DELETE", route(study)).status_code == 204
    thread.join()
    assert (statuses, Study.objects.count(), StudyTrace.objects.count()) == ([404], 0, 0)
