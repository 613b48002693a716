"""A comparison's headline, on made-up traces whose numbers are worked by hand."""

import math

import pytest
from msgspec.structs import replace

from inference.compare import compare
from inference.compare.alignment import Alignment
from inference.compare.findings import findings_of
from inference.compare.prompts import align_prompts
from inference.format.trace import Deletion, Info, ModelRef, Token, Trace
from inference.params import Ablation, Params
from inference.params.conversation import Message
from inference.params.edits import Edit
from traces.compare.findings import Wording, named_position, times
from traces.compare.names import names_of
from traces.compare.words import changed_words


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


def wording(a, b, studied=None, count=1, branch=None):
    alignment = Alignment(a, b)
    found = findings_of(alignment, align_prompts(alignment), studied, count)
    return Wording(alignment, found, names_of(alignment, found, changed_words(alignment), branch))


def said(a, b, **asked):
    found = wording(a, b, **asked).headline(compare(a, b).unseen)
    return f"{found.context} {found.finding}".strip(), found.rest


STORY = trace("Ann| lives:0.1| in:0.5| Rome:0.01", " She:0.25| loves:0.2| old:0.1| Rome:0.9| now:0.5")


def test_a_branch_says_which_token_each_side_took_and_how_likely_each_was():
    a, b = trace("The| cat:0.1", " sat:0.5| down:0.4"), trace("The| cat:0.1", " sat:0.5| up:0.01")
    assert said(a, b, branch="b") == (
        "The texts part at step 1: “down” (40.0%) in the original, and “up” (1.0%) in the branch. "
        "The first was 40 times as likely.",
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
        "“Rome” at step 3 falls from 90.0% in the original to 1.8% without “Rome”, "
        "so it is 50 times as likely in the original."
    )
    assert rest.startswith("“She” changed most")
    # 10% × 90% against 10% × 1.8%.
    assert (
        "Rome” at step 2 falls from 9.0% in the original to 0.18% without"
        in said(STORY, b, studied=6, count=2)[0]
    )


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
        f"“Rome” at step 3 falls from 90.0% in the original to 30.0% without “{word}”, "
        "so it is 3 times as likely in the original."
    )
    assert said(b, STORY)[0].startswith(
        f"“Rome” changed most: at step 0 it rises from 30.0% without “{word}”"
    )
    assert said(STORY, b)[1].startswith("From step 3 on, the text is 3 times as likely in the original")
    assert compare(b, b).first_step_a == 0


def test_a_token_of_the_prompt_is_followed_across_the_deletion():
    steps = " She:0.25| loves:0.2| old:0.1| Rome:0.9| now:0.5"
    b = trace("Ann| in:0.5| Rome:0.04", steps, by_id=True, deletion=Deletion(1, 2))
    assert "“Rome” at prompt token 3 rises from 1.0% in the original to 4.0%" in said(STORY, b, studied=3)[0]


def test_a_patched_run_and_a_shorter_rerun_are_set_against_the_right_steps():
    prompt = "Ann| lives:0.1| in:0.5| Rome:0.01"
    patched = trace(f"{prompt}| She:0.25| loves:0.2", " old:0.2", by_id=True)
    assert [(step.step_a, step.step_b) for step in compare(STORY, patched).steps] == [(2, 0)]
    assert compare(STORY, trace(prompt, " She:0.25", by_id=True)).first_step_a == 0


def test_across_tokenizers_the_prompt_is_compared_and_is_not_called_part_of_the_whole():
    a = trace("In| 1937:0.01| it:0.5", " fell:0.1")
    b = trace("In| 19:0.2|37:0.2| it:0.5", " f:0.5|ell:0.1", model="other", tokenizer="other")
    assert said(a, b)[1] == (
        "After the prompt, the text is 2 times as likely under m. "
        "The prompt itself is 4 times as likely under other."
    )
    assert "“1937” at prompt token 1 rises from 1.0% under m to 4.0%" in said(a, b, studied=1)[0]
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


def test_a_piece_of_a_word_is_named_within_it_and_the_page_opens_there():
    a = trace("I| flew:0.1| to:0.5| F:0.1", "r:0.5|ank:0.9|furt:0.9|.:0.5")
    b = trace("I| flew:0.1| to:0.5| F:0.1", "r:0.5|ank:0.3|furt:0.9|.:0.4", model="other")
    assert said(a, b)[0].startswith("The “ank” of “Frankfurt” changed most: at step 1 it falls from 90.0%")
    assert said(a, b, studied=3)[0].startswith("The “F” of “Frankfurt” at prompt token 3 is equally likely")
    found = wording(a, b)
    assert [change.word for change in found.largest()] == [("Fr", "ank", "furt"), ("", ".", "")]
    assert named_position(found.alignment, found.found) == 5
    # Chinese has no spaces, so a token is not taken for part of a word as long as its sentence.
    chinese = [trace("我", f"爱:0.5|你:{p}|们:0.5", model=str(p)) for p in (0.5, 0.1)]
    assert said(*chinese)[0].startswith("“你” changed most")


def test_two_tokens_that_differ_only_in_a_space_are_told_apart():
    assert (
        "“␣dog” (50.0%) in A, and “dog” (10.0%) in B"
        in said(trace("A.", " dog:0.5"), trace("A.", "dog:0.1"))[0]
    )


def changed(**info):
    return replace(STORY, info=replace(STORY.info, **info))


@pytest.mark.parametrize(
    ("other", "labels"),
    [
        (STORY, ["A", "B"]),
        (changed(ablate=(Ablation(9, 6),)), ["original", "head 9.6 off"]),
        (changed(ablate=(Ablation(9, 6), Ablation(9, 9))), ["original", "2 heads off"]),
        (changed(edits=(Edit("add", "resid_pre", 6),)), ["original", "steered"]),
        (changed(edits=(Edit("zero", "neuron", 6, index=0),)), ["original", "neuron 6.0 off"]),
        (changed(model=ModelRef("other"), ablate=(Ablation(4, mlp=True),)), ["m", "other, MLP 4 off"]),
        (changed(params=Params(STORY.info.prompt, temperature=0)), ["temperature 0.8", "temperature 0"]),
        (trace("Ann| lives| in| Os|lo", " She:0.1"), ["with “Rome”", "with “Oslo”"]),
        (trace("Ann| still| lives| in| Rome", " She:0.1"), ["without “still”", "with “still”"]),
        (trace("Something| else", " She:0.1"), ["prompt A", "prompt B"]),
    ],
)
def test_each_side_is_named_for_all_that_sets_it_apart(other, labels):
    assert [name.label for name in wording(STORY, other).names] == labels
    if "A" not in labels[0]:
        assert [name.label for name in wording(other, STORY).names] == labels[::-1]


def test_changed_words_are_marked_whole_in_both_prompts():
    b = trace("Bob| lives| in| Os|lo", " She:0.1", model="other", tokenizer="other")
    in_a, in_b = changed_words(Alignment(STORY, b))
    assert [(mark.start, mark.end) for mark in in_a] == [(0, 1), (3, 4)]
    assert [(mark.start, mark.end) for mark in in_b] == [(0, 1), (3, 5)]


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
