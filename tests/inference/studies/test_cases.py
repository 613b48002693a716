"""The same cases, however they were saved."""

import csv
import datetime
import gzip
import io
import json
import zipfile

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from inference.errors import InvalidInput
from inference.format.readers.limits import BadFile
from inference.studies.cases import cases_from_records, read_cases

COLUMNS = ["id", "text", "label"]
ROWS = [
    ["007", "Der Deckel kam kaputt an, leider; schön ist das nicht.", "yes"],
    ["NA", 'She said "fine"\nand left. ', "no"],
    ["1.50", " Größe passt", "no"],
]
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
FRAME = pd.DataFrame(RECORDS)


def delimited(rows, delimiter=",", line_end="\n"):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator=line_end).writerows(rows)
    return file.getvalue()


def xlsx(formats=None, hidden=(), merged=(), hidden_rows=(), **sheets):
    book, file = Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
        for cells in merged:
            sheet.merge_cells(cells)
        for number in hidden_rows:
            sheet.row_dimensions[number].hidden = True
    book.save(file)
    return file.getvalue()


def with_sheet_xml(workbook, change):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook)) as old,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith("sheet1.xml") else old.read(name))
    return file.getvalue()


TITLED = [["Complaints in May"], ["Exported:", "2 June"], [], COLUMNS, ROWS[0], ["", "", ""], *ROWS[1:]]
SAVED = {
    "clean CSV": delimited([COLUMNS, *ROWS]).encode(),
    "German CSV": delimited(TITLED, ";", "\r\n").encode("cp1252"),
    "CSV with Excel's hint": ("sep=;\r\n" + delimited([COLUMNS, *ROWS], ";", "\r\n")).encode("utf-8-sig"),
    "Unicode text": delimited([COLUMNS, *ROWS], "\t", "\r\n").encode("utf-16"),
    "pasted in a browser": delimited([COLUMNS, *ROWS], "\t").replace("\n", "\r\n"),
    "two files joined": delimited([COLUMNS, ROWS[0], COLUMNS, *ROWS[1:]]),
    "xlsx with a title row": xlsx(Cases=TITLED),
    "xlsx beside notes": xlsx(Notes=[["Ask Legal"], ["Then send"]], Cases=[[None, *row] for row in TITLED]),
    "xlsx with a hidden copy": xlsx(hidden=["Old"], Cases=[COLUMNS, *ROWS], Old=[COLUMNS, ROWS[0]]),
    "JSON Lines": "".join(json.dumps(record) + "\n" for record in RECORDS).encode(),
    "JSON Lines with a comment": "// From May\n" + "\n".join(map(json.dumps, RECORDS)),
    "gzipped JSON": gzip.compress(json.dumps(RECORDS, indent=2).encode()),
    "JSON under a key": json.dumps({"version": 2, "examples": RECORDS}),
    "JSON by id": json.dumps({f"case-{at}": record for at, record in enumerate(RECORDS)}),
    "JSON lists": json.dumps([COLUMNS, *ROWS]),
    "JSON by column": json.dumps(FRAME.to_dict("list")),
    "pandas CSV": FRAME.to_csv(),
    "pandas JSON": FRAME.to_json(),
    "pandas split": FRAME.to_json(orient="split"),
    "pandas index": FRAME.to_json(orient="index"),
}


@pytest.mark.parametrize("wanted", [(), ("Text", "label")])
@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_cases(form, wanted):
    assert read_cases(SAVED[form], wanted=wanted).records() == RECORDS


def test_a_case_remembers_where_it_was():
    assert read_cases(SAVED["German CSV"]).places == ["Line 5", "Line 7", "Line 9"]
    assert read_cases(SAVED["xlsx with a title row"]).places == ["Row 5", "Row 7", "Row 8"]
    assert read_cases(SAVED["JSON Lines"]).places == ["Line 1", "Line 2", "Line 3"]


def test_columns_are_found_in_any_letter_case():
    cases = read_cases(" Review Text ,LABEL\nfine,no")

    assert cases.columns == ["Review Text", "LABEL"]
    assert [cases.column(name) for name in ("review_text", "label", "review")] == [0, 1, None]


