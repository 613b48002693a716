"""Files as people really save them give the same traces as clean ones."""

import csv
import gzip
import io
import json
import re

import pytest

from inference.format.export import to_document
from inference.format.readers import read_file
from inference.format.readers.limits import BadFile
from inference.format.table import csv_chunks
from tests.support.made_up import as_lines, chat, entry, plain_trace, read_all, read_one

TRACE = plain_trace(steps=[" café", ",", "\n", ";", '"', "=1", "null", "東"], probs=(0.5, 0.25, 1e-5))
RESPONSE = chat(entry(" café"), entry("\n"), entry("東 NaN"))
CLEAN = {
    "trace": json.dumps(to_document(TRACE), indent=1, ensure_ascii=False),
    "lines": as_lines(RESPONSE, RESPONSE).decode(),
    "stream": as_lines(RESPONSE, prefix="data: ").decode() + "\ndata: [DONE]\n",
    "csv": b"".join(csv_chunks(TRACE)).decode(),
}
SAVINGS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines around": lambda text: f"\n \n{text}\n\n".encode(),
    "no last line break": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "Markdown block": lambda text: f"```json\n{text}\n```\n".encode(),
}


def content(data):
    return [(trace.tokens, trace.candidates, trace.lens) for trace in read_all(data)]


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", CLEAN)
def test_the_way_a_file_was_saved_changes_nothing(kind, saving):
    assert content(SAVINGS[saving](CLEAN[kind])) == content(CLEAN[kind].encode())


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([RESPONSE, RESPONSE]),
        json.dumps(RESPONSE, indent=2) * 2,
        CLEAN["lines"].replace("\n", "\n\n\n\ufeff"),
        as_lines(json.dumps(RESPONSE), json.dumps(RESPONSE)).decode(),
        "HTTP/2 200\r\ncontent-type: application/json\r\n\r\n" + CLEAN["lines"],
        CLEAN["lines"].replace('"index": 0', '"index": 0.0').replace("-0.5", '"-0.5"'),
    ],
    ids=["a list", "from jq", "joined files", "encoded twice", "from curl -i", "numbers in other types"],
)
def test_responses_may_be_put_together_in_any_usual_way(text):
    assert content(text.encode()) == content(CLEAN["lines"].encode())


def test_what_python_writes_beyond_json_is_unknown():
    response = chat(entry("NaN", float("-inf")), entry("\udce9", float("nan")), entry("😊"), text="")
    steps = read_one(response).steps
    assert [(token.token, token.logprob) for token in steps] == [
        ("NaN", None),
        ("\ufffd", None),
        ("😊", -0.5),
    ]


def resaved(change=lambda rows: rows, **dialect):
    rows, text = list(csv.reader(io.StringIO(CLEAN["csv"], newline=""))), io.StringIO()
    csv.writer(text, **dialect).writerows(change(rows))
    return text.getvalue().encode()


def each_number(change):
    return lambda rows: [[change(c) if re.fullmatch(r"-?[\d.e-]+\d", c) else c for c in row] for row in rows]


