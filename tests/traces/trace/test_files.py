import csv
import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import DatabaseError
from msgspec import Raw
from msgspec.structs import replace
from PIL import Image, ImageColor

from inference.format.archive import KeptAnswer, write_archive
from inference.format.readers import read_file
from inference.format.validation import validate_trace
from inference.params import Ablation
from tests.support.made_up import ODD_TOKENS, as_lines, chat, entry, plain_trace
from tests.support.stored import load_whole_trace
from tests.support.visitor import Visitor, refusal, route
from traces import storage
from traces.models import Answer, Charge, Part, TraceRow
from traces.render.heat import colour, level_of, palette

RESPONSE = as_lines(chat(entry("Hello", -0.25), entry(" there", -9999)))


def upload(visitor, content, **fields):
    return visitor.client.post("/api/imports/", {"file": SimpleUploadedFile("saved.txt", content), **fields})


def imported(visitor, content, **fields):
    response = upload(visitor, content, **fields)
    assert response.status_code == 201, response.content
    return response.json()["traces"][0]


def download(visitor, trace, name):
    response = visitor.get(route(trace, name))
    assert response.status_code == 200, response.content
    return response.getvalue()


def test_an_import_is_a_finished_trace_that_is_labelled_and_has_an_owner(api):
    answer = upload(api, RESPONSE).json()
    (trace,) = answer["traces"]
    detail = api.detail(trace)

    assert set(trace) == {"id", "url", "manage_key"}
    assert "for 1 of its 2 tokens" in answer["warnings"][0]
    assert (detail["status"], detail["visibility"], detail["title"]) == ("done", "unlisted", "Hello there")
    assert (detail["source"], detail["basis"]) == ("OpenAI chat", "reported")
    assert [(step["logprob"], step["rank"]) for step in api.steps(trace)] == [(-0.25, None), (None, None)]
    assert Visitor.holding(trace).send("DELETE", route(trace)).status_code == 204


def test_an_import_takes_a_title_and_a_visibility(api):
    trace = imported(api, RESPONSE, title="Mine", visibility="private")
    assert api.get(route(trace)).status_code == 404
    assert Visitor.holding(trace).detail(trace)["title"] == "Mine"


def test_odd_tokens_can_be_stored_and_scored(api, run_jobs):
    trace = imported(api, as_lines(chat(*map(entry, ODD_TOKENS), model="a\0b")))
    scored = api.queue(route(trace, "score/"), {"probes": []})
    run_jobs()
    assert [step["token"] for step in api.steps(trace)] == ODD_TOKENS
    assert api.detail(scored)["text"] == "".join(ODD_TOKENS)


def test_a_broken_file_stores_nothing_but_one_bad_line_is_only_skipped(api):
    error = refusal(upload(api, b'{"choices": oops}'), 400)
    assert error["fields"]["file"][0].startswith("Line 1, column")
    assert not TraceRow.objects.exists()
    assert "Skipped. Line 2, column" in upload(api, RESPONSE + b"{oops\n").json()["warnings"][0]
    assert TraceRow.objects.count() == 1


def test_a_failed_write_stores_nothing_and_is_not_counted(api, monkeypatch):
    def fail(*args, **kwargs):
        raise DatabaseError("disk full")

    monkeypatch.setattr(storage, "write_parts", fail)
    api.client.raise_request_exception = False
    assert upload(api, RESPONSE * 2).status_code >= 500
    assert not (TraceRow.objects.exists() or Part.objects.exists() or Charge.objects.exists())


def test_a_bad_upload_is_refused_by_name(api, settings):
    assert "curl -F file=@" in refusal(api.client.post("/api/imports/", {"file": "text"}), 400)["message"]
    assert "titel" in refusal(upload(api, RESPONSE, titel="x"), 400)["fields"]
    refusal(api.post("/api/imports/", RESPONSE), 415)
    settings.HEATMAP_MAX_IMPORT_BYTES = len(RESPONSE) - 1
    refusal(upload(api, RESPONSE), 413)


def test_imports_count_against_the_rate_limit_by_their_size(api, settings):
    settings.HEATMAP_RATE_LIMIT = (3, 60)
    assert len(upload(api, RESPONSE * 21).json()["traces"]) == 21
    refusal(upload(api, RESPONSE * 21), 429)
    assert TraceRow.objects.count() == 21


def test_trace_json_is_valid_and_links_to_its_sidecars(api, store, run_jobs):
    document = json.loads(download(api, store(), "trace.json"))
    validate_trace(document)
    assert document["metadata"]["generated_text"].startswith("The cat sat on the floor, and")
    assert api.computed(document["steps"][2]["attention_sidecar_ref"], run_jobs).content.startswith(b"PK")


def test_trace_csv_has_a_row_for_each_candidate(api, store):
    trace = store()
    rows = list(csv.DictReader(io.StringIO(download(api, trace, "trace.csv").decode())))
    steps = json.loads(download(api, trace, "trace.json"))["steps"]
    assert [(row["token"].removeprefix("'"), float(row["prob"])) for row in rows] == [
        (candidate["token"].removeprefix("'"), candidate["prob"])
        for step in steps
        for source in ("raw", "processed")
        for candidate in step[source]["candidates"]
    ]


