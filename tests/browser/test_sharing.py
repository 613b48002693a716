"""What a trace leads to: branches, comparisons, embeds, files, and its owner's changes."""

import json
import re
import subprocess

from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible, trace_id, wait_for_end
from tests.support.needs import program
from tests.support.views import open_export


def short_trace(site, **fields):
    return site.make_trace(
        **{"prompt": "The cat sat on the", "max_new_tokens": 6, "seed": 7, "probes": [], **fields}
    )


def open_own_trace(page):
    page.goto("/new/")
    page.get_by_label("Prompt", exact=True).fill("Mine")
    page.get_by_role("radio", name="Score an answer").check()
    page.get_by_label("Text to score").fill(" alone")
    page.get_by_role("button", name="Run", exact=True).click()
    wait_for_end(page)


def test_a_token_leads_to_a_branch_and_on_to_the_comparison(page, site):
    parent = short_trace(site)
    page.goto(f"{parent['url']}?token=7")
    candidate = page.locator(".candidates tbody tr:not([aria-current])").first
    label = candidate.locator("th").inner_text()
    candidate.get_by_role("button", name="Branch").click()
    expect(page.locator("#outcome")).to_contain_text("A branch, at step 2")
    wait_for_end(page)
    expect(page.locator("#text .is-forced")).to_have_attribute("aria-current", "true")
    expect(page.locator(".inspector-token .chip")).to_have_text(label)
    expect(page.locator(".tree li li .row")).to_contain_text(f"{label} at step 2")
    page.get_by_role("link", name="Compare with the original").click()
    expect(page.locator("#verdict")).to_contain_text("step 2")


def test_a_branch_can_start_with_typed_text_and_be_run_again(page, site):
    page.goto(short_trace(site)["url"])
    page.get_by_label("Text to branch with").fill(" moon")
    page.keyboard.press("Enter")
    expect(page.locator("#text .is-forced")).to_have_text("moon")
    branch = site.wait_for({"id": trace_id(page)})
    page.get_by_role("link", name="Run again").click()
    page.get_by_role("button", name="Run", exact=True).click()
    wait_for_end(page)
    again = site.wait_for({"id": trace_id(page)})
    assert again["id"] != branch["id"] and again["text"] == branch["text"]


def test_compare_scores_the_text_under_another_prompt(page, site):
    trace = short_trace(site)
    page.goto(trace["url"])
    page.locator(".actions").get_by_role("button", name="Compare").click()
    page.get_by_label("Model", exact=True).select_option("gpt2")
    page.get_by_label("Prompt", exact=True).fill("He slept on the")
    page.get_by_role("button", name="Score and compare").click()
    expect(page.locator("#text-b")).to_have_text(f"He slept on the{trace['text']}")


def test_the_embed_snippet_shows_the_selection_in_another_page(page, cat, tmp_path):
    page.goto(f"{cat['url']}?token=9&colour=rank")
    page.get_by_role("button", name="Share").click()
    expect(page.locator("#share-link")).to_have_text(page.url)
    host = tmp_path / "host.html"
    host.write_text(page.locator("#share-embed").text_content())
    page.goto(host.as_uri())
    frame = page.frame_locator("iframe")
    expect(frame.locator("#text [aria-current]")).to_have_attribute("data-token", "9")
    expect(frame.get_by_label("Colour by")).to_have_value("rank")
    expect(frame.locator(".candidates")).not_to_contain_text("Branch")


def test_the_offline_file_works_with_no_server(page, new_page, site, cat, tmp_path):
    matrix = f"/api/traces/{cat['id']}/attention/?layer=5&head=3"
    site.wait_until(lambda: site.get(matrix).status_code == 200, "a head's matrix")
    page.goto(cat["url"])
    open_export(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Offline page").click()
    download.value.save_as(tmp_path / "trace.html")

    offline, requested = new_page(offline=True), []
    offline.on("request", lambda request: request.url.startswith("http") and requested.append(request.url))
    offline.goto((tmp_path / "trace.html").as_uri())
    for shown in (page, offline):
        shown.click("#text [data-token='9']")
        expect(shown.locator(".candidates")).to_be_visible()
    assert offline.locator(".bar").all_inner_texts() == page.locator(".bar").all_inner_texts()
    for view in ("Layers", "Activations", "Candidates"):
        offline.get_by_role("tab", name=view).click()
        expect(offline.locator("#views .grid-picture .fill").first).to_be_visible()
    assert_accessible(offline)
    assert "attention/?head=3&layer=5" in json.loads(offline.locator("#inlined").text_content())["answers"]
    assert requested == []


def test_the_curl_call_shown_makes_the_trace_again(page, site):
    trace = short_trace(site, prompt='It\'s "$HOME" & `more`\n<b>')
    page.goto(trace["url"])
    open_export(page)
    page.get_by_role("button", name="Reproduce").click()
    program("curl")
    call = page.locator("#reproduce-curl").inner_text()
    again = site.wait_for(json.loads(subprocess.check_output(["sh", "-c", call], stderr=subprocess.DEVNULL)))
    assert (again["prompt"], again["text"]) == (trace["prompt"], trace["text"])


def test_the_owner_renames_hides_and_deletes_a_trace(new_page, site):
    page = new_page(**PHONE)
    open_own_trace(page)
    address = f"/t/{trace_id(page)}/"
    page.get_by_role("button", name="Edit").click()
    assert_accessible(page)
    page.get_by_role("textbox", name="Title").fill("A better name")
    page.get_by_role("radio", name="Only me").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("h1")).to_have_text("A better name")
    assert site.get(address).status_code == 404

    page.wait_for_load_state()
    page.get_by_role("button", name="Edit").click()
    page.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page).to_have_url(re.compile("mine=true"))
    assert page.request.get(address).status == 404
