import math

import jsonschema
import msgspec
import numpy as np
import pytest

from tests.support.needs import shared_file
from tests.support.visitor import Visitor, refusal, route

MARY, JOHN, BED = 5335, 1757, 3996
SHOPS = "When John and Mary went to the shops, John gave the bag to"


def test_mary_gets_the_published_probabilities(api, run_jobs):
    prompt = "After John and Mary went to the store, John gave a bottle of milk to"
    trace = api.submit(prompt=prompt, add_bos=True, continuation=" Mary")
    run_jobs()
    candidates = api.read(route(trace, "parts/candidates/"))[-1]["model"]
    assert candidates["tokens"][:3] == [" Mary", " the", " John"]
    assert candidates["probs"][:3] == pytest.approx([0.7007, 0.0467, 0.0454], abs=2e-4)
    assert math.exp(api.steps(trace)[0]["logprob"]) == pytest.approx(0.7007, abs=2e-4)


def test_attribution_finds_the_published_heads_and_sums_to_the_logit_difference(api, run_jobs):
    trace = api.submit(prompt=SHOPS, add_bos=True, continuation=" Mary")
    run_jobs()
    shares = api.computed(route(trace, "attribution/"), run_jobs, step=0, versus_token_id=JOHN).json()
    heads = np.array(shares["heads"])
    assert shares["total"] == pytest.approx(3.337, abs=2e-3)
    assert [heads[9, 9], heads[9, 6], heads[10, 7]] == pytest.approx([1.984, 1.626, -1.399], abs=2e-3)
    parts = shares["embedding"] + heads.sum() + sum(shares["mlps"]) + shares["rest"]
    assert parts == pytest.approx(shares["total"], abs=1e-3)
    by_position = len(api.detail(trace)["prompt_tokens"])
    assert api.read(route(trace, "attribution/"), token=by_position, versus_token_id=JOHN) == shares


def test_hello_world_has_the_published_loss(api, run_jobs):
    trace = api.queue("/api/traces/", {"continuation": "Hello world!", "probes": []})
    run_jobs()
    summary = api.detail(trace)["summary"]
    assert -summary["total_logprob"] / summary["scored_steps"] == pytest.approx(5.33186, abs=1e-4)
    assert summary["perplexity"] == pytest.approx(math.exp(5.33186), rel=1e-3)


def test_scoring_a_sampled_traces_own_ids_gives_its_own_numbers(api, run_jobs):
    sampled = api.submit(temperature=1.5, seed=3, max_new_tokens=8)
    run_jobs()
    by_ids = api.submit(continuation_token_ids=api.token_ids(sampled))
    by_route = api.queue(route(sampled, "score/"), {})
    run_jobs()
    for scored in (by_ids, by_route):
        for own, again in zip(api.steps(sampled), api.steps(scored), strict=True):
            assert (again["token_id"], again["forced"]) == (own["token_id"], True)
            assert [again["logprob"], again["entropy"]] == pytest.approx(
                [own["logprob"], own["entropy"]], abs=1e-3
            )
            assert again["rank"] == pytest.approx(own["rank"], rel=0.002)


def test_a_trace_compared_with_itself_differs_nowhere(api, store, run_jobs):
    pair = dict.fromkeys("ab", store()["id"])
    comparison = api.read("/api/compare/", **pair)
    assert (comparison["first_divergence"], len(comparison["steps"])) == (None, 6)
    for step in comparison["steps"]:
        assert (step["logprob_difference"], step["rank_difference"], step["entropy_difference"]) == (0, 0, 0)
    diff = api.computed("/api/compare/activations.json", run_jobs, **pair).json()
    deltas = [delta for step in diff["steps"] for delta in step["delta"]]
    assert len(deltas) == 6 * 12 * 4
    assert all(delta["l2"] == 0 and delta["cosine"] == pytest.approx(1, abs=1e-6) for delta in deltas)


