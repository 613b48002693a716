from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect


def test_the_api_reference_works_under_the_content_security_policy(page):
    page.goto("/api/docs/")
    page.get_by_text("See a prompt's tokens").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('" cat"')
    violations = Axe().run(page, options={"runOnly": ["color-contrast"]}).response["violations"]
    assert [node["html"][:120] for violation in violations for node in violation["nodes"]] == []
