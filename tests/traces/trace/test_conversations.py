"""Conversations and the further sampling fields, through every route that makes or exports a trace."""

import json

import pytest
import transformers
from msgspec.structs import replace

from inference.catalog.entries import CatalogEntry, Server
from inference.derive.scoring import score_request
from inference.format.readers import read_file
from inference.format.trace import ModelRef
from inference.params import Params, params_as_request
from inference.servers import deriving
from tests.support.conversations import FOUR_TURNS, PREFILLED, TOOL_RESULT, WEATHER, answered, said
from tests.support.reference import Reference, processed_probs
from tests.support.visitor import Visitor, refusal, route
from traces import storage
from traces.models import TraceRow

CHAT = "smollm2-135m-instruct"
SAMPLING = {
    "min_p": 0.1,
    "presence_penalty": 0.5,
    "frequency_penalty": 0.25,
    "logit_bias": {"30": -5.0},
    "stop": ["\n\n"],
}
REQUEST = {"messages": PREFILLED, "tools": [WEATHER], "chat_template_kwargs": {"brief": True}, **SAMPLING}


@pytest.fixture
def made(api, run_jobs):
    """Call it with a chat's fields, or with a source, a route and its fields. It runs the job."""

    def make(source=None, tail="", **fields):
        if source:
            queued = api.queue(route(source, tail), fields)
        else:
            queued = api.submit(**{"prompt": None, "model": CHAT, "seed": 3} | fields)
        run_jobs()
        return queued | api.detail(queued)

    return make


@pytest.fixture
def template_ids(pool):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(pool.get(CHAT).spec.files.folder)
    return lambda messages: tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


def prompt_ids(trace):
    return [row["token_id"] for row in trace["prompt_tokens"]]


def asked(trace, names=REQUEST):
    return {name: trace["params"][name] for name in names}


def test_the_fields_carry_through_branch_rerun_archive_and_trace_json(api, made):
    source = made(**REQUEST)
    assert asked(source) == REQUEST
    assert source["title"] == source["prompt"] == "And of Italy?"
    assert "leaves out the tools" in source["warnings"][0]
    assert "france" in TraceRow.objects.get(pk=source["id"]).search_text.lower()
    rerun, branch = made(source, "rerun/"), made(source, "branch/", step=0, text=" not")
    assert asked(rerun) == asked(branch) == REQUEST
    assert api.token_ids(rerun) == api.token_ids(source)

    (saved,) = read_file(api.get(route(branch, "archive.json.gz")).getvalue()).traces
    assert saved.trace.info.params.tools == (WEATHER,)
    assert [turn.message for turn in saved.trace.info.turns] == [0, 1, 2, 3, 4]
    document = json.loads(api.get(route(source, "trace.json")).getvalue())
    assert document["metadata"]["prompt"] == "And of Italy?"
    assert document["metadata"]["system_prompt"] == FOUR_TURNS[0]["content"]
    assert document["tokens"]["prompt_token_ids"] == prompt_ids(source)


def test_scoring_keeps_the_conversation_and_a_prompt_replaces_its_last_question(api, made, template_ids):
    source = made(messages=FOUR_TURNS, max_new_tokens=2)
    scored = made(source, "score/", prompt="And of Spain?", system_prompt="Be brief.")
    changed = [said("system", "Be brief."), *FOUR_TURNS[1:3], said("user", "And of Spain?")]
    assert prompt_ids(scored) == template_ids(changed)
    assert api.token_ids(scored) == api.token_ids(source)
    assert prompt_ids(made(scored, "branch/", step=0, text="No", max_new_tokens=1)) == prompt_ids(scored)

    assert "no chat template" in refusal(api.post(route(source, "score/"), {"model": "gpt2"}), 400)["message"]
    plain = made(source, "score/", model="gpt2", prompt="It is", probes=[])
    assert asked(plain, ["prompt", "messages"]) == {"prompt": "It is", "messages": None}


