"""The visitor's whole path in WebKit, which every iPhone runs. Selenium drives Debian's build, under Xvfb."""

import os
import signal
import subprocess

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.client_config import ClientConfig
from selenium.webdriver.remote.remote_connection import RemoteConnection
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.needs import program
from tests.support.servers import free_port, is_listening, wait_until

# WebKit's driver gives no console, so the page is asked to keep its errors.
KEEP_ERRORS = """
  window.errors = [];
  addEventListener("error", ({ message }) => errors.push(message));
  addEventListener("unhandledrejection", ({ reason }) => errors.push(String(reason)));
"""
# A download is a click on a link that is not in the page.
KEEP_DOWNLOAD = "HTMLAnchorElement.prototype.click = function () { window.saved = this.href; };"
SAVED_WIDTH = """
  const [done, image] = [arguments[0], new Image()];
  image.onload = image.onerror = () => done(image.naturalWidth);
  image.src = window.saved;
"""
DRAWN = (
    "#tab-panel :is(.grid-picture, .chart-picture, .sampler-bars, .outcome-list, .span-tables, textarea, "
    ".steering)"
)


@pytest.fixture
def webkit(tmp_path):
    port = free_port()
    command = [program("xvfb-run"), "--auto-servernum", program("WebKitWebDriver"), f"--port={port}"]
    environment = os.environ | {"HOME": str(tmp_path), "WEBKIT_DISABLE_COMPOSITING_MODE": "1"}
    server = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        wait_until(lambda: is_listening(port), what="WebKit's driver")
        connection = RemoteConnection(client_config=ClientConfig(f"http://127.0.0.1:{port}"))
        with webdriver.Remote(connection, options=webdriver.WebKitGTKOptions()) as driver:
            driver.set_window_size(1200, 900)
            yield driver
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def until(driver, condition):
    waiting = WebDriverWait(driver, 60, 0.05, ignored_exceptions=[StaleElementReferenceException])
    return waiting.until(lambda _: condition())


def shown(driver, selector, text=""):
    """The first such element that is displayed and holds the text, once there is one."""

    def find():
        found = driver.find_elements(By.CSS_SELECTOR, selector)
        return next((one for one in found if one.is_displayed() and text in one.text), None)

    return until(driver, find)


def wait_until_gone(driver, selector):
    until(driver, lambda: not driver.find_elements(By.CSS_SELECTOR, selector))


def test_a_visitor_runs_a_prompt_reads_every_view_saves_a_figure_branches_and_shares(webkit, site):
    webkit.get(site.url)
    shown(webkit, "[name=prompt]").send_keys("Once upon a time, there")
    shown(webkit, "#token-preview", "6 of 1,024 tokens")
    shown(webkit, "button", "Run").click()
    shown(webkit, ".viewer")
    webkit.execute_script(KEEP_ERRORS)
    wait_until_gone(webkit, "#progress")
    steps = site.progress({"id": webkit.current_url.split("/")[4]})["steps"]
    shown(webkit, "#text [data-token='7']").click()
    shown(webkit, ".inspector-token", f"step 1 · id {steps[1]['token_id']}")
    shown(webkit, "#inspector .figures", f"{steps[1]['logprob']:.4f}".replace("-", "−"))

    tabs = webkit.find_elements(By.CSS_SELECTOR, "[role=tab]:not([hidden])")
    assert len(tabs) >= 10
    for tab in reversed(tabs):
        earlier = webkit.find_elements(By.CSS_SELECTOR, DRAWN)
        # On a narrow screen, only the open question's tabs are shown.
        webkit.execute_script("arguments[0].click()", tab)
        until(
            webkit, lambda earlier=earlier: set(webkit.find_elements(By.CSS_SELECTOR, DRAWN)) - set(earlier)
        )
        wait_until_gone(webkit, "#views [aria-busy=true]")
        assert webkit.execute_script("return document.documentElement.scrollWidth <= innerWidth"), tab.text

    webkit.execute_script(KEEP_DOWNLOAD)
    shown(webkit, "summary", "Export").click()
    shown(webkit, "summary", "More figures").click()
    shown(webkit, "[data-figure=view][value=png]").click()
    until(webkit, lambda: webkit.execute_script("return window.saved"))
    assert webkit.execute_async_script(SAVED_WIDTH) > 2000

    shown(webkit, "button", "Share").click()
    link = shown(webkit, "#share-link").text
    assert webkit.execute_script("return errors") == []
    webkit.delete_all_cookies()
    webkit.get(link)
    assert shown(webkit, "#text [aria-current]").get_attribute("data-token") == "7"
    shown(webkit, "#inspector .candidates button", "Branch").click()
    shown(webkit, "#outcome a", "Compare with the original").click()
    shown(webkit, "#verdict")
    shown(webkit, DRAWN)
