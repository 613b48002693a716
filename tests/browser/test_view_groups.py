"""The trace page's views: grouped by question, one at a time, and found again by every older link."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible
from tests.support.views import choose_view, grid, offered_views, open_view, read

SELECTED = "#text [aria-current]"
GROUPS = {
    "What else could it have said?": ["Candidates", "Sampler", "Outcomes"],
    "Why this?": ["Words", "Parts", "Patching", "Circuit", "Steering"],
    "Inside the model": ["Layers", "Attention", "Activations", "Trajectories"],
}
# The queries that releases 1.0 and 1.1 wrote, in the address bar, in collections and in the examples.
OLD_LINKS = {
    "view=candidates&basis=raw": "Candidates",
    "view=sampler&temperature=2": "Sampler",
    "view=layers&layer=4": "Layers",
    "view=attention&layer=4&head=11&colour=entropy": "Attention",
    "view=activations": "Activations",
    "view=trajectories&paths=2": "Trajectories",
    "view=why": "Words",
    "view=why&by=sentence&layer=4&head=11": "Words",
    "view=why&layer=9&head=9&versus=1757": "Parts",
    "view=why&off=9.9,9.6": "Parts",
    "view=why&versus=1757&corrupted={id}&site=head": "Patching",
}


def test_the_views_stand_under_their_questions_and_one_tool_shows_at_a_time(page, mary):
    open_view(page, f"{mary['url']}?view=parts")
    for question, views in GROUPS.items():
        tabs = page.get_by_role("tablist", name=question).get_by_role("tab")
        expect(tabs.filter(has_text=re.compile(f"^({'|'.join(views)})$"))).to_have_text(views)
        expect(page.get_by_role("button", name=question)).to_be_in_viewport()
    expect(page.locator(".span-tables, .steering, #views textarea")).to_have_count(0)
    page.get_by_role("tab", name="Steering").press("ArrowRight")
    expect(page.get_by_role("tab", name="Layers", selected=True)).to_be_focused()


def test_on_a_phone_a_question_opens_its_views_and_remembers_the_last(new_page, mary):
    page = new_page(**PHONE)
    open_view(page, f"{mary['url']}?view=attention")
    expect(page.get_by_role("tab")).to_have_text(GROUPS["Inside the model"])
    page.get_by_role("button", name="What else?").tap()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Candidates")
    page.get_by_role("button", name="Inside the model").tap()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Attention")
    for tab in page.get_by_role("tab").all():
        expect(tab).to_be_in_viewport(ratio=0.99)


def test_links_from_both_releases_open_on_their_token_and_view(page, cat):
    # Which view opens is settled before the model is asked anything.
    page.route(re.compile("/(influence|patching|attribution|trajectories|logits)/"), lambda route: None)
    for query, view in OLD_LINKS.items():
        page.goto(f"{cat['url']}?token=9&{query.format(id=cat['id'])}")
        expect(page.get_by_role("tab", selected=True)).to_have_text(view)
        expect(page.locator(SELECTED)).to_have_text(cat["steps"][4]["text"])
    # A collection shows its items through the embed.
    page.goto(f"{cat['url']}embed/?token=9&view=why&layer=9&head=9")
    expect(page.get_by_role("tab", selected=True)).to_have_text("Parts")


def test_an_embed_can_show_its_one_view_alone(page, mary):
    open_view(page, f"{mary['url']}embed/?view=layers&alone=true")
    for shown in (SELECTED, ".verdict", ".finding"):
        expect(page.locator(shown)).to_be_in_viewport()
    for hidden in (".tab-bar", ".overview", ".candidates", ".reading-controls"):
        expect(page.locator(hidden)).to_be_hidden()
    assert_accessible(page)


def test_an_offline_file_has_tabs_only_for_what_it_holds(new_page, site, tmp_path):
    trace = site.make_trace(prompt="One two", max_new_tokens=1, probes=["logit_lens"])
    read(site, trace, "attribution", token=2)
    file = tmp_path / "trace.html"
    file.write_bytes(site.get(f"{trace['url']}offline.html").content)
    page = new_page(offline=True)
    open_view(page, file.as_uri())
    expect(offered_views(page)).to_have_text(["Candidates", "Parts", "Layers"])
    choose_view(page, "Parts")
    expect(page.locator(".finding")).to_contain_text("pushed for it most")


def test_candidates_start_at_the_answer_and_include_the_prompt_on_request(page, mary):
    captions = grid(page, "Candidates").locator(".grid-caption")
    open_view(page, mary["url"])
    expect(captions.filter(has_text=re.compile("step|prompt"))).to_have_text(["step 0"])
    page.click("#text [data-token='3']")
    expect(page.get_by_label("Include the prompt")).to_be_checked()
    expect(captions.filter(has_text="prompt").first).to_be_visible()
    page.get_by_label("Include the prompt").uncheck()
    expect(captions.filter(has_text="prompt")).to_have_count(0)


def test_a_bar_is_as_long_as_the_number_beside_it(page, site):
    trace = site.make_trace(prompt="The capital of France is", continuation=" Paris", probes=[])
    open_view(page, f"{trace['url']}?view=words&versus=1757")
    rows = page.locator(".span-tables td:has(.table-bar)").evaluate_all(
        "all => all.map((td) => [td.textContent, td.querySelector('rect').getBoundingClientRect().width])"
    )
    sizes = [abs(float(text.replace("−", "-"))) for text, _ in rows]
    longest = max(width for _, width in rows)
    assert len(rows) == 5 and longest > 20
    for size, (_, width) in zip(sizes, rows, strict=True):
        assert width == pytest.approx(longest * size / max(sizes), abs=1)


def test_only_one_column_is_named_sampler(page, cat):
    page.goto(f"{cat['url']}?view=sampler&temperature=2")
    expect(page.get_by_role("columnheader", name="Sliders")).to_be_visible()
    expect(page.get_by_role("columnheader", name="Sampler")).to_have_count(1)


def test_export_leads_with_one_file_and_one_figure(page, cat):
    page.goto(cat["url"])
    page.get_by_text("Export", exact=True).click()
    expect(page.locator(".menu-items a:visible")).to_have_text([re.compile("^tokens.csv")])
    expect(page.locator(".menu-items button:visible")).to_have_text(["SVG", "PNG"])
    page.get_by_text("More figures and files").click()
    expect(page.get_by_role("link", name="Offline page")).to_be_visible()
    assert_accessible(page)
