"""Copies of one request that reach two web processes at once act once. Each test runs on both stacks."""

import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from tests.support.browsing import PASSWORD, FormClient, shown_token
from tests.support.made_up import chat, entry


def only_target(answers):
    assert [answer.status_code for answer in answers] == [302] * len(answers)
    (target,) = {answer.headers["Location"] for answer in answers}
    return target


def test_run_and_import_each_make_one_trace(running_cluster):
    user = FormClient(running_cluster)
    file = {"file": ("answer.json", json.dumps(chat(entry("a"))))}

    made = only_target(user.submit_at_once("/new/", prompt="Hello", max_new_tokens=1))
    imported = only_target(user.submit_at_once("/import/", files=file))

    assert [trace["url"] for trace in user.own_traces()] == [imported, made]


def test_an_account_is_made_changed_and_deleted_once_and_the_last_answer_is_enough(running_cluster):
    user, new_password = FormClient(running_cluster), "fig and thistle"
    user.submit("/new/", prompt="A secret", max_new_tokens=1, visibility="private")

    sign_up = {"username": "twice", "password1": PASSWORD, "password2": PASSWORD}
    assert only_target(user.submit_at_once("/account/sign-up/", **sign_up)) == "/account/"
    user.send("/account/adopt/", user.open_form("/account/"), all="true")
    assert "Moved" in user.get("/account/").text and len(user.own_traces()) == 1

    (token,) = {shown_token(page) for page in user.submit_at_once("/account/", name="laptop")}
    assert user.get("/account/").text.count("Revoke laptop") == 1
    assert token not in str(running_cluster.sql("SELECT * FROM traces_submission"))

    change = {"old_password": PASSWORD, "new_password1": new_password, "new_password2": new_password}
    assert only_target(user.submit_at_once("/account/password/", **change)) == "/account/"
    assert "Your password is changed" in user.get("/account/").text

    user = FormClient(running_cluster)
    answers = user.submit_at_once("/account/sign-in/", username="twice", password=new_password)
    assert len({answer.cookies["sessionid"] for answer in answers}) == 1

    assert only_target(user.submit_at_once("/account/delete/", password=new_password)) == "/"
    assert running_cluster.sql("SELECT * FROM auth_user") == []


def test_calls_with_one_idempotency_key_get_one_trace_and_its_key(running_cluster):
    def call(key):
        body = {"prompt": "Hello", "max_new_tokens": 1}
        return running_cluster.post("/api/traces/", body, headers={"Idempotency-Key": key}).json()

    with ThreadPoolExecutor(4) as pool:
        *same, other = pool.map(call, [str(uuid4())] * 3 + [str(uuid4())])

    assert same == [same[0]] * 3 and same[0]["manage_key"] and other["id"] != same[0]["id"]
