import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple, replace

from inference.compare import compare
from inference.errors import InvalidInput, Unsupported
from inference.format.summary import summarize
from inference.format.trace import Info, ModelRef, Token, Trace
from inference.questions.activation_diff import activation_diff_question
from tests.support.reference import Reference
from tests.support.tracing import ids_of, trace_of


@pytest.fixture
def scored(load):
    return lambda text, alias="gpt2", **fields: trace_of(load(alias), continuation=text, **fields)


def test_a_trace_against_itself_has_no_difference(scored):
    trace = scored(" was asleep", probes=["logit_lens"])
    found = compare(trace, trace)
    assert (found.mode, found.first_divergence, found.activations_unavailable) == ("token_id", None, None)
    for step in found.steps:
        assert (step.logprob_difference, step.rank_difference, step.entropy_difference) == (0, 0, 0)
        assert step.lens_difference == [0] * 12


def test_one_tokenizer_aligns_by_step_and_marks_the_first_divergence(scored):
    a, b = scored(" was on the floor"), scored(" was in the", prompt="A dog")
    found = compare(a, b)
    assert [step.same_token for step in found.steps] == [True, False, True]
    assert (found.first_divergence, found.unaligned_a, found.unaligned_b) == (1, [3], [])
    assert found.steps[0].logprob_difference == b.steps[0].logprob - a.steps[0].logprob
    mismatches = activation_diff_question(a, b).outline.alignment.mismatches
    assert [(m.step_a, m.step_b, m.reason) for m in mismatches] == [
        (1, 1, "token_id_divergence"),
        (3, None, "trailing_steps_in_a"),
    ]


def test_two_tokenizers_align_on_where_each_token_starts(scored):
    a, b = scored(" was 42 years old"), scored(" was 42 years young", "smollm2-135m-instruct")
    found = compare(a, b)
    pairs = [(step.a.token, step.b.token) for step in found.steps]
    assert pairs == [(" was", " was"), (" 42", " "), (" years", " years"), (" old", " young")]
    assert (found.mode, found.unaligned_b) == ("position", [2, 3])
    assert (found.first_divergence, found.first_divergence_b) == (3, 5)
    with pytest.raises(Unsupported, match="undefined between models of different width"):
        activation_diff_question(a, b)
    assert "768 and 576" in found.activations_unavailable


def test_traces_with_nothing_to_align_are_refused(scored):
    trace = scored("cat")
    for other in (scored("dog", "pythia-70m"), replace(trace, steps=[])):
        with pytest.raises(InvalidInput, match="nothing to align"):
            compare(trace, other)


def test_a_summary_leaves_out_unknown_steps(scored):
    first, second, third = scored(" a b c").steps
    found = summarize(
        [replace(first, logprob=-1.0), replace(second, logprob=None), replace(third, logprob=-3.0)]
    )
    assert (found.total_logprob, found.scored_steps) == (-4, 2)
    assert found.perplexity == pytest.approx(7.389056)


def test_a_text_with_no_prompt_lines_up_with_itself_under_a_model_with_no_start_token(scored):
    a = scored("Hello big world", prompt=None)
    found = compare(a, scored("Hello big world", "pythia-70m", prompt=None, add_bos=False))
    assert [(step.a.token, step.b.token) for step in found.steps] == [(" big", " big"), (" world", " world")]
    assert (found.first_divergence, found.unaligned_a) == (None, [0])


def total_logprob(model, trace, steps):
    """By plain `transformers`."""
    ids, start = ids_of(trace), len(trace.prompt_tokens)
    logprobs = Reference(model.spec.files.folder, ids).logits.log_softmax(-1)
    return sum(float(logprobs[start + step - 1, ids[start + step]]) for step in steps)


def test_a_word_is_set_against_all_of_its_fragments(load, scored):
    text = "The bridge was finished in 1937 by"
    a, b = scored(text, prompt=None), scored(text, "smollm2-135m-instruct", prompt=None)
    found = compare(a, b)
    assert [(span.text, span.steps_a, span.steps_b) for span in found.spans[5:]] == [
        (" 1937", [5], [5, 6, 7, 8, 9]),
        (" by", [6], [10]),
    ]
    exact = total_logprob(load("smollm2-135m-instruct"), b, range(5, 10)) - total_logprob(
        load("gpt2"), a, [5]
    )
    assert found.spans[5].logprob_difference == pytest.approx(exact, abs=1e-3)
    assert exact == pytest.approx(-0.15, abs=0.01)
    year, word = found.steps[5:]
    assert (year.logprob_difference, year.rank_difference, year.entropy_difference) == (None, None, None)
    assert word.logprob_difference == found.spans[6].logprob_difference


def spelled(*pieces, logprob=-1.0):
    """A trace of an unknown tokenizer. A piece is a text, or a text with the token's other fields."""
    pieces = [(piece, {}) if isinstance(piece, str) else piece for piece in pieces]
    steps = [Token(None, text, text, **{"logprob": logprob} | fields) for text, fields in pieces]
    return Trace(Info(ModelRef(), text="".join(step.text for step in steps if not step.special)), [], steps)


END = ("</s>", {"special": True})


@pytest.mark.parametrize(
    ("a", "b", "spans"),
    [
        (["ab", "c", "d"], ["a", "bc", "d"], [("abc", [0, 1], [0, 1], -2), ("d", [2], [2], -1)]),
        (["a", END], ["a"], [("a", [0], [0], -1)]),
        ([END, "a", END], ["a", END], [("a", [1], [0], -1), ("</s>", [2], [1], -1)]),
        (["a", " x", " b"], ["a", " y", " b"], [("a", [0], [0], -1), (" b", [2], [2], -1)]),
        (["a", "bc"], ["a", "b"], [("a", [0], [0], -1)]),
        (["a", ("b", {"logprob": None})], ["ab"], [("ab", [0, 1], [0], None)]),
        (
            [(" ", {"bytes": "20f09f98"}), ("😊", {"bytes": "8a"})],
            [" ", "😊"],
            [(" 😊", [0, 1], [0, 1], -2)],
        ),
    ],
    ids=["overlap", "end token", "special tokens", "other text", "cut short", "unknown", "half a character"],
)
def test_spans_worked_by_hand(a, b, spans):
    assert list(map(astuple, compare(spelled(*a), spelled(*b, logprob=-2.0)).spans)) == spans


@given(cuts=st.tuples(*[st.sets(st.integers(1, 11))] * 2))
def test_spans_end_wherever_both_have_a_boundary_and_add_up_to_the_totals(cuts):
    def cut(places):
        return ["hello, world"[i:j] for i, j in itertools.pairwise([0, *sorted(places), 12])]

    found = compare(spelled(*cut(cuts[0])), spelled(*cut(cuts[1]), logprob=-2.0))
    assert [span.text for span in found.spans] == cut(cuts[0] & cuts[1])
    total = found.summary_b.total_logprob - found.summary_a.total_logprob
    assert sum(span.logprob_difference for span in found.spans) == total