def test_a_chat_that_is_scored_as_plain_text_keeps_its_earlier_messages(api, made):
    source = made(messages=FOUR_TURNS, max_new_tokens=1)
    system, question, reply, _ = (message["content"] for message in FOUR_TURNS)
    start = f"System:\n{system}\n\nUser:\n{question}\n\nAssistant:\n{reply}\n\nUser:\n"
    for changes, last in (({}, "And of Italy?"), ({"model": "gpt2", "prompt": "Spain?"}, "Spain?")):
        plain = made(source, "score/", use_chat_template=False, probes=[], **changes)
        assert asked(plain, ["prompt"]) == {"prompt": f"{start}{last}\n\nAssistant:\n"}
        assert api.read("/api/compare/", a=source["id"], b=plain["id"])["unseen"] == []
    alone = made(source, "score/", model="gpt2", prompt="It is", probes=[])
    assert api.read("/api/compare/", a=source["id"], b=alone["id"])["unseen"] == [
        "B did not see the system prompt and 2 earlier messages of A."
    ]


def test_a_chat_without_a_word_keeps_its_earlier_messages_when_it_is_scored(api, made, template_ids):
    source = made(messages=FOUR_TURNS, max_new_tokens=1, probes=[])
    start = api.read(route(source, "parts/info/"))["turns"][1]["start"]
    first_word = api.read(route(source, "parts/prompt_tokens/"))[start]["text"]
    without = made(source, "without/", start=start, end=start + 1)
    cut = [FOUR_TURNS[0], said("user", FOUR_TURNS[1]["content"].removeprefix(first_word)), FOUR_TURNS[2]]
    for parent in (without, made(without, "rerun/"), made(without, "score/")):
        scored = made(parent, "score/", prompt="And of Spain?")
        assert prompt_ids(scored) == template_ids([*cut, said("user", "And of Spain?")])
        assert api.detail(scored)["prompt"] == "And of Spain?"
        assert api.read("/api/compare/", a=parent["id"], b=scored["id"])["unseen"] == []
    brief = made(without, "score/", system_prompt="Be kind.")
    assert prompt_ids(brief) == template_ids([said("system", "Be kind."), *cut[1:], FOUR_TURNS[3]])
    assert cut[1]["content"] in api.detail(made(without, "score/", model="gpt2"))["prompt"]


def without_a_word(api, made, source, role):
    turns = api.read(route(source, "parts/info/"))["turns"]
    start = next(turn["start"] for turn in turns if turn["role"] == role)
    return made(source, "without/", start=start, end=start + 1)


def test_a_chat_without_a_word_keeps_its_tools_and_calls_when_it_is_scored(api, made, pool):
    source = made(messages=TOOL_RESULT, tools=[WEATHER], max_new_tokens=1, probes=[])
    without = made(without_a_word(api, made, source, "user"), "rerun/")
    kept = [said("user", " it warm in Zürich?"), *source["params"]["messages"][1:]]
    scored = made(without, "score/", system_prompt="Be kind.")["params"]
    assert (scored["messages"][1:], scored["tools"]) == (kept, [WEATHER])
    trace = storage.load_trace(TraceRow.objects.get(pk=without["id"]))
    other_tokenizer = replace(
        trace, info=replace(trace.info, model=ModelRef(), tokenizer_fingerprint="other")
    )
    entry = CatalogEntry("lab", "lab", server=Server("", "lab", "vllm"))
    for request in (
        score_request(other_tokenizer, {}, pool.get(CHAT).spec),
        deriving.score_request(trace, entry, {}),
    ):
        sent = params_as_request(request.params)
        assert (sent["messages"], sent["tools"], sent["use_chat_template"] is not False) == (
            kept,
            [WEATHER],
            True,
        )


def test_a_comparison_says_so_when_a_templates_edited_text_cannot_be_kept(api, made):
    source = made(messages=FOUR_TURNS[1:], max_new_tokens=1, probes=[])
    without = without_a_word(api, made, source, "system")
    scored = made(without, "score/", system_prompt="Be kind.")
    assert api.read("/api/compare/", a=source["id"], b=without["id"])["unseen"] == []
    (sentence, *_) = api.read("/api/compare/", a=without["id"], b=scored["id"])["unseen"]
    assert sentence.startswith("B did not see the template’s own text")


