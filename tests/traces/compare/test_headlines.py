"""A comparison's headline, on made-up traces whose numbers are worked by hand."""

import math

import pytest
from msgspec.structs import replace

from inference.compare import compare
from inference.compare.alignment import Alignment
from inference.compare.findings import findings_of
from inference.compare.prompts import align_prompts
from inference.format.trace import Deletion, Info, ModelRef, Token, Trace
from inference.params import Params
from inference.params.conversation import Message
from traces.compare.findings import headline, times


def tokens(text):
    """From "|word:0.5" pieces. A piece's id is a number that its text spells."""
    pieces = [piece.partition(":") for piece in text.split("|") if piece]
    return [
        Token(int.from_bytes(word.encode()[-6:]), word, word, math.log(float(p)) if p else None)
        for word, _, p in pieces
    ]


def trace(prompt, steps, model="m", tokenizer="t", by_id=False, deletion=None, **params):
    before, after = tokens(prompt), tokens(steps)
    asked = "".join(token.text for token in before) or None
    given = {"prompt_token_ids": tuple(token.token_id for token in before)} if by_id else {"prompt": asked}
    info = Info(
        ModelRef(model),
        params=Params(**{"max_new_tokens": len(after)} | given | params),
        prompt=asked,
        text="".join(token.text for token in after),
        tokenizer_fingerprint=tokenizer,
        deletion=deletion,
    )
    return Trace(info, before, after)


def said(a, b, studied=None, count=1):
    alignment = Alignment(a, b)
    found = headline(findings_of(alignment, align_prompts(alignment), studied, count), compare(a, b).unseen)
    return f"{found.context} {found.finding}".strip(), found.rest


STORY = trace("Ann| lives:0.1| in:0.5| Rome:0.01", " She:0.25| loves:0.2| old:0.1| Rome:0.9| now:0.5")


def test_a_branch_says_which_token_each_side_took_and_how_likely_each_was():
    a, b = trace("The| cat:0.1", " sat:0.5| down:0.4"), trace("The| cat:0.1", " sat:0.5| up:0.01")
    assert said(a, b) == (
        "The texts part at step 1: A took “␣down” (40.0%), and B took “␣up” (1.0%). "
        "A’s token was 40 times as likely.",
        "",
    )
    assert said(a, b, studied=3) == said(a, b)
    # Under two models, the two probabilities are not from one distribution.
    assert "times" not in said(a, trace("The| cat:0.1", " sat:0.5| up:0.01", model="other"))[0]


def test_a_run_without_a_word_of_the_prompt_is_about_the_token_under_study():
    steps = " She:0.0001| loves:0.2| old:0.1| Rome:0.018| now:0.5"
    b = trace("Ann| lives:0.1| in:0.5", steps, by_id=True, deletion=Deletion(3, 4))
    first, rest = said(STORY, b, studied=7)
    assert first == (
        "B was run without “Rome”. “␣Rome” at step 3 falls from 90.0% in A to 1.8% in B, "
        "so it is 50 times as likely in A."
    )
    assert rest.startswith("“␣She” changed most")
    # 10% × 90% against 10% × 1.8%.
    assert "Rome” at step 2 falls from 9.0% in A to 0.18% in B" in said(STORY, b, studied=6, count=2)[0]


@pytest.mark.parametrize(
    ("kept", "deletion", "word"),
    [
        ("| She:0.25| old:0.1", Deletion(5, 6), "loves"),
        ("| She:0.25| old:0.1", None, "loves"),
        ("| She:0.25| loves:0.2", Deletion(6, 7), "old"),
        ("", Deletion(4, 7), "She loves old"),
    ],
    ids=["earlier word", "stored by 1.1.0", "word just before", "every step before"],
)
def test_a_run_without_the_models_own_word_goes_on_from_the_token(kept, deletion, word):
    b = trace(f"Ann| lives:0.1| in:0.5| Rome:0.01{kept}", " Rome:0.3| now:0.5", by_id=True, deletion=deletion)
    found, swapped = compare(STORY, b), compare(b, STORY)
    assert [(step.step_a, step.step_b) for step in found.steps] == [(3, 0), (4, 1)]
    assert [(step.step_a, step.step_b) for step in swapped.steps] == [(0, 3), (1, 4)]
    assert (found.first_divergence, found.unaligned_a, found.first_step_a) == (None, [0, 1, 2], 3)
    assert [span.logprob_difference for span in found.spans] == pytest.approx([-math.log(3), 0])
    assert said(STORY, b, studied=7)[0] == (
        f"B was run without “{word}”. “␣Rome” at step 3 falls from 90.0% in A to 30.0% in B, "
        "so it is 3 times as likely in A."
    )
    assert said(b, STORY)[0].startswith(
        f"A was run without “{word}”. “␣Rome” changed most: at step 0 it rises"
    )
    assert said(STORY, b)[1].startswith("From step 3 of A on, the text is 3 times as likely in A")
    assert compare(b, b).first_step_a == 0


