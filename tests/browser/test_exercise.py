from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible


def test_what_a_student_typed_outlives_a_revoked_link_and_a_reload(new_page, site, errors):
    collection = site.post("/api/collections/", {"title": "Week 1"}).json()
    route, key = (
        f"/api/collections/{collection['id']}/invitation/",
        {"X-Manage-Key": collection["manage_key"]},
    )
    page = new_page(**PHONE)
    page.goto(site.post(route, {"exercise": {"max_new_tokens": 2}}, headers=key).json()["url"])
    prompt = page.get_by_label("Prompt", exact=True)
    prompt.fill("My own long answer")
    site.request("DELETE", route, headers=key)

    page.get_by_role("button", name="Run", exact=True).click()

    expect(page.get_by_role("alert").first).to_contain_text("What you typed is still here")
    assert "404" in errors.pop()
    assert_accessible(page)
    page.reload()
    expect(prompt).to_have_value("My own long answer")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("My own long answer")
