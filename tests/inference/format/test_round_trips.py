import csv
import io
import math

import pytest
from hypothesis import example, given
from msgspec.structs import replace

from inference.format.archive import Saved, write_archive
from inference.format.export import json_chunks, to_document
from inference.format.readers import read_file
from inference.format.table import COLUMNS, csv_chunks
from inference.requests import Request
from tests.support.made_up import ODD_TOKENS, build_trace, chat, entry, plain_trace, read_one, traces

EVERY_ODD_TOKEN = plain_trace(steps=ODD_TOKENS)


def assert_same_steps(again, trace):
    """The files hold log(p + 1e-12), so logprobs are only all but equal."""
    for new, old in zip(again.steps, trace.steps, strict=True):
        assert (new.logprob, new.top_logprob) == pytest.approx((old.logprob, old.top_logprob), abs=1e-8)
        assert replace(new, logprob=old.logprob, top_logprob=old.top_logprob) == old


def step_choices(trace):
    return [(choice.raw, choice.processed) for choice in trace.candidates[len(trace.prompt_tokens) :]]


@given(traces())
@example(EVERY_ODD_TOKEN)
def test_an_archive_gives_back_everything(trace):
    saved = Saved(trace, "A \0 title", Request(trace.info.params))
    labelled = replace(trace, info=replace(trace.info, source="archive"))
    assert read_file(write_archive(saved)).traces == [replace(saved, trace=labelled)]


@given(traces())
@example(EVERY_ODD_TOKEN)
def test_trace_json_gives_back_all_that_it_holds(trace):
    again = read_one(b"".join(json_chunks(trace)))

    assert to_document(again) == to_document(trace)
    assert again.info.warnings == []
    assert (again.info.ablate, again.info.model.repository) == (trace.info.ablate, "example/tiny")
    assert [(t.token_id, t.token) for t in again.tokens] == [(t.token_id, t.token) for t in trace.tokens]
    assert [t.text for t in again.steps] == [t.text for t in trace.steps]
    assert "".join(t.text for t in again.tokens) == trace.info.generated_text
    # The schema has no bytes. They are won back where only one cut fits, and never guessed.
    assert all(new.bytes in (old.bytes, None) for new, old in zip(again.tokens, trace.tokens, strict=True))


@given(traces())
@example(EVERY_ODD_TOKEN)
def test_csv_gives_back_all_that_it_holds(trace):
    again = read_one(b"".join(csv_chunks(trace)))
    assert_same_steps(again, trace)
    assert step_choices(again) == step_choices(trace)


def test_a_long_run_of_partial_characters_keeps_each_character_on_its_own_token():
    steps = [
        piece
        for letter in "東京都港区" * 6
        for piece in ((letter.encode()[:2], ""), (letter.encode()[2:], letter))
    ]
    trace = build_trace([(b"a", "a")], steps)
    assert [t.text for t in read_one(b"".join(json_chunks(trace))).steps] == [text for _, text in steps]


def test_no_cell_of_the_csv_is_a_formula():
    text = b"".join(csv_chunks(EVERY_ODD_TOKEN)).decode()
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    cells = {row[column] for row in rows for column in ("token", "selected_token")}

    assert text.partition("\n")[0].split(",") == list(COLUMNS) and len(COLUMNS) == 14
    assert len(rows) == len(ODD_TOKENS) * 2 * 3
    assert {"'=1+1", "''=1+1", "'@SUM(A1)", "null", "'"} <= cells
    assert not [cell for cell in cells if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))]


def test_the_csv_of_an_import_keeps_its_unknowns_unknown():
    listed = [("a", math.log(0.5)), ("b", math.log(0.25))]
    trace = read_one(chat(entry("b", math.log(0.25), listed), entry("c", -9999, listed), entry("d", -30.0)))
    again = read_one(b"".join(csv_chunks(trace)))

    assert_same_steps(again, trace)
    assert (again.info.basis, again.candidates) == ("reported", trace.candidates)
