"""Scoring a trace's text anew, and reading one trace's token under another."""

import math

import pytest
from msgspec.structs import replace

from inference.catalog import CatalogEntry
from inference.compare import compare
from inference.derive.scoring import score_request
from inference.format.trace import Info, ModelRef, Token, Trace, Turn
from inference.hub.spec import read_spec
from inference.params import Ablation, Params
from tests.support.reference import Reference
from tests.support.tiny_models import TEMPLATE, save_tiny_model, save_tiny_tokenizer
from tests.support.visitor import refusal, route

CHAT = "smollm2-135m-instruct"
EIFFEL = "The Eiffel Tower is located in the city of"
SHOPS = "When John and Mary went to the shops, John gave the bag to"


@pytest.fixture
def made(api, run_jobs):
    """Call it with a trace's fields, or with a source, a route and its fields. It runs the job."""

    def make(source=None, tail="score/", **fields):
        trace = api.queue(route(source, tail), {"probes": []} | fields) if source else api.submit(**fields)
        run_jobs()
        return trace

    return make


def prompt_ids(api, trace):
    return [row["token_id"] for row in api.detail(trace)["prompt_tokens"]]


def exact_logprobs(pool, alias, ids, ablate=()):
    """What follows `ids`, by plain `transformers`."""
    return Reference(pool.get(alias).spec.files.folder, ids, ablate=ablate).logits[-1].log_softmax(0)


def response(text, source="OpenAI chat", prompt=None):
    steps = [Token(None, f" {word}", f" {word}", -1.0) for word in text.split()]
    return Trace(Info(ModelRef(), "reported", source=source, prompt=prompt, text=text), [], steps)


def test_a_plain_text_stays_plain_under_a_chat_model_unless_the_template_is_asked_for(api, made, pool):
    source = made(prompt=EIFFEL, continuation=" Paris")
    kept, wrapped = made(source, model=CHAT), made(source, model=CHAT, use_chat_template=True)
    (paris,) = api.steps(kept)
    exact = exact_logprobs(pool, CHAT, pool.get(CHAT).spec.encoder.encode(EIFFEL))[paris["token_id"]]
    assert paris["logprob"] == pytest.approx(float(exact), abs=1e-3)
    assert math.exp(paris["logprob"]) == pytest.approx(0.968, abs=1e-3)
    assert math.exp(api.steps(wrapped)[0]["logprob"]) < 1e-4
    warning = "The prompt of B is wrapped in a chat template, and that of A is plain text."
    assert warning in api.read("/api/compare/", a=source["id"], b=wrapped["id"])["warnings"]


@pytest.mark.parametrize(
    ("template", "overrides", "expected"),
    [
        (TEMPLATE, {}, (True, "Be brief.")),
        (TEMPLATE, {"use_chat_template": False}, (False, None)),
        (TEMPLATE, {"prompt": None}, (None, None)),
        ("{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}a", {}, (True, None)),
        (None, {}, (False, None)),
    ],
    ids=["kept", "turned off", "no prompt", "no system role", "no template"],
)
@pytest.mark.parametrize("shares_tokenizer", [False, True])
def test_a_chat_keeps_as_much_of_its_prompting_as_the_other_model_allows(
    tmp_path, cat_trace, shares_tokenizer, template, overrides, expected
):
    save_tiny_tokenizer(save_tiny_model("gpt2", tmp_path), chat_template=template)
    spec = read_spec(CatalogEntry("m", "m", path=tmp_path))
    asked = Params(prompt="Hi", use_chat_template=True, system_prompt="Be brief.")
    fingerprint = spec.encoder.fingerprint if shares_tokenizer else "other"
    source = replace(cat_trace, info=replace(cat_trace.info, params=asked, tokenizer_fingerprint=fingerprint))
    params = score_request(source, overrides, spec).params
    assert (params.use_chat_template, params.system_prompt) == expected


@pytest.mark.parametrize(("source", "is_wrapped"), [("OpenAI completions", False), ("OpenAI chat", True)])
def test_an_imported_completion_stays_plain_and_a_chat_gets_the_template(
    api, store, made, source, is_wrapped
):
    scored = made(store(response(" Paris", source, EIFFEL)), model=CHAT)
    assert api.detail(scored)["params"]["use_chat_template"] is is_wrapped


def test_an_ablation_follows_the_text_under_a_shorter_prompt(api, made, pool):
    source = made(prompt=SHOPS, continuation=" Mary", ablate=[{"layer": 9, "head": 9, "from_position": 13}])
    assert len(prompt_ids(api, source)) == 14
    scored = made(source, prompt="Mary and John. John saw")
    ids, (mary,) = prompt_ids(api, scored), api.steps(scored)
    moved = [{"layer": 9, "head": 9, "from_position": len(ids) - 1}]
    assert api.detail(scored)["params"]["ablate"] == moved
    assert mary["logprob"] == pytest.approx(float(exact_logprobs(pool, "gpt2", ids, moved)[5335]), abs=1e-3)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("The cat sat on the", [0, 2, 4, 7]),
        ("The cat sat right there on the", [0, 2, 6, 9]),
        ("A", [0, 0, 0, 3]),
    ],
)
def test_where_an_ablation_starts_after_another_prompt(pool, cat_trace, prompt, expected):
    ablate = tuple(Ablation(layer, mlp=True, from_position=at) for layer, at in enumerate([0, 2, 4, 7]))
    info = replace(cat_trace.info, params=Params(prompt="The cat sat on the", ablate=ablate))
    request = score_request(replace(cat_trace, info=info), {"prompt": prompt}, pool.get("gpt2").spec)
    assert [part.from_position for part in request.params.ablate] == expected


