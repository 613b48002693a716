"""OpenAI's and vLLM's routes, every failure, and who may run what."""

import gzip
import json
import math

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from inference.servers.listing import list_models
from tests.support.servers import free_port
from tests.support.stand_in import KEY, LOGPROB, OTHER_LOGPROB
from tests.support.visitor import Visitor, refusal, route
from traces.models import TraceRow

CHAT = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
PREFILLED = [*CHAT, {"role": "assistant", "content": "So"}]


def ask(visitor, model, **fields):
    return visitor.queue("/api/traces/", {"model": model, "messages": CHAT, **fields})


def body_of(response):
    assert response.status_code == 200, response.content
    body = b"".join(response.streaming_content) if response.streaming else response.content
    return (gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body).decode()


def test_an_openai_chat_is_stored_as_the_servers_word(lab, visitor, finish):
    trace = finish(ask(visitor, "lab", temperature=0.5, seed=3))
    assert (trace["status"], trace["text"], trace["finish_reason"]) == ("done", "Hello there", "eos")
    assert (trace["server"], trace["basis"], trace["source"]) == ("OpenAI-compatible", "reported", None)
    assert {(s["logprob"], s["rank"], s["token_id"], s["entropy"]) for s in trace["steps"]} == {
        (LOGPROB, 1, None, None)
    }
    assert (trace["params"]["probes"], trace["warnings"]) == ([], [])
    assert visitor.read(route(trace, "steps/"))["basis"] == "reported"
    sent = {"messages": CHAT, "temperature": 0.5, "seed": 3, "top_logprobs": 20, "max_completion_tokens": 64}
    assert sent.items() <= lab.bodies[0].items()
    assert lab.keys == [f"Bearer {KEY}"]


@pytest.mark.parametrize("model", ["lab", "vllm"])
def test_a_schema_is_sent_with_the_name_that_openai_requires(lab, visitor, finish, model):
    schema = {"schema": {"type": "string"}, "strict": True}

    trace = finish(ask(visitor, model, response_format={"type": "json_schema", "json_schema": schema}))

    assert trace["status"] == "done"
    assert lab.bodies[0]["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "answer"} | schema,
    }


def test_no_page_or_export_holds_the_key_or_the_address(lab, visitor, finish, caplog):
    done, other = finish(ask(visitor, "lab")), finish(ask(visitor, "vllm"))
    lab.faults = [400]
    failed = finish(ask(visitor, "lab"))
    assert visitor.get(done["url"] + "card.png").status_code == 200
    assert refusal(visitor.get(route(done, "trace.json")), 409)["code"] == "incomplete_trace"
    assert "No luck at" in failed["error"]["message"]
    paths = [
        "/",
        "/new/",
        "/api/models/",
        done["url"],
        done["url"] + "offline.html",
        failed["url"],
        route(done),
        route(failed),
    ]
    paths += [route(done, name) for name in ("trace.csv", "tokens.csv", "archive.json.gz")]
    paths += [f"{page}?a={done['id']}&b={other['id']}" for page in ("/compare/", "/api/compare/")]
    texts = [body_of(visitor.get(path)) for path in paths]
    texts += [str(vars(record)) for record in caplog.records if record.levelname != "DEBUG"]
    assert [secret for secret in (KEY, lab.address, "/srv/models") if secret in "".join(texts)] == []


def test_an_archive_of_a_servers_branch_opens_again(lab, visitor, finish):
    trace = finish(ask(visitor, "vllm"))
    branch = finish(visitor.queue(route(trace, "branch/"), {"step": 2, "text": "~"}))
    file = SimpleUploadedFile("a.json", body_of(visitor.get(route(branch, "archive.json.gz"))).encode())
    answer = visitor.client.post("/api/imports/", {"file": file})
    (copy,) = answer.json()["traces"]
    assert visitor.steps(copy) == branch["steps"]
    assert "imported" in visitor.detail(copy)["cannot_rerun"]


@pytest.mark.parametrize(
    ("fields", "text", "reason"),
    [({"stop": ["zz", "lo t"]}, "Hello t", "stop"), ({"max_new_tokens": 3}, "Hel", "length")],
)
def test_the_site_ends_a_text_that_the_server_would_go_on_with(lab, visitor, finish, fields, text, reason):
    trace = finish(ask(visitor, "lab", **fields))
    assert (trace["text"], trace["finish_reason"], trace["warnings"]) == (text, reason, [])