def test_a_token_of_the_prompt_is_followed_across_the_deletion():
    steps = " She:0.25| loves:0.2| old:0.1| Rome:0.9| now:0.5"
    b = trace("Ann| in:0.5| Rome:0.04", steps, by_id=True, deletion=Deletion(1, 2))
    assert "“␣Rome” at prompt token 3 rises from 1.0% in A to 4.0% in B" in said(STORY, b, studied=3)[0]


def test_a_patched_run_and_a_shorter_rerun_are_set_against_the_right_steps():
    prompt = "Ann| lives:0.1| in:0.5| Rome:0.01"
    patched = trace(f"{prompt}| She:0.25| loves:0.2", " old:0.2", by_id=True)
    assert [(step.step_a, step.step_b) for step in compare(STORY, patched).steps] == [(2, 0)]
    assert compare(STORY, trace(prompt, " She:0.25", by_id=True)).first_step_a == 0


def test_across_tokenizers_the_prompt_is_compared_and_is_not_called_part_of_the_whole():
    a = trace("In| 1937:0.01| it:0.5", " fell:0.1")
    b = trace("In| 19:0.2|37:0.2| it:0.5", " f:0.5|ell:0.1", model="other", tokenizer="other")
    assert said(a, b)[1] == (
        "After the prompt, the text is 2 times as likely in A (B − A is −0.69 nats). "
        "The prompt itself, where both have scored it, is 4 times as likely in B."
    )
    assert "“␣1937” at prompt token 1 rises from 1.0% in A to 4.0% in B" in said(a, b, studied=1)[0]
    assert said(trace("", "a:0.5"), trace("", "a:0.1", model="other"))[1].startswith("The whole text is 5 ")


def test_the_headline_says_what_one_side_did_not_see():
    roles = ("system", "user", "assistant", "user")
    chat = tuple(map(Message, roles, ("Be brief.", "France?", "Paris.", "Italy?")))
    a, b = trace("Italy?", "Rome:0.9", messages=chat), trace("Italy?", "Rome:0.1")
    assert said(a, b)[0].startswith("B did not see the system prompt and 2 earlier messages of A. “Rome”")
    assert said(b, a)[0].startswith("A did not see the system prompt and 2 earlier messages of B.")
    assert compare(b, trace("Spain?", "Rome:0.1")).unseen == []
    assert compare(b, trace("", "Rome:0.1")).unseen == ["B did not see the prompt of A."]
    assert compare(b, trace("aly?", "Rome:0.1")).unseen == ["B did not see the start of the prompt of A."]

    imported = trace("", "Rome:0.9", tokenizer=None)
    imported = replace(imported, info=replace(imported.info, params=None, source="OpenAI chat"))
    assert said(imported, trace("", "Rome:0.0001"))[0].startswith(
        "The file of A does not hold the prompt that it answered, so B did not see it."
    )


@pytest.mark.parametrize(
    ("ratio", "words"),
    [
        (1.014, "1.01"),
        (1.26, "1.3"),
        (50, "50"),
        (12_345, "12,000"),
        (999_000, "1,000,000"),
        (9.99e20, "1.0×10²¹"),
    ],
)
def test_a_ratio_has_two_digits_however_large_it_is(ratio, words):
    assert times(math.log(ratio)) == times(-math.log(ratio)) == f"{words} times"
    assert times(5000) == "3.0×10²¹⁷¹ times"
