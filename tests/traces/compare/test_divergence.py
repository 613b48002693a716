"""The divergence between two traces, and over a study, equals plain float64 `transformers`."""

import json
import math

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from scipy import stats
from transformers import AutoModelForCausalLM, AutoTokenizer

from inference.format.readers import read_file
from inference.format.trace import Choice, Token
from tests.support.studies import make_study, rows_of
from tests.support.studies import route as study_route
from tests.support.tiny_models import BOS, change_weights, save_tiny_model, save_tiny_tokenizer
from tests.support.visitor import refusal, route
from traces import storage
from traces.models import Job, TraceRow

PAIR = "/api/compare/divergence/"
# It adds a system message of its own, as SmolLM2's does.
TEMPLATE = (
    "{{ bos_token }}{% if messages[0].role != 'system' %}system: be a good cat{{ eos_token }}{% endif %}"
    "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}assistant:"
)
TEXTS = [
    "the cat sat on the mat",
    "a dog",
    "the dog had a nap on the log",
    "cat and dog and cat",
    "sat on a hat",
]
CLOSE = {"rel": 2e-3, "abs": 2e-5}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """`tuned` is `base` with a little noise on its weights, and `other` has another tokenizer."""
    root = tmp_path_factory.mktemp("divergence")
    for name in ("base", "tuned"):
        save_tiny_model("llama", root / name)
        save_tiny_tokenizer(root / name, chat_template=TEMPLATE)
    save_tiny_model("llama", root / "other")
    change_weights(
        root / "tuned", lambda weights: [w.add_(torch.randn_like(w) * 0.02) for w in weights.values()]
    )
    tables = (f'[models.{name}]\npath = "{root / name}"\n' for name in ("base", "tuned", "other"))
    (root / "models.toml").write_text("".join(tables))
    return root


@pytest.fixture
def pool(folders, settings, monkeypatch):
    from traces.jobs.local_runner import site_pool

    for module in ("trace.questions", "studies.questions"):
        monkeypatch.setattr(f"traces.{module}.BRIEF_WAIT_SECONDS", 0)
    settings.HEATMAP_MODELS_FILE, settings.HEATMAP_TUNED = folders / "models.toml", False
    return site_pool()


@pytest.fixture(scope="module")
def plain(folders):
    """Call it for a model's float64 log-probabilities at each of `steps`, as [steps, vocabulary]."""
    networks = {
        name: AutoModelForCausalLM.from_pretrained(folders / name, dtype=torch.float64)
        for name in ("base", "tuned")
    }

    @torch.no_grad()
    def logprobs(name, prompt, steps):
        logits = networks[name](torch.tensor([prompt + steps])).logits[0, len(prompt) - 1 : -1]
        return logits.log_softmax(1).numpy()

    return logprobs


@pytest.fixture(scope="module")
def encode(folders):
    return AutoTokenizer.from_pretrained(folders / "base").encode


def kl(a, b):
    return (np.exp(a) * (a - b)).sum(axis=1)


def stored(made):
    return storage.load_trace(TraceRow.objects.get(pk=made["id"]), "candidates")


def ids_of(made):
    trace = stored(made)
    return [[token.token_id for token in part] for part in (trace.prompt_tokens, trace.steps)]


@pytest.fixture
def make(api, run_jobs):
    def make(model, prompt="the cat sat", **fields):
        made = api.submit(model=model, prompt=prompt, **{"max_new_tokens": 8, "seed": 3} | fields)
        run_jobs()
        return made

    return make


@pytest.fixture
def ask(api, run_jobs):
    return lambda a, b: api.computed(PAIR, run_jobs, a=a["id"], b=b["id"])


@pytest.fixture
def as_served(api):
    """Call it to store a local trace as a server would have reported it, less its whole distributions."""

    def store(made, params=None, **changes):
        trace = stored(made)
        info = replace(
            trace.info, server="llama.cpp", basis="reported", shape=None, tokenizer_fingerprint=None
        )
        info = replace(info, params=params, prompt=params.prompt) if params else info
        choices = [Choice(reported=choice.model) for choice in trace.candidates]
        row = TraceRow(title="Served")
        storage.store_finished([(row, replace(trace, **{"info": info, "candidates": choices} | changes))])
        return {"id": row.pk}

    return store


