import json
import time

import pytest

from tests.support.reference import Reference
from tests.support.tiny_models import TEMPLATE, VOCAB_SIZE, save_tiny_model, save_tiny_tokenizer
from traces.conf import site_catalog

PROMPT = "The cat sat on the"
GPT2 = {
    "alias": "gpt2",
    "repository": "openai-community/gpt2",
    "revision": site_catalog().get("gpt2").revision,
}


def selected(answer):
    return [step["selected_token_id"] for step in answer["steps"]]


def test_a_call_with_the_defaults_has_exactly_the_contracts_shape(call):
    answer = call("/v1/traces", prompt=PROMPT, model="gpt2")

    steps, timing, text = answer.pop("steps"), answer.pop("timing"), answer.pop("generated_text")
    assert answer == {
        "schema_version": "1.0",
        "model": GPT2,
        "prompt": PROMPT,
        "prompt_tokens": [
            {"token_id": token_id, "token": token}
            for token_id, token in {464: "The", 3797: " cat", 3332: " sat", 319: " on", 262: " the"}.items()
        ],
        "decoding": {
            "method": "greedy",
            "temperature": 0,
            "top_p": 1,
            "seed": None,
            "probability_basis": "raw_softmax_logits",
        },
        "finish_reason": "length",
    }
    assert text.startswith(" floor, and the cat was still asleep")
    assert text == "".join(step["selected_token"] for step in steps)
    assert [(step["step"], len(step["alternatives"])) for step in steps] == [(i, 5) for i in range(16)]
    assert list(steps[0]) == [
        *("step", "selected_token", "selected_token_id", "selected_probability"),
        *("alternatives", "step_ms", "elapsed_ms"),
    ]
    assert list(steps[0]["alternatives"][0]) == ["token", "token_id", "probability"]
    assert list(timing) == ["prompt_tokenisation_ms", "first_step_ms", "total_trace_ms"]


def test_timings_are_measured_and_add_up(call):
    started = time.perf_counter()
    answer = call("/v1/traces", prompt=PROMPT, model="gpt2", max_new_tokens=4)
    waited_ms = (time.perf_counter() - started) * 1000

    steps, timing = answer["steps"], answer["timing"]
    elapsed = timing["prompt_tokenisation_ms"]
    for step in steps:
        elapsed += step["step_ms"]
        assert step["step_ms"] > 0
        assert step["elapsed_ms"] == pytest.approx(elapsed, abs=0.01)
    assert timing["first_step_ms"] == steps[0]["step_ms"]
    assert (
        0 < timing["prompt_tokenisation_ms"] < steps[-1]["elapsed_ms"] <= timing["total_trace_ms"] < waited_ms
    )


def test_sampled_steps_report_the_models_own_probabilities(call, gpt2_folder):
    settings = {"temperature": 2, "top_p": 0.9, "seed": 2**63 - 1}
    answer = call("/v1/traces", prompt=PROMPT, model="gpt2", max_new_tokens=6, top_k=10, **settings)

    prompt_ids = [token["token_id"] for token in answer["prompt_tokens"]]
    logits = Reference(gpt2_folder, prompt_ids + selected(answer)).logits[len(prompt_ids) - 1 : -1]
    is_listed = []
    for step, probs in zip(answer["steps"], logits.softmax(-1), strict=True):
        best, ids = (column.tolist() for column in probs.topk(10))
        assert [(one["token_id"], one["probability"]) for one in step["alternatives"]] == [
            (i, pytest.approx(p, abs=1e-4)) for i, p in zip(ids, best, strict=True)
        ]
        assert step["selected_probability"] == pytest.approx(
            float(probs[step["selected_token_id"]]), rel=1e-2
        )
        is_listed.append(step["selected_token_id"] in ids)
    assert not all(is_listed)
    assert answer["decoding"] == {"method": "sample", "probability_basis": "raw_softmax_logits", **settings}


def test_the_first_steps_probabilities_are_the_same_at_every_temperature(call):
    first, *others = (
        call("/v1/traces", prompt=PROMPT, model="gpt2", max_new_tokens=1, temperature=t, top_p=p)["steps"][0]
        for t, p in ((0, 1), (0.01, 1), (0.7, 0.1), (1, 1), (2, 0.5))
    )

    assert [step["alternatives"] for step in others] == [first["alternatives"]] * 4


