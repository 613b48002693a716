"""What checking and previewing a study may cost, and what the form starts from."""

import pytest

from inference.hub.prompt import PromptEncoder
from inference.studies import checks
from tests.support.studies import COMPLAINTS, make_study, route, rows_of
from tests.support.visitor import Visitor, refusal
from traces.models import Study

PREVIEW = "/api/studies/preview/"


def many_spellings(cell, cases=3, variants=1):
    """100 labels of 16 spellings, each of which holds the cell."""
    return {
        "cases": [{"t": f"{cell}{case}"} for case in range(cases)],
        "variants": [{"prompt": f"Pick {n}:"} for n in range(variants)],
        "labels": {f"l{n}": [f" {n}-{k} {{{{t}}}}." for k in range(16)] for n in range(100)},
    }


@pytest.fixture
def tokenized(monkeypatch):
    """The spellings that were tokenized."""
    texts, encode = [], PromptEncoder.encode_after
    monkeypatch.setattr(
        PromptEncoder, "encode_after", lambda self, ids, text: texts.append(text) or encode(self, ids, text)
    )
    return texts


@pytest.mark.parametrize("path", ["/api/studies/", PREVIEW])
@pytest.mark.parametrize(
    ("study", "words"),
    [
        (many_spellings("so " * 1000), "bytes in the labels' spellings; the limit is 100,000"),
        (
            {"cases": [{"t": ""}, {"t": "a"}], "variants": [{"prompt": "a" + "{{t}}" * 20_001}]},
            "20,001 placeholders; the limit is 20,000",
        ),
        (
            {
                "cases": [{"t": [1]}] * 2000,
                "variants": [{"prompt": "".join(f"{{{{t.{n}}}}}" for n in range(300))}],
            },
            "600,000 look-ups",
        ),
    ],
)
def test_a_small_request_for_much_work_is_refused_before_any_is_done(api, tokenized, path, study, words):
    error = refusal(api.post(path, study), 400)
    assert (error["code"], tokenized, Study.objects.count()) == ("study_too_large", [], 0)
    assert words in error["message"]


def test_the_spellings_of_all_cases_count_towards_the_tokens_though_few_are_tokenized(api, tokenized):
    error = refusal(api.post("/api/studies/", many_spellings("so " * 10, cases=1000)), 400)
    # 1,600 spellings of at least 15 tokens in each of 1,000 cases.
    assert 24_000_000 < int(error["message"].split()[5].replace(",", "")) < 30_000_000
    assert sum(map(len, tokenized)) < checks.SAMPLE_BYTES


@pytest.mark.parametrize("cell", ["", "so " * 16])
def test_the_largest_preview_is_abridged(api, tokenized, cell):
    response = api.post(PREVIEW, many_spellings(cell, variants=16))
    rows = response.json()["rows"]
    assert len(rows) == 48 and rows[0]["prompt_tokens"] and rows[-1]["is_abridged"]
    assert len(response.content) < 5 * 2**20 and len(tokenized) < 5 * 1650


def test_previews_have_a_rate_limit_of_their_own_in_which_a_costly_one_counts_as_several(api, settings):
    settings.HEATMAP_LONG_TEXT_LIMIT = (2, 60)
    assert [api.post(PREVIEW, COMPLAINTS).status_code for _ in range(9)] == [200] * 8 + [429]
    make_study(api)
    other, costly = Visitor("192.0.2.9"), many_spellings("so " * 10)
    assert [other.post(PREVIEW, costly).status_code for _ in range(2)] == [200, 429]


def test_a_preview_says_which_row_will_fail_and_keeps_a_long_nested_cell_whole(api):
    cases = [{"doc": {"long": "x" * 20_000, "options": options}} for options in (["a", "b"], ["a", "a"])]
    labels = {"A": [" {{doc.options.0}}"], "B": [" {{doc.options.1}}"]}
    study = {"variants": [{"prompt": "Pick:"}], "labels": labels}
    shown = api.post(PREVIEW, {"cases": cases}).json()["cases"]
    first, second = api.post(PREVIEW, study | {"cases": shown}).json()["rows"]
    assert (first["labels"], first["error"]) == ({"A": [" a"], "B": [" b"]}, None)
    assert "both spelled ' a'" in second["error"]


def test_a_stranger_gets_only_the_used_parts_of_a_nested_cell(api, run_jobs):
    cases = [{"doc": {"text": "Awful.", "label": "yes", "email": "ada@example.org"}}]
    study = make_study(api, cases=cases, variants=[{"prompt": "{{doc.text}}"}], expected="{{doc.label}}")
    run_jobs()
    owner, stranger = Visitor.holding(study), Visitor("192.0.2.9")
    assert "ada@example.org" in rows_of(owner, study)[0]["cells"]["doc"]
    assert rows_of(stranger, study)[0]["cells"] == {"doc": '{"text": "Awful.", "label": "yes"}'}
    assert rows_of(stranger, study, q="ada") == []
    assert b"ada@" not in stranger.get(route(study, "rows.csv")).getvalue()


def test_running_again_keeps_a_title_that_was_given_but_not_the_old_prompt(api):
    named, unnamed = make_study(api, title="Lids"), make_study(api)
    forms = [api.get(f"/studies/new/?from={study['id']}").context["form"] for study in (named, unnamed)]
    assert [form["title"].value() for form in forms] == ["Lids", ""]
