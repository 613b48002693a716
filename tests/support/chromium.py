"""What browser tests and benchmarks share."""

from axe_playwright_python.sync_playwright import Axe

from tests.support.browsing import PASSWORD

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
# The same engine with no windows, which opens a clean browser at a fifth of the cost.
HEADLESS_SHELL = "chromium-headless-shell"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DESKTOP = {"viewport": {"width": 1440, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
# Those with less room inside than their choice needs, or than six letters of a long one.
SQUEEZED_SELECTS = """() => [...document.querySelectorAll("select")].filter((select) => {
  const style = getComputedStyle(select), pen = document.createElement("canvas").getContext("2d");
  pen.font = `${style.fontSize} ${style.fontFamily}`;
  const room = select.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
  const needed = pen.measureText(select.selectedOptions[0]?.text.slice(0, 6) ?? "").width;
  return select.checkVisibility() && room + 2 < needed;
}).map((select) => select.outerHTML.slice(0, 80))"""
DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  dispatchEvent(new DragEvent("drop", { dataTransfer, cancelable: true }));
}"""


def assert_accessible(page):
    """No axe violation, no sideways scroll and no squeezed choice at the page's present size."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    violations = page.evaluate("axe.run({ resultTypes: ['violations'] }).then((found) => found.violations)")
    assert not violations, [(v["id"], [node["html"][:160] for node in v["nodes"][:3]]) for v in violations]
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate(SQUEEZED_SELECTS) == []


def drop_file(page, name, text):
    page.evaluate(DROP, [name, text])


def wait_for_end(page):
    """Wait on a trace's page until its run has ended."""
    page.wait_for_selector(".viewer")
    page.wait_for_selector("#progress", state="detached", timeout=120_000)


def trace_id(page):
    return page.url.split("/t/")[1].split("/")[0]


def figure(page, name):
    """One of the inspector's named numbers."""
    return page.locator(f"#inspector .figures div:has(dt:text-is('{name}')) dd")


def fill_sign_up(page, username):
    """Open the sign-up form by the page's links and fill it in. Returns its button."""
    if page.url == "about:blank":
        page.goto("/account/")
    elif "/sign-in/" not in page.url:
        page.get_by_role("link", name="Sign in").click()
    page.get_by_role("link", name="Create an account").click()
    page.get_by_label("Username").fill(username)
    for label in ("Password", "Password again"):
        page.get_by_label(label, exact=True).fill(PASSWORD)
    return page.get_by_role("button", name="Create account")
