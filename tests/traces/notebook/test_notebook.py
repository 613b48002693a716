import os
import subprocess
import sys

import pytest

from inference.errors import InvalidInput
from inference.format.readers import read_file
from tests.support.needs import ROOT
from traces.notebook import trace

WITHOUT_SETUP = """
import sys
from django.conf import settings
from msgspec.structs import astuple
from tests.support.made_up import plain_trace
from traces.notebook import NotebookTrace

html = NotebookTrace(*astuple(plain_trace()))._repr_html_()
print(html.startswith("<iframe"), settings.configured, "torch" in sys.modules)
"""


def test_drawing_needs_no_django_settings_and_importing_loads_no_torch():
    environment = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_SETUP], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == ["True", "False", "False"], done.stderr


def test_one_call_gives_a_trace_that_can_be_read_saved_and_made_again(tiny_folder, tmp_path):
    made = trace("Hello", tiny_folder, max_new_tokens=5, ablate=[{"layer": 0, "head": 1}])
    again = trace(
        "Hello", tiny_folder, max_new_tokens=5, ablate=[{"layer": 0, "head": 1}], seed=made.info.params.seed
    )
    *_, archive, tokens = made.save(tmp_path)
    assert tokens == tmp_path / "tokens.csv"

    assert again.steps == made.steps == read_file(archive.read_bytes()).traces[0].trace.steps
    assert made.to_dict()["metadata"]["model"] == "tiny-llama#ablate=h0.1@0"
    assert repr(made.text) in repr(made) and len(repr(made)) < 400


def test_a_mistyped_field_is_named():
    with pytest.raises(InvalidInput, match="'temprature' is not a known field"):
        trace("Hello", temprature=0)
