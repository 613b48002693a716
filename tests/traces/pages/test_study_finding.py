"""The sentences that lead a study's page."""

import pytest

from inference.errors import InvalidInput
from inference.params import Params
from inference.studies.definition import Definition, Variant
from inference.studies.rows import Row, failed_row, labelled_row
from inference.studies.summary import summarize_rows
from traces.rendering.study_finding import caveats, finding

LABELS = {"yes": [" yes"], "no": [" no"]}


def summary(*, expects=True, likeliest=-1.0, **outcomes):
    """A letter to a case: r is right, w is wrong and f has failed. "yes" and "no" alternate."""
    variants = [Variant(name, Params(prompt="x", model="gpt2")) for name in outcomes]
    rows = []
    for variant, letters in enumerate(outcomes.values()):
        for case, letter in enumerate(letters):
            right, wrong = ("no", "yes") if case % 2 else ("yes", "no")
            logprobs = dict.fromkeys(LABELS, likeliest - 1) | {right if letter == "r" else wrong: likeliest}
            row = labelled_row(case, variant, logprobs, right if expects else None, " the", {})
            rows.append(failed_row(case, variant, InvalidInput("Too long.")) if letter == "f" else row)
    return summarize_rows(Definition(variants, LABELS, "x" if expects else None, [], {}), rows)


@pytest.mark.parametrize(
    ("outcomes", "headline"),
    [
        ({"a": "rrrw"}, "The model gets 3 of 4 cases right: 75.0%."),
        ({"a": "wwwwwwrr", "b": "rrrrrrrr"}, "“b” is better than “a”: 100% right against 25.0%."),
        ({"a": "rrrrrrrr", "b": "wwwwwwrr"}, "“a” is better than “b”: 100% right against 25.0%."),
        (
            {"a": "wwwwwrrr", "b": "rrrrrrrr"},
            "No clear winner: “b” leads “a”, 100% right against 37.5%, which could be noise.",
        ),
        ({"a": "rw", "b": "wr"}, "No winner: “a” and “b” are level at 50.0% right."),
        # "a" has the higher accuracy, but on the cases that both scored it is behind.
        (
            {"a": "rrrrrrww", "b": "fffffrrw"},
            "No clear winner: “b” leads “a”, by 33.3 points on the 3 cases that both scored, "
            "which could be noise.",
        ),
        ({"a": "ff", "b": "rw"}, "“b” gets 1 of 2 cases right: 50.0%."),
        ({"a": "ff"}, "No row gave a result."),
    ],
)
def test_the_headline_says_which_variant_is_better(outcomes, headline):
    assert finding(summary(**outcomes)).headline == headline


def test_the_gap_is_the_leaders_whichever_comes_first():
    worse, better = "wwwwwwrr", "rrrrrrrr"
    details = {finding(summary(a=worse, b=better)).detail, finding(summary(b=better, a=worse)).detail}
    (detail,) = details
    assert "“b” gets 6 cases right that “a” misses, against 0 the other way. The gap of 75.0 points" in detail
    # Six of six, two-sided: 2 / 64.
    assert detail.split()[-3:] == ["p", "=", "0.031."]


def test_among_many_variants_it_compares_the_best_two():
    found = finding(summary(a="wwww", b="rrrw", c="rrrr"))
    assert found.headline.startswith("No clear winner: “c” leads “b”")
    assert found.detail.startswith("These are the best two of 3 variants.")


def test_it_points_out_a_variant_with_one_answer_for_everything():
    assert (
        finding(summary(a="rwrwr")).aside
        == "It answers “yes” every time. Always answering “yes” would get 60.0%."
    )


def test_a_running_study_does_not_claim_to_be_final():
    assert (
        finding(summary(a="r"), is_running=True).headline == "So far, the model gets 1 of 1 case right: 100%."
    )


def test_with_no_expected_label_it_says_what_was_chosen():
    found = finding(summary(a="rwrr", b="wrwr", expects=False))
    assert found.headline == "“a” chooses “yes” in 75.0% of the cases and “b” in 0%."


def test_generated_texts_are_compared_by_perplexity():
    variants = [Variant(name, Params(prompt="x", model="gpt2")) for name in ("hot", "cool")]
    rows = [Row(0, 0, perplexity=30.0), Row(1, 0, perplexity=50.0), Row(0, 1, perplexity=4.0)]
    found = finding(summarize_rows(Definition(variants, {}, None, [], {}), rows))
    assert found.headline == "The texts of “cool” have a mean perplexity of 4.00, against 40.00 for “hot”."


def test_failed_rows_and_low_coverage_are_pointed_out_with_their_rows():
    assert list(caveats(summary(a="rw"))) == []
    failed, missed = caveats(summary(a="rwf", likeliest=-5.0))
    assert (failed.lead, failed.query) == ("1 row failed.", "show=failed")
    assert "In 2 of 2 cases they hold less than 10%" in missed.text and "“␣the”" in missed.text
    assert missed.query == "variant=0&order=coverage"