@pytest.mark.parametrize("name", ["trace.json", "trace.csv", "archive.json.gz"])
def test_nothing_is_exported_until_the_trace_is_done(api, name):
    trace = api.submit()
    assert "queued" in refusal(api.get(route(trace, name)), 409)["message"]
    Visitor.holding(trace).post(route(trace, "cancel/"))
    assert "cancelled" in refusal(api.get(route(trace, name)), 409)["message"]


def test_an_import_says_what_it_lacks_for_the_strict_schema_and_has_the_other_files(api):
    trace = imported(api, RESPONSE)
    assert "token ids" in refusal(api.get(route(trace, "trace.json")), 409)["message"]
    for name in ("trace.csv", "archive.json.gz"):
        assert api.steps(imported(api, download(api, trace, name))) == api.steps(trace)


def test_an_ablated_trace_says_so_in_every_file(api, store):
    trace = store(plain_trace(ablate=(Ablation(0, head=1),)))
    again = imported(api, download(api, trace, "trace.json"))
    assert api.detail(again)["ablate"] == api.detail(trace)["ablate"] != []
    assert "-ablated.csv" in api.get(route(trace, "trace.csv"))["Content-Disposition"]


@pytest.fixture
def studied(api, run_jobs):
    """A trace, and the answers that were worked out for it, by route."""
    trace = api.submit(probes=["logit_lens", "attention", "activations"], layers=[0, 5], title="Studied")
    run_jobs()
    asked = ("attention/?layer=5&head=3", "trajectories/?positions=4,1", "attribution/?step=1")
    return trace, {tail: api.computed(route(trace, tail), run_jobs).json() for tail in asked}


def test_an_archive_imports_with_nothing_lost(api, studied):
    trace, answers = studied
    row = TraceRow.objects.get()
    content, request = load_whole_trace(row), storage.load_request(row)
    archive = download(api, trace, "archive.json.gz")
    row.delete()

    copy = imported(api, archive)

    row = TraceRow.objects.get()
    assert load_whole_trace(row) == replace(content, info=replace(content.info, source="archive"))
    assert (row.title, row.is_imported, storage.load_request(row)) == ("Studied", True, request)
    assert {tail: api.read(route(copy, tail)) for tail in answers} == answers
    assert api.post(route(copy, "rerun/"), {}).status_code == 202


def test_an_archive_with_an_answer_of_the_wrong_shape_is_refused(api, studied):
    (saved,) = read_file(download(api, studied[0], "archive.json.gz")).traces
    question = next(kept.question for kept in saved.answers if hasattr(kept.question, "head"))
    wrong = KeptAnswer(question, Raw(b'{"tokens": ["a"], "matrix": [[1.0]]}'))
    response = upload(api, write_archive(replace(saved, answers=[wrong])))
    assert "attention matrix has a list of 1" in refusal(response, 400)["message"]
    assert (TraceRow.objects.count(), Answer.objects.count()) == (1, 3)


def test_the_import_command_publishes_good_files_and_names_bad_ones(db, tmp_path, capsys):
    (tmp_path / "good").write_bytes(RESPONSE)
    (tmp_path / "bad").write_bytes(b"\x1b[2J")
    with pytest.raises(CommandError, match="2 of 3 files"):
        call_command("import", *(tmp_path / name for name in ("bad", "missing", "good")))

    out, err = capsys.readouterr()
    assert out.startswith(f"{TraceRow.objects.get(visibility='unlisted').get_absolute_url()}\t2 steps")
    assert "bad: The file starts with" in err and "missing: No such file" in err and "\x1b" not in err


def card_colours(visitor, trace):
    """The colours above the legend."""
    response = visitor.get(f"/t/{trace['id']}/card.png")
    picture = Image.open(io.BytesIO(response.content))
    assert (response["Content-Type"], picture.size) == ("image/png", (1200, 630))
    return {rgb for count, rgb in picture.crop((0, 0, 1200, 560)).getcolors(2**20) if count > 300}


def test_the_card_has_the_colours_of_its_own_steps_and_no_others(api, store, cat_trace):
    found = card_colours(api, store())
    levels = {level for level, swatch in enumerate(palette()) if ImageColor.getrgb(swatch.fill) in found}
    assert levels == {level_of(token.logprob) for token in cat_trace.steps}


def test_the_card_is_marked_only_when_ablated_or_imported(api, store):
    marks = [ImageColor.getrgb(colour(f"{tone}-wash")) for tone in ("warning", "info")]
    traces = store(), store(plain_trace(ablate=(Ablation(0, head=1),))), imported(api, RESPONSE)
    found = [[mark in card_colours(api, trace) for mark in marks] for trace in traces]
    assert found == [[False, False], [True, False], [False, True]]


def test_any_text_gets_a_card_and_so_does_a_trace_with_none_yet(api):
    tokens = [*ODD_TOKENS, "\n" * 500, "w" * 1500, " مرحبا", "\u0301" * 300, "\U000e0041", "\u202e"]
    odd = imported(api, as_lines(chat(*map(entry, reversed(tokens)), model="\u0301" * 900)))
    assert ImageColor.getrgb(palette()[1].fill) in card_colours(api, odd)
    assert ImageColor.getrgb(colour("surface")) in card_colours(api, api.submit())


def test_a_private_trace_has_a_card_for_its_owner_alone(api, store):
    trace = store(visibility="private")
    assert api.get(f"/t/{trace['id']}/card.png").status_code == 404
    assert "private" in Visitor.holding(trace).get(f"/t/{trace['id']}/card.png")["Cache-Control"]