def test_the_seed_decides_the_tokens_and_top_k_does_not(call):
    def tokens(**fields):
        return selected(
            call("/v1/traces", prompt=PROMPT, model="gpt2", max_new_tokens=6, temperature=1.5, **fields)
        )

    assert tokens(seed=0, top_k=1) == tokens(seed=0, top_k=10) != tokens(seed=1)
    assert tokens(seed=None) != tokens()


def test_alternatives_that_read_alike_stay_apart_by_id(call):
    answer = call("/v1/traces", prompt="😊" * 4, model="gpt2", max_new_tokens=2, top_k=10)

    alternatives = answer["steps"][1]["alternatives"]
    assert len({one["token_id"] for one in alternatives}) == 10 > len({one["token"] for one in alternatives})
    assert "\ufffd" not in answer["generated_text"]


def test_a_chat_model_gets_the_bare_prompt(call, add_model, tmp_path):
    save_tiny_tokenizer(save_tiny_model("qwen2", tmp_path), chat_template=TEMPLATE)
    add_model("chatty", tmp_path)

    answer = call("/v1/traces", prompt=" Hi \n", model="chatty", max_new_tokens=1)

    assert "".join(token["token"] for token in answer["prompt_tokens"]) == answer["prompt"] == " Hi \n"


def test_an_end_token_ends_the_trace(call, add_model, tmp_path):
    add_model("terse", save_tiny_model("gpt2", tmp_path))
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": list(range(VOCAB_SIZE))}))

    answer = call("/v1/traces", prompt="the cat", model="terse")

    assert (answer["finish_reason"], len(answer["steps"])) == ("eos", 1)


def test_models_and_health_follow_the_worker(client, runner):
    def listed():
        return client.get("/v1/models").json()["models"]

    assert client.get("/health").json() == {"status": "not_ready", "ready": False}
    assert listed()[0] == GPT2 | {"ready": False}

    runner.preload("gpt2")

    assert client.get("/health").json() == {"status": "ready", "ready": True}
    assert {model["alias"]: model["ready"] for model in listed()} == {
        alias: alias == "gpt2" for alias in site_catalog().entries
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prompt": None}, "prompt is required."),
        ({"prompt": ""}, "prompt must not be empty."),
        ({"prompt": 7}, "prompt must be a string; found 7."),
        ({"prompt": "\udc00"}, "prompt holds a lone surrogate"),
        ({"model": "Qwen/Qwen2.5-0.5B"}, "model must be one of gpt2, "),
        ({"model": None}, "model must be a string; found null."),
        ({"max_new_tokens": 0}, "max_new_tokens must be a whole number between 1 and 32; found 0."),
        ({"max_new_tokens": 33}, "max_new_tokens must be a whole number between 1 and 32; found 33."),
        ({"max_new_tokens": True}, "max_new_tokens must be a whole number between 1 and 32; found true."),
        ({"top_k": 0}, "top_k must be a whole number between 1 and 10; found 0."),
        ({"top_k": 11}, "top_k must be a whole number between 1 and 10; found 11."),
        ({"temperature": 2.01}, "temperature must be a number between 0 and 2; found 2.01."),
        ({"temperature": "1"}, "temperature must be a number"),
        ({"temperature": float("inf")}, "temperature must be a number"),
        ({"top_p": 0}, "top_p must be a number above 0 and at most 1; found 0."),
        ({"seed": -1}, "seed must be a whole number"),
        ({"seed": 2**63}, "seed must be a whole number"),
        ({"system_prompt": "Be brief."}, "'system_prompt' is not a known field."),
    ],
)
def test_bad_input_is_told_its_cause_before_any_model_is_needed(post, change, message):
    response = post("/v1/traces", {"prompt": PROMPT} | change)

    assert (response.status_code, response.json()["error"]["code"]) == (422, "invalid_request")
    assert response.json()["error"]["message"].startswith(message)


@pytest.mark.parametrize(
    ("longest", "message"),
    [
        ("-" * 1000, "prompt must have at most 1,000 characters; found 1,001."),
        ("😊" * 128, "prompt must have at most 256 tokens; found 257."),
    ],
    ids=["characters", "tokens"],
)
def test_the_longest_prompt_runs_and_a_longer_one_is_refused(call, post, longest, message):
    assert call("/v1/traces", prompt=longest, model="gpt2", max_new_tokens=1)["prompt"] == longest

    response = post("/v1/traces", {"prompt": longest + "a", "model": "gpt2"})

    assert response.status_code == 422
    assert response.json() == {"error": {"code": "prompt_too_long", "message": message}}