@pytest.mark.parametrize(
    ("faults", "code", "words", "requests", "steps"),
    [
        ([401], "server_key", "refused this site's key (HTTP 401)", 1, 0),
        ([404], "server_not_found", "HTTP 404", 1, 0),
        ([429] * 3, "server_rate_limited", "HTTP 429", 3, 0),
        ([500, 502, 503], "server_error", "HTTP 503", 3, 0),
        (["hang"], "server_timeout", "sent nothing for 1 seconds", 1, 3),
        (["cut"], "server_cut_short", "before its answer was complete", 1, 3),
        (["error"], "server_error", "The engine died", 1, 3),
        (["flood"], "server_answer_too_large", "more than 32 MB", 1, 3),
        (["no logprobs"], "server_no_logprobs", "no logprobs", 1, 0),
        (["listed error"], "server_refused", "Unknown name", 1, 0),
        (["not json"], "server_bad_answer", "format", 1, 0),
    ],
)
def test_a_failure_is_the_servers_and_keeps_the_steps(
    lab, visitor, finish, settings, faults, code, words, requests, steps
):
    lab.faults = list(faults)
    settings.HEATMAP_SERVER_SECONDS = 1 if faults == ["hang"] else 60
    trace = finish(ask(visitor, "lab"))
    assert (trace["status"], trace["error"]["code"]) == ("failed", code)
    assert trace["error"]["message"].startswith("The OpenAI-compatible server behind lab ")
    assert words in trace["error"]["message"]
    assert (len(lab.bodies), len(trace["steps"])) == (requests, steps)
    assert visitor.get(trace["url"]).status_code == 200


def test_a_busy_server_is_tried_again(lab, visitor, finish):
    lab.faults = [429, 503]
    assert finish(ask(visitor, "lab"))["text"] == "Hello there"


def test_a_refused_connection_and_a_missing_key_say_so(use_models, visitor, finish):
    url = f'url = "http://127.0.0.1:{free_port()}/v1"\naccess = "anyone"'
    use_models(f'[models.down]\n{url}\n[models.keyless]\n{url}\napi_key_env = "NO_SUCH_KEY"')
    assert finish(ask(visitor, "down"))["error"]["code"] == "server_unreachable"
    assert finish(ask(visitor, "keyless"))["error"]["code"] == "server_key"


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("lab", {"min_p": 0.1}),
        ("lab", {"sample_top_k": 5}),
        ("lab", {"temperature": 3}),
        ("lab", {"max_k": 64}),
        ("lab", {"messages": PREFILLED}),
        ("lab", {"continuation": "Hello"}),
        ("lab", {"probes": ["logit_lens", "attention", "activations"]}),
        ("vllm", {"ablate": [{"layer": 0, "head": 0}]}),
        ("vllm", {"temperature": 2.5}),
        ("ollama", {"chat_template_kwargs": {"style": "short"}}),
        ("vllm", {"add_bos": True}),
        ("ollama", {"logit_bias": {"5": 1}}),
        ("ollama", {"presence_penalty": 1}),
        ("ollama", {"seed": 2**40}),
    ],
)
def test_a_setting_that_the_server_cannot_honour_is_refused_by_name(lab, db, model, fields):
    error = refusal(Visitor().post("/api/traces/", {"model": model, "messages": CHAT, **fields}), 400)
    assert list(error["fields"]) == list(fields)
    assert next(iter(fields)) in error["message"]


def test_the_forms_defaults_adapt(lab, visitor, finish, client):
    form = {"prompt": "Hi", "model": "lab", "max_k": 64, "probes": ["logit_lens", "attention", "activations"]}
    assert client.post("/new/", form).status_code == 302
    assert finish({"id": TraceRow.objects.get().pk})["params"]["max_k"] == 20
    assert "cannot honour “Min-p”" in client.post("/new/", form | {"min_p": 0.2}).content.decode()


