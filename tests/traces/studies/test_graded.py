"""Studies whose generated replies are graded, and whether their probabilities can be trusted."""

import csv
import io
import math
import re

import pytest
import torch
from django.contrib.auth.models import User
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support.needs import model_folder
from tests.support.studies import make_study, route, rows_of
from tests.support.visitor import Visitor
from traces.models import ApiToken

STARTS = {
    "1, 2, 3,": "4.0",
    "10, 20, 30,": "40",
    "2, 4, 8,": "17",
    "2001, 2002,": "2,003",
    "Red, green,": "1",
    "5, 6,": "",
}
SERIES = {
    "cases": [{"start": start, "next": number} for start, number in STARTS.items()],
    "variants": [
        {"name": name, "prompt": "{{start}}", "temperature": 0, "max_new_tokens": 3, "stop": stop}
        for name, stop in (("stopped", [","]), ("running on", []))
    ],
    "labels": None,
    "expected": "{{next}}",
    "answer": "number",
}


@pytest.fixture(scope="module")
def plain():
    """By case and then by variant: the last number that plain `transformers` writes, and its probability."""
    folder = model_folder("gpt2")
    model, tokenizer = (kind.from_pretrained(folder) for kind in (AutoModelForCausalLM, AutoTokenizer))
    found = []
    for start in STARTS:
        ids, steps = tokenizer.encode(start), []
        for _ in range(3):
            with torch.no_grad():
                probability, token = model(torch.tensor([ids])).logits[0, -1].softmax(0).max(0)
            ids.append(int(token))
            steps.append((tokenizer.decode(token).strip(), float(probability)))
        for kept in (steps[:1], steps):
            # GPT-2 has one token for each of these numbers, and a comma follows the first.
            numbers = [step for step in kept if step[0].isdigit()]
            found.append(numbers[-1] if numbers else (None, None))
    return found


def test_replies_are_graded_compared_and_listed_worst_first(api, run_jobs, plain):
    study = make_study(api, **SERIES | {"cases": [*SERIES["cases"], {"start": "so " * 1100, "next": "1"}]})
    run_jobs()
    detail, rows = api.read(route(study)), rows_of(api, study)
    ran, failed = rows[:12], rows[12:]
    assert [row["answer"] for row in ran] == [answer for answer, _ in plain]
    assert [row["probability"] for row in ran] == pytest.approx([one for _, one in plain], abs=1e-4)
    assert [row["correct"] for row in ran[::2]] == [True, True, False, True, False, None]
    assert [row["correct"] for row in ran[1::2]] == [False] * 5 + [None]

    stopped, running_on = detail["variants"]
    counts = ("graded", "ungraded", "correct", "failed", "unanswered", "cut_off")
    assert [stopped[name] for name in counts] == [6, 1, 3, 1, 1, 0]
    assert (stopped["accuracy"], running_on["cut_off"]) == (0.5, 5)
    (pair,) = detail["comparisons"]
    assert (pair["cases"], pair["only_a"], pair["only_b"], pair["p_value"]) == (6, 3, 0, 0.25)

    wrong, right = ([row for row in ran if row["correct"] is one and row["answer"]] for one in (False, True))
    worst = [
        *sorted(wrong, key=lambda row: -row["probability"]),
        *sorted(ran[8:10], key=lambda row: -row["perplexity"]),
        *sorted(right, key=lambda row: row["probability"]),
    ]
    assert rows_of(api, study, order="worst")[:10] == worst
    assert rows_of(api, study, order="worst")[-2:] == failed
    assert rows_of(api, study, has_answer="false") == ran[8:10]
    assert {row["case"] for row in rows_of(api, study, disagree="true")} == {0, 1, 3}

    given = [(row["probability"], row["correct"]) for row in ran[:8:2]]
    for threshold in stopped["reliability"]["thresholds"]:
        kept = [is_right for probability, is_right in given if probability > threshold["above"]]
        assert (threshold["count"], threshold["correct"]) == (len(kept), sum(kept))

    line = next(csv.DictReader(io.StringIO(api.get(route(study, "rows.csv")).getvalue().decode("utf-8-sig"))))
    assert [line[name] for name in ("expected", "answer", "correct", "is_cut_off")] == ["4.0", "4", "1", "0"]
    page = api.get(study["url"]).content.decode()
    assert "2 rows have no answer." in page and "5 rows ran out of tokens without the right answer." in page

    opened = api.post(route(study, "rows/0/0/trace/"), {}).json()
    run_jobs()
    assert api.detail(opened)["text"] == ran[0]["text"]
    again = api.post("/api/studies/", detail["definition"] | {"cases_from": study["id"]}).json()
    assert api.read(route(again))["definition"] == detail["definition"]


def test_a_labels_probability_is_its_share_among_the_labels(api, run_jobs):
    study = make_study(api, labels={"yes": [" yes"], "no": [" no", " No"], "maybe": [" maybe"]})
    run_jobs()
    rows = rows_of(api, study, variant=0)
    chances = [[math.exp(logprob) for logprob in row["logprobs"].values()] for row in rows]
    shares = [max(own) / sum(own) for own in chances]
    assert [row["probability"] for row in rows] == pytest.approx(shares, abs=1e-6)
    reliability = api.read(route(study))["variants"][0]["reliability"]
    assert reliability["mean_probability"] == pytest.approx(sum(shares) / 3, abs=1e-6)


def test_a_graded_study_moves_with_its_account(db, run_jobs):
    ann, bob = (
        Visitor(Authorization=f"Bearer {ApiToken.objects.issue(User.objects.create_user(name).pk, 'backup')}")
        for name in ("ann", "bob")
    )
    cases = [{"start": "1, 2, 3,", "next": "4"}, {"start": "1, 2,", "next": "NUL \0"}]
    study = make_study(ann, **SERIES | {"cases": cases, "answer": r"regex:(\d+)", "match": "contains"})
    run_jobs()
    file = io.BytesIO(ann.get("/account/traces.zip").getvalue())
    (copy,) = bob.client.post("/api/imports/", {"file": file}).json()["studies"]
    assert rows_of(bob, copy) == rows_of(ann, study)
    for name in ("definition", "variants", "comparisons"):
        assert bob.read(route(copy))[name] == ann.read(route(study))[name]
    assert bob.read(route(copy))["variants"][0]["accuracy"] == 0.5


@pytest.mark.parametrize("expected", ["next", "{next}"])
def test_a_columns_name_without_its_braces_gets_a_warning(api, expected):
    preview = api.post("/api/studies/preview/", SERIES | {"answer": "text", "expected": expected}).json()
    assert any(re.search(r"the very text .* write \{\{next\}\}", warning) for warning in preview["warnings"])