def test_each_step_of_a_is_read_under_the_model_and_prompt_of_b(make, ask, plain, api):
    a, b = make("base"), make("tuned", "the dog had a nap", seed=4)
    (prompt_a, steps), (prompt_b, _) = ids_of(a), ids_of(b)
    under_a, under_b = plain("base", prompt_a, steps), plain("tuned", prompt_b, steps)
    same_top = under_a.argmax(1) == under_b.argmax(1)

    found = ask(a, b).json()

    assert found["steps"] == [
        {"step": step, "kl": pytest.approx(value, **CLOSE), "same_top": same_top[step]}
        for step, value in enumerate(kl(under_a, under_b))
    ]
    assert found["mean_kl"] == pytest.approx(kl(under_a, under_b).mean(), **CLOSE)
    assert found["same_top"] == pytest.approx(same_top.mean())
    assert (found["is_lower_bound"], found["prompts"]) == (False, None)
    shown = {one["token_id"]: [one["a"], one["b"]] for one in found["candidates"][2]}
    assert shown.keys() == {steps[2], *under_a[2].argsort()[-5:], *under_b[2].argsort()[-5:]}
    assert shown == {i: pytest.approx(np.exp([under_a[2, i], under_b[2, i]]), **CLOSE) for i in shown}
    assert api.read(PAIR, a=a["id"], b=b["id"]) == found and not Job.objects.exists()


def test_a_model_is_no_distance_from_itself_until_a_part_is_switched_off(make, ask):
    a = make("base")

    assert ask(a, make("base", temperature=2)).json()["mean_kl"] < 1e-9
    assert ask(a, make("base", ablate=[{"layer": 1, "mlp": True}])).json()["mean_kl"] > 1e-3


def test_a_run_without_a_word_of_the_text_is_compared_from_the_steps_that_follow(
    make, ask, plain, api, run_jobs
):
    a = make("base", temperature=0)
    prompt, steps = ids_of(a)
    start = len(prompt) + 1
    b = api.queue(route(a, "without/"), {"start": start, "end": start + 1, "token": start + 3})
    run_jobs()
    kept, rest = steps[:4], steps[4:]

    found = ask(a, b).json()["steps"]

    expected = kl(plain("base", prompt + kept, rest), plain("base", prompt + kept[:1] + kept[2:], rest))
    assert {step["step"]: step["kl"] for step in found} == pytest.approx(
        dict(enumerate(expected, 4)), **CLOSE
    )


@pytest.mark.parametrize("a_has_start", [True, False])
def test_a_text_with_and_without_a_start_token_is_compared_from_its_second_token(
    a_has_start, make, ask, plain, encode, api, run_jobs
):
    sides = [{"model": "base", "add_bos": has_start} for has_start in (a_has_start, not a_has_start)]
    a, b = (make(prompt=None, continuation=TEXTS[0], **side) for side in sides)
    variants = [side | {"continuation": "{{text}}"} for side in sides]
    study = make_study(api, cases=[{"text": TEXTS[0]}], variants=variants, labels=None, expected=None)
    run_jobs()
    first, *rest = encode(TEXTS[0])
    expected = kl(*(plain("base", [BOS] * side["add_bos"] + [first], rest) for side in sides))

    over_study = api.computed(study_route(study, "divergence/"), run_jobs).json()

    assert [step["kl"] for step in ask(a, b).json()["steps"]] == pytest.approx(expected, **CLOSE)
    assert over_study["mean_kl"] == pytest.approx(expected.mean(), **CLOSE)
    assert over_study["worst"][0]["step"] == expected.argmax() + a_has_start
    assert over_study["kl_interval"] is None


def test_two_models_that_do_not_fit_in_memory_together_are_read_in_turn(make, ask, plain, pool):
    pool._memory_budget = 1
    a, b = make("base"), make("tuned")
    prompt, steps = ids_of(a)

    expected = kl(plain("base", prompt, steps), plain("tuned", prompt, steps)).mean()
    assert ask(a, b).json()["mean_kl"] == pytest.approx(expected, **CLOSE)
    assert len(pool.loaded) == 1


def test_two_tokenizers_are_refused_with_advice(make, api):
    a, b = make("base"), make("other")

    assert "comparison by spans" in refusal(api.get(PAIR, a=a["id"], b=b["id"]), 409)["message"]


def test_a_served_trace_gives_a_lower_bound_from_its_candidates_and_one_bucket(make, ask, plain, as_served):
    a, b = make("base", continuation=" the dog had a nap", min_k=20, max_k=20), make("tuned")
    prompt, steps = ids_of(a)
    under_a, under_b = plain("base", prompt, steps), plain("tuned", prompt, steps)
    expected = []
    for p, q in zip(np.exp(under_a), np.exp(under_b), strict=True):
        # The output layer is wider than the tokenizer, and a candidate past its end matches no token.
        listed = [i for i in p.argsort()[-20:] if i < stored(a).info.tokenizer_size]
        expected.append(stats.entropy([*p[listed], 1 - p[listed].sum()], [*q[listed], 1 - q[listed].sum()]))

    found = ask(as_served(a), b).json()

    assert found["is_lower_bound"]
    assert [step["kl"] for step in found["steps"]] == pytest.approx(expected, **CLOSE)
    assert (np.array(expected) < kl(under_a, under_b)).all()


