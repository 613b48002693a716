"""Studies from a terminal and from a notebook."""

import io
import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from django.core.management import CommandError, call_command
from openpyxl import Workbook
from tokenizers import Tokenizer

from inference.errors import HeatmapError, InvalidInput
from tests.support.reference import plain_logits, plain_model
from tests.support.stack import MANAGE
from traces.local.runner import LocalRunner
from traces.notebook import NotebookStudy, connect

CASES = [
    {"id": "007", "text": "Schön, the lid came cracked; again.", "label": "yes"},
    {"id": "NA", "text": 'She said "thanks"', "label": "no"},
    {"id": "=1+1", "text": "the cat sat", "label": "No"},
]
FRAME = pd.DataFrame(CASES)
STUDY = {
    "variants": [
        {"name": "plain", "prompt": "Message: {{text}}\nComplaint?"},
        {"name": "other", "prompt": "Message: {{text}}\nPraise?"},
    ],
    "labels": {"yes": [" yes"], "no": [" no"]},
    "expected": "{{label}}",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, book = tmp_path_factory.mktemp("cases"), Workbook()
    FRAME.to_csv(folder / "clean.csv", index=False)
    FRAME.to_csv(folder / "german.csv", index=False, sep=";", encoding="cp1252", lineterminator="\r\n")
    FRAME.to_json(folder / "lines.jsonl", orient="records", lines=True)
    for row in (["Complaints in May"], [], list(FRAME), *FRAME.values.tolist()):
        book.active.append(row)
    book.active["A6"].data_type = "s"
    book.save(folder / "titled.xlsx")
    return sorted(folder.iterdir())


@pytest.fixture
def run(tiny_folder, tmp_path):
    """Run the command in this process, where any use of the database fails the test."""

    def run(*arguments, **changes):
        variants = [variant | {"model": str(tiny_folder)} for variant in STUDY["variants"]]
        (tmp_path / "study.json").write_text(json.dumps(STUDY | {"variants": variants} | changes))
        call_command("study", tmp_path / "study.json", f"--out={tmp_path}", *arguments)
        return read_rows(tmp_path / "rows.csv")

    return run


@pytest.fixture(scope="module")
def lab(site):
    with connect(site.url) as connected:
        yield connected


@pytest.fixture(scope="module")
def study(lab):
    return lab.study(cases=FRAME, **STUDY, visibility="private")


def read_rows(file):
    return pd.read_csv(file, dtype={"id": str}, keep_default_na=False)


def test_one_command_runs_a_study_with_no_database(tiny_folder, tmp_path):
    FRAME.to_csv(tmp_path / "cases.csv", index=False)
    variants = [variant | {"model": str(tiny_folder)} for variant in STUDY["variants"]]
    request = STUDY | {"title": "Is it a complaint?", "cases": "cases.csv", "variants": variants}
    (tmp_path / "may.json").write_text(json.dumps(request), encoding="utf-16")
    (elsewhere := tmp_path / "elsewhere").mkdir()

    done = subprocess.run(
        [*MANAGE, "study", "../may.json"],
        cwd=elsewhere,
        env=os.environ | {"HEATMAP_DATA_DIR": str(tmp_path / "data"), "PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert "Accuracy [95%]" in done.stdout and not list(tmp_path.glob("data/*.sqlite3"))
    assert "Always answering ?no? would get 66.7%." in " ".join(done.stdout.split())
    assert "Is it a complaint?" in (elsewhere / "may-results/study.html").read_text()
    rows = read_rows(elsewhere / "may-results/rows.csv")
    assert rows.id.tolist() == ["007", "007", "NA", "NA", "'=1+1", "'=1+1"]
    tokenizer, network = Tokenizer.from_file(str(tiny_folder / "tokenizer.json")), plain_model(tiny_folder)
    for row in rows.itertuples():
        prompt = STUDY["variants"][row.variant]["prompt"].replace("{{text}}", CASES[row.case]["text"])
        start, ids = len(tokenizer.encode(prompt).ids), tokenizer.encode(f"{prompt} yes").ids
        logprobs = plain_logits(network, ids).log_softmax(-1)[range(start - 1, len(ids) - 1), ids[start:]]
        assert row.logprob_yes == pytest.approx(logprobs.sum().item(), abs=1e-3)


def test_fail_under_gates_on_every_variants_accuracy(run, tmp_path, capsys):
    rows = run(cases=CASES)
    report = json.loads((tmp_path / "summary.json").read_text())
    accuracies = rows.groupby("variant").correct.mean().tolist()
    assert [variant["accuracy"] for variant in report["variants"]] == accuracies
    assert (report["status"], report["passed"], 0 < min(accuracies) < 1) == ("done", None, True)

    run(f"--fail-under={min(accuracies)}", cases=CASES)
    assert (
        "Passed" in capsys.readouterr().out and json.loads((tmp_path / "summary.json").read_text())["passed"]
    )
    with pytest.raises(CommandError, match=r"gets [12] of 3 cases right, which is under") as failure:
        run(f"--fail-under={min(accuracies) + 0.01}", cases=CASES)
    assert failure.value.returncode == 1
    assert json.loads((tmp_path / "summary.json").read_text())["passed"] is False

    for flag, changes, cause in [
        ("90", {}, "such as 0.9 for 90%"),
        ("nan", {}, "between 0 and 1"),
        ("0", {"expected": None}, "needs an accuracy"),
        ("0", {"cases": [CASES[0] | {"label": ""}]}, "no case gives an expected answer"),
    ]:
        with pytest.raises(CommandError, match=cause):
            run(f"--fail-under={flag}", **{"cases": CASES} | changes)


def test_a_refused_study_replaces_an_earlier_runs_summary(run, tmp_path):
    (tmp_path / "summary.json").write_text('{"passed": true}')
    with pytest.raises(CommandError, match="lable"):
        run("--fail-under=0", cases=CASES, expected="{{lable}}")
    report = json.loads((tmp_path / "summary.json").read_text())
    assert (report["status"], report["passed"], report["rows_done"]) == ("failed", False, 0)
    assert "lable" in report["error"]["message"]


@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), "cancelled"), (HeatmapError("No."), "failed")]
)
def test_a_study_that_stops_early_does_not_pass_and_says_so(run, tmp_path, monkeypatch, fault, status):
    def fail(*_):
        raise fault

    monkeypatch.setattr(LocalRunner, "rows", fail)
    with pytest.raises(CommandError) as failure:
        run("--fail-under=0", cases=CASES)
    report = json.loads((tmp_path / "summary.json").read_text())
    assert (failure.value.returncode, report["status"], report["passed"]) == (1, status, False)
    assert report["shortfalls"] == ["The study did not finish: it has 0 of its 6 rows."]


def test_a_notebook_grades_replies_and_saves_the_same_files(lab, tmp_path):
    cases = {"start": ["1, 2, 3,", "10, 20, 30,", "The cat sat on"], "next": [4, 41, 0]}
    variants = [{"prompt": "{{start}}", "temperature": 0, "max_new_tokens": 1}]
    study = lab.study(cases, variants, expected="{{next}}", answer="number")
    frame = study.to_dataframe()
    assert (frame.answer.tolist()[:2], frame.correct.tolist()) == (["4", "40"], [True, False, False])
    assert [path.name for path in study.save(tmp_path)] == ["rows.csv", "study.html", "summary.json"]
    assert json.loads((tmp_path / "summary.json").read_text())["variants"][0]["unanswered"] == 1


@pytest.mark.filterwarnings("ignore:The file was read as")
def test_the_same_cases_in_any_file_give_the_same_study(run, files, lab, study):
    listed = run(cases=CASES)

    for file in files:
        pd.testing.assert_frame_equal(run(f"--cases={file}"), listed, atol=1e-4)
        pd.testing.assert_frame_equal(
            lab.study(file, **STUDY).to_dataframe(), study.to_dataframe(), atol=1e-3
        )
    assert len(files) == 4


def test_a_table_with_no_header_gives_the_same_study(run, tiny_folder, tmp_path, lab, study):
    FRAME.to_csv(file := tmp_path / "bare.tsv", sep="\t", index=False, header=False)
    numbered = json.loads(
        json.dumps(STUDY).replace("{{text}}", "{{column2}}").replace("{{label}}", "{{column3}}")
    )
    here = numbered | {"variants": [one | {"model": str(tiny_folder)} for one in numbered["variants"]]}
    margins = pytest.approx(run(cases=CASES).margin.tolist(), abs=1e-4)

    assert run(f"--cases={file}", "--no-header", **here).margin.tolist() == margins
    assert run(cases=file.name, header=False, **here).margin.tolist() == margins
    sent = lab.study(file, **numbered, header=False).to_dataframe()
    assert sent.column2.tolist() == study.to_dataframe().text.tolist()
    with pytest.raises(InvalidInput, match="If the table has no header"):
        lab.study(file, **STUDY)


def test_a_data_frames_lists_and_dicts_can_be_reached_by_paths(lab):
    frame = pd.DataFrame({"doc": [{"q": "Schön?"}], "choices": [np.array(["the cat", "a dog"])]})
    labels = {"A": [" {{choices[0]}}"], "B": [" {{choices[1]}}"]}
    rows = lab.study(frame, variants=[{"prompt": "{{doc.q}}"}], labels=labels, expected="B").to_dataframe()
    assert (rows.doc[0], rows.expected_text[0]) == ('{"q": "Schön?"}', " a dog")


def test_without_labels_each_row_is_generated(run, tiny_folder, capsys):
    variants = [{"model": str(tiny_folder), "prompt": "{{text}}", "max_new_tokens": 3}]

    rows = run(cases=CASES, variants=variants, labels=None, expected=None)

    assert len(rows) == 3 and (rows.perplexity > 1).all()
    assert "Perplexity" in capsys.readouterr().out


def test_an_interrupted_study_keeps_its_rows(run, monkeypatch, tmp_path):
    real = LocalRunner.rows

    def rows(self, definition, variant, *rest):
        if variant:
            raise KeyboardInterrupt
        return real(self, definition, variant, *rest)

    monkeypatch.setattr(LocalRunner, "rows", rows)
    with pytest.raises(CommandError, match="Interrupted"):
        run(cases=CASES)

    assert read_rows(tmp_path / "rows.csv").variant_name.tolist() == ["plain"] * 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "Give the cases"),
        ({"cases": "missing.csv"}, r"missing\.csv: No such file"),
        ({"cases": "text,label\nfine,maybe"}, "Line 2 expects .maybe., which names no label"),
        ({"cases": [{"words": "a", "label": "no"}]}, "the cases have no such column"),
        ({"cases": CASES, "varients": []}, "'varients' is not a known field"),
    ],
)
def test_a_bad_study_is_refused_before_it_runs(run, changes, message, tmp_path):
    with pytest.raises(CommandError, match=message):
        run(**changes)
    assert not (tmp_path / "rows.csv").exists()


def test_a_table_given_as_the_study_is_pointed_to_its_flag(files, tmp_path):
    with pytest.raises(CommandError, match="Give a table of cases after --cases"):
        call_command("study", files[0], f"--out={tmp_path}")


def test_a_notebooks_study_holds_what_the_site_serves(study, site, tmp_path):
    owner = {"headers": {"X-Manage-Key": study.manage_key}}
    served = site.get(f"/api/studies/{study.id}/rows.csv", **owner).content
    frame, detail = study.to_dataframe(), site.get(f"/api/studies/{study.id}/", **owner).json()

    assert study.save(tmp_path)[0].read_bytes() == served
    assert frame.id.tolist() == ["007", "007", "NA", "NA", "=1+1", "=1+1"]
    assert frame.margin.tolist() == pytest.approx(read_rows(io.BytesIO(served)).margin.tolist())
    accuracies = [variant["accuracy"] for variant in detail["variants"]]
    assert frame.groupby("variant").correct.mean().tolist() == accuracies
    assert frame.correct.dtype == "boolean" and [one.accuracy for one in study.variants] == accuracies


def test_a_study_is_fetched_by_id_or_link(study, lab, site):
    assert type(lab.get(study.id)) is NotebookStudy and lab.get(study.url).rows == study.rows
    with pytest.raises(HeatmapError, match="There is no trace or study"), connect(site.url) as stranger:
        stranger.get(study.id)


def test_a_private_studys_rows_open_as_traces_and_have_a_mean(study):
    traces = [study.trace(case, label="yes") for case in range(3)]
    yes, no = 3763, 645
    shares = [np.array(made.attribution(step=0, versus_token_id=no).heads) for made in traces]

    assert [made.steps[0].token_id for made in traces] == [yes] * 3
    assert traces[1].steps[0].logprob == pytest.approx(study.rows[2].logprobs["yes"], abs=1e-3)
    assert np.allclose(study.attribution().heads, (shares[0] - shares[1] - shares[2]) / 3, atol=1e-3)


def test_a_variant_may_be_named(study):
    assert study.trace(0, "other").id == study.trace(np.int64(0), 1).id != study.trace(0, "plain").id
    with pytest.raises(InvalidInput, match=r"plain.*other"):
        study.attribution("third")
    with pytest.raises(InvalidInput, match="case"):
        study.trace(-1)


@pytest.mark.filterwarnings("ignore:Case 2 has no text")
def test_a_data_frames_cells_go_as_the_text_that_they_show(lab):
    frame = pd.DataFrame({"n": [1, None], "when": pd.to_datetime(["2024-02-01", None]), "ok": [True, False]})
    variants = [{"prompt": "{{name}} {{n}}", "max_new_tokens": 1}]

    made = lab.study(frame.set_index(pd.Index(["a", "b"], name="name")), variants).to_dataframe()

    assert made[["name", "n", "when", "ok"]].values.tolist() == [
        ["a", "1", "2024-02-01", "True"],
        ["b", "", "", "False"],
    ]
    with pytest.raises(InvalidInput, match="no such column"):
        lab.study({"text": ["a", "b"]}, variants)


def test_a_cancelled_study_is_resumed_from_a_notebook(lab, site):
    variants = [{"prompt": "{{text}}", "max_new_tokens": 24}]
    made = site.post("/api/studies/", {"cases": CASES * 4, "variants": variants}).json()
    cancelled = site.post(f"/api/studies/{made['id']}/cancel/", headers={"X-Manage-Key": made["manage_key"]})
    resumed = lab.resume(made["url"], manage_key=made["manage_key"])
    assert (cancelled.json()["status"], resumed.status, len(resumed.rows)) == ("cancelled", "done", 12)
