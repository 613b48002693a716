"""Neurons and circuits, against plain hooks and plain autograd."""

import random
from types import SimpleNamespace

import pytest
import torch

from inference.answers import answer
from inference.errors import InvalidInput, Unsupported
from inference.in_memory import InMemoryModel
from inference.network.interruption import interrupted
from inference.params.edits import Edit
from inference.questions import AttributionQuestion, Sequence
from inference.questions.circuit import CircuitQuestion
from inference.questions.neurons import NeuronQuestion, NeuronSharesQuestion
from inference.requests import SweepProgress
from tests.support.plain_edits import PlainEdit, down_projection, edited_logits, site_values
from tests.support.plain_neurons import PlainPair
from tests.support.reference import Reference, plain_model
from tests.support.sources import added, save_adapter, trained
from tests.support.tiny_models import pool_of, save_tiny_model
from tests.support.tracing import TINY, TINY_EXPERTS, assert_logprobs, assert_near, ids_of, trace_of

# They first differ at position 3, and are longer than a sliding window.
A, B, TOKEN, RIVAL = [5, 40, 7, 99, 40, 7, 200, 13], [5, 40, 7, 61, 40, 7, 17, 13], 21, 8
NATS = 2e-3


def question_of(alias, versus=RIVAL, size=13, edits=()):
    clean, corrupted = Sequence(alias, [*A, TOKEN]), Sequence(alias, B, edits=edits)
    return CircuitQuestion(clean, corrupted, len(A), versus, size)


def places(found):
    return [(one.layer, one.position, one.index) for one in found.neurons]


def assert_circuit(found, plain):
    """Its neurons have the highest plain scores, in order, and every value is that of a plain run."""
    scores, listed = plain.scores(), places(found)
    highest = scores.flatten().topk(len(listed)).values
    assert_near([scores[place] for place in listed], highest, 1e-3 * float(highest[0]))
    assert len(set(listed)) == len(listed)
    assert_near([found.clean, found.corrupted], [plain.clean, plain.corrupted], NATS)
    assert_near([one.value for one in found.neurons], [plain.with_copied([one]) for one in listed], NATS)
    together = [plain.with_copied(listed[: point.size]) for point in found.curve]
    assert_near([point.value for point in found.curve], together, NATS)
    assert abs(together[-1] - plain.corrupted) > 10 * NATS


@pytest.mark.parametrize("alias", [*TINY, "tiny-lfm2", "tiny-bloom", "tiny-cohere"])
def test_a_circuit_equals_plain_gradients_and_hooks(load, pool_for, alias):
    versus = RIVAL if len(alias) % 2 else None
    found = answer(question_of(alias, versus), pool_for(alias))
    assert [point.size for point in found.curve] == [*range(1, 11), 12, 13]
    assert_circuit(found, PlainPair(plain_model(load(alias).spec.files.folder), A, B, TOKEN, versus))


def test_the_random_curve_copies_as_many_of_the_neurons_that_can_differ(load, pool_for):
    alias = "tiny-llama"
    found = answer(question_of(alias, size=1000), pool_for(alias))
    plain = PlainPair(plain_model(load(alias).spec.files.folder), A, B, TOKEN, RIVAL)
    every = [
        (layer, position, index) for layer in range(3) for position in range(3, 8) for index in range(48)
    ]
    drawn = random.Random(0).sample(every, len(every))
    assert sorted(places(found)) == every and found.curve[-1].size == len(every)
    expected = [plain.with_copied(drawn[: point.size]) for point in found.curve]
    assert_near([point.random for point in found.curve], expected, NATS)


def test_the_corrupted_runs_own_edits_hold_in_its_gradients_and_runs(load, pool_for, monkeypatch):
    monkeypatch.setattr("inference.probes.circuit.GRADIENT_TOKENS", 3 * len(A))
    alias, off = "tiny-gpt2-bfloat16", [(layer, index) for layer in (0, 1) for index in range(0, 128, 3)]
    edits = tuple(Edit("zero", "neuron", layer, index=index) for layer, index in off)
    found = answer(question_of(alias, edits=edits), pool_for(alias))
    assert_circuit(found, PlainPair(plain_model(load(alias).spec.files.folder), A, B, TOKEN, RIVAL, off))


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(
    ("family", "settings"),
    [("llama-bfloat16", {}), ("gpt2", {}), ("llama", {"use_dora": True})],
    ids=["lora", "conv1d", "dora"],
)
def test_gradients_go_through_an_adapter(tiny_catalog, tmp_path, family, settings):
    reference = save_adapter(tiny_catalog.get(f"tiny-{family}").path, tmp_path, **settings).double()
    found = answer(question_of("mine"), added(tmp_path))
    assert_circuit(found, PlainPair(reference.get_base_model(), A, B, TOKEN, RIVAL))


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_an_adapter_that_is_switched_off_is_not_in_the_gradients(tiny_catalog):
    from transformers import AutoTokenizer

    folder = tiny_catalog.get("tiny-llama").path
    network = trained(folder)
    with network.disable_adapter():
        model = InMemoryModel.of(network, AutoTokenizer.from_pretrained(folder)).load()
    found = answer(question_of("mine"), SimpleNamespace(get=lambda *_: model))
    assert_circuit(found, PlainPair(plain_model(folder), A, B, TOKEN, RIVAL))


