"""The real llama.cpp and Ollama, against plain `transformers` on the same weights."""

import pytest
import torch
from transformers import AutoTokenizer

from inference.servers.listing import list_models
from tests.support.model_servers import NAME, twin_folder
from tests.support.reference import plain_logits, plain_model
from tests.support.visitor import route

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
def expected():
    """Gives the local model's logprobs for these steps after a conversation."""
    tokenizer, network = (
        AutoTokenizer.from_pretrained(twin_folder()),
        plain_model(twin_folder(), torch.float32),
    )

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
    assert list_models(ollama.removesuffix("/v1"), "It") == {f"{NAME}:latest": "ollama"}


@pytest.mark.parametrize("kind", ["llama.cpp"], indirect=True)
def test_llama_cpp_branches_after_a_character_of_several_tokens(kind, visitor, finish):
    trace = finish(ask(visitor, prompt="🦒" * 6, use_chat_template=False, max_new_tokens=6))
    assert (trace["text"], len(trace["warnings"])) == ("🦒🦒", 1)
    branch = finish(visitor.queue(route(trace, "branch/"), {"step": 1, "text": "!"}))
    assert [step["text"] for step in branch["steps"][:4]] == ["", "", "🦒", "!"]
