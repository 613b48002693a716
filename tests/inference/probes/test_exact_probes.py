"""Every lens, attention and activation number, against the independent computation."""

import functools
import io
from itertools import product

import numpy as np
import pytest
import torch

from inference.answers import answer
from inference.format.export import to_document
from inference.format.validation import validate_trace
from inference.params import PROBES
from inference.questions import AttentionQuestion, Sequence, SidecarQuestion
from tests.support.reference import entropy
from tests.support.tiny_models import WINDOW
from tests.support.tracing import (
    REAL,
    TINY,
    TINY_EXPERTS,
    Judge,
    assert_near,
    assert_rank,
    ids_of,
    slack_for,
    trace_of,
)

# The chat template would only make the text longer.
ALL_PROBES = {"probes": list(PROBES), "use_chat_template": False}


@pytest.fixture(
    scope="module", params=[*product(REAL + TINY, (True, False)), *product(TINY_EXPERTS, [False])], ids=str
)
def case(request, load, pool_for):
    """On the stock path, attention goes in blocks, as that of a long text does."""
    alias, tuned = request.param
    model = load(alias, tuned)
    with pytest.MonkeyPatch.context() as patch:
        if not tuned:
            patch.setattr("inference.network.attention.QUERY_BLOCK", 4)
        trace = trace_of(model, **ALL_PROBES)
        yield (
            model,
            trace,
            Judge(model, ids_of(trace)),
            functools.partial(answer, pool=pool_for(alias, tuned)),
        )


def column(rows, place):
    return [row[place] for row in rows]


def check_lens(model, trace, judge):
    lens, selected = trace.lens, ids_of(trace)[1:]

    @functools.cache
    def logprobs(reference):
        """[tokens, layers, vocabulary]"""
        by_layer = [reference.lens_logprobs(layer, final_norm=lens.final_norm)[:-1] for layer in lens.layers]
        return torch.stack(by_layer, dim=1)

    exact, tolerance = judge.expect(lambda r: logprobs(r).exp(), 1e-4)
    assert_near(lens.top_probs, exact.gather(2, torch.tensor(lens.top_ids)), tolerance)
    assert_near(lens.top_probs, exact.topk(8).values, tolerance)
    assert_near(lens.selected_prob, exact[range(len(selected)), :, selected], tolerance)
    judge.check(lens.entropy, lambda r: entropy(logprobs(r).exp()), 1e-3)
    for ranks, by_layer, token_id in zip(lens.selected_rank, logprobs(judge.exact), selected, strict=True):
        for rank, row in zip(ranks, by_layer, strict=True):
            assert_rank(rank, row, token_id, slack_for(model))


def check_activations(trace, judge):
    stored = trace.activations
    assert stored.submodules == ["resid_pre", "resid_post", "mlp_out", "o_proj"]

    def vectors(reference):
        """[tokens, layers, submodules, hidden]"""
        by_name = [torch.stack(reference.seen[name], dim=1)[:-1, stored.layers] for name in stored.submodules]
        return torch.stack(by_name, dim=2)

    indices = torch.tensor(stored.top_indices)
    judge.check(stored.l2_norm, lambda r: vectors(r).norm(dim=-1), relative=1e-4)
    judge.check(stored.mean_abs, lambda r: vectors(r).abs().mean(-1), relative=1e-4)
    judge.check(stored.top_values, lambda r: vectors(r).gather(-1, indices), 2e-4, relative=1e-4)
    judge.check(np.abs(stored.top_values), lambda r: vectors(r).abs().topk(8).values, 2e-4, relative=1e-4)
    # A value within rounding of the threshold may fall on either side of it.
    one_neuron = 1.01 / stored.hidden_dim
    judge.check(stored.sparsity, lambda r: (vectors(r).abs() < 1e-6).double().mean(-1), one_neuron)


def test_lens_agrees_and_its_last_layer_is_the_output(case):
    model, trace, judge, _ = case
    check_lens(model, trace, judge)
    judge.check(column(trace.lens.top_probs, -1), lambda r: r.logits[:-1].softmax(-1).topk(8).values)


def test_activations_agree(case):
    _, trace, judge, _ = case
    check_activations(trace, judge)


def test_attention_summaries_agree(case):
    _, trace, judge, _ = case
    stored, positions = trace.attention, range(len(trace.tokens) - 1)
    summaries = functools.cache(
        lambda r: [[r.attention_at(layer, p) for layer in stored.layers] for p in positions]
    )
    tolerances = {"entropy": 1e-3, "self_weight": 1e-4, "bos_weight": 1e-4, "qk_alignment_angle": 1e-2}
    for name in (*tolerances, "q_norm", "k_norm", "v_norm"):

        def exact(reference, name=name):
            return [[summary[name] for summary in row] for row in summaries(reference)]

        judge.check(getattr(stored, name), exact, tolerances.get(name, 1e-3))
    means, tolerance = judge.expect(lambda r: torch.stack(r.seen["weights"]).mean(1), 1e-4)
    for p in positions:
        for layer, keys, weights in zip(
            stored.layers, stored.top_positions[p], stored.top_weights[p], strict=True
        ):
            assert len(set(keys)) == min(8, p + 1)
            assert max(keys) <= p
            assert_near(weights, means[layer, p, keys], tolerance)
            assert_near(weights, means[layer, p].topk(len(keys)).values, tolerance)


