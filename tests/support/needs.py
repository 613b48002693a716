"""Things that a test needs from outside the project. A missing one skips the test, or fails it in CI."""

import os
import shutil
from pathlib import Path

import pytest

from inference.catalog import Catalog
from inference.hub.spec import read_spec

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def shared_file(name):
    path = SHARED / name
    if not path.exists():
        missing(f"The reference file {name} is not in ../shared.")
    return path


def program(*names, path=None):
    """The full path of the first of these programs that is installed."""
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    if found is None:
        missing(f"{names[0]} is not installed.")
    return found


def model_folder(alias):
    """A real model's folder with its tokenizer and weights, whatever earlier tests have downloaded."""
    files = read_spec(Catalog.load().get(alias)).files
    files.fetch_weights()
    return files.folder