def test_openai_can_run_again_but_not_branch(lab, visitor, finish):
    trace = finish(ask(visitor, "lab"))
    error = refusal(visitor.post(route(trace, "branch/"), {"step": 1, "text": "~"}), 409)
    assert error["message"] == trace["cannot_branch"]
    assert "cannot continue a given text" in error["message"]
    assert finish(visitor.queue(route(trace, "rerun/"), {"seed": 9}))["status"] == "done"
    assert [body["seed"] for body in lab.bodies[1:]] == [9]


def test_vllm_continues_a_prefill_and_a_branch_by_id(lab, visitor, finish):
    trace = finish(ask(visitor, "vllm", messages=PREFILLED, min_p=0.1, max_new_tokens=5))
    prompt = "system:Be brief|user:Hi|assistant:So"
    assert "".join(token["text"] for token in trace["prompt_tokens"]) == prompt
    branch = finish(visitor.queue(route(trace, "branch/"), {"step": 2, "text": "~"}))
    assert [bytes(body["prompt"]).decode() for body in lab.bodies] == [prompt, f"{prompt}He~"]
    assert (lab.bodies[1]["min_p"], lab.bodies[1]["max_tokens"], branch["text"]) == (0.1, 2, "He~He")
    forced = branch["steps"][2]
    assert (forced["forced"], forced["rank"]) == (True, 2)
    assert math.isclose(forced["logprob"], OTHER_LOGPROB, abs_tol=1e-4)
    assert finish(visitor.queue(route(branch, "rerun/"), {}))["steps"] == branch["steps"]
    typed = finish(visitor.queue(route(trace, "branch/"), {"step": 1, "text": "ey"}))
    assert [step["logprob"] for step in typed["steps"][:4]] == [LOGPROB, None, None, LOGPROB]


@pytest.mark.parametrize(
    ("contents", "spans"),
    [
        (["Yes", "Yes, Anna", " Anna"], [(5, 8), (19, 28), (35, 39)]),
        # The template's own "user" has these letters too, so their place is not known.
        (["us"], []),
    ],
)
def test_a_message_is_placed_in_the_servers_prompt_only_where_that_is_certain(
    lab, visitor, finish, contents, spans
):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(contents)]
    trace = finish(ask(visitor, "vllm", messages=messages))
    turns = json.loads(body_of(visitor.get(route(trace, "parts/info/"))))["turns"]
    assert [(turn["start"], turn["end"]) for turn in turns] == spans


def test_an_empty_last_message_asks_for_a_new_reply(lab, visitor, finish):
    for model in ("lab", "vllm"):
        finish(ask(visitor, model, messages=[*PREFILLED, {"role": "assistant", "content": ""}]))
    assert lab.bodies[0]["messages"] == PREFILLED
    assert bytes(lab.bodies[1]["prompt"]).endswith(b"assistant:So|assistant:")


def test_vllm_scores_another_servers_text(lab, visitor, finish):
    scored = finish(visitor.queue(route(finish(ask(visitor, "lab")), "score/"), {"model": "vllm"}))
    assert bytes(lab.bodies[1]["prompt"]) == b"system:Be brief|user:Hi|assistant:Hello there"
    assert [step["logprob"] for step in scored["steps"]] == [-ord(c) / 100 for c in "Hello there"]


def test_a_batch_runs_whole(lab, visitor, finish):
    batch = visitor.queue("/api/batches/", {"model": "lab", "prompt": "Hi", "samples": 6, "seed": 1})
    assert [finish(trace)["status"] for trace in batch["traces"]] == ["done"] * 6
    assert sorted(body["seed"] for body in lab.bodies) == [1, 2, 3, 4, 5, 6]


def test_the_insides_need_a_local_model_and_one_is_offered(lab, visitor, finish):
    trace = finish(ask(visitor, "vllm"))
    for response in (
        visitor.get(route(trace, "attribution/"), step=0),
        visitor.post(route(trace, "without/"), {"start": 0, "end": 1}),
    ):
        error = refusal(response, 409)
        assert error["code"] == "needs_local_model"
        assert "smollm2-135m-instruct" in error["message"]


