"""A trace's `edits`, from their texts to its numbers, against plain hooks."""

import pytest
import torch

from inference import engine
from inference.answers import answer
from inference.errors import InvalidInput
from inference.questions import AttributionQuestion
from inference.requests import Finished
from tests.support.plain_edits import PlainEdit, edited_logits, site_values
from tests.support.tiny_models import change_weights, pool_of, save_tiny_model
from tests.support.tracing import (
    TINY,
    TINY_EXPERTS,
    assert_logprobs,
    assert_near,
    ids_of,
    request_of,
    trace_of,
)

TEXTS = ["the dog had a nap", "a log", "the mat and the dog"]
EDITS = [
    {"op": "mean", "site": "head", "layer": 0, "head": 1, "texts": TEXTS[:2], "from_position": 2},
    {"op": "patch", "site": "attn_out", "layer": 1, "text": TEXTS[0], "positions": [1, 3, 9]},
    {"op": "add", "site": "resid_post", "layer": 1, "plus": TEXTS[1:], "minus": TEXTS[:1], "strength": 1.5},
    {"op": "zero", "site": "mlp_out", "layer": 2, "positions": [8]},
]


def plain_edits(model, encode):
    def values(text, site, layer):
        return site_values(model.spec.files.folder, encode(text), site, layer)

    heads = torch.cat([values(text, "head", 0)[1:] for text in TEXTS[:2]]).mean(0)
    patch = values(TEXTS[0], "attn_out", 1)
    patched = [position for position in (1, 3, 9) if position < len(patch)]
    ends = [values(text, "resid_post", 1)[-1] for text in TEXTS]
    return [
        PlainEdit("head", 0, 1, from_position=2, value=heads.chunk(model.spec.shape.num_heads)[1]),
        PlainEdit("attn_out", 1, positions=patched, value=patch[patched]),
        PlainEdit("resid_post", 1, op="add", value=1.5 * ((ends[1] + ends[2]) / 2 - ends[0])),
        PlainEdit("mlp_out", 2, positions=[8]),
    ]


@pytest.mark.parametrize("alias", ["gpt2", "smollm2-135m-instruct", *TINY, *TINY_EXPERTS])
def test_every_kind_of_edit_acts_in_decoding_and_in_the_replay(load, alias, tuned):
    """The texts have the trace's start token and template, as `transformers` itself writes them."""
    import transformers

    model = load(alias, tuned)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(model.spec.files.folder)

    def encode(text):
        if tokenizer.chat_template:
            return tokenizer.apply_chat_template(
                [{"role": "user", "content": text}], add_generation_prompt=True
            )["input_ids"]
        bos = model.spec.encoder.bos_id
        return [bos, *tokenizer.encode(text, add_special_tokens=False)]

    last = model.spec.shape.num_layers - 1
    trace = trace_of(
        model,
        prompt="the cat sat",
        add_bos=True,
        max_new_tokens=8,
        edits=EDITS,
        probes=["logit_lens"],
        layers=[last],
    )
    ids = ids_of(trace)
    logits = edited_logits(model.spec.files.folder, ids, plain_edits(model, encode))
    assert_logprobs(trace, logits, 2e-3)
    assert_near(
        [row[0] for row in trace.lens.selected_prob], logits.softmax(-1)[range(len(ids) - 1), ids[1:]], 1e-4
    )


def test_zero_on_a_head_is_an_ablation_and_no_edit_reaches_another_trace_of_its_batch(load, tuned):
    model = load("tiny-llama", tuned)
    requests = [
        request_of(edits=[{"op": "zero", "site": "head", "layer": 1, "head": 2, "from_position": 3}]),
        request_of(ablate=[{"layer": 1, "head": 2, "from_position": 3}]),
        request_of(edits=EDITS),
        request_of(),
    ]
    zeroed, ablated, _, intact = (
        [token.logprob for token in event.trace.tokens[1:]]
        for event in engine.run(model, requests)
        if isinstance(event, Finished)
    )
    assert_near(zeroed, ablated, 1e-5)
    assert_near(intact, [token.logprob for token in trace_of(model).tokens[1:]], 1e-4)
    assert zeroed != pytest.approx(intact, abs=1e-2)


@pytest.mark.parametrize("alias", ["tiny-gpt2", "tiny-gemma2"])
def test_attribution_gives_a_steering_vector_its_own_share(load, pool_for, alias):
    model, overwritten = load(alias), {"op": "zero", "site": "attn_out", "layer": 0}
    trace = trace_of(model, edits=[EDITS[2] | {"layer": 2}, overwritten])
    weak, strong = (
        answer(AttributionQuestion.about(one, step=0), pool_for(alias))
        for one in (trace_of(model, edits=[EDITS[2] | {"strength": 0}, overwritten]), trace)
    )
    assert weak.edits == pytest.approx(0, abs=1e-4) and abs(strong.edits) > 1e-2
    assert strong.heads[0] == [0] * 4


def test_a_strength_that_overflows_half_precision_says_so(tmp_path):
    change_weights(
        save_tiny_model("llama", tmp_path), lambda weights: weights["model.embed_tokens.weight"].mul_(100)
    )
    steer = {"op": "add", "site": "resid_pre", "layer": 0, "plus": [[5]], "minus": [[6]], "strength": 10_000}
    with pytest.raises(InvalidInput, match="strength 10000 overflows"):
        trace_of(pool_of(tmp_path, dtype="float16").get("mine"), edits=[steer])