def test_a_served_step_that_is_no_token_of_b_shows_two_tokenizers(make, ask, as_served, api):
    a, b = make("base", continuation=" the cat"), make("tuned")
    first, *rest = stored(a).steps
    served = as_served(a, steps=[replace(first, token="zebra", text="zebra"), *rest])

    assert "comparison by spans" in refusal(ask(served, b), 409)["message"]
    assert refusal(api.get(PAIR, a=b["id"], b=served["id"]), 409)["code"] == "needs_local_model"


def test_a_character_that_a_server_merged_has_no_divergence_and_keeps_the_rest_in_step(make, ask, as_served):
    a, b = make("base", continuation="é the cat"), make("tuned")
    trace = stored(a)
    start, listed = len(trace.prompt_tokens), [Choice(reported=choice.model) for choice in trace.candidates]
    merged = as_served(
        a,
        steps=[Token(None, "é", "é"), *trace.steps[2:]],
        candidates=[*listed[:start], Choice(), *listed[start + 2 :]],
    )

    whole, found = ([step["kl"] for step in ask(one, b).json()["steps"]] for one in (as_served(a), merged))

    assert found == [None, *whole[2:]]


def test_an_imported_response_is_compared_by_the_bytes_of_its_candidates(make, ask, api, plain, encode):
    top = [{"token": " the", "logprob": math.log(0.5)}, {"token": " zebra", "logprob": math.log(0.3)}]
    response = {
        "choices": [
            {"message": {"content": " the"}, "logprobs": {"content": [top[0] | {"top_logprobs": top}]}}
        ]
    }
    (read,) = read_file(json.dumps(response).encode()).traces
    row = TraceRow(title="Imported")
    storage.store_finished([(row, read.trace)])
    b = make("tuned")
    (the,) = encode(" the")
    q = math.exp(plain("tuned", ids_of(b)[0], [the])[0, the])

    found = ask({"id": row.pk}, b).json()

    assert found["mean_kl"] == pytest.approx(stats.entropy([0.5, 0.5], [q, 1 - q]), **CLOSE)


SERVED_PROMPTS = {
    "template": ("<s>user: the cat sat</s>assistant:", "the server adds no system message"),
    "doubled": (
        "<s><s>system: be a good cat</s>user: the cat sat</s>assistant:",
        "the server doubles the start token",
    ),
    "missing": (
        "system: be a good cat</s>user: the cat sat</s>assistant:",
        "the server leaves out the start token",
    ),
}


@pytest.mark.parametrize("fault", SERVED_PROMPTS)
def test_a_servers_other_prompt_is_named_whichever_prompt_b_has(
    fault, make, ask, as_served, encode, monkeypatch
):
    monkeypatch.setattr("inference.probes.prompt_causes.NOTABLE_KL", 1e-5)
    rendered, words = SERVED_PROMPTS[fault]
    fields = {"prompt_token_ids": encode(rendered), "continuation": " the dog sat", "min_k": 20, "max_k": 20}
    own, inside = make("base", continuation=" the dog sat"), make("base", None, **fields)
    served = as_served(inside, stored(own).info.params)

    under_own, under_servers = ask(served, own).json(), ask(served, inside).json()

    prompts = under_own["prompts"]
    (cause,) = prompts["causes"]
    assert prompts == under_servers["prompts"]
    assert prompts["mean_kl_under_a"] == under_servers["mean_kl"] < 1e-6
    assert prompts["mean_kl_under_b"] == under_own["mean_kl"] == pytest.approx(cause["kl"], **CLOSE)
    assert cause["kind"] == ("template" if fault == "template" else "start_token")
    assert cause["is_notable"] and cause["message"].endswith(f"nats: {words}.")
    assert "".join(part["text"] for part in prompts["diff"] if part["only_in"] != "b") == rendered
    assert (
        encode("".join(part["text"] for part in prompts["diff"] if part["only_in"] != "a")) == ids_of(own)[0]
    )


def test_other_weights_under_the_same_prompt_name_no_cause(make, ask, as_served):
    found = ask(as_served(make("tuned", continuation=" the dog")), make("base")).json()

    assert found["prompts"] is None and found["mean_kl"] > 1e-5


@pytest.fixture
def run_study(api, run_jobs):
    def run(variant, models=("base", "tuned"), **fields):
        cases = [{"text": text} for text in TEXTS]
        variants = [{"model": model} | variant for model in models]
        study = make_study(
            api, **{"cases": cases, "variants": variants, "labels": None, "expected": None} | fields
        )
        assert api.get(study_route(study, "divergence/")).status_code == 202
        run_jobs()
        return study

    return run


