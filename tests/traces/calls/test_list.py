import json
import math
import re
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from inference.errors import InvalidInput
from inference.format.trace import Info, ModelRef, Token, ToolCall, Trace
from inference.params import parse_params
from tests.support.servers import wait_until
from tests.support.visitor import Visitor, refusal
from traces import storage
from traces.calls.cases import study_of
from traces.models import ApiToken, TraceRow

SMOL = "smollm2-135m-instruct"
HELLO = {"model": SMOL, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 3}


@pytest.fixture
def ann(db, client):
    user = User.objects.create_user("ann")
    client.force_login(user)
    return user


@pytest.fixture
def app(ann):
    return Visitor(Authorization=f"Bearer {ApiToken.objects.issue(ann.pk, 'app')}")


@pytest.fixture
def record(ann):
    """Store a call that a server answered with these tokens, each with its probability."""

    def record(question, answer=(("Yes", 0.5),), *, hours_ago=0, model=SMOL, owner=ann, **info):
        params = parse_params({"model": model, "messages": [{"role": "user", "content": question}]})
        steps = [Token(None, text, text, prob and math.log(prob)) for text, prob in answer]
        info = {"finish_reason": "eos", "text": "".join(step.text for step in steps), **info}
        trace = Trace(Info(ModelRef(model), "reported", params, server="Ollama", **info), [], steps)
        made = timezone.now() - timedelta(hours=hours_ago)
        row = TraceRow(title=question, owner=owner, is_call=True, visibility="private", created_at=made)
        storage.store_finished([(row, trace)])
        return row

    return record


def listed(client, **query):
    return [call.message for _, call in client.get("/calls/", query).context["calls"]]


def test_one_press_gives_a_visitor_an_account_and_a_key_that_is_in_the_snippet(visitor):
    page = visitor.post("/calls/")
    key = page.context["key"]
    assert ApiToken.objects.use(key.secret).user.check_password(key.password)
    assert f'api_key="{key.secret}"' in page.context["python"]
    assert "no-store" in page["Cache-Control"]
    again = visitor.post("/calls/").context["key"]
    assert (again.username, again.password) == (key.username, None)
    assert key.secret not in visitor.get("/calls/").text


def test_closed_sign_up_opens_no_account(visitor, settings):
    settings.HEATMAP_SIGN_UP = False
    assert "Sign in to get a key" in visitor.get("/calls/").text
    assert visitor.post("/calls/").status_code == 403
    assert not User.objects.exists()


def test_the_list_names_the_least_likely_field_or_else_token(client, record):
    record("Plain", [("It", 0.9), (" rains", 0.2), (".", 0.8)], finish_reason="length")
    record("JSON", [('{"a": ', 0.001), ("1", 0.9), (', "b": "', 0.9), ("x", 0.5), ("y", 0.5), ('"}', 0.9)])
    record("<b>Tool</b>", [], tool_calls=(ToolCall("f", "{}"),), finish_reason="tool_calls")
    page = client.get("/calls/")
    tool, field, token = (call for _, call in page.context["calls"])
    assert (tool.answer, tool.ending, tool.least_likely) == ("f({})", "Tool call", None)
    least = field.least_likely
    assert (least.path, least.text, least.percent, least.search) == (
        "b",
        "xy",
        "25.0%",
        "?view=fields&token=3",
    )
    least = token.least_likely
    assert (least.path, least.text, least.percent, token.ending) == (None, " rains", "20.0%", "Cut short")
    assert "<b>Tool" not in page.text


def test_the_list_filters_by_time_model_and_text(client, record):
    record("Old kettle", hours_ago=30)
    record("New kettle", [("Descale", 0.5)], hours_ago=2, model="other")
    record("New toaster")
    record("Another's kettle", owner=User.objects.create_user("bob"))
    assert listed(client) == ["New toaster", "New kettle", "Old kettle"]
    assert listed(client, q="kettle", within="day") == listed(client, q="descale") == ["New kettle"]
    assert listed(client, model="other") == ["New kettle"]
    assert listed(client, until=(timezone.now() - timedelta(hours=3)).isoformat()) == ["Old kettle"]
    assert listed(Client()) == []


def test_calls_stay_out_of_mine_unless_asked_for(client, app, record, store, ann):
    own = store(owner_id=ann.pk)
    old, new = record("Old", hours_ago=5), record("New")

    def found(**query):
        return [one["id"] for one in app.read("/api/traces/", mine="true", **query)["results"]]

    assert found() == [card.row.pk for card in client.get("/?mine=true").context["cards"]] == [own["id"]]
    assert found(calls="true") == [new.pk, old.pk]
    assert found(calls="true", since=new.created_at.isoformat()) == [new.pk]
    assert found(calls="true", until=new.created_at.isoformat().replace("+", " ")) == [old.pk]
    for time in ("yesterday", "0001-01-01T00:00+05:00"):
        assert "since" in refusal(app.get("/api/traces/", since=time), 400)["fields"]


