"""The real llama.cpp and Ollama, against plain `transformers` on the same weights."""

import json
import math

import pytest
import requests
import torch
from transformers import AutoTokenizer

from inference.hub.spec import read_spec
from inference.params import FIELDS
from inference.plan import encode_request
from inference.servers.listing import list_models
from inference.servers.model_file import served_file
from tests.servers.conftest import run_server_jobs
from tests.support.model_servers import LOCAL_TWIN, NAME, THINKER, twin_folder
from tests.support.reference import plain_logits, plain_model
from tests.support.schemas import MOOD, format_of
from tests.support.visitor import route
from traces import storage
from traces.conf import site_catalog
from traces.models import TraceRow
from traces.trace.pasted import read_pasted

TOLERANCE = 0.03
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Name a fruit."},
    {"role": "assistant", "content": "Apple."},
    {"role": "user", "content": "And the capital of France?"},
]


@pytest.fixture(params=["llama.cpp", "ollama"])
def kind(request, use_models):
    url = request.getfixturevalue(request.param.replace(".", "_"))
    use_models(f'[models.real]\nurl = "{url}"\nserver = "{request.param}"\nname = "{NAME}"')
    return request.param


@pytest.fixture(scope="module")
def twin():
    return AutoTokenizer.from_pretrained(twin_folder()), plain_model(twin_folder(), torch.float32)


@pytest.fixture(scope="module")
def expected(twin):
    """Gives the local model's logprobs for these steps after a conversation."""
    tokenizer, network = twin

    def logprobs(messages, steps):
        is_prefilled = messages[-1]["role"] == "assistant"
        prompt = tokenizer.apply_chat_template(
            messages,
            add_generation_prompt=not is_prefilled,
            continue_final_message=is_prefilled,
            return_dict=False,
        )
        ids = [one for step in steps for one in tokenizer.encode(step["token"])]
        table = plain_logits(network, prompt + ids).log_softmax(-1)[len(prompt) - 1 :]
        return pytest.approx([table[at, one].item() for at, one in enumerate(ids)], abs=TOLERANCE)

    return logprobs


def ask(visitor, **fields):
    return visitor.queue("/api/traces/", {"model": "real", "temperature": 0, "max_new_tokens": 8, **fields})


def logprobs_of(trace):
    assert trace["status"] == "done", trace["error"]
    return [step["logprob"] for step in trace["steps"]]


def test_a_schema_is_enforced_and_its_keys_are_dictated(kind, visitor, finish, expected):
    trace = finish(ask(visitor, messages=CHAT, response_format=format_of(MOOD), max_new_tokens=40))

    (value,) = (step for step in trace["steps"] if not step["dictated"])
    assert json.loads(trace["text"])["mood"].startswith(value["text"])
    assert value["wanted"] is not None and value["allowed"] is None
    assert logprobs_of(trace) == expected(CHAT, trace["steps"])
    body = {"step": value["step"], "text": "glad", "max_new_tokens": value["step"] + 4}
    branch = finish(visitor.queue(route(trace, "branch/"), body))
    assert any("did not follow one" in warning for warning in branch["warnings"])
    assert [step["dictated"] for step in branch["steps"]] == [True] * value["step"] + [False] * 4


def test_a_greedy_chat_and_its_branch_have_the_local_models_numbers(kind, visitor, finish, expected):
    trace = finish(ask(visitor, messages=CHAT))
    assert logprobs_of(trace) == expected(CHAT, trace["steps"])
    assert "Paris" in trace["text"]
    assert {step["rank"] for step in trace["steps"]} == {1}

    choices = visitor.client.get(route(trace, "parts/candidates/")).json()
    listed = choices[len(trace["prompt_tokens"]) + 1]["reported"]
    fork = {"token_id": listed["token_ids"][1]} if kind == "llama.cpp" else {"text": listed["tokens"][1]}
    branch = finish(visitor.queue(route(trace, "branch/"), {"step": 1, **fork}))
    assert logprobs_of(branch) == expected(CHAT, branch["steps"])
    assert [(step["rank"], step["forced"]) for step in branch["steps"][:3]] == [
        (1, False),
        (2, True),
        (1, False),
    ]


def test_a_prefill_is_continued_and_temperature_leaves_the_numbers_alone(kind, visitor, finish, expected):
    messages = [*CHAT, {"role": "assistant", "content": "Well, the capital of"}]
    trace = finish(ask(visitor, messages=messages, temperature=0.5, min_p=0.9, stop=["nce is"], seed=1))
    assert logprobs_of(trace) == expected(messages, trace["steps"])
    assert (trace["text"], trace["finish_reason"]) == (" France is", "stop")


def test_a_conversation_past_the_context_is_refused_not_cut(kind, visitor, finish):
    error = finish(ask(visitor, prompt="a b " * 600))["error"]
    assert error["code"] == "server_refused"
    assert "context" in error["message"]


