"""What a study's owner can do on its page."""

from playwright.sync_api import expect

from tests.support.chromium import assert_accessible

SLOW = {
    "title": "Counting",
    "cases": [{"start": f"{n}, {n + 1},", "email": "ada@example.org"} for n in range(12)],
    "variants": [{"prompt": "{{start}}", "max_new_tokens": 24}],
}
MAKE_AND_CANCEL = """async (study) => {
  const headers = { "Content-Type": "application/json" };
  const answer = await fetch("/api/studies/", { method: "POST", headers, body: JSON.stringify(study) });
  const made = await answer.json();
  await fetch(`/api/studies/${made.id}/cancel/`, { method: "POST" });
  return made;
}"""


def test_a_cancelled_study_resumes_and_closes_with_its_copies(page, site):
    page.goto("/studies/new/")
    study = page.evaluate(MAKE_AND_CANCEL, SLOW)
    copy = page.evaluate(
        MAKE_AND_CANCEL, {"cases_from": study["id"], "variants": SLOW["variants"], "title": "Again"}
    )
    page.goto(study["url"])
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".case-number")).to_have_count(12)
    expect(page.locator("#progress, #resume")).to_have_count(0)

    page.get_by_role("button", name="Share").click()
    expect(page.locator("#share")).to_contain_text("does not use: email.")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Edit", exact=True).click()
    offer = page.get_by_role("checkbox", name="Make my other studies of these cases private too")
    expect(offer).to_be_hidden()
    page.get_by_role("radio", name="Only me").check()
    expect(offer).to_be_checked()
    expect(page.locator("#edit")).to_contain_text("Again (unlisted)")
    assert_accessible(page)
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("The others that were listed are private too.")).to_be_visible()
    assert [site.get(one["url"]).status_code for one in (study, copy)] == [404, 404]