@pytest.mark.parametrize(
    "variant", [{"continuation": "{{text}}"}, {"prompt": "{{text}}", "max_new_tokens": 6}]
)
@pytest.mark.parametrize("block", [1536, 10])
def test_a_studys_divergence_is_that_of_all_its_tokens(
    variant, block, run_study, api, run_jobs, plain, encode, monkeypatch
):
    monkeypatch.setattr("inference.studies.diverging.BLOCK_TOKENS", block)
    study, by_case, chosen, agree = run_study(variant), [], {"base": [], "tuned": []}, []
    for text, row in zip(TEXTS, rows_of(api, study, variant=0), strict=True):
        chat = f"<s>system: be a good cat</s>user: {text}</s>assistant:"
        prompt, steps = encode(chat) if "prompt" in variant else [BOS], [t["token_id"] for t in row["tokens"]]
        under = {name: plain(name, prompt, steps) for name in chosen}
        by_case.append(kl(*under.values()))
        agree += list(under["base"].argmax(1) == under["tuned"].argmax(1))
        for name, logprobs in under.items():
            chosen[name] += list(logprobs[range(len(steps)), steps])
    every = np.concatenate(by_case)
    residuals = np.array([(own - every.mean()).sum() for own in by_case])
    reach = stats.t.ppf(0.975, 4) * math.sqrt((residuals**2).sum() * 5 / 4) / len(every)

    found = api.computed(study_route(study, "divergence/"), run_jobs, a=0, b=1).json()

    assert (found["tokens"], found["cases"], found["left_out"]) == (len(every), 5, [])
    assert found["mean_kl"] == pytest.approx(every.mean(), **CLOSE)
    assert found["kl_interval"] == pytest.approx([every.mean() - reach, every.mean() + reach], **CLOSE)
    assert found["p99_kl"] == pytest.approx(np.quantile(every, 0.99), **CLOSE)
    assert found["same_top"] == pytest.approx(np.mean(agree))
    perplexities = [math.exp(-np.mean(own)) for own in chosen.values()]
    assert [found["perplexity_a"], found["perplexity_b"]] == pytest.approx(perplexities, **CLOSE)
    assert [one["kl"] for one in found["worst"]] == pytest.approx(np.sort(every)[::-1][:20], **CLOSE)
    assert all(
        one["kl"] == pytest.approx(by_case[one["case"]][one["step"]], **CLOSE) for one in found["worst"]
    )


def test_a_labelled_study_is_measured_at_the_answer_and_its_worst_token_opens(run_study, api, run_jobs, ask):
    study = run_study({"prompt": "{{text}}"}, labels={"cat": [" cat and"], "dog": [" dog"]}, expected="cat")

    found = api.computed(study_route(study, "divergence/"), run_jobs).json()
    worst = found["worst"][0]
    a, b = (api.queue(study_route(study, f"rows/{worst['case']}/{side}/trace/"), {}) for side in (0, 1))
    run_jobs()

    assert found["tokens"] == 5
    assert stored(a).tokens[worst["position"]].token == worst["token"] == " cat"
    assert ask(a, b).json()["steps"][0]["kl"] == pytest.approx(worst["kl"], **CLOSE)


def test_cases_past_the_limit_are_left_out_and_a_paused_sweep_loses_nothing(
    run_study, api, run_jobs, settings, monkeypatch
):
    settings.HEATMAP_MAX_SWEEP_TOKENS = 30
    straight, paused = (run_study({"continuation": "{{text}}"}, title=title) for title in "ab")
    expected = api.computed(study_route(straight, "divergence/"), run_jobs).json()
    pauses = []
    monkeypatch.setattr("inference.studies.diverging.BLOCK_TOKENS", 1)
    monkeypatch.setattr("traces.jobs.answers.PROGRESS_SECONDS", 0)
    monkeypatch.setattr("traces.jobs.answers.SHORTEST_TURN_SECONDS", 0)
    monkeypatch.setattr("traces.jobs.runner.Run.should_pause", lambda *_: not pauses.append(1))

    found = api.computed(study_route(paused, "divergence/"), run_jobs).json()

    (left_out,) = found["left_out"]
    assert "limit" in left_out["reason"] and left_out["cases"] == list(range(found["cases"], 5))
    assert len(pauses) == found["cases"] == expected["cases"] > 1
    assert found["kl_interval"] == pytest.approx(expected["kl_interval"], **CLOSE)


def test_a_study_refuses_two_tokenizers_and_a_variant_against_itself(run_study, api):
    path = study_route(run_study({"continuation": "{{text}}"}, ("base", "other")), "divergence/")

    assert "comparison by spans" in refusal(api.get(path), 409)["message"]
    assert refusal(api.get(path, b=0), 400)["fields"].keys() == {"b"}
    assert refusal(api.get(path, b=2), 400)["fields"].keys() == {"b"}
