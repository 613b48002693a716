from playwright.sync_api import expect

from tests.support.browsing import PASSWORD
from tests.support.chromium import PHONE, assert_accessible, fill_sign_up, trace_id, wait_for_end
from tests.support.views import choose_view


def test_a_visitor_signs_up_makes_a_token_uses_it_and_revokes_it(new_page, site):
    page = new_page(**PHONE)
    page.goto("/account/")
    assert_accessible(page)
    fill_sign_up(page, "visitor").click()
    page.get_by_label("Name of a new token").fill("laptop")
    page.get_by_role("button", name="Create token").click()
    headers = {"Authorization": f"Bearer {page.inner_text('#new-token')}"}
    assert_accessible(page)
    assert site.get("/api/traces/?mine=true", headers=headers).status_code == 200

    page.get_by_role("button", name="Revoke laptop").click()
    expect(page.get_by_role("status")).to_contain_text("revoked")
    assert site.get("/api/traces/?mine=true", headers=headers).status_code == 401


def test_signing_in_keeps_the_typed_prompt_its_settings_and_the_form_in_another_tab(page):
    other_tab = page.context.new_page()
    for tab, prompt in ((page, "Typed\nbefore <signing> in"), (other_tab, "In another tab")):
        tab.goto("/new/")
        tab.get_by_label("Prompt", exact=True).fill(prompt)
    page.get_by_label("Only me").check()
    page.get_by_text("Sampling", exact=True).click()
    page.get_by_label("Seed").fill("12")

    fill_sign_up(page, "typist").click()

    expect(page.get_by_role("link", name="Account")).to_be_visible()
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("Typed\nbefore <signing> in")
    expect(page.get_by_label("Only me")).to_be_checked()
    expect(page.get_by_role("textbox", name="Seed")).to_have_value("12")
    expect(page.locator("#token-preview")).to_contain_text("tokens")
    other_tab.get_by_role("button", name="Run", exact=True).click()
    expect(other_tab.get_by_role("heading", level=1)).to_have_text("In another tab")


def test_signing_in_returns_to_the_selection_and_asks_which_traces_to_move(new_page):
    page = new_page(**PHONE)
    made = []
    for prompt in ("Left by a stranger", "My own"):
        page.goto("/new/?max_new_tokens=2")
        page.get_by_label("Prompt", exact=True).fill(prompt)
        page.get_by_role("button", name="Run", exact=True).click()
        wait_for_end(page)
        made.append(trace_id(page))
    choose_view(page, "Layers")
    address = page.url

    fill_sign_up(page, "sharer").click()

    expect(page.get_by_text("Are they yours?")).to_contain_text("“My own”, “Left by a stranger”")
    assert page.url == address and "view=" in address
    page.get_by_role("link", name="Choose what to move").click()
    page.get_by_role("checkbox", name="My own").check()
    assert_accessible(page)
    page.get_by_role("button", name="Move the ticked ones").click()
    page.get_by_role("link", name="Delete my account").click()
    expect(page.get_by_role("main")).to_contain_text("its 1 trace.")
    assert_accessible(page)
    page.get_by_label("Your password").fill(PASSWORD)
    page.get_by_role("button", name="Delete my account").click()
    expect(page.get_by_text("Your account is deleted")).to_be_visible()
    assert [trace["id"] for trace in page.request.get("/api/traces/?mine=true").json()["results"]] == made[:1]
