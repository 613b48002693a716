"""An account's calls, schemas, neurons and studies open whole: from a database, and from its ZIP file."""

import io
import json
from pathlib import Path

import pytest
from django.contrib.auth.models import User

from inference.fields import without
from tests.stored.test_earlier_releases import as_far_as, upgrade_from
from tests.support.visitor import Visitor
from traces.jobs.answer_cache import evict_answers
from traces.models import AddedModel, ApiToken, Collection, CollectionItem, Job, Study, TraceRow

ACCOUNTS = sorted(file.parent for file in Path(__file__).parent.glob("*/account.jsonl"))
each_account = pytest.mark.parametrize("folder", ACCOUNTS, ids=lambda folder: folder.name)
CALLS = {
    "A call": "done",
    "A failed call": "failed",
    "A call with no numbers": "done",
    "A tool call": "done",
}


@pytest.fixture
def owner(transactional_db):
    """The account that the stored rows belong to."""
    user = User.objects.create_user("ann", id=1)
    return Visitor(Authorization=f"Bearer {ApiToken.objects.issue(user.pk, 'app')}")


def kept_answers(folder):
    return json.loads((folder / "answers.json").read_text())


def everything():
    return [*TraceRow.objects.all(), *Study.objects.all(), *Collection.objects.all()]


def assert_is_whole(owner, answers):
    for path, kept in answers.items():
        assert kept == as_far_as(kept, owner.read(path)), path
    assert dict(TraceRow.objects.filter(is_call=True).values_list("title", "status")) == CALLS
    assert {*CollectionItem.objects.values_list("kind", "caption", "student_name")} == {
        ("text", "A **paragraph**.", ""),
        ("trace", "", "Student 1"),
    }
    for row in everything():
        assert owner.get(row.get_absolute_url()).status_code == 200
    assert not Job.objects.exists()


def assert_has_the_servers_outcomes(owner, settings):
    """They cannot be made again, so they stay when every answer that can be is evicted."""
    settings.HEATMAP_KEPT_ANSWERS_MB = 1e-9
    evict_answers(lambda info: None)
    call = TraceRow.objects.get(title="A call")
    found = owner.read(f"/api/traces/{call.pk}/outcomes/", samples=3, answer="json:mood")
    (group,) = found["steps"][0]["groups"]
    assert (found["answer"], group["answer"], group["count"]) == ("sad", "glad", 3)


def test_there_is_an_account_to_check():
    assert ACCOUNTS[0].name == "1.2.0-account"


@each_account
def test_an_account_opens_after_an_upgrade(folder, owner, settings, move_added_model):
    upgrade_from(folder / "account.jsonl")
    server = move_added_model()

    assert_is_whole(owner, kept_answers(folder))
    assert_has_the_servers_outcomes(owner, settings)
    assert "lab" in [model["alias"] for model in owner.read("/api/models/")["models"]]
    assert not server.bodies


def imported(owner, file):
    response = owner.client.post("/api/imports/", {"file": io.BytesIO(file)})
    assert response.status_code == 201, response.content


def answers_of_copies(folder):
    """The kept answers that a ZIP file carries, at their copies' addresses."""
    dumped = [json.loads(line) for line in (folder / "account.jsonl").read_text().splitlines()]
    old_ids = {row["fields"]["title"]: row["pk"] for row in dumped if "title" in row["fields"]}
    assert sorted(row.title for row in everything()) == sorted(old_ids)
    text = (folder / "answers.json").read_text()
    for row in everything():
        text = text.replace(old_ids[row.title], row.pk)
    return {
        path: without(kept, ["source", "is_imported"]) if isinstance(kept, dict) else kept
        for path, kept in json.loads(text).items()
        # What is about two traces, or a whole study, is worked out again.
        if path.startswith("/api/traces/") or (path.startswith("/api/studies/") and "?" not in path)
    }


@each_account
def test_its_zip_file_imports_where_the_server_is_unknown_and_can_be_moved_again(folder, owner, settings):
    file = (folder / "traces.zip").read_bytes()
    for _ in range(2):
        imported(owner, file)
        file = owner.get("/account/traces.zip").getvalue()
        assert_is_whole(owner, answers_of_copies(folder))
        assert_has_the_servers_outcomes(owner, settings)
        assert not AddedModel.objects.exists()
        for row in everything():
            row.delete()