def test_an_import_is_scored_with_all_its_messages_and_its_sampler(api, made, store, pool, template_ids):
    sampler = {"temperature": 0.7, "min_p": 0.02, "frequency_penalty": 1.0}
    log = answered({"messages": FOUR_TURNS, "logit_bias": {"5": 9}, **sampler}, "Rome", ".")
    (saved,) = read_file(json.dumps(log).encode()).traces
    scored = made(store(saved.trace), "score/", model=CHAT, probes=[])
    ids = prompt_ids(scored)
    assert ids == template_ids(FOUR_TURNS)
    # The bias names a token of another model's vocabulary.
    assert asked(scored, [*sampler, "logit_bias"]) == sampler | {"logit_bias": None}
    logits = Reference(pool.get(CHAT).spec.files.folder, ids).logits[-1]
    first = api.steps(scored)[0]
    assert first["logprob"] == pytest.approx(float(logits.log_softmax(0)[first["token_id"]]), abs=1e-3)
    processed = api.read(route(scored, "parts/candidates/"))[len(ids)]["processed"]
    expected = processed_probs(logits, ids, Params(top_p=1, **sampler))[processed["token_ids"]]
    assert processed["probs"] == pytest.approx(expected.tolist(), abs=1e-3)


def test_the_preview_and_a_batch_take_messages(api, template_ids):
    preview = api.post("/api/tokenize/", {"model": CHAT, "messages": TOOL_RESULT, "tools": [WEATHER]}).json()
    assert [row["token_id"] for row in preview["tokens"]] == template_ids(TOOL_RESULT)
    assert len(preview["warnings"]) == 2
    batch = api.queue("/api/batches/", {"model": CHAT, "samples": 2, **REQUEST})["traces"]
    assert [asked(api.detail(member)) for member in batch] == [REQUEST] * 2


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": [said("user", "a"), said("robot", "b")]}, ["messages[1].role", "'robot'"]),
        ({"messages": [said("user", [{"type": "image_url"}])]}, ["messages[0].content[0]", "'image_url'"]),
        ({"messages": []}, ["empty list"]),
        ({"messages": FOUR_TURNS, "prompt": "a"}, ["not both"]),
        ({"messages": FOUR_TURNS, "model": "gpt2"}, ["no chat template"]),
        ({"messages": [*FOUR_TURNS, said("user", "word " * 9000)]}, ["messages[4] (user)", "8192"]),
        ({"messages": [*FOUR_TURNS, said("user", "word " * 60_000)]}, ["messages[4] (user)", "8192"]),
    ],
)
def test_a_bad_conversation_gets_a_400_with_the_message_and_the_cause(api, fields, words):
    (message,) = refusal(api.post("/api/traces/", {"model": CHAT} | fields), 400)["fields"]["messages"]
    assert all(word in message for word in words)


def test_more_tokens_are_those_of_a_longer_run(api, made):
    plain = {"prompt": "The cat sat on the", "model": "gpt2", "frequency_penalty": 1}
    whole = api.steps(made(max_new_tokens=7, **plain))
    source = made(max_new_tokens=7, stop=[whole[2]["text"]], **plain)
    assert (source["finish_reason"], len(api.steps(source))) == ("stop", 3)
    longer = made(source, "continue/", max_new_tokens=4)
    assert [(row["token_id"], row["forced"]) for row in api.steps(longer)] == [
        (row["token_id"], False) for row in whole
    ]
    assert "plain text" in refusal(api.post(route(source, "continue/"), {"message": "Hi"}), 400)["message"]


def test_a_next_message_follows_the_whole_reply(api, made, template_ids):
    source = made(messages=PREFILLED, temperature=0, max_new_tokens=8)
    assert source["finish_reason"] == "eos"
    assert "ended this text itself" in refusal(api.post(route(source, "continue/"), {}), 409)["message"]
    turn = made(source, "continue/", message="And of Spain?", max_new_tokens=1)
    reply = said("assistant", "The capital is" + source["text"])
    assert prompt_ids(turn) == template_ids([*FOUR_TURNS, reply, said("user", "And of Spain?")])
    assert Visitor.holding(source, turn).detail(turn)["parent"]["id"] == source["id"]