def test_access_holds_on_every_way_to_start_a_run(lab, visitor, finish, django_user_model):
    visitor.client.force_login(django_user_model.objects.create_user("boss", is_staff=True))
    trace = finish(ask(visitor, "paid"))
    member, stranger = Visitor.browser(), Visitor.browser()
    member.client.force_login(django_user_model.objects.create_user("member"))
    calls = {
        "/api/traces/": {"model": "paid", "prompt": "Hi"},
        "/api/batches/": {"model": "paid", "prompts": ["Hi"]},
        route(trace, "branch/"): {"step": 0, "text": "a"},
        route(trace, "rerun/"): {},
        route(trace, "score/"): {},
        route(trace, "continue/"): {"message": "And?"},
    }
    for who, code in ((member, "staff_required"), (stranger, "account_required")):
        assert {refusal(who.post(path, body), 403)["code"] for path, body in calls.items()} == {code}
        who.client.handler.enforce_csrf_checks = False
        form = who.client.post("/new/", {"prompt": "Hi", "model": "paid"})
        assert "only for this site" in form.content.decode()
    assert refusal(stranger.post("/api/traces/", {"model": "members", "prompt": "Hi"}), 403)
    assert len(lab.bodies) == TraceRow.objects.count() == 1
    ask(member, "members")


@pytest.mark.parametrize("path", ["/tokenize", "/trace", "/attention", "/predict", "/v1/traces"])
def test_the_compatibility_routes_neither_run_nor_name_a_servers_model(lab, db, path):
    body = {"text": "Hi", "token_index": 1, "token_indices": [1], "layer": 0, "head": 0}
    body, status = ({"prompt": "Hi"}, 422) if path == "/v1/traces" else (body, 400)
    served, unknown = (Visitor().post(path, body | {"model": model}) for model in ("paid", "gpt5"))
    assert (served.status_code, served.content) == (status, unknown.content)
    assert "behind a server" in served.content.decode()
    assert [alias for alias in ("paid", "members", "capped") if alias in served.content.decode()] == []
    assert lab.bodies == []


def test_the_daily_cap_is_the_whole_sites(lab, visitor, finish):
    trace = finish(ask(visitor, "capped", max_new_tokens=50))
    other = Visitor("192.0.2.9")
    for response in (
        other.post("/api/traces/", {"model": "capped", "prompt": "Hi", "max_new_tokens": 50}),
        other.post("/api/batches/", {"model": "capped", "prompt": "Hi", "max_new_tokens": 9, "samples": 5}),
        other.post(route(trace, "rerun/"), {}),
        other.post(route(trace, "branch/"), {"step": 0, "text": "a"}),
    ):
        assert "100 tokens of capped a day" in refusal(response, 429)["message"]
    with pytest.raises(CommandError, match="100 tokens of capped a day"):
        call_command("trace", "Hi", "--model", "capped")
    assert len(lab.bodies) == 1
    ask(other, "capped", max_new_tokens=1)


def test_the_command_traces_a_servers_model(lab, tmp_path, capsys):
    call_command("trace", "Hi", "--model", "paid", "--out", tmp_path / "out")
    assert "Hello there" in capsys.readouterr().out
    assert "Hello there" in (tmp_path / "out/trace.html").read_text()
    with pytest.raises(CommandError, match="max_k of at most 20"):
        call_command("trace", "Hi", "--model", "paid", "--max-k", "64")


def test_continue_adds_tokens_where_the_server_can_and_a_message_anywhere(lab, visitor, finish):
    short = finish(ask(visitor, "vllm", max_new_tokens=3))
    assert finish(visitor.queue(route(short, "continue/"), {"max_new_tokens": 2}))["text"] == "HelHe"
    assert bytes(lab.bodies[-1]["prompt"]).endswith(b"assistant:Hel")
    chat = finish(ask(visitor, "lab", max_new_tokens=3))
    assert "cannot continue" in refusal(visitor.post(route(chat, "continue/"), {}), 409)["message"]
    finish(visitor.queue(route(chat, "continue/"), {"message": "Go on"}))
    assert [message["content"] for message in lab.bodies[-1]["messages"][2:]] == ["Hel", "Go on"]


def first_candidates(visitor, trace):
    return visitor.client.get(route(trace, "parts/candidates/")).json()[len(trace["prompt_tokens"])][
        "reported"
    ]


