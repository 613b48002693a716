"""Collections and contributions, through the API and the pages that show them."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from tests.support.visitor import QUICK, Visitor, refusal, route
from traces.models import ApiToken, CaseTable, Collection, Study, TraceRow
from traces.render.captions import caption_html

API = "/api/collections/"


@pytest.fixture
def owner(db):
    return Visitor.browser()


def make(owner, *urls, **fields):
    items = [{"url": url, "caption": f"Caption {place}"} for place, url in enumerate(urls)]
    response = owner.post(API, {"title": "A story", "items": items, **fields})
    assert response.status_code == 201, response.content
    return response.json()


def make_study(**columns):
    table, _ = CaseTable.objects.get_or_create(pk="empty")
    return Study.objects.create(
        case_table=table, version=1, case_count=2, variant_count=1, status="done", **columns
    )


def at(collection, tail=""):
    return f"{API}{collection['id']}/{tail}"


def page_of(trace, query=""):
    return f"/t/{trace['id']}/{query}"


def items_in(collection, reader=None):
    return (reader or Visitor()).read(at(collection))["items"]


def invite(owner, collection, **body):
    response = owner.post(at(collection, "invitation/"), body)
    assert response.status_code == 200, response.content
    return response.json()


def contribute(student, invitation, **fields):
    return student.post(f"/api/exercises/{invitation['key']}/", QUICK | fields)


def test_each_kind_of_view_is_saved_with_its_selection(owner, store):
    a, b = (store(visibility="public", title=title) for title in ("One", "Two"))
    study = make_study(title="Many", visibility="public")
    urls = [
        page_of(a, "?token=5&view=layers"),
        f"/compare/?a={a['id']}&b={b['id']}&token=6",
        f"/s/{study.pk}/?variant=1",
    ]

    items = items_in(make(owner, f"https://heatmap.example{urls[0]}#text", *urls[1:]))

    assert [(item["kind"], item["title"], item["url"]) for item in items] == [
        ("trace", "One", urls[0]),
        ("comparison", "One vs. Two", urls[1]),
        ("study", "Many", urls[2]),
    ]
    assert [Visitor().get(item["embed_url"]).status_code for item in items[:2]] == [200, 200]


@given(moves=st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), max_size=4))
def test_items_move_as_those_of_a_list_do(owner, moves):
    trace = TraceRow.objects.create(visibility="public")
    Collection.objects.all().delete()
    collection = make(Visitor.browser(), *[trace.get_absolute_url()] * 5)
    holder, order = Visitor.holding(collection), [item["id"] for item in collection["items"]]
    assert holder.send("DELETE", at(collection, f"items/{order.pop(1)}/")).status_code == 204

    for start, position in moves:
        moved = holder.send("PATCH", at(collection, f"items/{order[start]}/"), {"position": position})
        assert moved.status_code == 200
        order.insert(position, order.pop(start))

    assert [item["id"] for item in items_in(collection)] == order


@pytest.mark.parametrize(
    ("closing", "reason"),
    [("private", "closed"), ("hidden", "closed"), ("deleted", "deleted"), ("unlisted", "unlisted")],
)
def test_a_trace_that_is_closed_leaves_every_collection_card_preview_and_search(
    owner, store, closing, reason
):
    trace = store(visibility="public", title="Quokka plans", description="Wombat notes")
    other = store(visibility="public", title="Other")
    TraceRow.objects.filter(pk=other["id"]).update(is_imported=True, status="cancelled")
    TraceRow.objects.get(pk=other["id"]).parts.all().delete()
    urls = [
        page_of(trace),
        f"/compare/?a={other['id']}&b={trace['id']}",
        page_of(other, f"?corrupted={trace['id']}"),
    ]
    collection = make(owner, *urls, visibility="public")
    places = [
        collection["url"],
        at(collection),
        "/",
        "/?kind=collections",
        "/?q=wombat",
        "/api/traces/?q=wombat",
    ]
    secrets = (trace["id"], "Quokka", "Wombat", "floor")

    def revealing(reader):
        return [place for place in places if any(word in reader.get(place).text for word in secrets)]

    assert revealing(Visitor()) == places
    picture = Visitor().get(f"{collection['url']}card.png").content
    maker = Visitor.holding(trace)
    if closing == "hidden":
        TraceRow.objects.filter(pk=trace["id"]).update(is_hidden=True)
    else:
        assert maker.send(
            "DELETE" if closing == "deleted" else "PATCH", route(trace), {"visibility": closing}
        )

    assert revealing(Visitor()) == revealing(owner) == []
    redrawn = Visitor().get(f"{collection['url']}card.png").content
    TraceRow.objects.filter(pk=trace["id"]).update(title="Renamed")
    assert picture != redrawn == Visitor().get(f"{collection['url']}card.png").content
    assert [(item["withheld"], item["caption"]) for item in items_in(collection)] == [
        (reason, ""),
        (reason, ""),
        (None, "Caption 2"),
    ]
    for place in (collection["url"], at(collection)):
        assert "Caption 0" in owner.get(place).text and "Caption 0" not in Visitor().get(place).text


def test_the_owner_can_tell_which_of_their_own_traces_is_withheld(owner):
    trace = owner.post("/api/traces/", QUICK | {"title": "Quokka plans", "visibility": "public"}).json()
    collection = make(owner, page_of(trace, "?token=5"))
    owner.send("PATCH", route(trace), {"visibility": "private"})

    (own,), (strangers,) = items_in(collection, owner), items_in(collection)

    told = ("withheld", "caption", "title", "url", "embed_url")
    assert [own[name] for name in told] == [
        "closed",
        "Caption 0",
        "Quokka plans",
        page_of(trace, "?token=5"),
        None,
    ]
    assert [strangers[name] for name in told] == ["closed", "", None, None, None]
    assert "Quokka" in owner.get(collection["url"]).text
    assert "Quokka" not in Visitor().get(collection["url"]).text


def test_a_study_that_is_closed_is_withheld_too(owner):
    study = make_study(title="Quokka cases", visibility="public")
    collection = make(owner, study.get_absolute_url(), visibility="public")
    assert "Quokka" in Visitor().get(collection["url"]).text

    Study.objects.update(is_hidden=True)

    assert ["Quokka" in Visitor().get(place).text for place in (collection["url"], at(collection), "/")] == [
        False
    ] * 3


def test_a_private_trace_is_refused_with_what_to_do(owner, store):
    trace = store(visibility="private")
    body = {"title": "A story", "items": [{"url": page_of(trace)}]}

    assert "no trace with this id" in refusal(owner.post(API, body), 400)["message"]
    error = refusal(Visitor.holding(trace).post(API, body), 409)
    assert error["code"] == "not_shareable" and "Make it unlisted" in error["message"]
    assert not Collection.objects.exists()


def test_the_owner_is_asked_each_time_that_an_unlisted_link_would_reach_more_people(owner, store):
    trace = store(visibility="unlisted")
    collection = make(owner, page_of(trace), visibility="private")
    assert items_in(collection, owner)[0]["url"] == page_of(trace)

    for wider in ("unlisted", "public"):
        before = owner.read(at(collection))["visibility"]
        error = refusal(owner.send("PATCH", at(collection), {"visibility": wider}), 409)
        assert (error["code"], owner.read(at(collection))["visibility"]) == ("unlisted_link", before)
        owner.send("PATCH", at(collection), {"visibility": wider, "share_unlisted": True})
        assert items_in(collection)[0]["url"] == page_of(trace)

    for url in (page_of(store()), page_of(store(visibility="public"), f"?corrupted={store()['id']}")):
        assert refusal(owner.post(at(collection, "items/"), {"url": url}), 409)["code"] == "unlisted_link"
        added = owner.post(at(collection, "items/"), {"url": url, "share_unlisted": True})
        assert added.json()["url"] == url


def test_an_item_that_became_unlisted_is_shown_again_once_the_owner_agrees(owner, store):
    trace = store(visibility="public")
    collection = make(owner, page_of(trace))
    TraceRow.objects.update(visibility="unlisted")
    assert (
        owner.send("PATCH", at(collection), {"title": "Renamed"}).json()["items"][0]["withheld"] == "unlisted"
    )

    owner.send("PATCH", at(collection, f"items/{collection['items'][0]['id']}/"), {"share_unlisted": True})

    assert items_in(collection)[0]["url"] == page_of(trace)


def test_a_collection_of_100_items_takes_as_many_queries_as_one_of_3(owner, store):
    a, b = store(visibility="public"), store(visibility="public")
    study = make_study(title="Many", visibility="public")
    urls = [page_of(a), f"/compare/?a={a['id']}&b={b['id']}", study.get_absolute_url()]
    others = TraceRow.objects.bulk_create(TraceRow(visibility="public") for _ in range(67))
    small, large = make(owner, *urls), make(owner, *urls * 11, *(row.get_absolute_url() for row in others))

    def queries(address):
        with CaptureQueriesContext(connection) as made:
            assert owner.get(address).status_code == 200
        return len(made)

    assert len(large["items"]) == 100
    assert queries(small["url"]) == queries(large["url"]) <= 4
    assert queries(at(small)) == queries(at(large)) <= 3


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        ({"title": " "}, "title", "required"),
        ({"title": "x" * 201}, "title", "at most 200"),
        ({"description": "x" * 2001}, "description", "at most 2000"),
        (
            {"items": [{"url": "/t/x/", "caption": "x" * 2001}]},
            "items",
            "Item 1: caption must be at most 2000",
        ),
        ({"items": [{"url": "/t/x/"}] * 501}, "items", "at most 500"),
        ({"items": ["/t/x/"]}, "items", "a list of objects"),
        ({"items": [{"url": "http://[/t/x/"}]}, "items", "lead to a trace"),
        ({"items": [{"url": "/compare/?a=x"}]}, "items", "lead to a trace"),
        ({"items": [{"url": "/t/\0/"}]}, "items", "no trace"),
    ],
)
def test_bad_input_is_named_and_makes_nothing(owner, body, field, words):
    error = refusal(owner.post(API, {"title": "A story", **body}), 400)
    assert words in error["fields"][field][0] and not Collection.objects.exists()


def test_users_text_stays_text(owner, store):
    attack = '"><script>alert(1)</script>\0'
    item = {"url": page_of(store(visibility="public", title=attack), f"?view={attack}"), "caption": attack}
    collection = make(owner, title=attack, description=attack, items=[item], visibility="public")
    invitation = invite(owner, collection, instructions=attack, exercise={"prompt": attack})

    for address in (collection["url"], invitation["url"], "/"):
        page = owner.get(address).text
        assert "&lt;script&gt;alert" in page and "<script>alert" not in page
    assert dict(parse_qsl(urlsplit(collection["items"][0]["url"]).query)) == {"view": attack}


@pytest.mark.parametrize(
    ("caption", "html"),
    [
        ("**a** ` b` <i>", "<p><strong>a</strong> <code> b</code> &lt;i&gt;</p>\n"),
        (
            "[a](https://x.example)",
            '<p><a href="https://x.example" rel="nofollow ugc noreferrer">a</a></p>\n',
        ),
        (
            "![a](http://x.example)",
            '<p>!<a href="http://x.example" rel="nofollow ugc noreferrer">a</a></p>\n',
        ),
        ("[a](javascript:b) [c](//d) <mailto:e>", "<p>[a](javascript:b) [c](//d) &lt;mailto:e&gt;</p>\n"),
        ("# a", "<p># a</p>\n"),
    ],
)
def test_a_caption_is_markdown_without_html_images_or_other_links(caption, html):
    assert caption_html(caption) == html


def test_a_contribution_joins_and_stays_the_students_own(owner, run_jobs):
    collection, student = make(owner, visibility="private"), Visitor.browser()
    invitation = invite(
        owner, collection, instructions="Go on.", exercise={"prompt": "Once", "temperature": 0}
    )
    told = student.get(f"/api/exercises/{invitation['key']}/")
    assert told.json()["exercise"] == {"prompt": "Once", "temperature": 0}
    assert collection["id"] not in told.text + student.get(invitation["url"]).text
    refusal(contribute(student, invitation, visibility="public"), 400)

    trace = contribute(student, invitation, title="Ada").json()
    run_jobs()

    (item,) = items_in(collection, owner)
    assert (item["title"], item["url"], item["is_contribution"]) == ("Ada", trace["url"], True)
    assert (student.detail(trace)["is_owner"], owner.detail(trace)["is_owner"]) == (True, False)
    assert student.get(collection["url"]).status_code == 404
    assert owner.send("DELETE", at(collection, f"items/{item['id']}/")).status_code == 204
    assert (items_in(collection, owner), student.detail(trace)["visibility"]) == ([], "unlisted")


def test_only_the_owner_gets_the_exercise_link_and_a_revoked_one_never_works_again(owner):
    collection = make(owner, visibility="public")
    first = invite(owner, collection, exercise={"prompt": "Once"})
    assert invite(owner, collection, instructions="Go on.") == first | {"instructions": "Go on."}
    for address in (collection["url"], at(collection)):
        assert first["key"] in owner.get(address).text and first["key"] not in Visitor().get(address).text

    owner.send("DELETE", at(collection, "invitation/"))
    second = invite(owner, collection)

    assert "revoked" in refusal(contribute(Visitor(), first), 404)["message"]
    assert contribute(Visitor(), second).status_code == 202
    Collection.objects.update(is_hidden=True)
    refusal(contribute(Visitor(), second), 404)
    assert TraceRow.objects.count() == 1


def test_the_form_opens_with_every_field_of_the_exercise(owner):
    exercise = {"ablate": [{"layer": 9, "head": 6}], "stop": ["\n"], "continuation": " mat"}
    page = Visitor().get(invite(owner, make(owner), exercise=exercise)["url"] + "&visibility=public")

    form = page.context["form"]
    assert [form[name].value() for name in (*exercise, "prompt", "mode")] == [
        "h9.6@0",
        "\\n",
        " mat",
        None,
        "score",
    ]
    assert 'name="visibility"' not in page.text


@pytest.mark.parametrize("exercise", [{"visibility": "public"}, {"temperature": -1}, {"model": "none"}, []])
def test_an_exercise_that_could_not_run_is_refused(owner, exercise):
    refusal(owner.post(at(make(owner), "invitation/"), {"exercise": exercise}), 400)


def test_contributions_count_against_the_rate_limit_and_the_collections_size(owner, settings, monkeypatch):
    invitation, student = invite(owner, make(owner)), Visitor.browser()
    settings.HEATMAP_RATE_LIMIT = (1, 60)
    monkeypatch.setattr("traces.collections.editing.MAX_ITEMS", 2)

    statuses = [contribute(one, invitation).status_code for one in (student, student, Visitor.browser())]

    assert statuses == [202, 429, 202]
    assert refusal(contribute(Visitor.browser(), invitation), 409)["code"] == "collection_full"
    assert TraceRow.objects.count() == 2


def test_a_collection_is_no_way_around_the_rule_on_anonymous_publishing(db, settings):
    settings.HEATMAP_ANONYMOUS_PUBLISH = False
    secret = ApiToken.objects.issue(User.objects.create_user("teacher").pk, "class")
    teacher, student = Visitor(Authorization=f"Bearer {secret}"), Visitor.browser()
    refusal(student.post(API, {"title": "Mine", "visibility": "public"}), 403)
    collection = make(teacher)
    invitation = invite(teacher, collection)
    assert [contribute(one, invitation).status_code for one in (student, teacher)] == [202, 202]

    teacher.send("PATCH", at(collection), {"visibility": "public", "share_unlisted": True})

    assert [item["withheld"] for item in items_in(collection)] == ["anonymous", None]
    assert refusal(contribute(student, invitation), 403)["code"] == "account_required"
    assert "Only accounts may publish" in student.get(invitation["url"]).text
