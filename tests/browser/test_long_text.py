"""Moving through a text that is longer than one window."""

import gzip
import json

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible
from tests.support.long_traces import long_response, numbered_words
from tests.support.views import open_view, readout


def imported(site, scale=1):
    file = long_response(numbered_words(4200), scale)
    return site.post("/api/imports/", files={"file": file}).json()["traces"][0]


@pytest.fixture(scope="module")
def long(site):
    return imported(site)


def expect_selected(page, step):
    expect(page.locator("#text [aria-current]")).to_have_text(f" w{step}")
    expect(page.locator("#inspector")).to_contain_text(f"␣or{step}")
    expect(page.locator("#step-chart .readout")).to_contain_text(f"At step {step}, ␣w{step}:")


def test_keys_links_and_back_cross_from_window_to_window(page, long):
    open_view(page, f"{long['url']}?token=4096&colour=rank")
    expect_selected(page, 4096)
    page.locator("#text .token-text").press("ArrowLeft")
    expect_selected(page, 4095)
    page.get_by_role("link", name="Earlier").click()
    expect_selected(page, 0)
    page.get_by_label("Go to token").fill("1999")
    page.get_by_label("Go to token").press("Enter")
    page.get_by_role("button", name="Next surprise").click()
    expect_selected(page, 2999)
    page.go_back()
    expect_selected(page, 1999)
    expect(page.get_by_label("Colour by")).to_have_value("rank")


def test_the_part_of_an_import_that_fits_can_be_scored(new_page, long, errors):
    page = new_page(**PHONE)
    # The probes of a whole context would take most of this test's time.
    page.route(
        "**/score/", lambda call: call.continue_(post_data=call.request.post_data_json | {"probes": []})
    )
    page.goto(f"{long['url']}?token=4199")
    page.get_by_role("button", name="Compare").first.click()
    page.locator("#score-model").select_option("gpt2")
    page.get_by_role("button", name="Score and compare").click()
    expect(page.locator("#score-form [role=alert]")).to_contain_text("first 1,023 tokens")
    assert "400" in errors.pop()
    page.get_by_role("button", name="Score the part that fits").click()
    expect(page.locator("#overall")).to_contain_text("text that both have scored", timeout=120_000)


def test_the_largest_difference_leads_to_its_window(new_page, site, long):
    page = new_page(**PHONE)
    open_view(page, f"/compare/?a={long['id']}&b={imported(site, scale=0.5)['id']}")
    page.get_by_role("link", name="step 3999").click()
    expect(page.locator(".side [aria-current]")).to_have_text([" w3999", " w3999"])
    page.get_by_role("region", name="Trace B").get_by_role("link", name="Later").click()
    expect(page.locator(".side [aria-current]")).to_have_text([" w4096", " w4096"])
    assert_accessible(page)


def test_the_stored_probes_follow_the_window(page, site):
    made = site.make_trace(prompt="The cat sat", max_new_tokens=1, temperature=0, layers=[11], max_k=8)
    archive = json.loads(gzip.decompress(site.get(f"/api/traces/{made['id']}/archive.json.gz").content))
    trace = archive["trace"]
    trace["info"] |= {"text_offsets": None, "timing": None}
    tables = [table for name in ("lens", "attention", "activations") for table in trace[name].values()]
    by_token = [table for table in tables if isinstance(table, list) and isinstance(table[0], list)]
    # Its last token 2,100 times more, with every reading of it.
    for rows in (trace["steps"], trace["candidates"], *by_token):
        rows += rows[-1:] * 2100
    file = gzip.compress(json.dumps(archive).encode())
    (copy,) = site.post("/api/imports/", files={"file": file}).json()["traces"]
    name = "Each layer's first choice"
    for view in ("attention", "activations", "layers"):
        open_view(page, f"{copy['url']}?token=2048&view={view}")
    expect(readout(page, name)).to_contain_text("(step 2045)")
    page.get_by_role("button", name="Previous token").click()
    expect(readout(page, name)).to_contain_text("(step 2044)")
