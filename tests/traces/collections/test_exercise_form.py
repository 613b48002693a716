"""A student's way through the exercise form."""

import pytest
from django.test import Client

from tests.support.visitor import Visitor
from traces.models import CollectionItem, TraceRow

ANSWER = {"prompt": "My own long answer", "title": "Ada"}


@pytest.fixture
def link(db):
    """The exercise's address. `revoke()` ends it, and opens the collection again with another."""
    teacher = Visitor.browser()
    route = (
        f"/api/collections/{teacher.post('/api/collections/', {'title': 'Week 1'}).json()['id']}/invitation/"
    )

    class Link(str):
        def revoke(self):
            teacher.send("DELETE", route)
            return teacher.post(route, {}).json()["key"]

    return Link(teacher.post(route, {"exercise": {"prompt": "Once"}}).json()["url"])


@pytest.fixture
def student(db):
    client = Client()
    client.get("/new/")
    return client


def run_again_address(student, link):
    return f"/new/?from={student.post(link, ANSWER).url.split('/')[2]}"


def test_a_link_that_is_revoked_meanwhile_keeps_what_was_typed(student, link):
    link.revoke()

    page = student.post(link, ANSWER)

    assert page.status_code == 404 and "revoked" in page.text and not TraceRow.objects.exists()
    assert "My own long answer</textarea>" in page.text and 'value="Ada"' in page.text
    assert 'action="/new/"' in page.text


def test_run_again_reaches_the_teacher_unless_the_student_opts_out(student, link):
    again = run_again_address(student, link)
    page = student.get(again)
    assert (
        "will join this collection" in page.text
        and page.context["form"]["prompt"].value() == ANSWER["prompt"]
    )

    student.post(again, ANSWER | {"title": "Ada, again"})
    student.post(page.context["address_alone"], ANSWER | {"title": "Just for me"})
    Client().post(again, ANSWER | {"title": "A stranger"})

    assert list(CollectionItem.objects.values_list("trace__title", flat=True)) == ["Ada", "Ada, again"]
    assert TraceRow.objects.count() == 4


def test_run_again_says_so_once_the_link_is_revoked_and_gives_no_newer_one_away(student, link):
    again = run_again_address(student, link)
    new_key = link.revoke()

    page = student.get(again)

    assert "will not join" in page.text and new_key not in page.text
    assert student.post(again, ANSWER).status_code == 404
    assert student.post(page.context["address_alone"], ANSWER).status_code == 302
    assert (TraceRow.objects.count(), CollectionItem.objects.count()) == (2, 1)


def test_a_contribution_that_was_made_private_runs_again_in_private(student, link):
    again = run_again_address(student, link)
    TraceRow.objects.update(visibility="private")

    student.post(again, ANSWER)

    assert list(TraceRow.objects.values_list("visibility", flat=True)) == ["private"] * 2
    assert CollectionItem.objects.count() == 1
