"""A whole row of logits, pinned tokens, and sampling again from a step."""

import gzip

import numpy as np
import pytest
from msgspec.structs import replace

from inference.derive import branch_request
from inference.params import Params
from tests.support.reference import Reference, processed_probs
from tests.support.visitor import refusal, route

FLOOR, THE, PIZZA = 4314, 262, 14256
PENALTIES = {"repetition_penalty": 1.5, "presence_penalty": 0.4, "frequency_penalty": 0.3}


@pytest.fixture
def reference_of(pool):
    return lambda ids, **options: Reference(pool.get("gpt2").spec.files.folder, ids, **options)


def all_ids(api, trace):
    return [token["token_id"] for token in api.detail(trace)["prompt_tokens"]] + api.token_ids(trace)


def test_a_row_of_logits_is_whole_and_has_the_bias_and_penalties_of_a_step(api, run_jobs, reference_of):
    trace = api.submit(
        prompt="The cat sat on the",
        continuation=" mat mat and the dog",
        score_with_sampler=True,
        logit_bias={str(PIZZA): 9},
        probes=[],
        **PENALTIES,
    )
    run_jobs()
    ids = all_ids(api, trace)
    logits = reference_of(ids).logits
    for position, settings in [(9, PENALTIES | {"logit_bias": {PIZZA: 9}}), (4, {})]:
        row = api.computed(route(trace, "logits/"), run_jobs, token=position, with_ids="true").json()
        unfiltered = Params(temperature=1, top_p=1, **settings)
        exact = processed_probs(logits[position - 1], ids[:position], unfiltered, ids[5:position]).log()
        gaps = np.concatenate([row["gaps"], np.cumsum(row["tail"]) * row["tail_unit"]])
        assert sorted(row["token_ids"]) == list(range(50257))
        np.testing.assert_allclose(gaps, exact.max() - exact[row["token_ids"]], atol=1e-3)
        for placed in [*row["leaders"], row["chosen"]]:
            assert row["token_ids"][placed["place"]] == placed["token_id"]
            unadjusted = logits[position - 1].log_softmax(-1)[placed["token_id"]]
            assert placed["model_logprob"] == pytest.approx(float(unadjusted), abs=1e-3)
        assert row["chosen"]["token_id"] == ids[position]


def test_a_row_of_logits_is_small_and_never_archived(api, store, run_jobs):
    trace = store()

    def archive():
        return gzip.decompress(b"".join(api.get(route(trace, "archive.json.gz")).streaming_content))

    before = archive()
    row = api.computed(route(trace, "logits/"), run_jobs, step=0)
    as_float32 = 4 * 50257
    assert len(gzip.compress(row.content)) < as_float32 / 3
    assert archive() == before


def test_pins_are_exact_at_every_position_and_layer_of_an_ablated_trace(api, run_jobs, reference_of):
    ablate = [{"layer": 9, "head": 9, "from_position": 6}, {"layer": 3, "mlp": True}]
    trace = api.submit(prompt="The cat sat on the", max_new_tokens=4, probes=[], ablate=ablate)
    run_jobs()
    reference = reference_of(all_ids(api, trace), ablate=ablate)
    asked = {"token_ids": f"{PIZZA},{THE}"}
    by_position = api.computed(route(trace, "pins/"), run_jobs, **asked).json()["pins"]
    by_layer = api.computed(route(trace, "pins/lens/"), run_jobs, step=0, **asked).json()["pins"]
    assert [pin["token"] for pin in by_position] == [" pizza", " the"]
    for pins, exact in [
        (by_position, reference.logits[:-1].log_softmax(-1).numpy()),
        (by_layer, np.stack([reference.lens_logprobs(layer)[4] for layer in range(12)])),
    ]:
        for pin in pins:
            own = exact[:, [pin["token_id"]]]
            np.testing.assert_allclose(pin["logprobs"], own[:, 0], atol=1e-3)
            assert all((exact > own + 1e-3).sum(1) < pin["ranks"])
            assert all(pin["ranks"] <= (exact > own - 1e-3).sum(1))


@pytest.mark.parametrize(
    ("tail", "query", "field"),
    [
        ("logits/", {"token": 0}, "token"),
        ("pins/", {"token_ids": "50257"}, "token_ids"),
        ("pins/", {"token_ids": ",".join(map(str, range(17)))}, "token_ids"),
        ("pins/lens/", {"token_ids": "5"}, "step"),
    ],
)
def test_a_bad_question_names_its_field(api, store, tail, query, field):
    assert field in refusal(api.get(route(store(), tail), **query), 400)["fields"]


def test_a_rerun_from_a_step_keeps_the_text_before_it_and_samples_a_scored_text(api, run_jobs):
    scored = api.submit(prompt="The cat sat", continuation=" on the pizza", probes=[])
    run_jobs()
    again = api.queue(route(scored, "rerun/"), {"from_step": 2, "temperature": 0, "max_new_tokens": 4})
    run_jobs()
    steps = api.steps(again)
    assert [step["token_id"] for step in steps[1:3]] == [THE, FLOOR]
    assert [step["forced"] for step in steps] == [True, True, False, False]
    assert "from_step" in refusal(api.post(route(scored, "rerun/"), {"from_step": 3}), 400)["fields"]


def test_the_preview_spells_token_ids(api):
    body = {"prompt_token_ids": [THE], "continuation_token_ids": [PIZZA]}
    assert api.post("/api/tokenize/", body).json()["continuation_tokens"][0]["token"] == " pizza"
    too_high = api.post("/api/tokenize/", body | {"continuation_token_ids": [50257]})
    assert "continuation_token_ids" in refusal(too_high, 400)["fields"]


@pytest.mark.parametrize(("prompt_length", "expected"), [(5, 22), (1015, 9), (1018, 6)])
def test_a_branch_at_the_last_step_samples_on_for_as_long_as_fits(cat_trace, prompt_length, expected):
    parent = replace(cat_trace, prompt_tokens=cat_trace.prompt_tokens[:1] * prompt_length)
    assert branch_request(parent, 5, [PIZZA], {}).params.max_new_tokens == expected
    assert branch_request(parent, 5, [PIZZA], {"max_new_tokens": 6}).params.max_new_tokens == 6
