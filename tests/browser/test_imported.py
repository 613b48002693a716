import pytest
from msgspec.structs import astuple
from playwright.sync_api import expect

from inference.format.readers import read_file
from tests.support.needs import shared_file
from tests.support.views import offered_views
from traces.notebook import NotebookTrace


def import_sample(site, name):
    upload = {"file": shared_file(f"samples/{name}").read_bytes()}
    return site.request("POST", "/api/imports/", files=upload).json()["traces"]


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("token_heatmap_all_probes.json", ["Layers", "Attention", "Activations"]),
        ("llamacpp_native_gpt2_split_utf8.json", []),
    ],
)
def test_an_import_has_the_views_that_its_file_holds_and_one_look_inside(site, page, name, stored):
    page.goto(import_sample(site, name)[0]["url"])
    expect(offered_views(page)).to_have_text(["Candidates", *stored, "Look inside"])
    expect(page.get_by_label("Token to pin")).to_be_hidden()
    page.get_by_role("tab", name="Candidates").press("ArrowRight")
    expect(offered_views(page).nth(1)).to_be_focused()
    for tab in page.get_by_role("tab").all():
        tab.click()
        expect(tab).to_have_attribute("aria-selected", "true")
    expect(page.get_by_role("button", name="Look inside")).to_be_visible()


def test_a_trace_draws_itself_in_a_notebooks_output_and_answers_clicks(site, page, cat):
    (saved,) = read_file(site.get(f"/api/traces/{cat['id']}/archive.json.gz").content).traces
    page.set_content(NotebookTrace(*astuple(saved.trace))._repr_html_())
    frame = page.frame_locator("iframe")

    expect(frame.locator("#text .token[aria-current]")).to_have_count(1)
    frame.locator("#text .token", has_text="sat").first.click()
    expect(frame.locator("#inspector")).to_contain_text("sat")
    frame.get_by_role("tab", name="Layers").click()
    expect(frame.locator("#views canvas, #views svg").first).to_be_visible()