def test_other_work_can_run_inside_a_circuit_and_a_cancelled_one_leaves_the_model_as_it_was(load, pool_for):
    alias = "tiny-gemma2-bfloat16"
    model, pool, other = load(alias), pool_for(alias), NeuronQuestion(Sequence(alias, B), 2, 5)
    alone, expected, calls = answer(question_of(alias, size=2), pool), answer(other, pool), []

    def interrupt():
        with interrupted():
            calls.append(answer(other, pool))

    assert answer(question_of(alias, size=2), pool, checkpoint=interrupt) == alone
    assert calls == [expected] * len(calls)

    def state():
        return [(vars(one).get("forward"), *map(id, one.parameters())) for one in model.network.modules()]

    def cancel_in_the_backward_pass():
        if torch._C._current_graph_task_id() >= 0:
            raise TimeoutError

    before = state()
    with pytest.raises(TimeoutError):
        answer(question_of(alias), pool, checkpoint=cancel_in_the_backward_pass)
    assert state() == before


def test_a_paused_circuit_goes_on_without_taking_its_gradients_again(pool_for, monkeypatch):
    question, pool = question_of("tiny-llama"), pool_for("tiny-llama")
    whole = answer(question, pool)

    def pause(share):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        answer(question, pool, progress=(paused := SweepProgress(on_batch=pause)))
    monkeypatch.delattr("inference.probes.circuit.neuron_gradients")
    assert answer(question, pool, progress=SweepProgress(paused.measured, sums=paused.sums)) == whole


def test_two_runs_that_do_not_differ_have_an_empty_circuit(pool_for):
    same = Sequence("tiny-gpt2", A)
    found = answer(CircuitQuestion(same, same, 5), pool_for("tiny-gpt2"))
    assert (found.clean, found.neurons, found.curve) == (found.corrupted, [], [])


@pytest.mark.parametrize("alias", ["gpt2", "smollm2-135m-instruct"])
def test_ten_neurons_carry_the_number_of_the_keys_on_the_cabinet(load, pool_for, alias):
    model = load(alias)
    a, b = (
        trace_of(model, prompt=f"The {noun} on the cabinet", continuation=verb, use_chat_template=False)
        for noun, verb in (("keys", " are"), ("key", " is"))
    )
    (*ids_a, are), (*ids_b, is_) = ids_of(a), ids_of(b)
    found = answer(CircuitQuestion.about(a, b, step=0, versus_token_id=is_), pool_for(alias))
    plain = PlainPair(plain_model(model.spec.files.folder, torch.float32), ids_a, ids_b, are, is_)
    ten, gap = found.curve[9], plain.clean - plain.corrupted
    assert (len(found.neurons), ten.size, found.curve[-1].size) == (100, 10, 100)
    assert ten.value == pytest.approx(plain.with_copied(places(found)[:10]), abs=NATS)
    assert (ten.value - plain.corrupted) / gap >= 0.8
    assert abs(found.curve[-1].random - plain.corrupted) / gap < 0.05


@pytest.mark.parametrize("alias", TINY)
def test_a_neuron_gives_its_activations_and_the_tokens_that_its_weights_favour(load, pool_for, alias):
    folder, size = load(alias).spec.files.folder, load(alias).spec.encoder.vocabulary.size
    found = answer(NeuronQuestion(Sequence(alias, A), 1, 7), pool_for(alias))
    assert_near(found.activations, site_values(folder, A, "neuron", 1)[:, 7], 1e-4)

    weights = _read_out(Reference(folder, A), 1, torch.tensor(7), divide_at=None)
    weights = (weights - weights.mean())[:size]
    for listed, sign in ((found.promotes, 1), (found.suppresses, -1)):
        assert [one.token_id for one in listed] == (sign * weights).topk(10).indices.tolist()
        assert_near([one.weight for one in listed], weights[[one.token_id for one in listed]], 1e-4)


@pytest.mark.parametrize("alias", TINY)
def test_attribution_splits_the_mlps_shares_into_neurons(load, pool_for, alias):
    folder, pool, sequence = load(alias).spec.files.folder, pool_for(alias), Sequence(alias, A)
    reference, exact = Reference(folder, A), {}
    for layer in range(3):
        activations = site_values(folder, A, "neuron", layer)[6]
        logits = _read_out(reference, layer, torch.arange(len(activations)), divide_at=6)
        shares = activations * (logits[:, TOKEN] - logits[:, RIVAL])
        exact |= {(layer, index): float(share) for index, share in enumerate(shares)}
    mlps = answer(AttributionQuestion(sequence, 6, TOKEN, RIVAL), pool).mlps
    for layer, total in ((None, sum(mlps)), (1, mlps[1])):
        found = answer(NeuronSharesQuestion(sequence, 6, TOKEN, RIVAL, layer), pool)
        among = sorted((key for key in exact if layer in (None, key[0])), key=lambda key: -abs(exact[key]))
        assert_near([one.share for one in found.neurons], [exact[key] for key in among[:20]], 1e-4)
        assert [(one.layer, one.index) for one in found.neurons[:3]] == among[:3]
        assert found.others == pytest.approx(sum(exact[key] for key in among[20:]), abs=1e-4)
        parts = sum(one.share for one in found.neurons) + found.others + found.rest
        assert_near([found.total, parts], [total, total], 1e-4)