def test_head_scores_agree(case):
    _, trace, judge, _ = case
    scores = functools.cache(lambda r: [r.head_scores(layer) for layer in trace.attention.layers])
    for name, tolerance in {"previous_token": 1e-4, "sink": 1e-4, "induction": 1e-4, "entropy": 1e-3}.items():
        found = getattr(trace.attention.head_scores, name)
        judge.check(found, lambda r, name=name: torch.stack([layer[name] for layer in scores(r)]), tolerance)


def test_a_heads_matrix_and_a_steps_sidecar_agree(case):
    _, trace, judge, ask = case
    sequence, p = Sequence.of(trace), len(trace.prompt_tokens)
    judge.check(ask(AttentionQuestion(sequence, layer=2, head=3)).matrix, lambda r: r.seen["weights"][2][3])
    sidecar = np.load(io.BytesIO(ask(SidecarQuestion(sequence, step=1, position=p, layers=[0, 2]))))
    assert (sidecar["schema_version"], sidecar["step"], list(sidecar["captured_layers"])) == (
        "2.0.0",
        1,
        [0, 2],
    )
    heads, _, head_dim = judge.exact.seen["q"][0].shape
    sizes = [sidecar[name] for name in ("num_attention_heads", "num_key_value_heads", "head_dim")]
    assert sizes == [heads, len(judge.exact.seen["k"][0]), head_dim]
    judge.check(sidecar["layer_2_attention_weights"], lambda r: r.seen["weights"][2][:, p, : p + 1])
    for name in "qkv":
        judge.check(
            sidecar[f"layer_2_{name}_last"], lambda r, name=name: r.seen[name][2][:, p], relative=1e-4
        )


def test_probes_change_no_token_and_the_export_is_valid(case):
    model, trace, *_ = case
    assert trace_of(model, use_chat_template=False).steps == trace.steps
    document = to_document(trace)
    validate_trace(document)
    assert {"logit_lens", "attention", "activations"} <= document["steps"][0].keys()


@pytest.mark.parametrize("alias", ["gpt2", "tiny-gemma2"])
def test_chosen_layers_without_the_final_norm_agree(load, alias):
    model = load(alias)
    trace = trace_of(model, **ALL_PROBES, layers=[2, 0], lens_final_norm=False)
    assert trace.lens.layers == trace.attention.layers == trace.activations.layers == [0, 2]
    assert trace.lens.final_norm is False
    check_lens(model, trace, Judge(model, ids_of(trace)))


@pytest.mark.parametrize(
    "alias", ["gpt2", "tiny-llama", "tiny-gpt_neox", "tiny-gemma2", "tiny-granite", *TINY_EXPERTS]
)
def test_an_ablation_acts_in_decoding_and_in_the_replay(load, alias, tuned):
    model = load(alias, tuned)
    intact = trace_of(model, **ALL_PROBES)
    late = len(intact.prompt_tokens) + 1
    ablate = [{"layer": 0, "head": 1}, {"layer": 1, "mlp": True, "from_position": 3}]
    ablate += [{"layer": 2, "head": 3, "from_position": late}]
    trace = trace_of(model, **ALL_PROBES, ablate=ablate)
    ids, judge = ids_of(trace), Judge(model, ids_of(trace), ablate)
    logprobs = [token.logprob for token in trace.tokens[1:]]
    judge.check(logprobs, lambda r: r.logits.log_softmax(-1)[range(len(logprobs)), ids[1:]], 1e-3)
    assert trace.prompt_tokens != intact.prompt_tokens
    assert trace.activations.sparsity[3][1][2] == 1
    check_lens(model, trace, judge)
    check_activations(trace, judge)
    afterwards = trace_of(model, **ALL_PROBES)
    assert (afterwards.steps, afterwards.activations) == (intact.steps, intact.activations)


def test_a_sliding_window_gives_no_weight_to_keys_outside_it(load, pool_for):
    trace = trace_of(load("tiny-mistral"))
    last_row = answer(AttentionQuestion(Sequence.of(trace), 0, 0), pool_for("tiny-mistral")).matrix[-1]
    assert [weight > 0 for weight in last_row] == [False] * (len(last_row) - WINDOW) + [True] * WINDOW


def test_induction_is_unknown_for_a_text_with_no_repeats(load):
    trace = trace_of(load("gpt2"), prompt="One", continuation=" small step", probes=["attention"])
    assert trace.attention.head_scores.induction is None
    assert (trace.lens, trace.activations) == (None, None)


def test_an_unlisted_family_with_a_logit_scale_gets_a_true_lens(load):
    model = load("tiny-cohere")
    trace = trace_of(model, **ALL_PROBES)
    assert model.decoder_name == "stock"
    check_lens(model, trace, Judge(model, ids_of(trace)))


def test_a_model_without_attention_says_so_and_keeps_its_lens(load):
    trace = trace_of(load("tiny-mamba"), **ALL_PROBES)
    assert "does not have attention" in trace.info.unavailable["attention"]
    assert (trace.attention, trace.activations) == (None, None)
    assert_near(trace.lens.top_probs[-1][-1], trace.candidates[-1].model.probs[:8], 1e-4)


def test_a_lens_that_would_be_wrong_is_switched_off(load):
    """This OPT projects its stream before the output layer, which the lens knows nothing of."""
    trace = trace_of(load("tiny-opt"), **ALL_PROBES)
    assert trace.lens is None
    assert "does not reproduce the model's output" in trace.info.unavailable["logit_lens"]
