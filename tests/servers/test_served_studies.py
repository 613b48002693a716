"""Studies on a model behind a server. The stand-in lists its reply's first letter, and `~`."""

import math

import pytest

from tests.support.stand_in import LOGPROB, OTHER_LOGPROB
from tests.support.studies import COMPLAINTS
from tests.support.visitor import refusal

VARIANT = {"model": "lab", "prompt": "{{text}}"}


@pytest.fixture
def run(lab, run_study):
    return lambda **fields: run_study(**{"variants": [VARIANT]} | fields)


def test_an_unlisted_label_is_unknown_and_never_zero(run):
    cases = [{"text": "a", "yes": yes, "no": no} for yes, no in ("H~", "HZ", "YZ", "ZH", ("Hello", "~"))]
    detail, rows = run(cases=cases, labels={"yes": ["{{yes}}"], "no": ["{{no}}"]}, expected="yes")
    assert rows[0]["logprobs"] == pytest.approx({"yes": LOGPROB, "no": OTHER_LOGPROB})
    assert rows[1]["logprobs"] == {"yes": pytest.approx(LOGPROB), "no": None}
    assert [row["margin"] for row in rows] == [pytest.approx(LOGPROB - OTHER_LOGPROB), None, None, None, None]
    # The last one's likeliest token begins a label that the server cannot score whole.
    assert [row["correct"] for row in rows] == [True, True, None, False, None]
    assert (detail["variants"][0]["unknown"], detail["variants"][0]["accuracy"]) == (2, 2 / 5)


def test_a_row_is_unknown_if_an_unlisted_spelling_could_change_the_winner(run, lab):
    lab.extra_candidates = {1000: ("no", -2.5), 1001: ("x", -9.0)}
    cases = [{"text": "a", "other": other} for other in ("Hello", "Zebra")]
    _, rows = run(cases=cases, labels={"yes": ["~"], "no": ["no", "{{other}}"]}, expected="yes")
    # "H" is listed at 61%, and this server cannot be asked what follows it.
    assert (rows[0]["predicted"], rows[0]["margin"], rows[0]["logprobs"]["no"]) == (None, None, None)
    assert (rows[1]["predicted"], rows[1]["margin"]) == ("yes", pytest.approx(0.5))


def test_vllm_scores_each_spelling_whole(run):
    cases = [{"text": "a", "no": no} for no in ("ab", "H", "Hi", "")]
    labels = {"yes": ["H"], "no": ["{{no}}"]}
    _, rows = run(variants=[VARIANT | {"model": "vllm"}], cases=cases, labels=labels, expected="yes")
    assert rows[0]["logprobs"] == pytest.approx({"yes": LOGPROB, "no": -(ord("a") + ord("b")) / 100})
    assert [row["error"] and row["error"]["code"] for row in rows[1:3]] == ["overlapping_labels"] * 2
    assert (rows[3]["predicted"], rows[3]["logprobs"]["no"]) == ("yes", None)


def test_a_refused_case_fails_alone_and_a_refused_key_ends_the_study(run, lab):
    lab.faults = [None, 400, 401]
    detail, rows = run(labels=None, expected=None)
    assert (rows[0]["text"], rows[1]["error"]["code"], len(rows)) == ("Hello there", "server_refused", 2)
    assert (detail["status"], detail["error"]["code"]) == ("failed", "server_key")


@pytest.mark.parametrize(
    ("reply", "grading", "answer", "correct"),
    [
        ("<think>7?</think>It is 1,000.", {"answer": "number", "expected": "1000.0"}, "1000", True),
        ("<think>It is 1,000", {"answer": "number", "expected": "1000"}, None, False),
        ('```json\n{"a": ["No"]}\n```', {"answer": "json:a[0]", "expected": "no."}, "No", True),
        ("In Paris!", {"expected": "paris"}, "In Paris", False),
        ("In Paris!", {"expected": "paris", "match": "contains"}, "In Paris", True),
        ("In Paris!", {"expected": None, "answer": "regex:In (.)"}, "P", None),
    ],
)
def test_a_servers_reply_is_graded(run, lab, reply, grading, answer, correct):
    lab.reply = reply
    detail, (row,) = run(cases=[{"text": "a"}], labels=None, **grading)
    assert (row["answer"], row["correct"], detail["variants"][0]["accuracy"]) == (answer, correct, correct)
    assert detail["variants"][0]["unanswered"] == (answer is None)
    # Each of the stand-in's tokens is one character.
    spelled = {"1000": "1,000"}.get(answer, answer)
    assert row["probability"] == (spelled and pytest.approx(math.exp(LOGPROB * len(spelled))))


def test_a_labels_share_is_given_only_where_unlisted_ones_cannot_move_it(run, lab):
    fields = {"cases": [{"text": "a"}], "labels": {"yes": ["H"], "no": ["Z"]}, "expected": "yes"}
    assert run(**fields)[1][0]["probability"] is None
    lab.extra_candidates = {1000: ("x", -9.0)}
    assert run(**fields)[1][0]["probability"] == 1


def test_a_pattern_that_is_too_slow_ends_the_study_at_its_first_row(run, lab, monkeypatch):
    monkeypatch.setattr("inference.answer_rule.PATTERN_SECONDS", 0.02)
    lab.reply = "a" * 60 + "!"
    detail, rows = run(labels=None, answer="regex:^(a|aa)+$")
    assert (detail["status"], detail["error"]["code"], rows, len(lab.bodies)) == (
        "failed",
        "pattern_too_slow",
        [],
        1,
    )


def test_a_study_needs_access_to_the_server_and_fits_its_daily_cap(lab, visitor):
    def post(model, **fields):
        return visitor.post("/api/studies/", COMPLAINTS | {"variants": [VARIANT | {"model": model}]} | fields)

    assert refusal(post("members"), 403)["code"] == "account_required"
    assert "100 tokens of capped" in refusal(post("capped", cases=COMPLAINTS["cases"] * 9), 429)["message"]
    # These three rows would fit if each read its prompt once, and not again for each of four spellings.
    assert "100 tokens of capped" in refusal(post("capped"), 429)["message"]
    assert post("capped", cases=COMPLAINTS["cases"][:1]).status_code == 202
