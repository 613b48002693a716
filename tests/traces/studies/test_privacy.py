"""Who gets a study's columns, and what closes with it."""

import pytest

from inference.fields import without
from tests.support.studies import COMPLAINTS, add_rows, make_study, route, rows_of
from tests.support.visitor import Visitor, refusal
from traces.models import CaseTable, Study, StudyCase

EMAIL = "ada@example.org"
CASES = [{"email": EMAIL, "text": "The lid came cracked.", "label": "yes", "phone": "555"}]
FIELDS = without(COMPLAINTS, ["cases"])


@pytest.fixture
def owner(db):
    return Visitor.browser()


@pytest.fixture
def study(owner):
    return add_rows(make_study(owner, cases=CASES))


def test_only_the_owner_gets_the_unused_columns_of_rows_and_files(api, owner, study):
    assert rows_of(owner, study)[0]["cells"] == CASES[0]
    assert rows_of(api, study)[0]["cells"] == {"text": "The lid came cracked.", "label": "yes"}
    assert api.read(route(study))["columns"] == ["text", "label"]
    for path in (route(study, "rows.csv"), f"{study['url']}offline.html"):
        own, other = (visitor.get(path).getvalue().decode() for visitor in (owner, api))
        assert EMAIL in own and EMAIL not in other and "The lid came cracked." in other


def test_a_reader_cannot_search_the_unused_columns(api, owner, study):
    assert [len(rows_of(owner, study, q=q)) for q in ("ADA@ lid", "lid", "zebra")] == [2, 2, 0]
    assert [len(rows_of(api, study, q=q)) for q in ("ADA@ lid", "lid")] == [0, 2]


def test_a_readers_copy_has_only_the_used_columns(api, owner, study):
    again = FIELDS | {"cases_from": study["id"]}
    prying = again | {"variants": [{"prompt": "{{email}}"}]}
    assert refusal(api.post("/api/studies/", prying), 400)["code"] == "unknown_column"
    assert EMAIL not in api.post("/api/studies/preview/", again).text
    copy = api.queue("/api/studies/", again)
    assert Visitor.holding(copy).read(route(copy))["columns"] == ["text", "label"]
    assert owner.read(route(owner.queue("/api/studies/", prying)))["columns"] == list(CASES[0])


def test_a_reader_gets_only_the_used_parts_of_a_nested_cell(api, owner):
    cases = [{"doc": {"question": "Bad?", "email": EMAIL}, "label": "yes"}]
    study = add_rows(make_study(owner, cases=cases, variants=[{"prompt": "{{doc.question}}"}]))
    again = FIELDS | {"cases_from": study["id"], "variants": [{"prompt": "{{doc}}"}]}
    for visitor, sees_all in ((owner, True), (api, False)):
        for answer in (visitor.get(route(study, "rows/")), visitor.post("/api/studies/preview/", again)):
            assert ("Bad?" in answer.text, EMAIL in answer.text) == (True, sees_all)
        assert len(rows_of(visitor, study, q=EMAIL)) == sees_all


def test_a_reader_can_run_a_study_again_that_uses_no_column(api, owner):
    fields = {"variants": [{"prompt": "Once"}], "labels": None, "expected": None}
    study = make_study(owner, cases=CASES * 2, **fields)
    copy = api.queue("/api/studies/", fields | {"cases_from": study["id"]})
    assert "email" not in api.get(route(study)).text
    assert api.read(route(copy))["case_count"] == 2


def test_cases_are_stored_once_and_deleted_with_their_last_study(api, owner, study):
    again = FIELDS | {"cases_from": study["id"]}
    own, *others = (visitor.queue("/api/studies/", again) for visitor in (owner, api, api))
    assert StudyCase.objects.count() == 2
    owner.send("DELETE", route(study))
    assert rows_of(owner, add_rows(own))[0]["cells"] == CASES[0]
    owner.send("DELETE", route(own))
    assert [EMAIL.encode() in bytes(case.cells) for case in StudyCase.objects.all()] == [False]
    Study.objects.filter(pk__in=[other["id"] for other in others]).delete()
    assert (CaseTable.objects.count(), StudyCase.objects.count()) == (0, 0)


def test_the_owners_copies_close_in_the_same_step_if_they_ask(api, owner):
    study = make_study(owner)
    own, other = (one.queue("/api/studies/", FIELDS | {"cases_from": study["id"]}) for one in (owner, api))
    second = owner.queue("/api/studies/", FIELDS | {"cases_from": own["id"], "visibility": "public"})
    unrelated, trace = make_study(owner, cases=CASES), owner.queue(route(own, "rows/0/0/trace/"), {})
    assert api.read(route(study))["open_copies"] == []
    assert 'name="close_copies"' in owner.get(study["url"]).text
    refusal(owner.send("PATCH", route(study), {"close_copies": True}), 400)

    offered = owner.send("PATCH", route(study), {"visibility": "private"}).json()["open_copies"]
    assert [copy["id"] for copy in offered] == [second["id"], own["id"]]
    closed = owner.send("PATCH", route(study), {"visibility": "private", "close_copies": True}).json()
    assert closed["open_copies"] == []
    statuses = [api.get(one["url"]).status_code for one in (own, second, trace, other, unrelated)]
    assert statuses == [404, 404, 404, 200, 200]


def test_a_hidden_studys_owner_is_told_that_nobody_else_sees_it(owner, study):
    Study.objects.update(is_hidden=True, visibility="public")
    page = owner.get(study["url"]).text
    assert "only you can see it, whatever you choose here" in page and "these work only for you" in page
