import pytest
from msgspec.structs import replace

from inference.compare import activation_diff_question, compare
from inference.errors import InvalidInput, Unsupported
from inference.format.summary import summarize
from tests.support.tracing import trace_of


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
