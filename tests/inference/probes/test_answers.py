"""Attribution, trajectories, predictions and the activation diff."""

import msgspec
import numpy as np
import pytest
import torch

from inference.answers import answer
from inference.errors import InvalidInput, ModelUnavailable, Unsupported
from inference.format.validation import validate
from inference.params import Ablation
from inference.questions import (
    AttentionQuestion,
    AttributionQuestion,
    PredictionsQuestion,
    Sequence,
    TrajectoriesQuestion,
)
from inference.questions.activation_diff import activation_diff_question
from inference.requests import Limits
from tests.support.tracing import REAL, TINY, TINY_EXPERTS, Judge, assert_near, ids_of, trace_of

MARY, JOHN = 5335, 1757


def parts_sum(shares):
    return shares.embedding + np.sum(shares.heads) + np.sum(shares.mlps) + shares.rest


def frozen(norm, written, whole):
    """What a norm makes of one summand of its input, with its divisor held at that of the `whole`."""
    if isinstance(norm, torch.nn.LayerNorm):
        return (written - written.mean()) / (whole.var(unbiased=False) + norm.eps).sqrt() * norm.weight
    gain = norm.weight + 1 if type(norm).__name__.startswith(("Gemma", "Qwen3Next")) else norm.weight
    eps = getattr(norm, "eps", None) or norm.variance_epsilon
    return written / (whole.square().mean() + eps).sqrt() * gain


@torch.no_grad()
def share_of(reference, written, position, token_id, versus, part):
    """The share of what layer 1's `part` wrote, through any norm after that part, and the final one."""
    if after := reference.norm_after(1, part):
        written = frozen(after, written, reference.seen[part][1][position])
    normed = frozen(reference.norm, written, reference.seen["resid_post"][-1][position])
    config = reference.network.config
    logits = (
        reference.network.get_output_embeddings().weight.double()
        @ normed
        / getattr(config, "logits_scaling", 1)
    )
    difference = logits[token_id] - (logits.mean() if versus is None else logits[versus])
    return float(difference) * getattr(config, "residual_multiplier", 1)


@pytest.mark.parametrize("versus", [None, 11])
@pytest.mark.parametrize("alias", REAL + TINY + TINY_EXPERTS)
def test_attribution_agrees_and_sums_to_its_total(load, pool_for, alias, versus):
    trace = trace_of(load(alias), use_chat_template=False, max_new_tokens=2)
    ids, p = ids_of(trace), len(trace.prompt_tokens) - 1
    shares = answer(AttributionQuestion(Sequence.of(trace), p, ids[p + 1], versus), pool_for(alias))
    judge = Judge(load(alias), ids)

    def totals(reference):
        logits = reference.uncapped_logits
        return logits[:, ids[p + 1]] - (logits.mean(-1) if versus is None else logits[:, versus])

    def head_share(reference):
        heads = torch.zeros_like(reference.seen["heads"][1][p])
        heads[2] = reference.seen["heads"][1][p, 2]
        with torch.no_grad():
            project = reference.projections[1]
            inputs = torch.stack([heads.flatten(), 0 * heads.flatten()]).to(reference.network.dtype)
            with_head, without = project(inputs).double()
        return share_of(reference, with_head - without, p, ids[p + 1], versus, "o_proj")

    exact_totals, tolerance = judge.expect(totals, 1e-3)
    assert_near(shares.total, exact_totals[p], tolerance)
    assert parts_sum(shares) == pytest.approx(shares.total, abs=1e-3)
    judge.check(shares.heads[1][2], head_share, 1e-3)
    judge.check(
        shares.mlps[1], lambda r: share_of(r, r.seen["mlp_out"][1][p], p, ids[p + 1], versus, "mlp_out"), 1e-3
    )


def test_attribution_says_why_not_where_the_stream_does_not_split(load, pool_for):
    """Gemma 4 adds an embedding of its own in each layer."""
    alias = "tiny-gemma4_text"
    assert set(load(alias).unavailable) == {"attribution"}
    with pytest.raises(Unsupported, match="not a plain sum"):
        answer(AttributionQuestion(Sequence(alias, [3, 4, 5]), 1, 5), pool_for(alias))


def test_the_published_name_mover_heads_come_out(load, pool, tuned, pool_for):
    prompt = "When John and Mary went to the shops, John gave the bag to"
    trace = trace_of(load("gpt2", tuned), prompt=prompt, add_bos=True, continuation=" Mary")
    question = AttributionQuestion(Sequence.of(trace), len(trace.prompt_tokens) - 1, MARY, JOHN)
    shares = answer(question, pool_for("gpt2", tuned))
    found = [shares.total, shares.heads[9][9], shares.heads[9][6], shares.heads[10][7]]
    assert found == pytest.approx([3.337, 1.984, 1.626, -1.399], abs=1e-3)


