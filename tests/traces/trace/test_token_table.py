"""tokens.csv, and the files of a trace that was cut short."""

import csv
import io

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from msgspec.structs import replace

from inference.format.trace import Info, ModelRef, Token, Trace
from tests.support.reference import Reference
from tests.support.visitor import refusal, route
from traces.models import TraceRow


def download(api, trace, name):
    response = api.get(route(trace, name))
    assert response.status_code == 200
    return response.getvalue()


def table(api, trace):
    return list(csv.DictReader(io.StringIO(download(api, trace, "tokens.csv").decode())))


def test_every_token_has_the_models_own_numbers_whatever_the_temperature(api, run_jobs, pool):
    trace = api.submit(temperature=0.5, seed=1)
    run_jobs()
    rows = table(api, trace)
    assert list(rows[0]) == [
        "position",
        "step",
        "token_id",
        "token",
        "probability",
        "logprob",
        "rank",
        "entropy",
    ]
    assert list(rows[0].values()) == ["0", "", "464", "The", "", "", "", ""]
    assert [row["step"] for row in rows] == [""] * 5 + list("0123")
    ids = [int(row["token_id"]) for row in rows]
    exact = Reference(pool.get("gpt2").spec.files.folder, ids).logits.softmax(-1)
    for row, token_id, probs in zip(rows[1:], ids[1:], exact, strict=False):
        own = probs[token_id]
        expected = [own, own.log(), 1 + (probs > own).sum(), -(probs * probs.log()).sum()]
        assert [float(cell) for cell in list(row.values())[4:]] == pytest.approx(
            list(map(float, expected)), rel=1e-3
        )


def test_a_token_stays_text_in_a_spreadsheet(api, store):
    trace = store(Trace(Info(ModelRef(), source="TGI"), [], [Token(None, "=1+1", "=1+1")]))
    assert table(api, trace)[0]["token"] == "'=1+1"


@pytest.mark.parametrize("lost_its_worker", [False, True])
def test_a_cancelled_trace_exports_the_steps_that_it_has(api, store, cat_trace, lost_its_worker):
    cut = Trace(cat_trace.info, cat_trace.prompt_tokens, cat_trace.steps, cat_trace.candidates)
    if lost_its_worker:
        early = replace(cut.info, text="", generated_text=cut.info.prompt, text_offsets=[])
        cut = replace(cut, info=early, candidates=None)
    trace = store(cut)
    TraceRow.objects.update(status="cancelled")

    assert len(table(api, trace)) == 11
    assert download(api, trace, "trace.csv").count(b"\n") > 6
    archive = SimpleUploadedFile("a", download(api, trace, "archive.json.gz"))
    (copy,) = api.client.post("/api/imports/", {"file": archive}).json()["traces"]
    assert (api.steps(copy), api.detail(copy)["text"]) == (api.steps(trace), cat_trace.info.text)
    if lost_its_worker:
        assert refusal(api.get(route(trace, "trace.json")), 409)["code"] == "incomplete_trace"
    else:
        assert download(api, trace, "trace.json").count(b'"selected":') == 6
