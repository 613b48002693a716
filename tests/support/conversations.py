"""Conversations as an application sends them."""

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Today's weather in a city",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(arguments):
    call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    return said("assistant", "", tool_calls=[call])


FOUR_TURNS = [
    said("system", "Answer in one word."),
    said("user", "The capital of France?"),
    said("assistant", "Paris."),
    said("user", "And of Italy?"),
]
PREFILLED = [*FOUR_TURNS, said("assistant", "The capital is")]
TOOL_RESULT = [
    said("user", "Is it warm in Zürich?"),
    calling('{"city":"Zürich"}'),
    said("tool", '{"celsius": 21}', tool_call_id="call_1"),
]


def answered(request, *tokens, content=None):
    """A line of a log: the request beside OpenAI's response."""
    logprobs = {"content": [{"token": token, "logprob": -0.5} for token in tokens]}
    message = said("assistant", content or "".join(tokens))
    choice = {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": "stop"}
    return {"request": request, "response": {"object": "chat.completion", "choices": [choice]}}
