"""Back, reload and the double click, in a Chromium whose back/forward cache is on, as a user's is."""

from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from tests.support.browsing import PASSWORD
from tests.support.chromium import BROWSER_NAMES, FLAGS, fill_sign_up, trace_id, wait_for_end
from tests.support.needs import program
from tests.support.servers import wait_until
from traces.web.idempotency import DOUBLE_CLICK

SECRET = "My diagnosis is"
SHORT_FORM = "/new/?max_new_tokens=2"
either_way = pytest.mark.parametrize("has_script", [True, False], ids=["javascript", "no-javascript"])


@pytest.fixture(scope="module")
def browser(playwright):
    chromium = playwright.chromium.launch(
        executable_path=program(*BROWSER_NAMES),
        args=FLAGS,
        ignore_default_args=["--disable-back-forward-cache"],
    )
    yield chromium
    chromium.close()


class Tab:
    """Playwright loses track of a page that comes out of that cache, so this asks Chromium itself."""

    def __init__(self, page):
        self.page, self.session = page, page.context.new_cdp_session(page)

    def run(self, script):
        """None while one page gives way to another."""
        with suppress(Error):
            answer = self.session.send("Runtime.evaluate", {"expression": script, "returnByValue": True})
            return answer["result"].get("value")

    def back(self, path):
        history = self.session.send("Page.getNavigationHistory")
        earlier = reversed(history["entries"][: history["currentIndex"]])
        entry = next(entry for entry in earlier if path in entry["url"])
        self.session.send("Page.navigateToHistoryEntry", {"entryId": entry["id"]})
        self.wait_for(path)

    def wait_for(self, path):
        is_there = f"location.href.includes({path!r}) && document.readyState == 'complete'"
        wait_until(lambda: self.run(f"{is_there} && !!document.querySelector('main')"), 30, path)

    def text_with(self, words):
        """What the page shows and what is typed into it, once that includes these words."""
        script = "document.body.innerText + (document.querySelector('[name=prompt]')?.value ?? '')"
        return wait_until(lambda: words in (text := self.run(script) or "") and text, 10, repr(words))


def run_privately(page):
    page.goto(SHORT_FORM)
    page.get_by_label("Prompt", exact=True).fill(SECRET)
    page.get_by_label("Only me").check()
    page.get_by_role("button", name="Run", exact=True).click()
    page.wait_for_url("**/t/**")
    return trace_id(page)


def own_traces(page):
    return page.request.get("/api/traces/?mine=true").json()["results"]


def click_twice(page, button):
    """A slow double click: the first request has reached the site when the second replaces it."""
    button.scroll_into_view_if_needed()
    box, session = button.bounding_box(), page.context.new_cdp_session(page)
    session.send("Network.enable")
    network = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    session.send("Network.emulateNetworkConditions", {**network, "latency": 500})
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    for pause in (200, 0):
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.wait_for_timeout(pause)
    wait_until(lambda: page.wait_for_timeout(20) or len(sent) >= 2, 10, "two requests")
    session.send("Network.emulateNetworkConditions", {**network, "latency": 0})


@either_way
def test_after_signing_out_back_shows_nothing_private(new_page, errors, has_script):
    page = new_page(java_script_enabled=has_script)
    fill_sign_up(page, f"leaver-{has_script}").click()
    page.wait_for_url("**/account/")
    private = run_privately(page)
    page.goto("/?mine=true")
    expect(page.locator(".card")).to_contain_text(SECRET)
    page.get_by_role("link", name="Account").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()

    tab = Tab(page)
    for path in ["/account/", "mine=true", private, *["/new/"] * has_script]:
        tab.back(path)
        assert SECRET not in tab.text_with("Sign in")
    errors[:] = [error for error in errors if "404" not in error]


