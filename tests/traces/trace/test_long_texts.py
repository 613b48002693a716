"""Text far past any context, on every route that tokenizes."""

import pytest

from inference.hub import prompt
from tests.support.visitor import QUICK, Visitor, refusal, route

HUGE = "word " * 180_000
LONG = " word" * 10_000


@pytest.fixture
def tokenized(monkeypatch):
    """The length of each text that reaches the real tokenizer."""
    lengths, real = [], prompt._ids
    monkeypatch.setattr(
        prompt, "_ids", lambda tokenizer, text: lengths.append(len(text)) or real(tokenizer, text)
    )
    return lengths


def bodies(text):
    return [
        ("/api/tokenize/", {"prompt": text}),
        ("/api/tokenize/", {"prompt": "a", "continuation": text}),
        ("/api/traces/", {"prompt": text}),
        ("/api/traces/", {"continuation": text}),
        ("/api/traces/", {"prompt": "a", "system_prompt": text, "model": "smollm2-135m-instruct"}),
        ("/api/batches/", {"prompts": ["a", text]}),
        ("branch/", {"step": 0, "text": text}),
        ("score/", {"prompt": text}),
        ("/tokenize", {"text": text}),
        ("/attention", {"text": text, "layer": 0, "head": 0}),
    ]


@pytest.mark.parametrize(
    ("path", "body"), bodies(HUGE), ids=lambda value: "-".join(value) if isinstance(value, dict) else value
)
def test_a_huge_text_is_refused_from_its_start_and_counts_against_its_own_limit(
    api, store, settings, tokenized, path, body
):
    settings.HEATMAP_LONG_TEXT_LIMIT = (1, 60)
    path = path if path.startswith("/") else route(store(), path)
    response = api.post(path, body)
    assert response.status_code == 400
    assert (
        response.json()["error"]["code"] == "prompt_too_long" if "/api/" in path else "limit" in response.text
    )
    assert 0 < max(tokenized) < len(HUGE) / 10

    tokenized.clear()
    assert api.post(path, body).status_code == 429
    assert max(tokenized, default=0) < 100


def test_a_prompt_that_is_merely_too_long_keeps_its_exact_count(api):
    assert api.post("/api/tokenize/", {"prompt": LONG}).json()["count"] == 10_000
    assert "10000 tokens" in refusal(api.post("/api/traces/", {"prompt": LONG}), 400)["message"]


def test_a_huge_text_of_few_tokens_is_not_refused(api, monkeypatch):
    monkeypatch.setattr(prompt, "COUNTED_BYTES", 1000)
    # Sixty-four dashes are one token of GPT-2.
    assert api.post("/api/tokenize/", {"prompt": "-" * 64 * 1000}).json()["count"] == 1000


def test_long_texts_use_up_neither_short_previews_nor_traces_nor_anothers_limit(api, settings):
    settings.HEATMAP_LONG_TEXT_LIMIT, settings.HEATMAP_RATE_LIMIT = (1, 60), (1, 60)
    assert api.post("/api/tokenize/", {"prompt": LONG}).status_code == 200
    assert "1 long texts a minute" in refusal(api.post("/api/tokenize/", {"prompt": LONG}), 429)["message"]
    assert api.post("/api/tokenize/", {"prompt": "a"}).status_code == 200
    assert api.post("/api/traces/", QUICK).status_code == 202
    assert Visitor.browser().post("/api/tokenize/", {"prompt": LONG}).status_code == 200
