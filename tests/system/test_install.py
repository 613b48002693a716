"""The project as someone else gets it: installed far from the checkout. Run with `pytest -m install`."""

import re
import subprocess
import sys

import pytest

from tests.support.needs import ROOT, program
from tests.support.stack import Stack

pytestmark = pytest.mark.install

NAME = "token-heatmap-gallery"


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def built_wheel(folder):
    """By way of the source archive, so that a file missing from either is noticed."""
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    program("git")
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """One new environment for both installs, since the dependencies take most of the time."""
    environment = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", environment)
    return environment / "bin"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_installed_copy_makes_a_trace_and_serves_its_page_with_styles(source, programs, tmp_path):
    run(programs / "pip", "uninstall", "--yes", NAME)
    run(
        programs / "pip",
        "install",
        "--no-compile",
        "--constraint",
        ROOT / "constraints.txt",
        source(tmp_path),
    )

    with Stack(tmp_path / "site", command=[programs / "heatmap"], PYTHONPATH="") as site:
        trace = site.make_trace(prompt="The cat sat on the", temperature=0, max_new_tokens=2)
        page = site.get(f"/t/{trace['id']}/").text
        assets = [site.get(path) for path in re.findall(r'"(/(?:static/|site.css)[^"]+)"', page)]
        exported = site.get(f"/api/traces/{trace['id']}/trace.json")
        card = site.get(f"/t/{trace['id']}/card.png")

    assert trace["text"] == " floor,"
    assert " floor" in page
    assert {response.status_code for response in [*assets, exported, card]} == {200}
    assert {"text/css", "text/javascript"} <= {
        asset.headers["Content-Type"].split(";")[0] for asset in assets
    }
