"""Looking after one's own traces: samples, Mine, Edit and Delete, and an API token."""

import re

from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible, fill_sign_up, wait_for_end
from tests.support.views import open_view


def run(page, **fields):
    page.goto("/new/")
    for name, value in {"prompt": "One, two, three,", **fields}.items():
        page.locator(f"[name={name}]").evaluate("(field, value) => { field.value = value; }", value)
    page.get_by_role("button", name="Run", exact=True).click()
    page.wait_for_selector(".viewer")


def test_samples_are_cancelled_together_and_mine_follows_them(page):
    run(page, samples="3", seed="5", max_new_tokens="512", temperature="0")
    mine = page.context.new_page()
    mine.goto("/?mine=true")
    expect(mine.locator(".card .spinner")).to_have_count(3)
    expect(page.locator("#text .token:not(.is-prompt)").nth(2)).to_be_attached()
    page.get_by_role("button", name="Cancel all").click()
    expect(page.locator("#samples li")).to_contain_text(
        [re.compile(f"Seed {n}\\s+Cancelled") for n in (5, 6, 7)]
    )
    expect(page.locator("#samples .token-text")).to_contain_text(["four"] * 3)
    expect(page.get_by_role("button", name="Cancel all")).to_have_count(0)
    assert_accessible(page)
    expect(mine.locator(".card .token-text")).to_contain_text(["One, two, three, four"] * 3)


def test_edit_forgets_what_was_not_saved_and_saving_and_deleting_are_confirmed(page, errors):
    run(page, max_new_tokens="1", title="Counting")
    wait_for_end(page)
    edit = page.get_by_role("button", name="Edit", exact=True)
    only_me = page.get_by_role("radio", name="Only me")
    edit.click()
    only_me.check()
    page.keyboard.press("Escape")
    edit.click()
    expect(only_me).not_to_be_checked()
    only_me.check()
    page.get_by_role("textbox", name="Title").fill("")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#edit-form [role=alert]")).to_contain_text("Title must")
    assert "400" in errors.pop()
    page.get_by_role("textbox", name="Title").fill("Counting")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved. Who will see it: only me.")).to_be_in_viewport()
    edit.click()
    page.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_text("“Counting” was deleted.")).to_be_in_viewport()
    page.reload()
    expect(page.get_by_text("was deleted")).to_have_count(0)


def test_a_new_api_token_shows_whole_on_a_phone_and_can_be_copied(new_page):
    page = new_page(**PHONE, permissions=["clipboard-read", "clipboard-write"])
    fill_sign_up(page, "copier").click()
    page.goto("/account/")
    page.get_by_label("Name").fill("laptop")
    page.get_by_role("button", name="Create token").click()
    page.get_by_role("button", name="Copy: Your new token").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    token = page.locator("#new-token")
    assert page.evaluate("navigator.clipboard.readText()") == token.inner_text()
    assert token.evaluate("(box) => box.scrollWidth <= box.clientWidth")
    assert_accessible(page)


def test_swap_keeps_the_open_view_and_equal_activations_have_no_legend(page, site, mary):
    same = site.post(f"/api/traces/{mary['id']}/rerun/", {}).json()
    site.wait_for(same)
    open_view(page, same["compare_url"])
    page.get_by_role("tab", name="Activations").click()
    page.get_by_role("link", name="Swap A and B").click()
    expect(page).to_have_url(re.compile(f"a={same['id']}&b={mary['id']}"))
    expect(page.locator("#views")).to_contain_text("No difference")
    expect(page.locator("#views .legend")).to_have_count(0)
