"""Following a circuit back by clicking, as docs/investigation.md does."""

from playwright.sync_api import expect

from tests.support.chromium import assert_accessible
from tests.support.views import grid, readout

JOHN = 1757
MAP = "Patching map"


def pick(page, *heads):
    """With the keyboard, which moves from the top left cell."""
    for head in heads:
        layer, column = map(int, head.split("."))
        for key in ("Home", *["ArrowUp"] * 11, *["ArrowDown"] * layer, *["ArrowRight"] * column, "Enter"):
            grid(page, MAP).press(key)


def test_from_the_name_movers_back_to_the_heads_that_feed_them(page, site, mary):
    changed = mary["prompt"].replace("John gave", "Mary gave")
    b = site.make_trace(prompt=changed, continuation=" Mary", add_bos=True, probes=[])
    page.goto(f"{mary['url']}?view=patching&versus={JOHN}&corrupted={b['id']}&site=head")
    panel = page.get_by_role("tabpanel", name="Patching")
    finding, graph = panel.locator(".cause-finding"), panel.get_by_role("img", name="The paths so far")
    feed = panel.get_by_role("button", name="What feeds these?")

    panel.get_by_role("button", name="What feeds the output?").click(timeout=120_000)
    expect(finding).to_contain_text("head 9.9 back along its direct path to the output", timeout=120_000)
    expect(readout(page, MAP)).to_contain_text("70.1% recovered")
    expect(panel.get_by_role("button", name="Open this patched run")).to_be_hidden()

    panel.get_by_label("Pick several").check()
    pick(page, "9.9", "0.1")
    expect(panel).to_contain_text("No head comes before head 0.1")
    expect(feed).to_be_disabled()
    pick(page, "0.1", "10.0", "9.6")
    feed.dblclick()
    movers = "the queries of 9.6, 9.9 and 10.0"
    expect(finding).to_contain_text(f"head 8.6 back along its direct path to {movers}", timeout=120_000)

    pick(page, "7.3", "7.9", "8.6", "8.10")
    panel.get_by_role("button", name="Values").click()
    feed.click()
    expect(finding).to_contain_text("head 5.5 back along its direct path to the values", timeout=120_000)
    assert "path=logits_q-9.6-9.9-10.0_v-7.3-7.9-8.6-8.10" in page.url

    page.reload()
    spoken = graph.get_attribute("aria-label")
    # Each is (value + 3.2017) / 6.5384, for the values 1.3826, -2.9139 and -2.4892.
    for edge in ("9.9 feeds the output: 70.1%", f"8.6 feeds {movers}: 4.4%", "and 8.10: 10.9%"):
        assert edge in spoken
    assert_accessible(page)

    panel.get_by_role("button", name="To the output").click()
    expect(finding).to_contain_text("path to the output")
    page.go_back()
    expect(finding).to_contain_text("head 5.5")
    panel.get_by_role("button", name="Every route").click()
    expect(finding).to_contain_text("Copying head 10.7 back makes it")
    expect(graph).to_be_hidden()
