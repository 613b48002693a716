"""One `serve` at a terminal, to which its operator adds models while it runs."""

import os
import pty
import re
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from tests.support.browsing import FormClient
from tests.support.hub import COMMIT, Hub
from tests.support.stack import Stack
from tests.support.stand_in import StandIn
from tests.support.tiny_models import save_tiny_model


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    for name in ("first", "slow"):
        save_tiny_model("gpt2", folder / name)
    with Hub(folder, folder / "home") as hub:
        yield hub


@pytest.fixture(scope="module")
def served(hub):
    """Its default model is an added one. Its output goes to a terminal, and its log to the usual file."""
    site = Stack(hub.models / "site", HEATMAP_LOG_LEVEL="debug", **hub.environment)
    added = site.run("models", "add", "tests/first")
    assert f"Added first, at revision {COMMIT}" in added.stdout, added.stderr
    site.environment["HEATMAP_DEFAULT_MODEL"] = "first"
    screen, terminal = pty.openpty()
    with ExitStack() as cleanup, (site.folder / "log").open("ab") as log, os.fdopen(screen) as lines:
        command = [*site.command, "serve", "--port", "0"]
        site.serve = psutil.Popen(
            command, env=site.environment, stdin=subprocess.DEVNULL, stdout=terminal, stderr=log
        )
        cleanup.callback(site.stop)
        os.close(terminal)
        address, site.secret = [lines.readline() for _ in range(3)][-1].strip().split("#")
        site.url = address.removesuffix("/operator/")
        yield site.wait_until_ready()


@pytest.fixture(scope="module")
def operator(served):
    browser = FormClient(served)
    assert browser.submit("/operator/", secret=served.secret).headers["Location"] == "/models/"
    return browser


def check(operator, source):
    checked = operator.submit("/models/", source=source)
    assert checked.status_code == 302, re.findall("field-error.*", checked.text)
    return checked.headers["Location"].partition("=")[2]


def test_the_printed_link_works_once_and_is_in_no_log(served, operator):
    assert FormClient(served).submit("/operator/", secret=served.secret).status_code == 403
    served.wait_until(lambda: served.log.count('"/operator/"') >= 4, "the requests in the log")
    assert served.secret not in served.log


def test_a_hub_model_is_downloaded_by_the_running_worker_and_then_runs(served, operator, hub):
    worker, review = served.child("worker"), check(operator, "tests/slow")
    assert "Download and add" in operator.get(f"/models/?review={review}").text
    hub.hanging = (f"slow/resolve/{COMMIT}/model.safetensors",)

    operator.send("/models/add/", operator.open_form("/models/"), review=review, alias="slow")
    served.wait_until(lambda: "Download of slow" in served.get("/models/").text, "the download to show")
    hub.release.set()

    served.make_trace(model="slow", prompt="the cat", max_new_tokens=2)
    assert served.child("worker") == worker


def test_the_first_server_starts_a_worker_for_servers(served, operator):
    with StandIn() as server:
        operator.send(
            "/models/add/", operator.open_form("/models/"), review=check(operator, server.url), alias="big"
        )

        served.make_trace(model="big", prompt="Hi")

        assert len(server.bodies) == 1


def test_the_terminal_knows_an_added_model(served):
    listed = served.run("download", "first")
    assert f"first is on this machine, at revision {COMMIT}" in listed.stdout, listed.stderr


def test_output_that_is_no_terminal_gets_no_link(tmp_path):
    site = Stack(tmp_path)
    try:
        site.start("--no-worker").get("/health")
        assert "/operator/" not in site.log
    finally:
        site.close()
