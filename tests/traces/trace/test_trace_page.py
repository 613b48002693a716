import pytest
from django.template.loader import render_to_string
from msgspec.structs import replace

from inference.params import Ablation
from traces.models import TraceRow
from traces.trace.family import MAX_DEPTH, Member, Relative, nest


@pytest.mark.parametrize(
    ("change", "label"),
    [({"ablate": (Ablation(9, head=9),)}, "Ablated"), ({"source": "Ollama"}, "Imported")],
)
def test_numbers_that_are_not_the_plain_models_are_labelled_everywhere(
    visitor, store, cat_trace, change, label
):
    plain = store(visibility="public")["id"]
    assert f">{label}" not in visitor.get("/").text + visitor.get(f"/t/{plain}/").text
    marked = store(replace(cat_trace, info=replace(cat_trace.info, **change)), visibility="public")["id"]
    for path in ("/", f"/t/{marked}/", f"/t/{marked}/embed/", f"/t/{marked}/offline.html"):
        assert f">{label}" in visitor.get(path).getvalue().decode(), path


def test_the_page_gives_the_total_log_probability_and_the_perplexity(visitor, store, cat_trace):
    total = sum(step.logprob for step in cat_trace.steps)
    page = visitor.get(f"/t/{store()['id']}/").text
    assert f"<dd>−{-total:.2f}</dd>" in page
    assert f"<dd>{2.718281828 ** (-total / 6):.2f}</dd>" in page


def test_a_link_unfurls_to_the_traces_own_picture(visitor, store):
    trace_id = store(title='Say "hi"')["id"]
    page = visitor.get(f"/t/{trace_id}/").text
    assert f'property="og:image" content="http://testserver/t/{trace_id}/card.png"' in page
    assert 'property="og:title" content="Say &quot;hi&quot;"' in page


def test_search_engines_are_kept_from_all_but_public_traces(visitor, store):
    assert "noindex" in visitor.get(f"/t/{store()['id']}/").text
    assert "noindex" not in visitor.get(f"/t/{store(visibility='public')['id']}/").text


def test_only_the_embed_may_be_framed(visitor, store):
    address = f"/t/{store()['id']}/"
    for path in ("/", "/new/", "/import/", address):
        headers = visitor.get(path).headers
        assert headers["X-Frame-Options"] == "DENY"
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    headers = visitor.get(f"{address}embed/").headers
    assert "X-Frame-Options" not in headers
    assert "frame-ancestors" not in headers["Content-Security-Policy"]
    assert "default-src 'none'" in headers["Content-Security-Policy"]


def test_only_the_owner_is_offered_edit_and_cancel(visitor, client, run_form):
    address = run_form(prompt="Hi").get_absolute_url()
    for control in (">Edit<", ">Cancel<"):
        assert control in visitor.get(address).text
        assert control not in client.get(address).text


def test_a_failure_says_what_failed_and_what_to_do(visitor, run_form):
    row = run_form(prompt="Hi")
    failure = {"status": "failed", "error_code": "out_of_memory", "error_message": "The GPU is full."}
    TraceRow.objects.update(**failure)
    page = visitor.get(row.get_absolute_url()).text
    assert "The GPU is full." in page and "Ask for fewer tokens" in page
    assert f"/new/?from={row.pk}" in page


def test_a_trace_whose_model_is_gone_opens_and_says_why_it_cannot_be_rerun(visitor, store, cat_trace):
    model = replace(cat_trace.info.model, alias="retired")
    page = visitor.get(
        f"/t/{store(replace(cat_trace, info=replace(cat_trace.info, model=model)))['id']}/"
    ).text
    assert "> floor</span>" in page
    assert '<p class="notice is-warning">This trace was made with retired' in page


def test_an_unknown_address_gets_the_sites_own_page(visitor):
    response = visitor.get("/t/nothing/")
    assert response.status_code == 404 and "There is nothing here" in response.text


def test_the_page_for_a_server_fault_needs_no_request_and_no_database():
    assert "Something broke" in render_to_string("500.html")


def test_a_long_chain_of_branches_is_listed_whole_at_a_bounded_depth():
    chain = [Relative(str(n), "", "", str(n - 1), 0, "a", "branch", False) for n in range(200)]
    level, depth = nest([Member(node, [], "", True) for node in chain]), 0
    while level[0].children:
        level, depth = level[0].children, depth + 1
    assert (depth, len(level)) == (MAX_DEPTH, 200 - MAX_DEPTH)


def test_the_page_warns_of_a_prompt_that_ends_in_a_space(visitor, run_form):
    assert "The prompt ends in a space" in visitor.get(run_form(prompt="Hi ").get_absolute_url()).text