def test_deleting_takes_only_ones_own_ticked_calls(client, record, store, ann):
    ticked, _ = record("Ticked"), record("Spared")
    others = [record("Bob's", owner=User.objects.create_user("bob")).pk, store(owner_id=ann.pk)["id"]]
    page = client.post("/calls/delete/", {"call": [ticked.pk, *others]}, follow=True)
    assert "Deleted 1 call." in page.text
    assert listed(client) == ["Spared"]
    assert TraceRow.objects.filter(pk__in=others).count() == 2


def test_deleting_all_that_match_spares_those_that_came_since(client, record, monkeypatch):
    monkeypatch.setattr("traces.calls.pages.DELETED_AT_ONCE", 2)
    newest, *_ = (record("Kettle", hours_ago=hours) for hours in range(1, 6))
    record("Toaster", hours_ago=3)
    record("Kettle, unseen")
    assert client.post("/calls/delete/", {"call": newest.pk, "all": "true", "q": "kettle"}).url.endswith(
        "=kettle"
    )
    assert listed(client) == ["Kettle, unseen", "Toaster"]


def test_chosen_calls_become_the_cases_of_a_private_study(client, record):
    rows = [record("First {{x}}", hours_ago=1), record("Second", [("No", 0.5)])]
    record("Not chosen")
    form = client.get(f"/calls/study/?{urlencode({'call': [row.pk for row in rows]}, doseq=True)}")
    start = form.context["page"]["start"]
    cases = [json.loads(line) for line in start["pasted"].split("\n")]
    shown = [(case["messages"][0]["content"], case["recorded_answer"]) for case in cases]
    assert shown == [("First {{x}}", "Yes"), ("Second", "No")]
    assert re.search(r'value="private"[^>]* checked', form.text)
    made = client.post("/api/studies/", {"cases": cases, "variants": start["variants"]}, "application/json")
    assert made.status_code == 202, made.text
    assert "Choose from 1 to" in client.get("/calls/study/", follow=True).text


def test_past_the_quota_a_local_call_works_and_is_not_kept(background_worker, client, app, record, settings):
    record("Earlier")
    settings.HEATMAP_QUOTA_MB = 1e-6
    response = app.post("/v1/chat/completions", HELLO)
    assert response.json()["usage"]["completion_tokens"] == 3
    assert response["X-Heatmap-Trace"] == "not kept: quota_exceeded"
    assert listed(client) == ["Earlier"]
    assert "answered, but not kept" in client.get("/calls/").text


@pytest.mark.parametrize("stream", [False, True])
def test_with_no_worker_a_local_call_fails_and_is_listed(client, app, monkeypatch, stream):
    monkeypatch.setattr("traces.calls.local.NO_WORKER_SECONDS", 0)
    response = app.post("/v1/chat/completions", HELLO | {"stream": stream})
    assert (response.status_code, response.json()["error"]["code"]) == (503, "not_ready")
    ((row, call),) = client.get("/calls/").context["calls"]
    assert (row.get_absolute_url(), call.message) == (response["X-Heatmap-Trace"], "Hello")
    assert (call.ending, call.answer) == ("Failed", f"No worker is serving the model {SMOL}.")


def test_a_call_past_the_models_context_is_kept_as_failed(client, app):
    response = app.post(
        "/v1/chat/completions", HELLO | {"messages": [{"role": "user", "content": "a " * 9000}]}
    )
    assert (response.status_code, response.json()["error"]["code"]) == (400, "context_length_exceeded")
    ((_, call),) = client.get("/calls/").context["calls"]
    assert call.ending == "Failed"
    assert "Shorten the conversation" in client.get(response["X-Heatmap-Trace"]).text


def test_a_local_call_can_be_branched_and_looked_inside(background_worker, app):
    path = app.post("/v1/chat/completions", HELLO)["X-Heatmap-Trace"].replace("/t/", "/api/traces/")
    branch = app.queue(f"{path}branch/", {"step": 1, "text": " you"})
    wait_until(lambda: app.detail(branch)["status"] == "done", 120, "the branch")
    assert [one["id"] for one in app.read("/api/traces/", mine="true")["results"]] == [branch["id"]]
    wait_until(lambda: app.get(f"{path}attention/", layer=0, head=0).status_code == 200, 120, "attention")


def test_calls_that_there_was_no_time_to_read_are_listed_and_read_at_the_next_asking(
    client, record, monkeypatch
):
    record("Long?")
    with monkeypatch.context() as patch:
        patch.setattr("traces.calls.summary.READING_SECONDS", 0)
        page = client.get("/calls/").text
    assert "Long?" in page and "Reading…" in page and "No probabilities" not in page
    assert [call.answer for _, call in client.get("/calls/").context["calls"]] == ["Yes"]


def test_a_study_of_calls_with_too_many_tokens_is_refused(record, monkeypatch):
    rows = [record("One?"), record("Two?")]
    monkeypatch.setattr("traces.calls.cases.MAX_TOKENS", 1)
    assert study_of(rows[:1])
    with pytest.raises(InvalidInput, match="Choose fewer"):
        study_of(rows)