@pytest.mark.parametrize(
    ("pasted", "wanted", "rows"),
    [
        ("text\nWell, no\nFine\nYes, and no, too", (), [["Well, no"], ["Fine"], ["Yes, and no, too"]]),
        ("text\nWell, no\nOh, yes", ["text"], [["Well, no"], ["Oh, yes"]]),
        (
            'text\tlabel\n"Fine", she said\tno\n5" nail\tyes',
            (),
            [['"Fine", she said', "no"], ['5" nail', "yes"]],
        ),
        ('text, label\n"Well, no", yes', (), [["Well, no", "yes"]]),
        ("text,label\nThe capital is, Paris", (), [["The capital is", " Paris"]]),
        ("Complaints, May\ntext,label\nfine,no", ["text"], [["fine", "no"]]),
        ("Complaints, May\n\nid;text\n1;Thanks, Bob", (), [["1", "Thanks, Bob"]]),
        ("text\tn\tPrice, EUR\nWell, no\t1\t0,5", (), [["Well, no", "1", "0,5"]]),
        ("text\n1,000 things\nFine\n0,5", (), [["1,000 things"], ["Fine"], ["0,5"]]),
        ("text;n\nYes, and no;0,5\nOh, well;1,5", (), [["Yes, and no", "0,5"], ["Oh, well", "1,5"]]),
        ("text,label\nfine\nbad,yes", (), [["fine", ""], ["bad", "yes"]]),
        ("文本,标签\n盖子裂了,是", (), [["盖子裂了", "是"]]),
        ('["one", "two"]', (), [["one"], ["two"]]),
        (
            '{"text": "a", "n": 1.50, "ok": true, "x": NaN}\n{"TEXT": "b"}',
            (),
            [["a", "1.50", "true", ""], ["b", "", "", ""]],
        ),
    ],
)
def test_cells_are_read_as_they_were_meant(pasted, wanted, rows):
    assert read_cases(pasted, wanted=wanted).rows == rows


def test_group_names_units_and_totals_are_no_cases():
    cases = read_cases("Message,,,Scores\nid,text,label,n\n,,,(count)\n1,fine,no,2\n2,bad,yes,3\nTotal,,,5\n")

    assert cases.rows == [["1", "fine", "no", "2"], ["2", "bad", "yes", "3"]]
    assert "Line 6 looks like a row of totals, and was left out." in cases.warnings
    assert read_cases("text,n\nOne,1\nTwo,2\nTotal,3").rows[-1] == ["Total", "3"]


def test_a_guessed_header_is_pointed_out():
    assert read_cases("May\ntext,label\nfine,no").warnings == [
        "Line 2 was read as the columns' names, and everything above it was left out."
    ]


def test_a_workbooks_cells_are_the_text_that_it_shows():
    values = [7, 0.1 + 0.2, 2.675, 0.25, 1234567.5, True, datetime.date(2024, 2, 1), "a_x000D_\nb"]
    formats = {"A2": "000", "C2": "0.00", "D2": "0%", "E2": "#,##0.00"}

    cases = read_cases(xlsx(formats, Cases=[list("abcdefgh"), values]))

    assert cases.rows == [["007", "0.3", "2.68", "25%", "1,234,567.50", "TRUE", "2024-02-01", "a\nb"]]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (0.256, "0.00%;[Red]-0.00%", "25.60%"),
        (1 / 3, "0.00_ ", "0.33"),
        (501234567, "000-000-0000", "050-123-4567"),
        (-1234, "#,##0_);(#,##0)", "(1,234)"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (1.5, "# ?/?", "1 1/2"),
        (12345, "0.00E+00", "1.23E+04"),
        (3, '0 "kg"', "3 kg"),
        (datetime.time(14, 10), "h:mm", "14:10"),
        (datetime.timedelta(hours=26), "[h]:mm", "26:00"),
        (12345678901234, "General", "12345678901234"),
    ],
)
def test_a_number_is_read_in_its_format(value, number_format, shown):
    cases = read_cases(xlsx({"A2": number_format}, Cases=[["n"], [value]]))

    assert (cases.rows, cases.warnings) == ([[shown]], [])


def test_a_format_that_cannot_be_applied_is_named_with_its_column():
    cases = read_cases(xlsx({"B2": "0" * 300}, Cases=[["text", "price"], ["a", 1.5]]))

    assert cases.rows == [["a", "1.5"]]
    assert "In the column 'price', the number format of B2 could not be applied" in cases.warnings[0]


def test_merged_cells_are_filled_and_hidden_rows_are_left_out_by_name():
    rows = [["context", "text", "label"], ["A", "one", "yes"], [None, "two", "no"], [None, "three", "no"]]
    rows += [["B", "same"], ["C", "five", "no"]]

    cases = read_cases(xlsx(merged=["A2:A4", "B5:C5"], hidden_rows=[2, 6], Cases=rows))

    assert cases.rows == [["A", "two", "no"], ["A", "three", "no"], ["B", "same", "same"]]
    assert cases.warnings == ["Rows that are hidden or filtered out were left out: 2, 6."]


