"""Who may have a call relayed, with which fields, and within which limits."""

import json

import pytest
from django.contrib.auth.models import User
from django.test import Client

from tests.support.relay import PATH, account, call, error_of, events_of
from traces.models import Charge, TraceRow


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "{}"}},
        {"type": "image_url", "image_url": "{}"},
        {"type": "video_url", "video_url": {"url": "{}"}},
        {"type": "input_audio", "input_audio": {"data": "{}"}},
        {"type": "image_url", "image_url": {"url": "cat.png"}},
    ],
)
def test_a_pictures_address_is_refused(app, server, part):
    part = json.loads(json.dumps(part).replace('"{}"', f'"{server.url}/cat.png"'))
    response = call(app, messages=[{"role": "user", "content": [part]}])
    assert error_of(response) == (400, "invalid_request") and "data: URL" in response.text
    assert server.bodies == []


@pytest.mark.parametrize(
    "fields",
    [
        {"models": ["paid"]},
        {"Fallbacks": ["paid"]},
        {"preset": "@preset/paid"},
        {"lora_path": "paid"},
        {"extra_body": {"model": "paid"}},
        {"plugins": [{"id": "auto-router", "allowed_models": ["paid"]}]},
        {"api_base": "127.0.0.1"},
        {"tools": [{"type": "mcp", "server_url": "{}"}]},
    ],
)
def test_no_field_may_send_the_call_to_another_model_or_server(app, server, fields):
    response = call(app, **json.loads(json.dumps(fields).replace("{}", server.url)))
    assert (error_of(response), server.bodies) == ((400, "unsupported_parameter"), [])
    assert [response.json()["error"]["param"]] == list(fields)


def test_a_call_may_still_speak_of_models_and_addresses(app, server):
    schema = {"$id": "https://example.com/car", "type": "object", "properties": {"model": {"type": "string"}}}
    fields = {
        "tools": [{"type": "function", "function": {"name": "car", "parameters": schema}}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "car", "schema": schema}},
        "metadata": {"model": "saloon"},
        "provider": {"order": ["near"], "allow_fallbacks": True},
    }
    assert call(app, **fields).status_code == 200
    assert server.bodies[0].items() >= fields.items()


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": "Hi"}, "messages"),
        ({"model": 3}, "model"),
        ({"n": 17}, "n"),
        ({"stream": "yes"}, "stream"),
        ({"Model": "paid"}, "body"),
        ({"temperature": float("nan")}, None),
    ],
)
def test_a_bad_body_is_refused_by_name(app, server, fields, param):
    response = call(app, **fields)
    assert (response.status_code, response.json()["error"]["param"], server.bodies) == (400, param, [])


def test_a_missing_or_wrong_key_is_told_where_to_get_one(app, server):
    signed_in = Client()
    signed_in.force_login(app.user)
    for client in (Client(), signed_in, Client(headers={"Authorization": "Bearer sk-1"})):
        response = call(client)
        assert error_of(response) == (401, "invalid_api_key") and "http://testserver/calls/" in response.text
    assert server.bodies == []


def test_no_other_origin_may_call(app, server):
    origin = {"Origin": "https://other.example"}
    preflight = app.options(PATH, headers=origin | {"Access-Control-Request-Method": "POST"})
    response = call(app, headers=origin)
    assert error_of(response) == (403, "cross_site") and server.bodies == []
    assert not any("Access-Control-Allow-Origin" in one for one in (preflight, response))


def test_models_lists_served_ones_only_to_a_key_that_may_run_them(app):
    def listed(client):
        answer = client.get("/v1/models").json()
        assert answer["object"] == "list"
        return {one["id"] for one in answer["data"]} - {one["alias"] for one in answer["models"]}

    assert listed(Client()) == listed(Client(headers={"Authorization": "Bearer none"})) == set()
    assert listed(app) == {"lab", "open", "capped", "llama"}
    assert error_of(call(app, model="paid")) == (403, "staff_required")
    User.objects.update(is_staff=True)
    assert "paid" in listed(app)


def test_a_call_has_its_own_limits_of_size_and_rate(app, settings):
    settings.HEATMAP_RATE_LIMIT, settings.HEATMAP_CALL_LIMIT = (1, 60), (3, 60)
    settings.HEATMAP_MAX_CALL_BYTES = 1000
    assert error_of(call(app, user="x" * 1000)) == (413, "payload_too_large")
    assert [call(app).status_code for _ in range(3)] == [200] * 3
    assert error_of(response := call(app)) == (429, "rate_limit_exceeded") and response["Retry-After"]


def test_open_calls_are_bounded_for_an_account_and_for_the_site(app, server, settings):
    settings.HEATMAP_MAX_OPEN_CALLS, server.faults, bob = 4, ["hang"] * 4, account("bob")
    opened = [call(app, stream=True) for _ in range(3)]
    assert error_of(call(app)) == (429, "too_many_open_calls")
    opened.append(call(bob, stream=True))
    assert error_of(call(bob)) == (429, "too_many_open_calls")
    for response in opened:
        response.close()
    assert call(app).status_code == 200
    assert TraceRow.objects.filter(status="cancelled").count() == 4


def test_daily_tokens_are_reserved_for_each_choice_and_settled_from_usage(app, server):
    def counted():
        return list(Charge.objects.filter(meter__startswith="server:").values_list("cost", flat=True))

    server.faults = ["hang"]
    response = call(app, model="capped", stream=True, n=2, max_tokens=1000)
    assert 2000 < sum(counted()) < 2020
    assert error_of(refused := call(app, model="capped")) == (429, "rate_limit_exceeded")
    assert "max_tokens" in refused.text
    server.release.set()
    assert not any("usage" in one for one in events_of(response))
    assert counted() == [7 + 2 * 11]
    assert call(app, model="capped", max_tokens=-1).status_code == 200
    assert call(app, model="capped").status_code == 200
    assert (server.bodies[-2]["max_tokens"], server.bodies[-1]["max_completion_tokens"]) == (4096, 4096)
