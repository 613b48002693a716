"""Chromium against the real `serve`. A test fails if its pages logged an error or left the site."""

import pytest
from playwright.sync_api import expect

from tests.support.chromium import BROWSER_NAMES, DESKTOP, FLAGS, HEADLESS_SHELL
from tests.support.needs import program

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser(playwright):
    chromium = playwright.chromium.launch(executable_path=program(HEADLESS_SHELL, *BROWSER_NAMES), args=FLAGS)
    yield chromium
    chromium.close()


@pytest.fixture
def errors():
    """Console errors, script errors and requests to other hosts. Remove those that a test expects."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def new_page(browser, site, errors):
    """Call it for a page in a clean browser. It takes Playwright's context options, such as `**PHONE`."""
    contexts = []

    def note_request(request):
        if request.url.startswith("http") and not request.url.startswith("http://127.0.0.1:"):
            errors.append(f"A request left the site: {request.url}")

    def open_page(**options):
        context = browser.new_context(**{"base_url": site.url, **DESKTOP, **options})
        contexts.append(context)
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("request", note_request)
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(scope="session")
def cat(site):
    """A finished, sampled GPT-2 trace with every probe. Tests share it, so none may change it."""
    return site.make_trace(prompt="The cat sat on the", seed=7, max_new_tokens=24)


@pytest.fixture(scope="session")
def mary(site):
    """GPT-2 scoring " Mary" as the one who gets the bag. It is token 15, and " John" has id 1757."""
    prompt = "When John and Mary went to the shops, John gave the bag to"
    return site.make_trace(prompt=prompt, continuation=" Mary", add_bos=True, seed=7)