def test_each_server_is_recognised_by_its_address(llama_cpp, ollama):
    assert list_models(llama_cpp, "It") == {NAME: "llama.cpp"}
    assert list_models(ollama.removesuffix("/v1"), "It") == {
        f"{name}:latest": "ollama" for name in (NAME, THINKER)
    }


@pytest.mark.parametrize("kind", ["llama.cpp"], indirect=True)
def test_llama_cpp_branches_after_a_character_of_several_tokens(kind, visitor, finish):
    trace = finish(ask(visitor, prompt="🦒" * 6, use_chat_template=False, max_new_tokens=6))
    assert (trace["text"], logprobs_of(trace)) == ("🦒🦒", [None, None])
    assert "parts of one character" in trace["warnings"][-1]
    branch = finish(visitor.queue(route(trace, "branch/"), {"step": 1, "text": "!"}))
    assert [step["text"] for step in branch["steps"][:4]] == ["", "", "🦒", "!"]


def label_logprob(twin, prompt, spellings):
    tokenizer, network = twin
    opening, total = tokenizer.encode(prompt), 0
    for ids in map(tokenizer.encode, spellings):
        table = plain_logits(network, opening + ids).log_softmax(-1)[len(opening) - 1 :]
        total += math.exp(sum(table[at, one].item() for at, one in enumerate(ids)))
    return math.log(total)


def test_spellings_of_several_tokens_give_the_local_models_predictions(kind, run_study, twin):
    opening = "Lunch at noon? Label: Ham\nWIN a FREE prize!!! Label: Spam\nSee you at home. Label: Ham\n"
    texts = ["Claim your FREE cash prize now!!!", "WIN money, click here!!!", "See you at lunch."]
    labels = {"spam": [" spam", " Spam"], "ham": [" ham", " Ham"]}
    variant = {"model": "real", "prompt": opening + "{{text}} Label:", "use_chat_template": False}
    _, rows = run_study(
        cases=[{"text": t} for t in texts], variants=[variant], labels=labels, expected="spam"
    )
    assert len(twin[0].encode(" Spam")) == 2
    for text, row in zip(texts, rows, strict=True):
        true = {name: label_logprob(twin, f"{opening}{text} Label:", own) for name, own in labels.items()}
        assert row["predicted"] == max(true, key=true.get)
        # Ollama cannot be asked for an unlisted token, and a label is given if those add at most 0.1.
        assert row["logprobs"] == pytest.approx(true, abs=TOLERANCE + 0.1 * (kind == "ollama"))
    assert {row["predicted"] for row in rows} == {"spam", "ham"}


def test_a_chats_labels_give_the_local_models_predictions(kind, run_study, twin):
    texts, labels = ["Name a yellow fruit.", "Name a red fruit."], {"y": ["A yellow"], "r": ["A red"]}
    system = "Answer with one word."
    variant = {"model": "real", "prompt": "{{text}}", "system_prompt": system}
    _, rows = run_study(cases=[{"text": t} for t in texts], variants=[variant], labels=labels, expected=None)
    for text, row in zip(texts, rows, strict=True):
        chat = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        prompt = twin[0].apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        true = {name: label_logprob(twin, prompt, own) for name, own in labels.items()}
        known = {name: logprob for name, logprob in row["logprobs"].items() if logprob is not None}
        assert known == pytest.approx({name: true[name] for name in known}, abs=2 * TOLERANCE)
        assert row["predicted"] == max(true, key=true.get)


@pytest.mark.parametrize("kind", ["llama.cpp"], indirect=True)
def test_llama_cpp_scores_spellings_that_it_does_not_list(kind, run_study, twin):
    labels = {"rare": [" a pair of sharp scissors"], "animal": [" 🦒"]}
    variant = {"model": "real", "prompt": "{{text}}", "use_chat_template": False}
    _, (row,) = run_study(cases=[{"text": "Emoji: 🦒 🦒"}], variants=[variant], labels=labels, expected=None)
    true = {name: label_logprob(twin, "Emoji: 🦒 🦒", own) for name, own in labels.items()}
    assert row["logprobs"] == pytest.approx(true, abs=2 * TOLERANCE)


@pytest.mark.parametrize("stated", [{}, {"temperature": 1.6, "top_p": 0.8}])
def test_a_pasted_request_gives_the_text_that_the_application_got(kind, visitor, finish, stated):
    messages = [{"role": "user", "content": "Invent a story."}]
    body = {"model": NAME, "messages": messages, "max_tokens": 16, "seed": 7, **stated}
    url = site_catalog().get("real").server.url
    got = requests.post(f"{url}/chat/completions", json=body, timeout=120).json()
    pasted = read_pasted(json.dumps(body), site_catalog())
    fields = {name: value for name, value in pasted.values.items() if name in FIELDS} | {"messages": messages}
    assert finish(ask(visitor, **fields))["text"] == got["choices"][0]["message"]["content"]
    assert "as the server behind real does" in pasted.remarks[-1]


@pytest.fixture
def thinker(ollama, use_models):
    use_models(f'[models.real]\nurl = "{ollama}"\nserver = "ollama"\nname = "{THINKER}"')


