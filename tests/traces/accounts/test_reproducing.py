"""The call under Reproduce, sent as curl would send it, gives a link that opens for the trace's owner."""

import shlex

import pytest

from tests.support.visitor import Visitor
from traces.models import ApiToken


def call_of(browser, trace):
    reproduction = browser.get(trace["url"]).context["reproduction"]
    _, address, *options = shlex.split(reproduction.curl)
    return address, options[-1], reproduction.note, "Authorization: Bearer YOUR_TOKEN" in options


def test_a_browsers_private_trace_gives_an_unlisted_copy_and_says_so(browser):
    address, body, note, needs_token = call_of(browser, browser.submit(visibility="private"))
    copy = Visitor().queue(address, body)

    assert not needs_token and "not private" in note
    assert browser.get(copy["url"]).status_code == 200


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
