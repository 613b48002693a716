"""Responses too long for one page, as a server would have saved them."""

import json


def logprob_at(step):
    """Every thousandth token is a surprise."""
    return -9.0 if step % 1000 == 999 else -(1 + step % 7) / 8


def long_response(words, scale=1):
    """An OpenAI chat response whose tokens are `words`."""
    entries = [{"token": word, "logprob": logprob_at(step) * scale} for step, word in enumerate(words)]
    content = [
        entry | {"top_logprobs": [entry, {"token": f" or{n}", "logprob": -20.0}]}
        for n, entry in enumerate(entries)
    ]
    choice = {
        "message": {"content": "".join(words)},
        "logprobs": {"content": content},
        "finish_reason": "stop",
    }
    return json.dumps({"object": "chat.completion", "model": "m", "choices": [choice]}).encode()


def numbered_words(count):
    return [f" w{step}" for step in range(count)]
