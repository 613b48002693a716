"""What a trace's page says of its samples, its tree and its original."""

import re
from dataclasses import replace as changed

import pytest
from django.utils.html import strip_tags
from msgspec.structs import replace

from inference.params import Ablation
from traces.models import TraceRow


@pytest.fixture
def relative(store, cat_trace):
    """Call it to store a public member of one family, with these changes to its info. It returns the id."""

    def relative(parent=None, relation="", seed=1, info=None, **columns):
        params = changed(cat_trace.info.params, seed=seed, temperature=0.8)
        trace = replace(cat_trace, info=replace(cat_trace.info, params=params, **(info or {})))
        origin = {"family": "cats", "parent_id": parent, "relation": relation, "visibility": "public"}
        return store(trace, **origin | columns)["id"]

    return relative


def rows(visitor, trace_id, start, end):
    """The words beside each link to a trace, in one part of the page."""
    part = visitor.get(f"/t/{trace_id}/").text.split(start)[1].split(end)[0]
    found = re.findall(r'<a href="/t/(\w+)/"[^>]*>(.*?)(?=<a href="/t/|$)', part, re.DOTALL)
    return {pk: " ".join(strip_tags(html).split()) for pk, html in found}


def test_each_relative_says_how_it_differs_from_its_parent(visitor, relative, cat_trace):
    root = relative()
    reseeded = relative(root, "rerun", seed=2)
    ablated = relative(reseeded, "rerun", seed=2, info={"ablate": (Ablation(9, head=9),)})
    other = relative(root, "score", info={"model": replace(cat_trace.info.model, alias="pythia-70m")})
    said = rows(visitor, root, 'class="tree"', "</nav>")
    words = f"“{cat_trace.info.text.strip()}”"
    assert said[reseeded] == f"{words} rerun seed 2 Compare"
    assert said[ablated] == f"{words} rerun Ablated: head 9.9 Compare"
    assert said[other] == f"{words} scored pythia-70m Compare"


def test_a_cut_tree_says_so_and_keeps_the_newest(visitor, relative, monkeypatch):
    monkeypatch.setattr("traces.trace.family.MAX_MEMBERS", 3)
    root = relative()
    children = [relative(root, "rerun") for _ in range(2)]
    assert "There are more" not in visitor.get(f"/t/{root}/").text
    children += [relative(root, "rerun") for _ in range(2)]
    assert "There are more" in visitor.get(f"/t/{root}/").text
    assert list(rows(visitor, root, 'class="tree"', "</nav>")) == [root, *children[2:]]
    family = visitor.get(f"/api/traces/{root}/family/").json()
    assert family["is_cut"] and [node["id"] for node in family["nodes"]] == [root, *children[2:]]


def test_samples_are_listed_with_their_seed_and_text_but_never_a_strangers_unlisted_one(
    visitor, relative, cat_trace
):
    first, second = (relative(seed=seed, batch="cats") for seed in (5, 6))
    relative(seed=7, batch="cats", visibility="unlisted")
    text = cat_trace.info.text.strip()
    assert rows(visitor, first, 'id="samples"', "</nav>") == {
        first: f"Seed 5 {text}",
        second: f"Seed 6 {text}",
    }


def test_a_branch_of_a_branch_is_compared_with_the_original_if_that_may_be_seen(visitor, relative):
    def offers(trace_id):
        found = re.findall(r'\?a=(\w+)&amp;b=\w+">Compare with ([\w ]+)', visitor.get(f"/t/{trace_id}/").text)
        return {name: pk for pk, name in found}

    root = relative()
    branch = relative(root, "branch", parent_step=1)
    twig = relative(branch, "branch", parent_step=2)
    assert offers(branch) == {"the original": root}
    assert offers(twig) == {"the original": root, "its parent": branch}
    TraceRow.objects.filter(pk=root).update(visibility="unlisted")
    assert offers(twig) == {"its parent": branch}
    TraceRow.objects.filter(pk=root).delete()
    assert offers(twig) == {"its parent": branch}
