"""The manual holds together, and what it promises is there."""

import importlib
import re

import pytest
from django.core.management import get_commands

from heatmap_site.cli import main
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_between_pages_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()
    ] == []


def test_help_lists_the_products_commands(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["heatmap", "--help"])
    main()
    ours = {name for name, app in get_commands().items() if app == "traces"}
    assert set(re.findall(r"^  (\w+)", capsys.readouterr().out, re.MULTILINE)) == ours | {"createsuperuser"}


def test_every_public_python_name_exists():
    rows = re.findall(r"^\| `([\w.]+)` \| (.+) \|$", (ROOT / "docs/stability.md").read_text(), re.MULTILINE)
    assert len(rows) >= 13
    for module, names in rows:
        assert set(re.findall(r"`(\w+)`", names)) <= set(dir(importlib.import_module(module)))


def test_the_engine_example_runs(capsys, monkeypatch, pool):
    monkeypatch.setattr("inference.loading.ModelPool", lambda catalog: pool)
    (example,) = re.findall(
        r"## The engine alone.*?```python\n(.*?)```", (ROOT / "docs/terminal.md").read_text(), re.S
    )
    exec(example, {})
    assert re.fullmatch(r"' floor' 1\n',' 1\n(9\d|100)% on the previous token\n", capsys.readouterr().out)


def test_the_causes_example_runs(capsys, monkeypatch, pool):
    monkeypatch.setattr("inference.loading.ModelPool", lambda catalog: pool)
    (example,) = re.findall(
        r"### Causes.*?```python\n(.*?)```", (ROOT / "docs/terminal.md").read_text(), re.S
    )
    exec(example, {})
    word, swept, edited = capsys.readouterr().out.split()
    assert word == "France" and float(swept) == pytest.approx(float(edited), abs=0.011)


def test_every_error_code_in_the_source_is_documented():
    source = "".join(
        file.read_text() for folder in ("inference", "traces") for file in (ROOT / folder).rglob("*.py")
    )
    codes = set(re.findall(r'\bcode ?= ?"(\w+)"', source))
    # Defaults of base classes, which only pages show, by their message; and the answer that nobody reads.
    never_sent = {"error", "forbidden", "conflict", "client_gone"}
    manual = "".join(
        (ROOT / "docs" / page).read_text() for page in ("api.md", "compatibility.md", "calls.md")
    )
    assert {"invalid_file", "not_found", *never_sent} <= codes
    assert sorted(code for code in codes - never_sent if f"`{code}`" not in manual) == []
