"""From a token's attribution to an ablation and its comparison."""

import math
import re
from urllib.parse import parse_qs, urlparse

from playwright.sync_api import expect

from tests.support.views import cells, grid, open_view, read, readout, shown

JOHN = 1757
SHARES = "Each part's share"


def ablated_trace(page, site):
    """Wait for the comparison, and read the trace on its B side."""
    page.wait_for_selector("#verdict", timeout=120_000)
    return site.wait_for({"id": parse_qs(urlparse(page.url).query)["b"][0]})


def parts_off(trace):
    return [(part["layer"], part["head"], part["from_position"]) for part in trace["ablate"]]


def test_attribution_leads_to_an_ablation_and_its_comparison(page, site, mary):
    shares = read(site, mary, "attribution", step=0, versus_token_id=JOHN)
    open_view(page, f"{mary['url']}?view=parts")
    page.get_by_label("Against").select_option(str(JOHN))
    expect(page.locator(".finding")).to_have_text(
        "␣Mary is 28 times as likely as ␣John. Head 9.9 pushed for it most. Head 10.7 pushed against it most."
    )
    expect(cells(page, "Head 9.9")).to_have_text("+1.984")
    expect(cells(page, "Head 10.7")).to_have_text("−1.399")
    expect(cells(page, "All MLPs")).to_have_text(shown(sum(shares["mlps"]), sign="+"))
    expect(cells(page, "Total")).to_have_text("+3.337")

    grid(page, SHARES).locator(".grid-text", has_text="−1.40").click()
    expect(readout(page, SHARES)).to_have_text("Head 10.7: −1.399")
    page.get_by_role("button", name="Switch off Head 10.7 and compare").click()
    ablated = ablated_trace(page, site)
    assert parts_off(ablated) == [(10, 7, 14)]
    expect(page.get_by_role("region", name="Trace B")).to_contain_text("Ablated: head 10.7")
    before, after = (math.exp(trace["steps"][0]["logprob"]) for trace in (mary, ablated))
    assert after > before
    expect(cells(page, "Probability")).to_have_text(
        [f"{before:.1%}", f"{after:.1%}", f"×{after / before:.2g}"]
    )


def test_several_parts_can_be_switched_off_together_by_keyboard(page, site, mary):
    mlp = read(site, mary, "attribution", step=0)["mlps"][10]
    open_view(page, f"{mary['url']}?view=parts&layer=9&head=9")
    page.get_by_label("Pick several").check()
    page.get_by_label("Off from the first token").check()
    for key in ("Enter", "ArrowDown", "Enter", "Enter", "End", "Enter"):
        grid(page, SHARES).press(key)
    expect(readout(page, SHARES)).to_have_text(f"MLP 10: {shown(mlp, sign='+')}")
    page.get_by_role("button", name="Switch off 2 parts").press("Enter")
    assert parts_off(ablated_trace(page, site)) == [(9, 9, 0), (10, None, 0)]


def test_an_ablated_trace_can_lose_another_part_and_keep_its_text(page, site):
    first = site.make_trace(
        prompt="The cat sat on the", seed=7, max_new_tokens=4, ablate=[{"layer": 9, "head": 9}]
    )
    open_view(page, f"{first['url']}?view=parts&layer=9&head=9")
    expect(readout(page, SHARES)).to_contain_text("switched off in this trace")
    expect(page.get_by_role("button", name="Switch off")).to_be_disabled()
    page.get_by_label("Keep the same text").check()
    for key in (*["ArrowUp"] * 9, "End"):
        grid(page, SHARES).press(key)
    page.get_by_role("button", name="Switch off MLP 0").press("Enter")
    second = ablated_trace(page, site)
    assert parts_off(second) == [(9, 9, 0), (0, None, 4)]
    assert second["text"] == first["text"]


def test_any_single_token_can_be_typed_as_the_alternative(page, site, mary):
    (rome,) = site.post("/api/tokenize/", {"prompt": " Rome"}).json()["tokens"]
    total = read(site, mary, "attribution", step=0, versus_token_id=rome["token_id"])["total"]
    open_view(page, f"{mary['url']}?view=parts")
    field = page.get_by_label("Another token")
    field.fill(" Rome wasn't")
    field.press("Enter")
    expect(page.locator("#views")).to_contain_text("That is 3 tokens")
    field.fill(" Rome")
    field.press("Enter")
    expect(page.locator(".finding")).to_contain_text("times as likely as ␣Rome.")
    expect(page.locator("#views")).to_contain_text(f"lead over “␣Rome”: {total:.3f} logits.")
    expect(page).to_have_url(re.compile(f"versus={rome['token_id']}"))