SHEETS = {
    "semicolons and decimal commas": resaved(each_number(lambda cell: cell.replace(".", ",")), delimiter=";"),
    "decimal commas in quotes": resaved(each_number(lambda cell: cell.replace(".", ","))),
    "line ends doubled by Windows": resaved(lineterminator="\r\r\n"),
    "tabs": resaved(delimiter="\t"),
    "old Mac line ends": resaved(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "thousands separators": resaved(each_number(lambda cell: f"{int(cell):,}" if cell.isdigit() else cell)),
    "columns reversed": resaved(lambda rows: [row[::-1] for row in rows]),
    "other letter case": resaved(lambda rows: [[c.replace("_", " ").title() for c in rows[0]], *rows[1:]]),
    "a title above": resaved(lambda rows: [["sep=,"], ["My trace: step by step", "", ""], [], *rows]),
    "empty rows": resaved(lambda rows: [*rows[:3], [""] * 14, [], *rows[3:], [""] * 14]),
    "sorted by token": resaved(lambda rows: [rows[0], *sorted(rows[1:], key=lambda row: row[4])]),
    "a repeated header": resaved(lambda rows: [*rows[:5], rows[0], *rows[5:]]),
    "an index column": resaved(lambda rows: [[n or "", *row] for n, row in enumerate(rows)]),
    "the formula guard removed": resaved(lambda rows: [[c.removeprefix("'") for c in row] for row in rows]),
}


@pytest.mark.parametrize("name", SHEETS)
def test_a_csv_survives_a_spreadsheet(name):
    assert content(SHEETS[name]) == content(CLEAN["csv"].encode())


def another_tools_csv(cells):
    rows = [f"{step},raw,{cell},0.5,{cell},-0.69\n" for step, cell in enumerate(cells)]
    return "".join(["step,source,token,prob,selected_token,selected_logprob\n", *rows]).encode()


def test_a_carriage_return_without_quotes_is_refused_with_its_line():
    with pytest.raises(BadFile, match=r"Line 3 .* a carriage return needs quotes"):
        read_file(another_tools_csv(["a", "\r"]))


def test_another_tools_csv_keeps_control_characters_and_its_apostrophes():
    trace = read_one(another_tools_csv(['"\r"', "\0", "null", "'-", "-"]))
    assert [token.token for token in trace.steps] == ["\r", "\0", "null", "'-", "-"]
    assert {(token.token_id, token.entropy) for token in trace.steps} == {(None, None)}


def test_a_windows_code_page_is_read_with_a_warning():
    contents = read_file(CLEAN["csv"].replace("東", "x").encode("cp1252"))
    assert contents.traces[0].trace.steps[0].token == " café"
    assert "Windows-1252" in contents.warnings[0]


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (CLEAN["lines"].encode("utf-16-le"), "UTF-16 LE"),
        (CLEAN["lines"].encode("utf-16-be"), "UTF-16 BE"),
        (CLEAN["lines"].encode().replace(b"some-model", b"some\xffmodel"), "Windows-1252"),
    ],
)
def test_an_encoding_that_no_mark_states_is_named_in_a_warning(data, named):
    (warning,) = read_file(data).warnings
    assert f"read as {named}" in warning


@pytest.mark.parametrize("token", ["\x82", "Ã©", "ĠâľĠéĽªÐŁÑĢ", "\ufffd\ufffd", "§¶†‡"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_tokens_that_look_like_a_wrong_encoding_are_kept(token, encoding):
    contents = read_file(json.dumps(chat(entry(token * 30)), ensure_ascii=False).encode(encoding))
    assert (contents.traces[0].trace.info.text, contents.warnings) == (token * 30, [])


def test_tokens_that_a_spreadsheet_spoiled_are_warned_of():
    (warning,) = read_file(CLEAN["csv"].replace("'=1", "#NAME?").encode()).warnings
    assert "took some tokens for formulas" in warning


def test_later_token_heatmap_files_are_read_with_what_was_left_out():
    document = to_document(TRACE) | {"prompt_logit_lens": [], "schema_version": "2.1.0"}
    for layer in (layer for step in document["steps"] for layer in step["attention"]):
        layer["per_head"] = [{"entropy": 1}]
        for name in ("q_norm", "k_norm", "v_norm", "qk_alignment_angle"):
            del layer[name]
    document["steps"][0]["raw"]["candidates"][2] |= {"prob": 0.0, "logprob": -16.5}
    trace = read_one(document)

    assert "left out: per_head, prompt_logit_lens." in trace.info.warnings[0]
    assert "JSON export has no attention" in trace.info.warnings[1]
    assert trace.attention.q_norm is None and trace.attention.entropy == TRACE.attention.entropy[1:]
    assert trace.candidates[2].raw.probs[2] == pytest.approx(6.8256e-8, rel=1e-4)
    assert "attention_metadata" not in to_document(trace)
