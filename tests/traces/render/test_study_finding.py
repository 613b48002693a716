"""The sentences that lead a study's page."""

import math

import pytest

from inference.errors import InvalidInput
from inference.params import Params
from inference.studies.definition import Definition, Variant
from inference.studies.rows import Row, RowToken, failed_row, labelled_row
from inference.studies.summary import summarize_rows
from traces.render.study_finding import caveats, finding

LABELS = {"yes": [" yes"], "no": [" no"]}


def summary(*, expects=True, likeliest=-1.0, **outcomes):
    """A letter to a case: right, wrong, failed, unknown, or blank in expected. "yes" and "no" alternate."""
    variants = [Variant(name, Params(prompt="x", model="gpt2")) for name in outcomes]
    rows = []
    for variant, letters in enumerate(outcomes.values()):
        for case, letter in enumerate(letters):
            right, wrong = ("no", "yes") if case % 2 else ("yes", "no")
            logprobs = dict.fromkeys(LABELS, likeliest - 1) | {right if letter == "r" else wrong: likeliest}
            expected = right if expects and letter != "b" else None
            row = labelled_row(case, variant, logprobs, expected, " the", {}, is_decided=letter != "u")
            failed = failed_row(case, variant, InvalidInput("Too long."), expected)
            rows.append(failed if letter == "f" else row)
    return summarize_rows(Definition(variants, LABELS, "x" if expects else None, [], {}), rows)


@pytest.mark.parametrize(
    ("outcomes", "headline"),
    [
        ({"a": "rrrw"}, "The model gets 3 of 4 cases right: 75.0%."),
        ({"a": "wwwwwwrr", "b": "rrrrrrrr"}, "“b” is better than “a”: 100% right against 25.0%."),
        ({"a": "rrrrrrrr", "b": "wwwwwwrr"}, "“a” is better than “b”: 100% right against 25.0%."),
        (
            {"a": "wwwwwrrr", "b": "rrrrrrrr"},
            "No clear winner: “b” leads “a”, 100% right against 37.5%, which could be chance.",
        ),
        ({"a": "rw", "b": "wr"}, "No winner: “a” and “b” are level at 50.0% right."),
        # "a" has the higher accuracy, but on the cases that both have run it is behind.
        (
            {"a": "rwwrrrrr", "b": "rrw"},
            "No clear winner: “b” leads “a”, by 33.3 percentage points on the 3 cases that both have run, "
            "which could be chance.",
        ),
        (
            {"a": "ruuu"},
            "The model gets 1 of 4 cases right: 25.0%. That counts 3 undecided rows as not right.",
        ),
        ({"a": "uu"}, "The model gets 0 of 2 cases right: 0%. That counts 2 undecided rows as not right."),
        ({"a": "rfb"}, "The model gets 1 of 2 cases right: 50.0%. That counts 1 failed row as not right."),
        (
            {"a": "rrrrrrrr", "b": "fffuuurr"},
            "“a” is better than “b”: 100% right against 25.0%. "
            "That counts 6 failed or undecided rows of “b” as not right.",
        ),
        ({"a": "ff"}, "No row gave a result."),
    ],
)
def test_the_headline_says_which_variant_is_better(outcomes, headline):
    assert finding(summary(**outcomes)).headline == headline


def test_the_gap_is_the_leaders_whichever_comes_first():
    worse, better = "wwwwwwrr", "rrrrrrrr"
    (found,) = {finding(summary(a=worse, b=better)), finding(summary(b=better, a=worse))}
    assert "“b” gets 6 cases right that “a” misses, against 0 the other way." in found.detail
    assert "McNemar" not in found.detail and "75.0 percentage points" in found.method
    # Six of six, two-sided: 2 / 64.
    assert found.method.split()[-3:] == ["p", "=", "0.031."]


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


def test_a_gap_that_could_be_noise_has_an_interval_that_holds_zero():
    found = finding(summary(a="wwwwwrrr", b="rrrrrrrr"))
    assert "could be chance" in found.headline and "(95% interval −" in found.method


def test_cases_with_no_expected_label_are_counted():
    (caveat,) = caveats(summary(a="rbb", b="wbb"))
    assert caveat.lead == "2 cases have no expected label."


def texts_summary(*continuations, second=4.0):
    """The first variant has one token at perplexity 1,000 and nine at 1. The second has ten at 4."""

    def text(case, variant, perplexity, count):
        return Row(
            case,
            variant,
            tokens=[RowToken(0, "a", "a", -math.log(perplexity))] * count,
            perplexity=perplexity,
        )

    variants = [
        Variant(name, Params(prompt=name, model="gpt2", continuation=continuation))
        for name, continuation in zip("ab", continuations, strict=True)
    ]
    rows = [text(0, 0, 1000.0, 1), text(1, 0, 1.0, 9), text(0, 1, second, 1), text(1, 1, second, 9)]
    return summarize_rows(Definition(variants, {}, None, ["x", "y"], {"x": 0, " X ": 0, "y": 1}), rows)


def test_perplexity_is_pooled_over_all_tokens_and_compared_on_the_same_texts():
    found = texts_summary("{{x}}", "{{ X }}")
    assert found.variants[0].mean_perplexity == pytest.approx(1000 ** (1 / 10))
    assert finding(found).headline == (
        "On the same texts, “a” gives a typical token a probability of 50.1%, against 25.0% for “b”."
    )


def test_variants_that_round_to_one_number_are_not_set_against_each_other():
    found = finding(texts_summary("{{x}}", "{{x}}", second=1.996))
    assert found.headline == "On the same texts, each variant gives a typical token a probability of 50.1%."


@pytest.mark.parametrize("continuations", [(None, None), ("{{x}}", "{{y}}"), ("{{x}}", None)])
def test_perplexities_of_different_texts_are_not_set_against_each_other(continuations):
    found = finding(texts_summary(*continuations))
    assert found.headline == "2 variants gave 4 texts, to be read side by side."
    assert "do not say which is better" in found.aside


def test_failed_rows_and_low_coverage_are_pointed_out_with_their_rows():
    assert list(caveats(summary(a="rw"))) == []
    failed, missed = caveats(summary(a="rwf", likeliest=-5.0))
    assert (failed.lead, failed.query) == ("1 row failed.", "show=failed")
    assert (
        "In 2 of 2 cases all your labels together get less than 10%" in missed.text
        and "“␣the”" in missed.text
    )
    assert missed.query == "variant=0&order=coverage"


def test_a_token_that_already_spells_a_label_is_not_offered_as_a_spelling():
    def advice(*tops):
        rows = [
            labelled_row(case, 0, {"yes": logprob, "no": -9.0}, None, top, {})
            for case, (top, logprob) in enumerate(tops)
        ]
        variants = [Variant("a", Params(prompt="x", model="gpt2"))]
        (caveat,) = caveats(summarize_rows(Definition(variants, LABELS, None, [], {}), rows))
        return caveat.text

    assert "write “␣Yes”. Add" in advice((" yes", -3.0), (" yes", -3.0), (" Yes", -3.0), (" the", -1.0))
    assert "spread over very many. Reword" in advice((" yes", -3.0))