def test_merged_titles_names_totals_and_tall_rows_add_no_cases():
    rows = [["May"], ["id", "Message"], [None, "text", "n"], [1, "a", 5], [], [2, "b", 6], [3, "c", 7]]
    merged = ["A1:C1", "A2:A3", "B2:C2", "A4:A5", "B4:B5", "C4:C5", "A8:B8"]

    cases = read_cases(xlsx(merged=merged, Cases=[*rows, ["Total", None, 18]]), wanted=["text"])

    assert cases.columns == ["id", "text", "n"]
    assert cases.rows == [["1", "a", "5"], ["2", "b", "6"], ["3", "c", "7"]]


QUOTED = [["Fine", "good"], ['"Not again, I said', "bad"], ["Nice", "good"], ['and left"', "bad"]]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("rows", [QUOTED, [["Fine", "good"], ['"No', 'way"']]], ids=["rows", "cells"])
def test_bare_quotes_between_tabs_stay_in_their_cases(rows, line_end):
    cases = read_cases(line_end.join("\t".join(row) for row in [["text", "label"], *rows]))

    assert cases.rows == rows
    assert cases.warnings == [
        "Line 3 has a quotation mark that would merge several rows or cells into one, "
        "so all quotation marks were kept as ordinary text."
    ]


@pytest.mark.parametrize(
    "text",
    [
        'text,label\nFine,good\n"No way,bad\nand left",bad',
        'text\nFine\n"No way\nand left"',
        'text\tlabel\nFine\n"No way\tbad\nand left"\tbad',
    ],
    ids=["commas", "one column", "uneven rows"],
)
def test_a_quote_that_may_have_joined_cases_is_named(text):
    cases = read_cases(text)

    assert len(cases.rows) == 2
    assert cases.warnings[0].startswith(
        "Line 3 has a quotation mark, and everything up to the closing one was read as one cell."
    )


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_cell_of_several_lines_gets_no_warning(delimiter):
    rows = [["Dear Sir,\nthank you", "good"], ["Well, no\nand so", "bad"]]

    cases = read_cases(delimited([["text", "label"], *rows], delimiter))

    assert (cases.rows, cases.warnings) == (rows, [])


NEWS = [["The bridge will be closed until the end of May.", "Local"], ["A late goal, again", "Sport"]]


@pytest.mark.parametrize(
    "data",
    [delimited(NEWS, "\t"), delimited(NEWS), delimited(NEWS, ";"), xlsx(Cases=NEWS), json.dumps(NEWS)],
    ids=["tabs", "commas", "semicolons", "xlsx", "JSON lists"],
)
def test_without_a_header_every_row_is_a_case(data):
    cases = read_cases(data, wanted=["column1"], has_header=False)

    assert (cases.columns, cases.rows, cases.warnings) == (["column1", "column2"], NEWS, [])


def test_sentences_without_a_header_are_not_split_at_their_commas():
    assert read_cases("Well, no\nOh, yes", has_header=False).rows == [["Well, no"], ["Oh, yes"]]
    assert read_cases("a, no\nb, yes", wanted=["column2"], has_header=False).rows == [
        ["a", "no"],
        ["b", "yes"],
    ]


@pytest.mark.parametrize(
    "data",
    [
        delimited(NEWS, "\t"),
        xlsx(Cases=NEWS),
        "fine,no\nbad,yes\ngood,no",
        "cat,0.5\ndog,0.7",
        "It broke.\nFine.",
        json.dumps(NEWS),
    ],
    ids=["a sentence", "xlsx", "a label that comes again", "a number", "one column", "JSON lists"],
)
def test_a_header_that_looks_like_a_case_gets_a_warning(data):
    (warning,) = read_cases(data).warnings

    assert "was taken for the columns' names, but looks like a case" in warning
    assert '"header": false' in warning


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
@pytest.mark.parametrize("text", ["café", "It’s “fine” – €3…", "ÅÄÖ åäö ÆØ"])
def test_excels_csv_is_not_called_damaged(text, encoding):
    cases = read_cases(f"text,label\r\n{text},yes\r\n".encode(encoding))

    assert cases.records() == [{"text": text, "label": "yes"}]
    named = ["The file was read as Windows-1252. If letters look wrong, save it as UTF-8."]
    assert cases.warnings == (named if encoding == "cp1252" else [])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")))
