"""What a study may cost to store and to send."""

import csv
import io

import pytest

from tests.support.studies import COMPLAINTS, add_rows, make_study, route, rows_of
from tests.support.visitor import refusal
from traces.studies import results

MB = 2**20
SIXTEEN = [{"prompt": "{{text}}", "max_new_tokens": 400}] * 16


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        (lambda: {"cases": [{"text": "a", "label": "no", "notes": "x" * MB}]}, "case_too_large", "1,048,576"),
        (
            lambda: {
                "cases": [{"text": "a", "label": "no", "notes": "x" * 900_000}] * 5,
                "variants": SIXTEEN,
            },
            "study_too_large",
            "68.7 MB",
        ),
        (
            lambda: {"cases": [{"text": "a"}] * 500, "variants": SIXTEEN, "labels": None, "expected": None},
            "study_too_large",
            "fewer tokens",
        ),
        (
            lambda: {
                "variants": SIXTEEN,
                "labels": {f"{n:x>100}": [f" {n}."] for n in range(100)},
                "expected": None,
            },
            "study_too_large",
            "shorter names",
        ),
    ],
)
def test_a_study_that_would_be_too_large_to_store_or_send_is_refused(api, fields, code, cause):
    error = refusal(api.post("/api/studies/", COMPLAINTS | fields()), 400)
    assert error["code"] == code and cause in error["message"]


@pytest.mark.parametrize("cases", [COMPLAINTS["cases"], "text,label\na,yes\nb,no\nc,no\n"])
def test_a_table_with_too_many_cells_is_refused(api, monkeypatch, cases):
    monkeypatch.setattr("inference.studies.cases.table.MAX_CELLS", 5)
    error = refusal(api.post("/api/studies/", COMPLAINTS | {"cases": cases}), 400)
    assert "more than 5 cells" in error["message"]


def test_the_texts_that_a_study_scores_count_towards_its_size(api, settings):
    settings.HEATMAP_MAX_STUDY_MB = 1
    study = {
        "cases": [{"text": "word " * 200}] * 50,
        "variants": [{"prompt": "So", "continuation": "{{text}}"}],
    }
    assert "results would take about 1.1 MB" in refusal(api.post("/api/studies/", study), 400)["message"]


@pytest.fixture
def long_study(api, monkeypatch):
    """Six rows of 30 KB. Two fit in an answer, and one in a query."""
    monkeypatch.setattr(results, "PAGE_BYTES", 70_000)
    monkeypatch.setattr(results, "READ_BYTES", 1)
    cases = [{"text": letter * 30_000, "label": "no"} for letter in "abc"]
    return add_rows(make_study(api, cases=cases))


def test_large_rows_come_in_shorter_pages_and_none_is_skipped(api, long_study):
    pages, link = [], route(long_study, "rows/")
    while link:
        page = api.client.get(link).json()
        pages.append([(row["case"], row["variant"], len(row["cells"]["text"])) for row in page["results"]])
        link = page["next"]
    assert pages == [[(case, 0, 30_000), (case, 1, 30_000)] for case in range(3)]
    error = refusal(api.get(route(long_study, "rows/"), limit=3), 400)
    assert error["code"] == "answer_too_large" and "at most 2" in error["message"]


def test_the_page_gets_long_cells_cut_short_and_the_file_has_them_whole(api, long_study):
    rows = rows_of(api, long_study, abridge="true", limit=50)
    assert len(rows) == 6 and all(row["is_abridged"] for row in rows)
    assert rows[0]["cells"] == {"text": "a" * 9998 + "…", "label": "no"}
    lines = csv.DictReader(io.StringIO(api.get(route(long_study, "rows.csv")).getvalue().decode("utf-8-sig")))
    assert [line["text"] for line in lines] == [letter * 30_000 for letter in "aabbcc"]
