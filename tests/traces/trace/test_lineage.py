import pytest

from tests.support.visitor import QUICK, Visitor, route
from traces.models import TraceRow

FORK = {"step": 1, "text": " of", "probes": []}


def tree(visitor, trace):
    return {node["id"]: node["parent_id"] for node in visitor.read(route(trace, "family/"))["nodes"]}


def test_the_maker_sees_parent_branches_and_fellow_samples(run_jobs):
    maker = Visitor.browser()
    first, second = maker.queue("/api/batches/", QUICK | {"samples": 2})["traces"]
    run_jobs()
    child = maker.queue(route(first, "branch/"), FORK)
    nodes = maker.read(route(second, "family/"))["nodes"]
    assert [
        (n["id"], n["parent_id"], n["relation"], n["step"], n["token"], n["is_current"]) for n in nodes
    ] == [
        (first["id"], None, "sample", None, None, False),
        (second["id"], None, "sample", None, None, True),
        (child["id"], first["id"], "branch", 1, " of", False),
    ]


@pytest.mark.parametrize("visibility", ["unlisted", "public"])
def test_a_link_gives_away_no_unlisted_parent_child_or_fellow_sample(api, run_jobs, visibility):
    maker = Visitor.browser()
    parent, sample = maker.queue("/api/batches/", QUICK | {"samples": 2})["traces"]
    run_jobs()
    shared = maker.queue(route(parent, "branch/"), FORK | {"visibility": visibility})
    run_jobs()
    child = maker.queue(route(shared, "rerun/"), {})

    assert tree(api, shared) == {shared["id"]: None}
    assert api.detail(shared)["parent"] is None
    tails = ["", "steps/", "family/", "parts/info/", "trace.json"]
    for path in [
        shared["url"],
        f"{shared['url']}embed/",
        "/",
        "/api/traces/",
        *(route(shared, t) for t in tails),
    ]:
        response = api.get(path)
        assert response.status_code == 200, path
        content = response.getvalue().decode()
        assert not [trace for trace in (parent, sample, child) if trace["id"] in content], path


def test_a_stranger_who_branches_sees_the_parent_but_its_owner_does_not_see_the_branch(store):
    parent, stranger = store(), Visitor.browser()
    child = stranger.queue(route(parent, "branch/"), FORK)
    assert tree(stranger, child) == {parent["id"]: None, child["id"]: parent["id"]}
    assert tree(Visitor.holding(parent), parent) == {parent["id"]: None}


@pytest.mark.parametrize("closed", [{"visibility": "private"}, {"is_hidden": True}])
def test_a_parent_that_is_closed_later_leaves_its_branches_trees(store, closed):
    parent, stranger = store(visibility="public"), Visitor.browser()
    child = stranger.queue(route(parent, "branch/"), FORK)
    assert Visitor().detail(child)["parent"] == {"id": parent["id"], "step": 1}
    TraceRow.objects.filter(pk=parent["id"]).update(**closed)
    assert (tree(stranger, child), stranger.detail(child)["parent"]) == ({child["id"]: None}, None)


@pytest.mark.parametrize(("tail", "body"), [("branch/", FORK), ("rerun/", {}), ("score/", {})])
@pytest.mark.parametrize(("source", "expected"), [("public", "unlisted"), ("private", "private")])
def test_a_derived_trace_is_no_more_public_than_was_asked(store, tail, body, source, expected):
    parent = store(visibility=source)
    child = Visitor.holding(parent).queue(route(parent, tail), body)
    assert Visitor.holding(child).detail(child)["visibility"] == expected


def test_deleting_a_parent_leaves_its_branches_whole_even_one_that_is_still_queued(api, store, run_jobs):
    parent = store()
    kept = api.token_ids(parent)[:1]
    child = api.queue(route(parent, "branch/"), FORK)
    assert Visitor.holding(parent).send("DELETE", route(parent)).status_code == 204
    run_jobs()
    detail = Visitor.holding(child).detail(child)
    assert (detail["status"], detail["parent"], api.token_ids(child)[:1]) == ("done", None, kept)
    assert api.post(route(child, "branch/"), FORK).status_code == 202
