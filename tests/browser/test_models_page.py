"""/models/ in a browser, from the operator's link on."""

from playwright.sync_api import expect

from tests.support.tiny_models import save_tiny_model


def test_the_operator_signs_in_by_the_link_and_adds_and_removes_a_model(page, site, errors, tmp_path):
    link, folder = site.run("models", "link", "--site", site.url).stdout.split()[-1], tmp_path / "verses"
    sent = []
    page.on("request", lambda request: sent.append(request.url + request.headers.get("referer", "")))
    page.goto(link)
    expect(page.get_by_role("button", name="Sign in as the operator")).to_be_focused()
    page.keyboard.press("Enter")
    source = page.get_by_label("Where the model is")

    source.fill(str(folder))
    source.press("Enter")
    expect(source).to_have_attribute("aria-invalid", "true")
    expect(source).to_be_focused()
    assert "400" in errors.pop()
    save_tiny_model("gpt2", folder)
    source.press("Enter")
    expect(page.get_by_role("heading", name="Add verses?")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Add this model").dblclick()

    card = page.locator("#model-verses")
    expect(card).to_contain_text("Ready")
    page.go_back()
    expect(card).to_have_count(1)
    card.get_by_text("Remove", exact=True).press("Enter")
    card.get_by_role("button", name="Yes, remove it").click()
    expect(page.get_by_text("Removed verses.")).to_be_visible()
    expect(card).to_have_count(0)
    assert [one for one in sent if link.partition("#")[2] in one] == []


def test_the_model_menu_leads_to_the_models_and_back_with_one_chosen(page):
    page.goto("/new/")
    page.get_by_role("link", name="About the models").click()
    expect(page.get_by_label("Where the model is")).to_have_count(0)

    page.get_by_role("link", name="Try it: distilgpt2").click()

    expect(page.get_by_label("Model", exact=True)).to_have_value("distilgpt2")
