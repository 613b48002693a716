import dataclasses
import math

import pytest
from msgspec.structs import replace

from inference.errors import Unsupported
from inference.format.export import json_chunks, to_document
from inference.params import Ablation
from tests.support.made_up import chat, entry, plain_trace, read_one


def with_params(trace, **changes):
    return replace(trace, info=replace(trace.info, params=dataclasses.replace(trace.info.params, **changes)))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"temperature": 0.7, "top_p": 0.9, "sample_top_k": 5}, [64, 0.7, 0.9, 5]),
        ({"temperature": 0}, [64, 1, 1, 1]),
        ({"continuation": " sat down"}, [2, 1, 1, 0]),
    ],
)
def test_greedy_and_scored_traces_state_settings_that_the_schema_allows(changes, expected):
    stated = to_document(with_params(plain_trace(), **changes))["metadata"]["generation_params"]
    assert [stated[name] for name in ("max_new_tokens", "temperature", "top_p", "sample_top_k")] == expected


def test_an_ablated_trace_cannot_pass_for_the_intact_model():
    trace = plain_trace(ablate=(Ablation(9, head=9, from_position=14), Ablation(3, mlp=True)))
    assert to_document(trace)["metadata"]["model"] == "example/tiny#ablate=h9.9@14,m3@0"


def test_logprobs_are_floored_and_sums_clamped():
    raw = to_document(plain_trace(probs=(0.6, 0.4000001, 1e-30)))["steps"][0]["raw"]
    assert raw["top_mass_used"] == 1
    assert raw["candidates"][2]["logprob"] == pytest.approx(math.log(1e-12))


def test_each_step_has_the_readings_of_its_own_token():
    trace = plain_trace()
    step = to_document(trace, lambda step: f"/sidecars/{step}.npz")["steps"][1]
    row = len(trace.prompt_tokens) + 1 - trace.lens.first_token

    assert [layer["selected_token_prob"] for layer in step["logit_lens"]] == trace.lens.selected_prob[row]
    assert [layer["v_norm"] for layer in step["attention"]] == trace.attention.v_norm[row]
    assert [(cell["layer"], cell["l2_norm"]) for cell in step["activations"][4:]] == [
        (2, norm) for norm in trace.activations.l2_norm[row][1]
    ]
    assert (step["attention_sidecar_ref"], step["decoded_text_offset"]) == (
        "/sidecars/1.npz",
        len("The cat sat"),
    )


def test_a_trace_without_attention_links_to_no_sidecar():
    document = to_document(plain_trace(has_probes=False), lambda step: "anywhere")
    assert document["steps"][0]["attention_sidecar_ref"] is None
    assert set(document) == {"schema_version", "metadata", "tokens", "steps"}


def test_an_import_is_told_what_it_lacks_before_any_byte_is_written():
    with pytest.raises(
        Unsupported, match=r"lacks: the prompt; token ids; the raw and processed .* the archive"
    ):
        json_chunks(read_one(chat(entry("Hi"))))
