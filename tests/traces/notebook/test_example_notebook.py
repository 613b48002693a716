"""docs/example.ipynb, run as Jupyter runs it."""

import os
import re
from html import unescape

import nbformat
from nbclient import NotebookClient

from tests.support.needs import ROOT


def test_the_example_runs_in_a_real_kernel_against_a_site(site, tmp_path):
    notebook = nbformat.read(ROOT / "docs/example.ipynb", as_version=4)
    own = {"SITE_URL": site.url, "PYTHONPATH": str(ROOT), "IPYTHONDIR": str(tmp_path)}

    NotebookClient(notebook, timeout=180).execute(env=os.environ | own, cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    results = [output.data for output in outputs if output.output_type == "execute_result"]
    made, tokens, words, study, margins, heads, link = results
    assert "' Mary'" in made["text/plain"] and "Mary" in tokens["text/html"]
    assert "gave" in unescape(made["text/html"]) and f'href="{site.url}/t/' in made["text/html"]
    assert "Mary" in words["text/plain"]
    assert "<Study of 16 rows" in study["text/plain"] and study["text/html"].startswith("<iframe")
    giver, stranger = map(float, re.findall(r"-?\d+\.\d+", margins["text/plain"]))
    assert giver > 2 and abs(stranger) < 1
    # The name mover heads of Wang et al., "Interpretability in the Wild".
    assert re.match(r"9\s+[69]\s", heads["text/plain"])
    assert "From my notebook" in site.get(link["text/plain"].strip("'").removeprefix(site.url)).text
    bars = [output for output in outputs if output.output_type != "execute_result"]
    assert bars and all(bar.get("data") == {"text/html": "", "text/plain": ""} for bar in bars), bars