def test_a_text_past_the_context_is_refused_with_the_part_and_the_models_that_fit(api, store, pool):
    pool.get(CHAT)
    source = store(response(" cat" * 1500, prompt="The cat"), title="Cats")
    error = refusal(api.post(route(source, "score/"), {"model": "gpt2"}), 400)
    assert (error["code"], list(error["fields"])) == ("prompt_too_long", ["truncate"])
    assert "first 1,022 tokens" in error["message"]
    assert CHAT in error["message"]
    part = api.detail(api.queue(route(source, "score/"), {"model": "gpt2", "truncate": True}))
    assert (part["title"], part["params"]["continuation_token_ids"]) == ("Part of: Cats", [3797] * 1022)


def test_the_part_that_fits_ends_on_a_whole_character_and_keeps_the_end_of_a_long_prompt(api, store):
    def fitted(trace):
        return api.detail(api.queue(route(store(trace), "score/"), {"truncate": True}))["params"]

    assert fitted(response("😊" * 600))["continuation_token_ids"] == [47249, 232] * 511
    params = fitted(response(" cat", prompt=" dog" * 3000 + " the"))
    assert (params["prompt"], params["continuation_token_ids"]) == (" dog" * 511 + " the", [3797])


def test_a_typed_branch_spells_exactly_its_text(api, settings, tmp_path, store):
    from inference.engine import make_trace
    from inference.loading import ModelPool
    from tests.support.tracing import request_of
    from traces import storage
    from traces.conf import site_catalog
    from traces.models import TraceRow

    settings.HEATMAP_MODELS_FILE = tmp_path / "models.toml"
    settings.HEATMAP_MODELS_FILE.write_text(
        f'[models.tiny]\npath = "{save_tiny_model("llama", tmp_path / "m")}"'
    )
    model = ModelPool(site_catalog()).get("tiny")
    parent = store(make_trace(model, request_of(prompt="the", model="tiny", continuation=" cat")))
    child = api.queue(route(parent, "branch/"), {"step": 0, "text": ". cat"})
    ids = storage.load_request(TraceRow.objects.get(pk=child["id"])).prefix.step_ids
    assert [piece.token for piece in model.spec.encoder.vocabulary.pieces(ids)] == [".", " cat"]
    typed = api.post("/api/tokenize/", {"prompt": "the", "continuation": " cat", "model": "tiny"}).json()
    assert [row["token"] for row in typed["continuation_tokens"]] == [" cat"]


def test_a_token_that_an_ablated_run_did_not_sample_is_read_under_it_exactly(api, made, pool, run_jobs):
    off = [{"layer": 0, "mlp": True, "from_position": 0}]
    a = made(prompt=SHOPS, temperature=0)
    b = made(a, "rerun/", ablate=off)
    assert api.token_ids(a)[0] != api.token_ids(b)[0]
    for step in (0, 2):
        query = {"a": a["id"], "b": b["id"], "step": step, "versus_token_id": 1757}
        found = api.computed("/api/compare/token/", run_jobs, **query).json()["tokens"]
        exact = exact_logprobs(pool, "gpt2", prompt_ids(api, a) + api.token_ids(a)[:step], off)
        assert [token["token_id"] for token in found] == [api.token_ids(a)[step], 1757]
        for token in found:
            own = exact[token["token_id"]]
            assert token["logprob"] == pytest.approx(float(own), abs=1e-3)
            assert token["rank"] == pytest.approx(1 + int((exact > own).sum()), rel=1e-3)


def test_a_token_is_read_under_a_run_without_a_span_where_that_run_has_it(api, made, pool, run_jobs):
    a = made(prompt=SHOPS, temperature=0, max_new_tokens=4, probes=[])
    ids = prompt_ids(api, a) + api.token_ids(a)
    for start, token in ((3, 9), (14, 16), (15, 16)):
        b = api.queue(route(a, "without/"), {"start": start, "end": start + 1, "token": token})
        run_jobs()
        assert b["compare_url"].endswith(f"&studied={token}")
        for position in (token, 17):
            query = {"a": a["id"], "b": b["id"], "token": position}
            (found,) = api.computed("/api/compare/token/", run_jobs, **query).json()["tokens"]
            exact = exact_logprobs(pool, "gpt2", ids[:start] + ids[start + 1 : position])[ids[position]]
            assert found["logprob"] == pytest.approx(float(exact), abs=1e-3)
    (found,) = api.computed("/api/compare/token/", run_jobs, a=b["id"], b=a["id"], step=0).json()["tokens"]
    exact = exact_logprobs(pool, "gpt2", ids[:16])[found["token_id"]]
    assert found["logprob"] == pytest.approx(float(exact), abs=1e-3)


def test_a_token_is_not_read_under_another_tokenizer_or_past_the_vocabulary(api, store, cat_trace):
    a, other = store(), store(replace(cat_trace, info=replace(cat_trace.info, tokenizer_fingerprint="other")))
    error = refusal(api.get("/api/compare/token/", a=a["id"], b=other["id"], step=0), 409)
    assert "tokenizers differ" in error["message"]
    refusal(api.get("/api/compare/token/", a=a["id"], b=a["id"], step=0, versus_token_id=50257), 400)


def test_a_chat_that_is_given_by_id_is_not_called_plain_text():
    steps, turns = [Token(None, "Hi", "Hi", -1.0)], [Turn("user", 0, 1, 0)]
    served = Info(ModelRef(), "reported", params=Params("Hello", use_chat_template=True), text="Hi")
    by_id = Info(ModelRef(), params=Params(prompt_token_ids=(1,), use_chat_template=False), text="Hi")

    def warnings(info):
        return " ".join(compare(Trace(served, [], steps), Trace(info, [], steps)).warnings)

    assert "plain text" in warnings(by_id)
    assert "plain text" not in warnings(replace(by_id, turns=turns))
