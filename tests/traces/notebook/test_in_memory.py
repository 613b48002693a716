"""`trace(model=...)` with a model that its owner goes on using."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from inference.errors import InvalidInput, ModelUnavailable
from inference.params import Ablation
from inference.params.edits import Edit
from tests.support.reference import plain_logits, plain_model
from tests.support.tiny_models import save_tiny_model
from traces.notebook import trace

PROMPT = "the cat sat on the"


@pytest.fixture(scope="module")
def tokenizer(tiny_folder):
    return AutoTokenizer.from_pretrained(tiny_folder)


@pytest.fixture
def model(tiny_folder):
    return AutoModelForCausalLM.from_pretrained(tiny_folder, attention_dropout=0.5)


def state_of(model):
    return {
        "weights": {name: weight.float().tolist() for name, weight in model.state_dict().items()},
        "tensors": [(p.data_ptr(), p.dtype, p.requires_grad, p._version) for p in model.parameters()],
        "modules": [
            (m.training, sorted(vars(m)), dict(m._forward_hooks), dict(m._forward_pre_hooks))
            for m in model.modules()
        ],
        "config": (model.config.to_dict(), model.config._attn_implementation),
        "random": torch.get_rng_state().tolist(),
    }


def assert_logprobs_are_those_of(network, made):
    ids = [token.token_id for token in made.tokens]
    expected = plain_logits(network, ids).log_softmax(-1)[range(len(ids) - 1), ids[1:]]
    assert [token.logprob for token in made.tokens[1:]] == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_is_left_exactly_as_it_was(model, tokenizer, dtype):
    model.to(dtype).train()
    model.model.layers[1].eval().requires_grad_(False)
    model.model.layers[0].mlp.register_forward_hook(lambda module, inputs, output: None)
    before = state_of(model)

    made = trace(PROMPT, model, tokenizer=tokenizer, max_new_tokens=3, ablate=[Ablation(0, 1)])
    made.influence(step=0)
    made.attention_matrix(layer=1, head=0)

    assert before["config"][1] == "sdpa" and made.info.unavailable == {}
    assert state_of(model) == before
    model(torch.tensor([[1, 2, 3]])).logits.sum().backward()


def test_its_weights_are_never_written_even_for_a_moment(model, tokenizer):
    weight, seen = model.model.layers[0].mlp.down_proj.weight, set()
    model.model.layers[0].register_forward_hook(lambda *_: seen.add(weight.sum().item()))

    trace(PROMPT, model, tokenizer=tokenizer, max_new_tokens=1)

    assert seen == {weight.sum().item()}


def test_the_numbers_are_those_of_the_weights_and_hooks_in_memory(model, tokenizer, tiny_folder):
    expected = plain_model(tiny_folder)
    for network in (model, expected):
        network.model.layers[2].mlp.up_proj.weight.data.mul_(-2)
        network.model.layers[0].mlp.register_forward_hook(lambda module, inputs, output: output + 0.5)

    made = trace(PROMPT, model.train(), tokenizer=tokenizer, max_new_tokens=4, seed=1)

    assert_logprobs_are_those_of(expected, made)
    assert made.info.model.alias == "tiny-llama-in-memory"


@pytest.mark.parametrize("family", ["gpt2", "gemma3_text", "qwen3_moe", "lfm2"])
def test_a_model_in_memory_gives_what_its_folder_gives(family, tmp_path):
    folder = save_tiny_model(family, tmp_path / family)
    network, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)

    made, named = (
        trace(PROMPT, *how[:1], **how[1], max_new_tokens=3, seed=2)
        for how in ((network, {"tokenizer": tokenizer}), (folder, {}))
    )

    assert_logprobs_are_those_of(plain_model(folder), made)
    assert (made.text, made.info.unavailable) == (named.text, named.info.unavailable)
    assert np.allclose(made.attribution(step=1).heads, named.attribution(step=1).heads, atol=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.model.embed_tokens.weight.data[300, 7].add_(1e-3),
        lambda model: model.model.norm.register_forward_hook(lambda module, inputs, output: output * 1.1),
    ],
    ids=["one weight", "a hook"],
)
def test_a_question_is_refused_once_the_model_has_changed(model, tokenizer, change):
    made = trace(PROMPT, model, tokenizer=tokenizer, max_new_tokens=1)
    change(model)

    with pytest.raises(ModelUnavailable, match="have changed since this trace was made"):
        made.influence(step=0)
    assert trace(PROMPT, model, tokenizer=tokenizer, max_new_tokens=1).influence(step=0).spans


def test_two_models_in_memory_can_be_compared(model, tokenizer, tiny_folder):
    tuned = AutoModelForCausalLM.from_pretrained(tiny_folder)
    tuned.model.layers[1].mlp.up_proj.weight.data.mul_(3)
    a, b = (trace(PROMPT, each, tokenizer=tokenizer, continuation=" mat") for each in (model, tuned))

    (under_b,) = a.probabilities(b, step=0).tokens

    assert a.info.model.revision != b.info.model.revision
    assert under_b.logprob == pytest.approx(b.steps[0].logprob, abs=1e-4)
    assert under_b.logprob != pytest.approx(a.steps[0].logprob, abs=1e-2)


def test_fields_may_be_a_notebooks_own_values(tiny_folder):
    fields = {"max_new_tokens": np.int64(2), "layers": range(2), "logit_bias": {7: np.float32(1)}}
    edit = Edit("add", "resid_pre", 1, plus=("cat",), minus=("dog",), strength=2)

    params = trace(PROMPT, tiny_folder, edits=[edit], **fields).info.params

    assert (params.max_new_tokens, params.layers, params.logit_bias) == (2, (0, 1), {7: 1})
    assert params.edits == (edit,)


def test_what_cannot_be_used_from_memory_is_named(model, tokenizer):
    for arguments, message in [
        ({"model": model}, "needs tokenizer="),
        ({"model": model.model, "tokenizer": tokenizer}, "found LlamaModel"),
        ({"model": model, "tokenizer": tokenizer, "dtype": "float16"}, "keeps its own device and dtype"),
        ({"model": "gpt2", "tokenizer": tokenizer}, "A named model has its own"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            trace(PROMPT, **arguments)
