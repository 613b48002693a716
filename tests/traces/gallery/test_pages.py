import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from msgspec.structs import replace

from tests.support.studies import make_study
from tests.support.visitor import Visitor
from traces.models import CaseTable, Collection, Study
from traces.web.lists import PAGE_SIZE


def titles(response):
    return [card.row.title for card in response.context["cards"]]


def test_a_card_shows_the_traces_own_coloured_text(visitor, store):
    store(visibility="public")
    # GPT-2 gives " floor" 7.6 %, which lies between the edges at 10 % and 3 %.
    assert '<span class="token heat-4"> floor</span>' in visitor.get("/").text


def test_only_public_traces_are_listed_and_mine_has_the_rest(visitor, store, run_form):
    store(title="Public", visibility="public")
    store(title="A stranger's")
    run_form(prompt="Hi", title="My private", visibility="private")
    assert titles(visitor.get("/")) == ["Public"]
    assert titles(visitor.get("/?mine=true")) == ["My private"]


def test_search_filter_and_order_choose_the_cards(visitor, store):
    for title in ("Alpha one", "Beta one", "Gamma"):
        store(title=title, visibility="public")
    assert titles(visitor.get("/?q=ONE")) == ["Beta one", "Alpha one"]
    assert titles(visitor.get("/?q=one&ordering=created_at&model=gpt2")) == ["Alpha one", "Beta one"]
    assert "Nothing matches" in visitor.get("/?model=pythia-70m").text


def test_a_full_page_takes_no_more_queries_than_one_card_and_links_on(visitor, store):
    store(visibility="public")
    with CaptureQueriesContext(connection) as for_one:
        visitor.get("/?q=cat")
    for _ in range(PAGE_SIZE):
        store(visibility="public")
    with CaptureQueriesContext(connection) as for_many:
        first = visitor.get("/?q=cat")
    assert len(for_many) == len(for_one)
    assert 'rel="next" href="?q=cat&amp;page=2' in first.text
    assert len(titles(visitor.get("/?q=cat&page=2"))) == 1


@pytest.mark.parametrize(("query", "named"), [("page=0", "page must"), ("ordering=id", "ordering must")])
def test_a_bad_address_gets_a_page_that_names_the_fault(visitor, query, named):
    response = visitor.get(f"/?{query}")
    assert response.status_code == 400 and named in response.text


@pytest.mark.parametrize(
    "query", ['"cat sat"', "“The cat”", "cat, floor", "sat,cat", "'cat'", "floor?", "C++"]
)
def test_punctuation_around_the_words_of_a_search_is_ignored(visitor, store, query):
    store(title="In C++", visibility="public")
    assert titles(visitor.get("/", {"q": query})) == ["In C++"]
    assert titles(visitor.get("/", {"q": f'{query} "zebra"'})) == titles(visitor.get("/", {"q": '"'})) == []


def test_show_them_all_stays_in_mine(visitor):
    assert 'href="?mine=true#traces">Show them all' in visitor.get("/?mine=true&q=zebra&model=gpt2").text


def test_a_waiting_trace_says_so_and_is_marked_for_the_page_to_follow(visitor, run_form):
    run_form(prompt="Hi")
    page = visitor.get("/?mine=true").text
    assert "data-unfinished" in page and "Waiting for its turn" in page and "no text" not in page


def test_only_a_servers_trace_has_its_badge(visitor, store, cat_trace):
    store(visibility="public")
    assert "Reported by a server" not in visitor.get("/").text
    store(replace(cat_trace, info=replace(cat_trace.info, server="ollama")), visibility="public")
    assert visitor.get("/").text.count("Reported by a server") == 1


def test_traces_studies_and_collections_are_listed_together_by_age(visitor, store):
    sizes = {"version": 1, "case_count": 2, "variant_count": 1, "model_labels": ["distilgpt2"]}
    store(title="Old trace", visibility="public")
    make_study(Visitor(), title="A study", description="One", visibility="public")
    Study.objects.update(status="done", model_labels=sizes["model_labels"])
    Study.objects.create(title="Running", visibility="public", case_table=CaseTable.objects.get(), **sizes)
    Collection.objects.create(title="A collection", description="One", visibility="public")
    Collection.objects.create(title="Hidden", visibility="public", is_hidden=True)
    store(title="New trace", visibility="public")
    body = {"title": "My collection"}
    visitor.post("/api/collections/", body, "application/json", headers={"Sec-Fetch-Site": "same-origin"})

    expected = {
        "": ["New trace", "A collection", "A study", "Old trace"],
        "q=one&ordering=created_at": ["A study", "A collection"],
        "kind=studies": ["A study"],
        "kind=collections&ordering=perplexity": ["A collection"],
        "model=distilgpt2": ["A study"],
        "model=gpt2": ["New trace", "Old trace"],
        "ordering=-step_count": ["New trace", "Old trace"],
        "mine=true": ["My collection"],
    }
    assert {query: titles(visitor.get(f"/?{query}")) for query in expected} == expected
    assert [study["title"] for study in visitor.get("/api/studies/").json()["results"]] == ["A study"]
