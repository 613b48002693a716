"""A schema through each way in and out of the site, on a tiny model."""

import csv
import gzip
import io
import json

import jsonschema
import pytest
from django.core.management import call_command

from inference.format.readers import read_file
from inference.format.validation import validate_trace
from tests.support.schemas import MOOD, format_of
from tests.support.studies import make_study, rows_of
from tests.support.tiny_models import save_tiny_model
from tests.support.visitor import Visitor, refusal, route
from traces.conf import site_catalog
from traces.trace.pasted import read_pasted

ASKED = {"model": "tiny", "prompt": "the cat", "seed": 1, "max_new_tokens": 100, "probes": []}
ASKED["response_format"] = format_of(MOOD)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model("gpt2", tmp_path_factory.mktemp("schema") / "tiny")


@pytest.fixture
def pool(settings, folder):
    from inference.loading import ModelPool

    settings.HEATMAP_MODELS_FILE = folder.parent / "models.toml"
    settings.HEATMAP_MODELS_FILE.write_text('[models.tiny]\npath = "tiny"')
    return ModelPool(site_catalog())


def download(visitor, trace, name):
    response = visitor.get(route(trace, name))
    body = b"".join(response.streaming_content) if response.streaming else response.content
    return gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body


def test_allowed_reaches_the_api_the_csv_the_archive_and_the_command(run_jobs, tmp_path):
    visitor = Visitor.browser()
    trace = visitor.submit(**ASKED)
    run_jobs()

    steps = visitor.steps(trace)
    marks = [(step["allowed"], step["dictated"]) for step in steps]
    jsonschema.validate(json.loads(visitor.detail(trace)["text"]), MOOD)
    assert all(0 < allowed < 1 for allowed, _ in marks) and {flag for _, flag in marks} == {True, False}
    table = download(visitor, trace, "tokens.csv").decode()
    rows = [row for row in csv.DictReader(io.StringIO(table, newline="")) if row["step"]]
    assert [(float(row["allowed"]), row["dictated"] == "1") for row in rows] == marks
    (saved,) = read_file(download(visitor, trace, "archive.json.gz")).traces
    assert [(step.allowed, step.dictated) for step in saved.trace.steps] == marks
    assert saved.trace.info.params.response_format == format_of(MOOD)
    validate_trace(json.loads(download(visitor, trace, "trace.json")))
    for page in (trace["url"], trace["url"] + "offline.html"):
        assert b'class="token dictated' in visitor.get(page).getvalue()
    call_command("trace", "--json", json.dumps(ASKED), "--out", str(tmp_path))
    assert (tmp_path / "tokens.csv").read_bytes().decode() == table


def test_each_answer_of_a_study_fits_its_schema(run_jobs):
    visitor = Visitor.browser()
    variant = {name: ASKED[name] for name in ("model", "max_new_tokens", "seed", "response_format")}
    cases = [{"pet": "cat"}, {"pet": "dog"}]
    study = make_study(
        visitor, cases=cases, variants=[variant | {"prompt": "the {{pet}}"}], labels=None, expected=None
    )
    run_jobs()

    rows = rows_of(visitor, study)

    assert len(rows) == 2
    for row in rows:
        jsonschema.validate(json.loads(row["text"]), MOOD)


def test_a_bad_schema_is_a_400_that_names_the_keyword(db):
    body = {"prompt": "a", "response_format": format_of({"type": "array", "uniqueItems": True})}

    error = refusal(Visitor().post("/api/traces/", body), 400)

    assert "uniqueItems" in error["fields"]["response_format"][0]


def test_paste_takes_ollamas_format_and_lists_one_that_cannot_be_enforced(db):
    def pasted(schema):
        return read_pasted(json.dumps({"prompt": "Mood?", "format": schema, "options": {}}), site_catalog())

    assert pasted(MOOD).values["response_format"]["json_schema"]["schema"] == MOOD
    refused = pasted({"not": {}})
    assert "response_format" not in refused.values and "uses not" in refused.unused[0]
