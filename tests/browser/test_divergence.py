"""Comparing two models in Chromium: over a table, at the worst token, and behind a wrong template."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import model_servers
from tests.support.chromium import assert_accessible
from tests.support.model_servers import LOCAL_TWIN, NAME, WITHOUT_SYSTEM_MESSAGE
from tests.support.sources import save_adapter
from tests.support.stack import Stack
from tests.support.tiny_models import save_tiny_model

pytestmark = pytest.mark.system

TABLE = "id,text\n1,the cat sat on the mat\n2,the dog had a nap\n3,a cat and a dog"


@pytest.fixture(scope="module")
def site(tmp_path_factory, gguf):
    folder = tmp_path_factory.mktemp("divergence")
    base = save_tiny_model("llama", folder / "base")
    save_adapter(base, folder / "tuned")
    (folder / "template").write_text(WITHOUT_SYSTEM_MESSAGE)
    with model_servers.llama_cpp(gguf, folder / "server", "--chat-template-file", folder / "template") as url:
        served = f'[models.real]\nurl = "{url}"\nserver = "llama.cpp"\nname = "{NAME}"\n'
        (folder / "models.toml").write_text(f'[models.base]\npath = "{base}"\n{served}')
        with Stack(folder, HEATMAP_DEFAULT_MODEL="base", HEATMAP_MODELS_FILE=folder / "models.toml") as stack:
            yield stack


def test_an_adapter_is_added_and_compared_with_its_base_and_the_worst_token_opens(page, site):
    worker = site.child("worker")
    page.goto(site.run("models", "link", "--site", site.url).stdout.split()[-1])
    page.get_by_role("button", name="Sign in as the operator").click()
    page.get_by_label("Where the model is").fill(str(site.folder / "tuned"))
    page.get_by_role("button", name="Check this model").click()
    page.get_by_role("button", name="Add this model").click()
    expect(page.locator("#model-tuned")).to_be_visible()

    page.goto("/studies/new/")
    page.get_by_label("Or paste cells from a spreadsheet").fill(TABLE)
    page.get_by_role("button", name="Compare two models on my texts").click()
    expect(page.get_by_label("The texts are in")).to_have_value("{{text}}")
    page.get_by_role("group", name="Variant 2").get_by_label("Model", exact=True).select_option("tuned")
    page.get_by_role("button", name="Run the study").click()

    expect(page.get_by_text(re.compile(r"have the same likeliest token at .* in 3 texts"))).to_be_visible()
    assert_accessible(page)
    study = page.url.split("/")[-2]
    worst = page.request.get(f"/api/studies/{study}/divergence/").json()["worst"][0]
    page.get_by_role("button", name="Compare at").first.click()

    page.wait_for_url("**/compare/**")
    shown = page.locator("#distributions")
    expect(shown).to_contain_text("What each model expected")
    assert float(re.search(r"is ([\d.]+) nats", shown.inner_text())[1]) == pytest.approx(
        worst["kl"], rel=0.05
    )
    assert f"token={worst['position']}" in page.url
    expect(page.locator("#text-a [aria-current]")).to_have_class(re.compile(r"tone-\d"))
    assert_accessible(page)
    assert site.child("worker") == worker


def test_a_visitor_can_add_no_model(page, site):
    page.goto("/models/")
    expect(page.locator("#model-base")).to_be_visible()
    expect(page.get_by_label("Where the model is")).to_have_count(0)

    page.goto("/new/")
    token = page.locator("[name=csrfmiddlewaretoken]").first.input_value()
    form = {"csrfmiddlewaretoken": token, "source": str(site.folder / "base"), "alias": "mine"}

    assert page.request.post("/models/", form=form, max_redirects=0).status == 403


def test_the_page_names_a_servers_template_that_lacks_the_system_message(page, site):
    served = site.make_trace(
        model="real", prompt="Who are you?", max_new_tokens=12, temperature=0, min_k=20, max_k=20
    )
    inside = site.post(f"/api/traces/{served['id']}/score/", {"model": LOCAL_TWIN, "probes": []}).json()

    page.goto(f"/compare/?a={served['id']}&b={site.wait_for(inside)['id']}")

    causes = page.locator("#causes")
    expect(causes).to_contain_text(
        re.compile("The template accounts for .* the server adds no system message")
    )
    expect(causes.locator("del")).to_contain_text("You are a helpful AI assistant")
    page.get_by_role("button", name="Show where they differ most").click()
    expect(page.locator("#distributions")).to_contain_text("The divergence here is at least")
    assert_accessible(page)