def test_after_deleting_back_does_not_show_the_trace(page, errors):
    private = run_privately(page)
    page.goto("/?mine=true")
    page.get_by_role("link", name=SECRET).click()
    for name in ("Edit", "Delete…", "Delete for good"):
        page.get_by_role("button", name=name).click()
    page.wait_for_url("**/?mine=true*")

    tab = Tab(page)
    tab.back(private)
    assert SECRET not in tab.text_with("There is nothing here")
    tab.back("mine=true")
    assert SECRET not in tab.text_with("will be listed here")
    errors[:] = [error for error in errors if "404" not in error]


@either_way
def test_a_double_click_runs_once_and_run_after_back_runs_again(new_page, has_script):
    page = new_page(java_script_enabled=has_script)
    page.goto(SHORT_FORM)
    page.get_by_label("Prompt", exact=True).fill("Twice")
    page.wait_for_timeout(400)
    tab = Tab(page)
    tab.run("window.isFromCache = true")
    click_twice(page, page.get_by_role("button", name="Run with these settings"))
    tab.wait_for("/t/")
    assert len(own_traces(page)) == 1
    # Nobody goes back and presses Run as quickly as a script can.
    page.wait_for_timeout(DOUBLE_CLICK.total_seconds() * 1000)

    for added in ("", " more"):
        tab.back("/new/")
        assert tab.run("window.isFromCache") and tab.text_with("New trace").endswith("Twice")
        tab.run(f"document.forms[0].prompt.value += {added!r}; document.forms[0].submit()")
        tab.wait_for("/t/")
    assert [trace["title"] for trace in own_traces(page)] == ["Twice more", "Twice", "Twice"]


def test_a_double_click_makes_one_account_and_a_reload_no_second_token(page):
    private = run_privately(page)
    page.goto("/account/")
    click_twice(page, fill_sign_up(page, "hasty"))
    expect(page.get_by_role("heading", level=1)).to_have_text("hasty")
    assert [trace["id"] for trace in own_traces(page)] == [private]

    page.get_by_label("Name of a new token").fill("laptop")
    page.get_by_role("button", name="Create token").click()
    token = page.inner_text("#new-token")
    page.reload()
    expect(page.locator("#new-token")).to_have_text(token)
    expect(page.get_by_role("button", name="Revoke laptop")).to_have_count(1)
    page.goto("/account/password/")
    for label, text in [("Current password", PASSWORD), ("New password", "fig 1 thistle")]:
        for field in page.get_by_label(label).all():
            field.fill(text)
    click_twice(page, page.get_by_role("button", name="Change password"))
    expect(page.get_by_role("status")).to_contain_text("Your password is changed")


def score(page):
    if not page.locator("#compare").is_visible():
        page.get_by_role("button", name="Compare").first.click()
        page.locator("#score-model").select_option("gpt2")
    page.get_by_role("button", name="Score and compare").click()


def branch(page):
    page.locator("#inspector tbody button").nth(1).click()


def ablate(page):
    page.get_by_role("button", name="Switch off").click()


@pytest.mark.parametrize(
    ("press", "view"),
    [(score, ""), (branch, ""), (ablate, "&view=parts&off=9.9")],
    ids=lambda given: getattr(given, "__name__", ""),
)
def test_a_button_whose_answer_was_lost_makes_one_trace_and_a_later_visit_another(
    page, errors, cat, press, view
):
    def lose_the_answer(route):
        assert route.fetch().status == 202
        route.abort()

    address = f"{cat['url']}?token=6{view}"
    page.goto(address)
    wait_for_end(page)
    page.route(f"**/api/traces/*/{'rerun' if press is ablate else press.__name__}/", lose_the_answer, times=1)
    press(page)
    expect(page.get_by_text("The site cannot be reached")).to_be_visible()
    for count in (1, 2):
        press(page)
        page.wait_for_url(lambda url: cat["url"] not in url)
        assert len(own_traces(page)) == count
        page.goto(address)
    errors[:] = [error for error in errors if "ERR_FAILED" not in error]
