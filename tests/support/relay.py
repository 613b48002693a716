"""An app's calls to the site's chat endpoint, and what comes of them."""

import base64
import json

from django.contrib.auth.models import User
from django.test import Client

from traces import storage
from traces.models import ApiToken, TraceRow

PATH = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Say hello."}]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
TOOL_CALL = {"index": 0, "id": "c1", "function": {"name": "weather", "arguments": '{"city": "Paris"}'}}
PICTURE = "data:image/png;base64," + base64.b64encode(bytes(2**21)).decode()


def account(name):
    user = User.objects.create_user(name)
    client = Client(headers={"Authorization": f"Bearer {ApiToken.objects.issue(user.pk, 'app')}"})
    client.user = user
    return client


def call(client, headers=None, **fields):
    body = {"model": "lab", "messages": HELLO} | fields
    return client.post(PATH, body, content_type="application/json", headers=headers)


def events_of(response):
    blocks = b"".join(response.streaming_content).decode().split("\n\n")[:-1]
    return [block if "[DONE]" in block else json.loads(block.removeprefix("data: ")) for block in blocks]


def finished(response):
    if response.streaming:
        events_of(response)
    return response


def kept(response):
    row = TraceRow.objects.get(pk=response["X-Heatmap-Trace"].split("/")[2])
    return row, storage.load_trace(row, "candidates")


def error_of(response):
    error = response.json()["error"]
    assert list(error) == ["message", "type", "param", "code"]
    return response.status_code, error["code"]
