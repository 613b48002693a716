"""How quickly the pages answer in Chromium, with a warm worker on GPT-2, and what memory that takes."""

import shutil
import statistics
import tempfile
import time
from contextlib import suppress

from playwright.sync_api import Browser, Page, sync_playwright
from playwright.sync_api import TimeoutError as PageTimeout

from benchmarks.harness import peak_megabytes
from tests.support.chromium import BROWSER_NAMES, DESKTOP, FLAGS, wait_for_end
from tests.support.stack import Stack

REPEATS = 7
CONTEXT = 1024
END_OF_TEXT = 50256
PROSE = "The watchdog climbed the stairs each night, lit the lamp, and wrote down what the sea had done. "

# Notes the time of the frame after the one in which the first new token, or the whole viewer, was drawn.
STOPWATCH = """
for (const [name, selector] of [
  ["token", "#text .token:not(.is-prompt)"],
  ["viewer", ".candidates"],
  ["lastItem", ".item:nth-child(100) .token"],
  ["liveItem", ".stage .is-loaded"],
]) {
  const look = () => requestAnimationFrame(() => {
    if (document.querySelector(selector)) setTimeout(() => { window[`${name}At`] = Date.now(); });
    else look();
  });
  look();
}
addEventListener("submit", () => sessionStorage.setItem("runAt", Date.now()));
"""
REDRAW = """async (index) => {
  const token = document.querySelector(`#text [data-token="${index}"]`);
  await new Promise(requestAnimationFrame);
  const started = performance.now();
  token.click();
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - started;
}"""


def report(label: str, times: list[float], target: int) -> None:
    print(
        f"{label:46} median {statistics.median(times):5.0f} ms   slowest {max(times):5.0f}   target {target}"
    )


def new_page(browser: Browser, site: Stack) -> Page:
    page = browser.new_page(base_url=site.url, **DESKTOP)
    page.set_default_timeout(300_000)
    page.add_init_script(STOPWATCH)
    return page


def noted(page: Page, expression: str) -> float:
    """Polled from here, as the page's content security policy stops Playwright's own polling."""
    while not (value := page.evaluate(expression)) > 0:
        time.sleep(0.25)
    return float(value)


def first_token_ms(browser: Browser, site: Stack) -> float:
    """From Run in the gallery's box, in a browser that has seen no trace yet."""
    page = new_page(browser, site)
    page.goto("/")
    page.get_by_label("Prompt").fill("The cat sat on the")
    page.wait_for_selector("#token-preview .chip")
    page.get_by_role("button", name="Run").click()
    wait_for_end(page)
    elapsed = noted(page, "(window.tokenAt ?? 0) - sessionStorage.runAt")
    page.close()
    return elapsed


def opening_ms(browser: Browser, site: Stack, url: str) -> tuple[float, float]:
    """With an empty cache: until the coloured text is drawn, and until its candidates are too."""
    page = new_page(browser, site)
    page.goto(url)
    text, viewer = (noted(page, f"(window.{n}At ?? 0) - performance.timeOrigin") for n in ("token", "viewer"))
    page.close()
    return text, viewer


def long_trace(site: Stack, positions: int, steps: int) -> str:
    """A sampled trace with every probe, whose text cannot end early."""
    tokens = site.post("/api/tokenize/", {"prompt": PROSE * 60}).json()["tokens"]
    prompt = "".join(token["text"] for token in tokens[: positions - steps])
    trace = site.make_trace(prompt=prompt, max_new_tokens=steps, seed=0, logit_bias={END_OF_TEXT: -100})
    assert len(trace["prompt_tokens"]) + len(trace["steps"]) == positions
    return str(trace["url"])


def report_redraws(browser: Browser, site: Stack, url: str) -> None:
    page = new_page(browser, site)
    page.goto(url)
    indices = page.locator("#text .token").evaluate_all("all => all.map((token) => token.dataset.token)")
    # Far apart, so that each selection scrolls the text and every grid.
    picks = [indices[(turn * 389 + 100) % len(indices)] for turn in range(2 * REPEATS)]

    def select_tokens(where: str) -> None:
        times = []
        for index in picks:
            # Nobody waits out a sweep over a thousand tokens before looking at the next one.
            with suppress(PageTimeout):
                page.wait_for_selector("#views [aria-busy=true]", state="detached", timeout=5000)
            times.append(page.evaluate(REDRAW, index))
        report(f"  selecting a token, in {where}", times, 100)

    for tab in page.get_by_role("tab").all():
        tab.click()
        page.wait_for_selector("#views .slot :is(svg, table, form)")
        select_tokens(tab.inner_text())
    page.goto(f"{url}?view=attention&layer=5&head=5")
    page.get_by_text("Matrix of head 5.5").wait_for()
    select_tokens("a head's matrix")
    page.close()


def report_collection(browser: Browser, site: Stack) -> None:
    """With an empty cache: until the whole page is read and drawn, and until its first item is live."""
    traces = [site.submit(prompt=f"{n}. {PROSE}", visibility="public") for n in range(25)]
    urls = [site.wait_for(trace)["url"] for trace in traces]
    items = [{"url": f"{url}?token={n}", "caption": f"**{n}.** {PROSE}"} for n in range(4) for url in urls]
    collection = site.post("/api/collections/", {"title": "A hundred views", "items": items}).json()
    drawn, live = [], []
    for _ in range(REPEATS):
        page = new_page(browser, site)
        page.goto(collection["url"])
        for times, name in ((drawn, "lastItem"), (live, "liveItem")):
            times.append(noted(page, f"(window.{name}At ?? 0) - performance.timeOrigin"))
        page.close()
    report("collection of 100 items: all of it readable", drawn, 1000)
    report("collection of 100 items: the first is live", live, 1000)


def measure(browser: Browser, site: Stack) -> None:
    # More rounds than the rest, as the browser and the model contend for the cores and the spread is wide.
    _, *times = (first_token_ms(browser, site) for _ in range(3 * REPEATS + 1))
    report("first token on screen after Run", times, 500)

    url = long_trace(site, positions=520, steps=512)
    text, viewer = zip(*(opening_ms(browser, site, url) for _ in range(REPEATS)), strict=True)
    report("stored 512-step trace: text readable", list(text), 1000)
    report("stored 512-step trace: candidates too", list(viewer), 1000)

    report_collection(browser, site)

    url = long_trace(site, positions=CONTEXT, steps=512)
    peak = peak_megabytes(site.child("worker").pid)
    print(f"{CONTEXT} positions, all probes: worker's peak {peak:.0f} MB   target 3072")
    report_redraws(browser, site, url)

    web = site.web_processes()
    largest = max(peak_megabytes(process.pid) for process in web)
    print(f"highest peak of the {len(web)} web processes: {largest:.0f} MB   target 200")


def main() -> None:
    chromium = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
    if chromium is None:
        raise SystemExit("This benchmark needs Chromium on the PATH.")
    print(f"Pages, on GPT-2, in Chromium at {DESKTOP['viewport']['width']} px")
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as site, sync_playwright() as playwright:
        measure(playwright.chromium.launch(executable_path=chromium, args=FLAGS), site)


if __name__ == "__main__":
    main()