def test_a_pasted_request_takes_the_defaults_of_ollamas_modelfile(thinker):
    body = {"messages": CHAT, "options": {"top_p": 0.5}}
    values = read_pasted(json.dumps(body), site_catalog(), chosen="real").values
    assert [values[name] for name in ("temperature", "sample_top_k", "top_p")] == [0.6, 20, 0.5]


@pytest.mark.parametrize(
    ("prefill", "variables", "ending"),
    [
        ("It is ", None, "assistant\nIt is "),
        (None, None, "assistant\n<think>"),
        (None, {"enable_thinking": True}, "assistant\n<think>"),
        (None, {"enable_thinking": False}, "assistant\n<think></think>"),
    ],
)
def test_ollama_thinks_only_where_it_is_asked_to(thinker, visitor, finish, prefill, variables, ending):
    messages = [CHAT[1], *([{"role": "assistant", "content": prefill}] if prefill else [])]
    trace = finish(ask(visitor, messages=messages, chat_template_kwargs=variables, max_new_tokens=1))
    rendered = storage.load_part(TraceRow(pk=trace["id"]), "info").rendered_prompt
    assert rendered == f"<|im_start|>user\nName a fruit.<|im_end|>\n<|im_start|>{ending}"


@pytest.mark.parametrize("kind", ["ollama"], indirect=True)
def test_ollama_giving_up_on_equal_tokens_fails_one_row(kind, run_study):
    variant = {"model": "real", "prompt": "{{text}}", "use_chat_template": False, "temperature": 0}
    cases = [{"text": "0" * 60}, {"text": "Hi! Who are you? I am"}]
    detail, rows = run_study(
        cases=cases, variants=[variant | {"max_new_tokens": 36}], labels=None, expected=None
    )
    assert (detail["status"], rows[0]["error"]["code"], rows[1]["error"]) == (
        "done",
        "server_repeat_limit",
        None,
    )
    assert "same token over and over" in rows[0]["error"]["message"]


def test_look_inside_reads_the_prompt_that_the_server_read(kind, visitor, finish, twin):
    """Ollama's template has no default system message, and the published one has."""
    trace = finish(ask(visitor, prompt="Name a fruit.", max_new_tokens=3))
    scored = visitor.queue(route(trace, "score/"), {"model": LOCAL_TWIN})
    (request,) = storage.load_requests([scored["id"]]).values()
    ids, given = encode_request(request.params, read_spec(site_catalog().get(LOCAL_TWIN)))
    table = plain_logits(twin[1], ids + given).log_softmax(-1)[len(ids) - 1 :]
    local = [table[at, one].item() for at, one in enumerate(given)]
    assert local == pytest.approx(logprobs_of(trace), abs=TOLERANCE)
    assert ("system" in twin[0].decode(ids)) == (kind == "llama.cpp")
    assert visitor.detail(scored)["title"] == "Name a fruit."
    # A prompt of the user's own is wrapped by the local template.
    changed = visitor.queue(route(trace, "score/"), {"model": LOCAL_TWIN, "prompt": "Name a nut."})
    assert visitor.detail(changed)["params"]["prompt"] == "Name a nut."


def test_the_file_that_a_server_runs_is_found(kind, gguf):
    assert served_file(site_catalog().get("real").server).samefile(gguf)


@pytest.mark.parametrize("kind", ["llama.cpp"], indirect=True)
def test_a_graded_row_has_the_local_models_answer_and_probability(kind, run_study, twin):
    prompt = "2 + 2 = 4\n3 + 3 = 6\n4 + 4 ="
    variant = {"model": "real", "prompt": "{{text}}", "use_chat_template": False}
    _, rows = run_study(
        cases=[{"text": prompt, "sum": "8.0"}, {"text": prompt, "sum": "9"}],
        variants=[variant | {"temperature": 0, "max_new_tokens": 2}],
        labels=None,
        expected="{{sum}}",
        answer="number",
    )
    assert [(row["answer"], row["correct"]) for row in rows] == [("8", True), ("8", False)]
    true = label_logprob(twin, f"{prompt} ", ["8"])
    assert math.log(rows[0]["probability"]) == pytest.approx(true, abs=TOLERANCE)


@pytest.mark.parametrize("kind", ["llama.cpp"], indirect=True)
def test_an_outcomes_example_is_the_rerun_with_its_seed(kind, visitor, finish):
    trace = finish(ask(visitor, prompt="Name a fruit.", max_new_tokens=3))
    visitor.queue(route(trace, "outcomes/?steps=0,1&samples=2"), None)
    run_server_jobs()
    first, later = visitor.read(route(trace, "outcomes/"), steps="0,1", samples=2)["steps"]
    assert all(group["example"].startswith(trace["steps"][0]["text"]) for group in later["groups"])
    for found in (first, later):
        group = found["groups"][0]
        body = {"from_step": found["step"], "seed": group["seeds"][0], "temperature": 1}
        assert finish(visitor.queue(route(trace, "rerun/"), body))["text"] == group["example"]