@torch.no_grad()
def _read_out(reference, layer, indices, divide_at):
    """The logits that these neurons write when they are 1, with the norms' divisors of a position or none."""
    network, block = reference.network, reference.blocks[layer]
    down = down_projection(block)
    written = (down.weight if network.config.model_type == "gpt2" else down.weight.T)[indices]
    after = getattr(block, "post_feedforward_layernorm", None)
    norms = [(after, "mlp_out", layer)] * (after is not None) + [(reference.norm, "resid_post", -1)]
    for norm, name, place in norms:
        whole = reference.seen[name][place][divide_at or 0]
        if isinstance(norm, torch.nn.LayerNorm):
            written, whole = written - written.mean(-1, keepdim=True), whole - whole.mean()
        eps = getattr(norm, "eps", None) or norm.variance_epsilon
        written = written * (norm.weight + ("Gemma" in type(norm).__name__))
        written = written / (1 if divide_at is None else (whole.square().mean() + eps).sqrt())
    scale = getattr(network.config, "residual_multiplier", 1) / getattr(network.config, "logits_scaling", 1)
    return written @ network.get_output_embeddings().weight.T * scale


def test_an_mlp_that_is_switched_off_has_no_neuron_with_a_share(load, pool_for):
    trace = trace_of(load("tiny-gpt2"), ablate=[{"layer": 1, "mlp": True}])
    found = answer(NeuronSharesQuestion.about(trace, step=0, layer=1), pool_for("tiny-gpt2"))
    assert (found.total, found.neurons, found.others, found.rest) == (0, [], 0, 0)


def test_a_request_can_switch_off_patch_average_and_push_a_neuron(load, tuned):
    model = load("tiny-llama", tuned)
    folder, place = model.spec.files.folder, {"site": "neuron", "layer": 1}
    in_a, in_b = (site_values(folder, ids, "neuron", 1) for ids in (A, B))
    trace = trace_of(
        model,
        edits=[
            place | {"op": "zero", "index": 0},
            place | {"op": "patch", "index": 1, "text": A, "positions": [2, 4]},
            place | {"op": "mean", "index": 2, "texts": [A], "from_position": 3},
            place | {"op": "add", "index": 3, "plus": [A], "minus": [B], "strength": 5},
        ],
    )
    plain = [
        PlainEdit("neuron", 1, index=0),
        PlainEdit("neuron", 1, index=1, positions=[2, 4], value=in_a[[2, 4], 1:2]),
        PlainEdit("neuron", 1, index=2, from_position=3, value=in_a[1:, 2:3].mean(0)),
        PlainEdit("neuron", 1, index=3, op="add", value=5 * (in_a - in_b)[-1, 3:4]),
    ]
    assert_logprobs(trace, edited_logits(folder, ids_of(trace), plain))


@pytest.mark.parametrize("alias", TINY_EXPERTS)
def test_a_mixture_of_experts_says_why_it_has_no_neurons(load, pool_for, alias):
    with pytest.raises(Unsupported, match="mixture of experts"):
        answer(question_of(alias), pool_for(alias))
    with pytest.raises(Unsupported, match="mixture of experts"):
        trace_of(load(alias), edits=[{"op": "zero", "site": "neuron", "layer": 0, "index": 0}])


def test_neurons_are_off_where_the_mlp_returns_more_than_its_down_projection(tmp_path, monkeypatch):
    from transformers.models.llama.modeling_llama import LlamaMLP

    own = LlamaMLP.forward
    monkeypatch.setattr(LlamaMLP, "forward", lambda mlp, x: own(mlp, x).tanh())
    assert set(pool_of(save_tiny_model("llama", tmp_path), tuned=False).get("mine").unavailable) == {
        "neurons"
    }


def test_the_worker_refuses_an_index_past_a_layers_width(load, pool_for):
    alias = "tiny-lfm2"
    width = plain_model(load(alias).spec.files.folder).model.layers[1].feed_forward.w2.in_features
    with pytest.raises(InvalidInput, match=f"between 0 and {width - 1}, as layer 1 has {width} neurons"):
        answer(NeuronQuestion(Sequence(alias, A), 1, width), pool_for(alias))
    with pytest.raises(InvalidInput, match=f"between 0 and {width - 1}"):
        trace_of(load(alias), edits=[{"op": "zero", "site": "neuron", "layer": 1, "index": width}])