def test_vllms_candidates_that_are_spelled_alike_keep_their_own_numbers(lab, visitor, finish):
    lab.extra_candidates = {1000: ("~", -7.0), 1001: ("H", -8.0)}
    listed = first_candidates(visitor, finish(ask(visitor, "vllm")))
    assert (listed["tokens"], listed["token_ids"]) == (list("H~~H"), [ord("H"), ord("~"), 1000, 1001])
    assert listed["probs"] == pytest.approx([math.exp(one) for one in (-0.5, -2, -7, -8)], rel=1e-3)


def test_vllm_is_sent_reasoning_and_deepseeks_start_token_is_no_sentencepiece(lab, visitor, finish):
    lab.start_token = "<｜begin▁of▁sentence｜>"
    messages = [*CHAT, {"role": "assistant", "content": "So", "reasoning_content": "Hm"}, CHAT[1]]
    trace = finish(ask(visitor, "vllm", messages=messages))
    assert lab.tokenized[0]["messages"][2]["reasoning"] == "Hm"
    assert "".join(one["text"] for one in trace["prompt_tokens"]).startswith(
        f"{lab.start_token}system:Be brief"
    )


@pytest.mark.parametrize(
    ("ending", "code"),
    [("content_filter", "server_filtered"), ("abort", "server_cut_short"), ("error", "server_error")],
)
def test_an_answer_that_the_server_broke_off_fails_and_keeps_its_steps(lab, visitor, finish, ending, code):
    lab.finish = ending
    trace = finish(ask(visitor, "lab"))
    assert (trace["error"]["code"], trace["finish_reason"], len(trace["steps"])) == (code, ending, 11)


@pytest.mark.parametrize(("reply", "status"), [("Wait", "done"), ("", "failed")])
def test_a_tool_call_is_kept_and_shown(lab, visitor, finish, reply, status):
    lab.reply, lab.finish = reply, "tool_calls"
    lab.calls = [
        {"index": 0, "id": "c1", "function": {"name": "get_weather", "arguments": '{"city": '}},
        {"index": 0, "function": {"arguments": '"<Oslo>"}'}},
    ]
    trace = finish(ask(visitor, "lab"))
    assert (trace["status"], trace["finish_reason"]) == (status, "tool_calls")
    assert trace["tool_calls"] == [{"name": "get_weather", "arguments": '{"city": "<Oslo>"}', "id": "c1"}]
    page = body_of(visitor.get(trace["url"]))
    assert "<code>get_weather</code>" in page
    assert "&lt;Oslo&gt;" in page


def test_the_models_file_lowers_the_candidates_and_leaves_out_the_seed(use_models, stand_in, visitor, finish):
    use_models(f'[models.few]\nurl = "{stand_in.url}"\nmax_candidates = 5\nsend_seed = false')
    assert finish(ask(visitor, "few"))["params"]["seed"] is None
    assert (stand_in.bodies[0]["top_logprobs"], "seed" in stand_in.bodies[0]) == (5, False)
    error = refusal(visitor.post("/api/traces/", {"model": "few", "prompt": "Hi", "max_k": 6}), 400)
    assert "at most 5" in error["message"]


def test_sglang_is_recognised_and_its_numbers_say_what_they_are(
    use_models, stand_in, visitor, finish, run_study
):
    stand_in.owner = "sglang"
    assert set(list_models(stand_in.url, "It").values()) == {"sglang"}
    use_models(f'[models.sgl]\nurl = "{stand_in.url}"\nserver = "sglang"')
    warm = finish(ask(visitor, "sgl", temperature=0.5))
    assert "after the temperature (0.5" in warm["warnings"][0] and warm["basis"] == "raw"
    assert "after the temperature, as the server gives them" in visitor.get(warm["url"]).text
    assert visitor.read(route(warm, "parts/candidates/"))[0]["raw"]["tokens"] == ["H", "~"]
    assert "H" in body_of(visitor.get(route(warm, "trace.csv")))
    variants = [{"model": "sgl", "prompt": "{{text}}", "temperature": value} for value in (0.5, 0)]
    _, rows = run_study(cases=[{"text": "Hi"}], variants=variants, labels=None, expected=None)
    assert {row["variant"]: row["perplexity"] for row in rows} == {
        0: None,
        1: pytest.approx(math.exp(-LOGPROB), 1e-4),
    }
    assert finish(ask(visitor, "sgl", temperature=0))["warnings"] == []