def test_an_ablation_and_its_activation_diff_agree_with_hooks_on_the_stock_model(api, run_jobs):
    import torch
    from transformers import AutoModelForCausalLM

    intact = api.submit(prompt=SHOPS, add_bos=True, continuation=" Mary")
    run_jobs()
    ablated = api.queue(route(intact, "rerun/"), {"ablate": [{"layer": 9, "head": 9}]})
    after = api.queue(route(intact, "rerun/"), {})
    run_jobs()
    diff = api.computed("/api/compare/activations.json", run_jobs, a=intact["id"], b=ablated["id"]).json()

    detail = api.detail(intact)
    model = AutoModelForCausalLM.from_pretrained(
        detail["model"]["repository"], revision=detail["model"]["revision"]
    )
    ids = torch.tensor([[row["token_id"] for row in detail["prompt_tokens"]]])
    keep = (torch.arange(768) // 64 != 9).float()
    with torch.no_grad():
        before = model(ids, output_hidden_states=True)
        model.transformer.h[9].attn.c_proj.register_forward_pre_hook(lambda _, inputs: inputs[0] * keep)
        hooked = model(ids, output_hidden_states=True)
    x, y = before.hidden_states[10][0, -1], hooked.hidden_states[10][0, -1]

    for trace, output in ((ablated, hooked), (after, before)):
        expected = output.logits[0, -1].log_softmax(0)[MARY].item()
        assert api.steps(trace)[0]["logprob"] == pytest.approx(expected, abs=1e-3)
    delta = next(d for d in diff["steps"][0]["delta"] if (d["layer"], d["submodule"]) == (9, "resid_post"))
    assert [delta["l2"], delta["cosine"]] == pytest.approx(
        [x.dist(y).item(), torch.cosine_similarity(x, y, 0).item()], rel=1e-3
    )
    assert api.detail(ablated)["params"]["ablate"] == [{"layer": 9, "head": 9, "from_position": 0}]
    jsonschema.validate(
        diff, msgspec.json.decode(shared_file("spec/activation-diff-1.0.0.schema.json").read_bytes())
    )


@pytest.mark.parametrize("fork", [{"token_id": BED}, {"text": " bed"}])
def test_a_branch_keeps_the_steps_before_marks_its_token_and_samples_on(api, store, run_jobs, fork):
    parent = store()
    child = api.queue(route(parent, "branch/"), {"step": 3, "max_new_tokens": 5, "probes": [], **fork})
    run_jobs()
    assert api.token_ids(child)[:4] == [*api.token_ids(parent)[:3], BED]
    assert [step["forced"] for step in api.steps(child)] == [False, False, False, True, False]
    assert Visitor.holding(child).detail(child)["parent"] == {"id": parent["id"], "step": 3}
    assert child["compare_url"] == f"/compare/?a={parent['id']}&b={child['id']}"
    assert api.read("/api/compare/", a=parent["id"], b=child["id"])["first_divergence"] == 3


@pytest.mark.parametrize(
    ("tail", "body", "message"),
    [
        ("branch/", {"token_id": 1}, "step is required"),
        ("branch/", {"step": 6, "token_id": 1}, "step must be between 0 and 5; found 6"),
        ("branch/", {"step": True, "token_id": 1}, "step must be a whole number; found true"),
        ("branch/", {"step": 0, "token_id": 50257}, "token_id must be between 0 and 50256; found 50257"),
        ("branch/", {"step": 0, "token_id": -1}, "token_id must be between 0 and 50256; found -1"),
        ("branch/", {"step": 0}, "either token_id or text"),
        ("branch/", {"step": 0, "text": ""}, "at least one token"),
        ("branch/", {"step": 0, "token_id": 1, "model": "distilgpt2"}, "'model' is not a known field"),
        ("rerun/", {"ablate": [{"layer": 12, "mlp": True}]}, "layer must be between 0 and 11; found 12"),
        ("score/", {"model": "unknown"}, "model must be one of"),
        ("score/", {"model": ["gpt2"]}, "model must be a string"),
    ],
)
def test_a_bad_what_if_is_refused_with_the_cause(api, store, tail, body, message):
    assert message in refusal(api.post(route(store(), tail), body), 400)["message"]


def test_a_dropped_character_is_warned_of_before_and_after_the_run(api, run_jobs):
    fields = {"prompt": "a\x04b", "model": "smollm2-135m-instruct"}
    trace = api.submit(**fields, max_new_tokens=1)
    run_jobs()
    (warning,) = api.post("/api/tokenize/", fields).json()["warnings"]
    assert "cannot spell U+0004" in warning
    assert api.detail(trace)["warnings"] == [warning]


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_source_with_no_steps_is_a_conflict(api, store, is_cancelled):
    trace = api.submit()
    if is_cancelled:
        Visitor.holding(trace).post(route(trace, "cancel/"))
    refusal(api.post(route(trace, "branch/"), {"step": 0, "token_id": 1}), 409)
    refusal(api.post(route(trace, "rerun/")), 409)
    refusal(api.post(route(trace, "score/")), 409)
    refusal(api.get("/api/compare/", a=store()["id"], b=trace["id"]), 409)


def test_another_models_score_aligns_by_text_and_has_no_activation_diff(api, store, run_jobs):
    trace = store()
    scored = api.queue(route(trace, "score/"), {"model": "pythia-70m", "probes": []})
    unrelated = api.submit(model="pythia-70m", continuation="Zebras")
    run_jobs()
    comparison = api.read("/api/compare/", a=trace["id"], b=scored["id"])
    assert api.detail(scored)["text"] == api.detail(trace)["text"]
    assert (comparison["mode"], comparison["first_divergence"]) == ("position", None)
    assert (
        "768 and 512"
        in refusal(api.get("/api/compare/activations.json", a=trace["id"], b=scored["id"]), 409)["message"]
    )
    assert (
        refusal(api.get("/api/compare/", a=trace["id"], b=unrelated["id"]), 400)["code"] == "nothing_to_align"
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"alias": "retired"}, "does not offer now"), ({"revision": "0" * 40}, "revision 0000")],
)
def test_a_trace_whose_model_is_gone_opens_and_says_why_it_cannot_be_rerun(
    api, store, cat_trace, change, reason
):
    replace = msgspec.structs.replace
    trace = store(
        replace(cat_trace, info=replace(cat_trace.info, model=replace(cat_trace.info.model, **change)))
    )
    assert reason in api.detail(trace)["cannot_rerun"]
    assert len(api.steps(trace)) == 6
    for response in (
        api.post(route(trace, "branch/"), {"step": 0, "token_id": 1}),
        api.post(route(trace, "rerun/")),
        api.get(route(trace, "attribution/"), step=0),
    ):
        assert reason in refusal(response, 409)["message"]
    assert api.post(route(trace, "score/")).status_code == 202


def test_a_kept_answer_outlives_its_model(api, store, run_jobs, settings, tmp_path):
    trace = store()
    answer = api.computed(route(trace, "attribution/"), run_jobs, step=0).json()
    settings.HEATMAP_MODELS_FILE = tmp_path / "models.toml"
    settings.HEATMAP_MODELS_FILE.write_text(f'[models.gpt2]\nrepository = "a/b"\nrevision = "{"1" * 40}"')
    assert api.detail(trace)["cannot_rerun"]
    assert api.read(route(trace, "attribution/"), step=0) == answer


def test_what_a_models_family_cannot_do_is_refused_with_its_reason(api, store, cat_trace):
    replace = msgspec.structs.replace
    reasons = {"attribution": "Its residual stream does not split.", "ablation": "It has no heads."}
    trace = store(replace(cat_trace, info=replace(cat_trace.info, unavailable=reasons)))
    assert refusal(api.get(route(trace, "attribution/"), step=0), 409)["message"] == reasons["attribution"]
    ablation = api.post(route(trace, "rerun/"), {"ablate": [{"layer": 0, "head": 0}]})
    assert refusal(ablation, 409)["message"] == reasons["ablation"]
