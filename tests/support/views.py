"""Reading the views of a trace, and the API's numbers to hold them against."""

import re

from playwright.sync_api import expect

DRAWN = "#tab-panel :is(.grid-picture, .chart-picture, .span-tables, .steering):visible"


def answer(site, path, /, **query):
    """The JSON of a route that may have to wait for the worker."""
    site.wait_until(lambda: site.get(path, params=query).status_code != 202, path)
    response = site.get(path, params=query)
    assert response.status_code == 200, response.text
    return response.json()


def read(site, trace, route, **query):
    return answer(site, f"/api/traces/{trace['id']}/{route}/", **query)


def open_view(page, url):
    """Go to a page, and wait until its open view is drawn."""
    page.goto(url)
    expect(page.locator(DRAWN).first).to_be_visible()
    expect(page.locator("#views [aria-busy=true]")).to_have_count(0)


def grid(page, name):
    return page.get_by_role("application", name=re.compile(f"^{name}"))


def readout(page, name):
    """The line of numbers under a grid."""
    return grid(page, name).locator("xpath=following-sibling::p")


def cells(scope, name):
    """The cells of the table row whose header is `name`."""
    return scope.locator(f"tr:has(> th:text-is('{name}'), > th :text-is('{name}')) td")


def shown(value, digits=3, sign=""):
    """A number as pages spell it."""
    return f"{value:{sign}.{digits}f}".replace("-", "−")


def label(token):
    return token.replace(" ", "␣").replace("\n", "↵")


def choose_view(page, name):
    """Click a view's tab. On a narrow screen its question comes first."""
    tab = page.get_by_role("tab", name=name, exact=True, include_hidden=True)
    expect(tab).to_be_attached()
    if not tab.is_visible():
        tab.locator("xpath=../preceding-sibling::button").click()
    tab.click()


def offered_views(page):
    """The tabs that the page has, whichever question is open."""
    return page.locator("[role=tab]:not([hidden])")


def open_export(page):
    """Open the Export menu, and what it folds away."""
    if page.locator("details.menu").get_attribute("open") is None:
        page.get_by_text("Export", exact=True).click()
    for fold in page.locator(".menu-items details:not([open]) > summary").all():
        fold.click()
