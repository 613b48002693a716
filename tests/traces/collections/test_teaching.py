"""Paragraphs, students' names, the tally, the owner's link, and a gallery that is closed."""

import io
from datetime import timedelta

import pytest
from django.contrib.auth.models import User

from inference.format.trace import Token
from tests.support.visitor import QUICK, Visitor, refusal
from traces import storage
from traces.collections import owner_link
from traces.models import Collection, CollectionItem, TraceRow

API = "/api/collections/"
NAME = "Ada <b>Quokka</b>"


@pytest.fixture
def teacher(db):
    return Visitor.browser()


@pytest.fixture
def made(teacher):
    made = teacher.post(API, {"title": "Week 1", "items": [{"caption": "First, **read**."}]}).json()
    return made | {"api": f"{API}{made['id']}/"}


def answer(teacher, made, name, *words, student=None):
    """A contribution. With `words`, it has finished with those tokens."""
    key = teacher.post(f"{made['api']}invitation/", {}).json()["key"]
    trace = (
        (student or Visitor.browser()).post(f"/api/exercises/{key}/", QUICK | {"student_name": name}).json()
    )
    if words:
        steps = [Token(token_id=0, token=word, text=word, logprob=-1.0) for word in words]
        storage.write_parts(
            {trace["id"]: storage.pack_parts(preview=storage.Preview([], steps, False, False))}
        )
        TraceRow.objects.filter(pk=trace["id"]).update(status="done")
    return trace


def test_a_paragraph_stands_by_itself_and_cannot_be_empty(teacher, made):
    (item,) = Visitor().read(made["api"])["items"]
    assert (item["kind"], item["caption"], item["url"]) == ("text", "First, **read**.", None)
    assert "First, <strong>read</strong>." in Visitor().get(made["url"]).text

    refusal(teacher.post(f"{made['api']}items/", {"caption": " "}), 400)
    refusal(teacher.send("PATCH", f"{made['api']}items/{item['id']}/", {"caption": ""}), 400)


def test_only_the_teacher_sees_a_name_and_it_stays_text(teacher, made):
    trace = answer(teacher, made, NAME, " mat")

    assert teacher.read(made["api"])["items"][1]["student_name"] == NAME
    page = teacher.get(made["url"]).text
    assert "Ada &lt;b&gt;Quokka" in page and NAME not in page
    for address in (made["url"], made["api"], f"/api/traces/{trace['id']}/"):
        seen = Visitor.browser().get(address)
        assert seen.status_code == 200 and "Quokka" not in seen.text


def test_a_student_takes_their_name_back_with_their_trace(teacher, made):
    student = Visitor.browser()
    route = f"/api/traces/{answer(teacher, made, NAME, ' mat', student=student)['id']}/"

    student.send("PATCH", route, {"visibility": "private"})
    assert "Quokka" not in teacher.get(made["url"]).text + teacher.get(made["api"]).text
    student.send("DELETE", route)
    assert list(CollectionItem.objects.values_list("student_name", "trace")) == [("", None)] * 2


def test_the_tally_counts_first_words_and_whole_answers(teacher, made):
    answer(teacher, made, "Ada", " floor", ".")
    answer(teacher, made, "Bo", " m", "at", ".")
    answer(teacher, made, "Cy", "\n", "mat", ".")
    answer(teacher, made, "", " mat", ",", " and")
    answer(teacher, made, "Di", " 3", ".", "5", ".")
    answer(teacher, made, "Still waiting")

    tally = teacher.get(made["url"]).context["tally"]

    by_word, whole = ([(one.answer, one.count, one.names) for one in table.listed] for table in tally.tables)
    assert (tally.total, tally.left_out) == (5, 1)
    assert by_word == [("mat", 3, ["Bo", "Cy"]), ("floor", 1, ["Ada"]), ("3.5", 1, ["Di"])]
    assert whole[0] == ("mat.", 2, ["Bo", "Cy"]) and len(whole) == 4
    assert "Tally" not in Visitor().get(made["url"]).text


def test_paragraphs_and_names_come_back_from_the_account_zip(teacher, made):
    answer(teacher, made, NAME, " mat")
    file = io.BytesIO(b"".join(teacher.get("/account/traces.zip").streaming_content))
    file.name = "mine.zip"
    other = Visitor.browser()

    (copy,) = other.client.post("/api/imports/", {"file": file}, HTTP_SEC_FETCH_SITE="same-origin").json()[
        "collections"
    ]

    items = other.read(f"{API}{copy['id']}/")["items"]
    assert [(one["kind"], one["caption"], one["student_name"]) for one in items] == [
        ("text", "First, **read**.", None),
        ("trace", "", NAME),
    ]


def follow(url):
    """A browser with none of the teacher's cookies, as theirs is at another address."""
    path, secret = url.split("#")
    browser = Visitor.browser()
    token = str(browser.get(path).context["csrf_token"])
    return browser, browser.client.post(path, {"secret": secret, "csrfmiddlewaretoken": token})


def test_the_owners_link_gives_that_one_collection_until_it_moves_to_an_account(teacher, made):
    other = teacher.post(API, {"title": "Week 2"}).json()
    refusal(Visitor.browser().post(f"{made['api']}owner-link/", {}), 403)

    browser, _ = follow(teacher.post(f"{made['api']}owner-link/", {}).json()["url"])

    assert browser.read(made["api"])["is_owner"] and teacher.read(made["api"])["is_owner"]
    assert not browser.read(f"{API}{other['id']}/")["is_owner"]
    assert [one["title"] for one in browser.read(f"{API}?mine=true")["results"]] == ["Week 1"]
    Collection.objects.update(owner=User.objects.create(username="ada"))
    assert not browser.read(made["api"])["is_owner"]


def test_an_owners_link_that_is_cut_short_or_old_is_refused(teacher, made, monkeypatch):
    url = teacher.post(f"{made['api']}owner-link/", {}).json()["url"]
    assert follow(url[:-1])[1].status_code == 403
    monkeypatch.setattr(owner_link, "LIFETIME", timedelta(seconds=-1))

    browser, page = follow(url)

    assert "over ten minutes old" in page.text and not browser.read(made["api"])["is_owner"]


def test_a_closed_gallery_lists_nothing_to_strangers_and_links_still_open(teacher, made, client, settings):
    teacher.send("PATCH", made["api"], {"visibility": "public"})
    settings.HEATMAP_ANONYMOUS_GALLERY = False

    for address in ("/", "/?q=Week", "/?kind=collections"):
        page = client.get(address).text
        assert "gallery is for its members" in page and "Week 1" not in page
    for address in (API, "/api/traces/", "/api/studies/"):
        assert client.get(address).json()["error"]["code"] == "account_required"
    assert [client.get(one).status_code for one in (made["url"], "/compare/")] == [200, 200]
    assert "Week 1" in teacher.get("/", mine="true").text
    client.force_login(User.objects.create(username="ada"))
    assert "Week 1" in client.get("/").text