@pytest.mark.parametrize(
    ("positions", "normalize"), [([1, 4], False), ([0, 2, 3], True), (list(range(14)), False)]
)
def test_trajectories_are_one_pca_over_all_the_points(load, pool_for, positions, normalize):
    alias = "tiny-llama"
    trace = trace_of(load(alias))
    paths = answer(TrajectoriesQuestion(Sequence.of(trace), positions, normalize), pool_for(alias))
    residuals = Judge(load(alias), ids_of(trace)).exact.seen["resid_post"]
    points = np.array([layer[position].numpy() for position in positions for layer in residuals])
    if normalize:
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(np.cov(points.T))
    axes = axes[:, [-1, -2]]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    found = [[point.x, point.y] for position in positions for point in paths.trajectories[str(position)]]
    assert_near(found, (points - points.mean(axis=0)) @ axes, 1e-3)
    assert_near(paths.pca_explained_variance, variances[[-1, -2]] / variances.sum(), 1e-4)


def test_predictions_are_the_lens_at_the_last_position_too(load, pool):
    ids = [50256, 464, 3797, 3332]
    found = answer(PredictionsQuestion(Sequence("gpt2", ids), 3), pool).predictions_by_layer
    exact = Judge(load("gpt2"), ids).exact
    for layer in found:
        expected = exact.lens_probs(layer.layer)[3].topk(5).values
        assert_near([top.probability for top in layer.top_tokens], expected, 1e-4)
    assert [layer.layer for layer in found] == list(range(12))


def test_activation_diff_agrees_with_hooks(load, pool):
    model, ablate = load("gpt2"), [{"layer": 1, "head": 0}, {"layer": 4, "mlp": True}]
    a = trace_of(model, continuation=" was asleep")
    b = trace_of(model, prompt="A dog", continuation=" was asleep", ablate=ablate)
    diff = answer(activation_diff_question(a, b), pool)
    validate(msgspec.to_builtins(diff), "activation-diff-1.0.0")
    seen_a, seen_b = Judge(model, ids_of(a)).exact.seen, Judge(model, ids_of(b), ablate).exact.seen
    assert [len(step.delta) for step in diff.steps] == [48, 48]
    for step in diff.steps:
        for delta in step.delta:
            x = seen_a[delta.submodule][delta.layer][len(a.prompt_tokens) + step.step - 1]
            y = seen_b[delta.submodule][delta.layer][len(b.prompt_tokens) + step.step - 1]
            assert_near(delta.l2, (x - y).norm(), 1e-4, 1e-4)
            assert_near(delta.cosine, torch.cosine_similarity(x, y, dim=0), 1e-4)
            changes = [neuron.delta for neuron in delta.top_changed_neurons]
            assert_near(changes, (x - y)[[neuron.index for neuron in delta.top_changed_neurons]], 1e-3)
            assert_near(np.abs(changes), (x - y).abs().topk(8).values, 1e-3)


def test_a_trace_against_itself_has_no_difference_even_where_it_is_ablated(load, pool):
    trace = trace_of(load("gpt2"), ablate=[{"layer": 3, "mlp": True}])
    diff = answer(activation_diff_question(trace, trace), pool)
    assert {(delta.l2, delta.cosine) for step in diff.steps for delta in step.delta} == {(0, 1)}


def test_another_revision_is_never_used_in_place_of_the_traces_own(pool):
    with pytest.raises(ModelUnavailable, match="revision 0123456789ab"):
        answer(AttentionQuestion(Sequence("gpt2", [1, 2], "0123456789abcdef"), 0, 0), pool)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda s: AttentionQuestion(s, 12, 0), "layer must be between 0 and 11; found 12"),
        (lambda s: AttentionQuestion(s, 0, -1), "head must be between 0 and 11; found -1"),
        (lambda s: AttentionQuestion(s, 0, 0), "take 9 numbers, and the limit is 8. With start and end"),
        (lambda s: TrajectoriesQuestion(s, [3]), "positions must be between 0 and 2; found 3"),
        (lambda s: TrajectoriesQuestion(s, [1, 1]), "must not repeat"),
        (lambda s: AttributionQuestion(s, 0, 1, 50257), "versus_token_id must be between 0 and 50256"),
    ],
)
def test_a_bad_question_is_refused_with_the_valid_range(load, question, message):
    with pytest.raises(InvalidInput, match=message):
        question(Sequence("gpt2", [1, 2, 3])).check(load("gpt2").spec.shape, Limits(max_numbers=8))


@pytest.mark.parametrize(
    ("sequence", "message"),
    [
        (Sequence("tiny-gpt2", [1, 336]), "token_id must be between 0 and 335"),
        (Sequence("tiny-gpt2", [1] * 129), "has 129 tokens; a replay takes from 1 to 128"),
        (Sequence("tiny-gpt2", [1], ablate=(Ablation(3, mlp=True),)), "layer must be between 0 and 2"),
    ],
)
def test_a_sequence_that_does_not_fit_its_model_is_refused(pool_for, sequence, message):
    with pytest.raises(InvalidInput, match=message):
        answer(AttentionQuestion(sequence, 0, 0), pool_for("tiny-gpt2"))
