from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.visitor import Visitor, refusal, route
from traces.models import TraceRow, search_index
from traces.web.lists import ORDERINGS, PAGE_SIZE

START = datetime(2026, 1, 1, tzinfo=UTC)


def add_rows(count):
    """Rows alone are enough here: the list reads no part."""
    return TraceRow.objects.bulk_create(
        TraceRow(
            visibility="public",
            status="done",
            search_text="cat",
            created_at=START + timedelta(seconds=n),
            step_count=n % 3,
            perplexity=n % 7,
        )
        for n in range(count)
    )


def listed(api, **query):
    return [row["id"] for row in api.read("/api/traces/", **query)["results"]]


def test_only_finished_public_traces_are_listed(api, store):
    public = store(visibility="public")
    store(visibility="unlisted"), store(visibility="private"), store(visibility="public", is_hidden=True)
    api.submit(visibility="public")
    assert listed(api) == [public["id"]]


def test_mine_lists_this_browsers_traces_of_every_kind(db):
    mine, other = Visitor.browser(), Visitor.browser()
    made = [mine.submit(visibility=visibility)["id"] for visibility in ("public", "unlisted", "private")]
    other.submit(visibility="public")
    assert listed(mine, mine="true") == made[::-1]
    assert listed(Visitor(), mine="true") == []


@pytest.mark.parametrize(
    ("words", "is_found"),
    [
        ("ÉCOLE", True),
        ("cat sat", True),
        ("FLOOR école", True),
        ("floor dog", False),
        ("%", False),
        ("c_t", False),
    ],
)
def test_search_reads_title_prompt_and_text_in_any_case_with_no_wildcards(api, store, words, is_found):
    trace = store(visibility="public", title="Une école")
    assert listed(api, q=words) == ([trace["id"]] if is_found else [])


def test_search_follows_a_trace_as_it_is_published_renamed_and_deleted(api, store):
    trace = store(title="Aardvark")
    for change, found in [
        ({}, []),
        ({"visibility": "public"}, ["aardvark"]),
        ({"title": "Zebra"}, ["zebra"]),
        ({"visibility": "private"}, []),
        ({"visibility": "public"}, ["zebra"]),
    ]:
        Visitor.holding(trace).send("PATCH", route(trace), change)
        assert [word for word in ("aardvark", "zebra") if listed(api, q=word)] == found
    Visitor.holding(trace).send("DELETE", route(trace))
    assert listed(api, q="zebra") == []


def test_a_word_too_common_for_the_index_is_still_found_in_every_trace(api):
    add_rows(search_index.MAX_CANDIDATES + 5)
    assert TraceRow.objects.found_in_gallery("cat").count() == search_index.MAX_CANDIDATES + 5


def test_any_stretch_of_a_title_finds_it_whatever_its_characters(api):
    @given(st.text(st.sampled_from("ab \"'*:()^-+%_\\\0éßİ猫😊"), min_size=1, max_size=12), st.integers(0, 6))
    def check(title, start):
        TraceRow.objects.all().delete()
        row = TraceRow.objects.create(title=title, visibility="public", status="done")
        assert listed(api, q=title[start:]) == [row.pk]
        assert listed(api, q=f"{title[start:]}xyz") == []

    check()


def test_the_model_filter_keeps_that_models_traces(api, store):
    trace = store(visibility="public")
    assert (listed(api, model="gpt2"), listed(api, model="distilgpt2")) == ([trace["id"]], [])


@pytest.mark.parametrize("words", ["", "cat"])
@pytest.mark.parametrize("ordering", ORDERINGS)
def test_following_next_gives_every_trace_once_and_in_order(api, ordering, words):
    rows = add_rows(2 * PAGE_SIZE + 1)
    pages = [api.read("/api/traces/", ordering=ordering, q=words)]
    while pages[-1]["next"]:
        pages.append(api.read(pages[-1]["next"]))
    found = [row for page in pages for row in page["results"]]
    values = [row[ordering.lstrip("-")] for row in found]
    assert sorted(row["id"] for row in found) == sorted(row.pk for row in rows)
    assert values == sorted(values, reverse=ordering.startswith("-"))
    assert (pages[0]["previous"], api.read(pages[1]["previous"])["results"]) == (None, pages[0]["results"])


@pytest.mark.parametrize(
    "query", [{}, {"q": "cat floor"}, {"model": "gpt2", "ordering": "perplexity", "page": 2}]
)
def test_a_page_takes_two_queries_at_most_and_counts_nothing(api, django_assert_max_num_queries, query):
    add_rows(3 * PAGE_SIZE)
    with django_assert_max_num_queries(2) as captured:
        listed(api, **query)
    assert not any("COUNT(" in each["sql"] for each in captured)


@pytest.mark.parametrize(
    "query", [{"ordering": "browser_hash"}, {"page": 0}, {"page": "x"}, {"page": 10**19}]
)
def test_a_bad_order_or_page_is_named(api, query):
    assert list(refusal(api.get("/api/traces/", **query), 400)["fields"]) == list(query)
