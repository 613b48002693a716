"""The call under Reproduce, sent as curl would send it, gives a link that opens for the trace's owner."""

import shlex

import pytest

from tests.support.visitor import Visitor, refusal, route
from traces.models import ApiToken


def call_of(browser, trace):
    reproduction = browser.get(trace["url"]).context["reproduction"]
    _, address, *options = shlex.split(reproduction.curl)
    return address, options[-1], reproduction.note, "Authorization: Bearer YOUR_TOKEN" in options


@pytest.mark.parametrize("is_branch", [False, True])
def test_a_browsers_private_trace_gives_a_private_copy_that_opens_in_that_browser(
    browser, run_jobs, is_branch
):
    trace = browser.submit(visibility="private")
    if is_branch:
        run_jobs()
        trace = browser.queue(route(trace, "branch/"), {"step": 1, "token_id": 11})
        run_jobs()
    address, body, note, needs_token = call_of(browser, trace)
    copy = Visitor().queue(address, body)

    assert not needs_token and "keep it to yourself" in note
    assert (browser.get(copy["url"]).status_code, Visitor().get(copy["url"]).status_code) == (200, 404)


def test_the_call_opens_nothing_else_of_that_browser_and_ends_with_its_trace(browser):
    trace, other = (browser.submit(visibility="private") for _ in range(2))
    address, body, *_ = call_of(browser, trace)
    grant = address.partition("?")[2]

    refusal(Visitor().post(route(other, f"rerun/?{grant}"), {}), 403)
    refusal(Visitor().post(address.replace(trace["id"], other["id"]), body), 403)
    assert Visitor().client.get(route(trace, f"?{grant}")).status_code == 404
    browser.send("DELETE", route(trace))
    assert "Copy it again" in refusal(Visitor().post(address, body), 403)["message"]


@pytest.mark.parametrize("is_branch", [False, True])
def test_an_accounts_private_trace_gives_a_private_copy_of_its_own(browser, member, run_jobs, is_branch):
    browser.client.force_login(member)
    trace = browser.submit(visibility="private")
    run_jobs()
    if is_branch:
        trace = browser.queue(f"/api/traces/{trace['id']}/branch/", {"step": 1, "token_id": 11})
        run_jobs()
    address, body, note, needs_token = call_of(browser, trace)
    copy = Visitor(Authorization=f"Bearer {ApiToken.objects.issue(member.pk, 'curl')}").queue(address, body)

    assert needs_token and "account page" in note
    assert (browser.get(copy["url"]).status_code, Visitor().get(copy["url"]).status_code) == (200, 404)