def test_utf8_is_never_taken_for_another_encoding(text):
    assert read_cases(json.dumps([{"a": f"x{text}"}], ensure_ascii=False)).rows == [[f"x{text}"]]


def test_a_formula_gives_its_result_or_is_refused():
    uncalculated = xlsx(Cases=[["text", "sum"], ["one", 1], ["two", "=1+1"]])
    calculated = with_sheet_xml(uncalculated, lambda xml: xml.replace(b"</f><v />", b"</f><v>2</v>"))

    assert read_cases(calculated).rows == [["one", "1"], ["two", "2"]]
    with pytest.raises(BadFile, match="Cell B3 of 'Cases' is a formula that was never calculated"):
        read_cases(uncalculated)


TWO_TABLES = xlsx(May=[["text", "label"], ["a", "b"]], Prices=[["item", "price"], ["c", 1]])


def test_the_wanted_columns_choose_the_sheet():
    assert read_cases(TWO_TABLES, wanted=["price"]).rows == [["c", "1"]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (" \n", "The file is empty"),
        ("text,label\n", "There are no cases under the header, 'text', 'label'"),
        (
            "text,label\nWell, no,yes\n",
            "Line 2 has 3 cells, but the table has 2 columns, so 'yes' has no column",
        ),
        ('text,label\nfine,no\n"open,yes\n', "Line 3: the CSV is broken"),
        ("a,b;c\n1,2;3\n", "Line 1 could be split at its commas or at its semicolons"),
        ("text,Text\na,b\n", "Line 1 names a column twice, as 'text' and 'Text'"),
        (TWO_TABLES, "could be on any of the sheets 'May', 'Prices'"),
        (TWO_TABLES[:2000], "The workbook is damaged or cut short"),
        ('{"train": [{"a": 1}], "test": [{"a": 2}]}', "could be under any of 'train', 'test'"),
        ('{"text": "a"}\n{"text": \n{"text": "c"}\n', "Line 2, column 9: the JSON is broken"),
        ('[{"text": "a"}, 7]', "Case 2 is '7', but a case is an object"),
        ("[{'text': 'a'}]", "printed Python"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "an Office document"),
        (",".join(f"c{at}" for at in range(257)) + "\n1", "more than 256 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "file",
)
def test_a_doubtful_file_is_refused_with_the_cause(data, message):
    with pytest.raises(BadFile, match=message):
        read_cases(data)


@pytest.mark.parametrize("form", SAVED)
def test_the_limit_on_cases_is_exact(form):
    assert len(read_cases(SAVED[form], max_cases=3).rows) == 3
    with pytest.raises(BadFile, match="more than 2 cases"):
        read_cases(SAVED[form], max_cases=2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a" * (2**20 + 1), "The file is over the limit of 1 MB"),
        (gzip.compress(b"a" * 2**21), "Unpacked, the file is over the limit of 1 MB"),
        (
            with_sheet_xml(TWO_TABLES, lambda xml: xml + b" " * 2**22),
            "Unpacked, the workbook is over the limit",
        ),
        (xlsx(Cases=[["text"], *[["a" * 30_000]] * 40]), "The cases' text is over the limit of 1 MB"),
    ],
    ids=["plain", "gzip", "workbook", "repeated text"],
)
def test_a_file_that_is_or_unpacks_large_is_refused(data, message):
    with pytest.raises(BadFile, match=message):
        read_cases(data, max_bytes=2**20)


def test_a_requests_cases_become_text():
    cases = cases_from_records([{"text": "a", "n": 7}, {"text": None, "n": 0.5}])

    assert cases.records() == [{"text": "a", "n": "7"}, {"text": "", "n": "0.5"}]
    with pytest.raises(InvalidInput) as raised:
        cases_from_records([])
    assert raised.value.fields == {"cases": ["There are no cases."]}


CELLS = st.text('ab ,;|\t"\né盖', max_size=8)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS.map(lambda cell: cell + "x"), CELLS), min_size=1), st.sampled_from(",;\t"))
def test_any_text_comes_through_a_csv_file(rows, delimiter):
    cases = read_cases(delimited([("text", "label"), *rows], delimiter), wanted=["text"])
    # A cell with tabs may look like whole rows.
    assume(not any("kept as ordinary text" in warning for warning in cases.warnings))

    assert cases.rows == [list(row) for row in rows]
