"""Both lines that a page offers are given to a real shell, and must make the same trace."""

import json
import shlex
import subprocess

import pytest
from django.core.management import call_command
from msgspec.structs import replace

from inference.format.readers import read_file
from inference.format.trace import ModelRef
from inference.requests import Request
from tests.support.made_up import chat, entry, plain_trace, read_one
from tests.support.needs import program
from tests.support.visitor import Visitor, route
from traces import storage
from traces.conf import site_catalog
from traces.models import TraceRow
from traces.trace.reproduce import reproduce

ODD = 'it\'s "$HOME" `id` \\n !! é 😊'
REQUESTS = {
    "sampled": {"prompt": f"--{ODD} ", "temperature": 1.5, "seed": 2**63 - 1, "add_bos": False, "probes": []},
    "control characters": {"prompt": f"a\0b\r\n\x1b\u202e{ODD}", "repetition_penalty": 1.3, "layers": [1]},
    "scored": {"prompt": None, "continuation": ODD, "probes": ["attention"]},
    "ablated": {"ablate": [{"layer": 0, "head": 1, "from_position": 2}, {"layer": 1, "mlp": True}]},
    "branch": {},
}


@pytest.fixture
def pool(settings, tiny_folder):
    from inference.loading import ModelPool

    settings.HEATMAP_MODELS_FILE = tiny_folder.parent / "models.toml"
    settings.HEATMAP_MODELS_FILE.write_text(f'[models.tiny]\npath = "{tiny_folder.name}"')
    return ModelPool(site_catalog())


def shell(line):
    return subprocess.run(["sh", "-c", line], capture_output=True, check=True).stdout


def essentials(trace):
    """All but when it was made and how long that took, and the last digits of its numbers."""
    tokens = [(t.token_id, t.forced, pytest.approx(t.logprob, abs=1e-4)) for t in trace.tokens]
    return trace.info.params, tokens


@pytest.mark.parametrize("kind", REQUESTS)
def test_the_call_and_the_command_both_make_the_trace_again(kind, live_server, run_jobs, tmp_path):
    program("curl")
    api = Visitor()
    made = api.submit(model="tiny", max_new_tokens=6, **REQUESTS[kind])
    run_jobs()
    if kind == "branch":
        made = api.queue(route(made, "branch/"), {"step": 0, "text": "x", "temperature": 2})
        run_jobs()
    row = TraceRow.objects.get(pk=made["id"])
    expected, lines = essentials(storage.load_trace(row)), reproduce(row, live_server.url)
    assert lines.curl.isprintable() and lines.command.isprintable()

    by_call = json.loads(shell(f"{lines.curl} --noproxy '*'"))
    run_jobs()
    # The shell splits the command's words, and this process runs them, to spare loading torch again.
    words = shell(f"heatmap() {{ printf '%s\\0' \"$@\"; }}; {lines.command}").decode().split("\0")[:-1]
    call_command(*words, f"--out={tmp_path}")
    (by_command,) = read_file((tmp_path / "trace.archive.json.gz").read_bytes()).traces

    assert essentials(storage.load_trace(TraceRow.objects.get(pk=by_call["id"]))) == expected
    assert essentials(by_command.trace) == expected


def test_a_branch_that_is_longer_than_can_be_asked_for_is_made_again_every_way(run_jobs, client, tmp_path):
    api = Visitor()
    scored = api.submit(model="tiny", continuation="the cat " * 270, max_k=1)
    run_jobs()
    branch = api.queue(route(scored, "branch/"), {"step": 530, "text": "x", "temperature": 0})
    run_jobs()
    row = TraceRow.objects.get(pk=branch["id"])
    expected = essentials(storage.load_trace(row))
    assert expected[0].max_new_tokens > 530

    call_command(*shlex.split(reproduce(row, "").command)[1:], f"--out={tmp_path}")
    (by_command,) = read_file((tmp_path / "trace.archive.json.gz").read_bytes()).traces
    assert essentials(by_command.trace) == expected

    for source in (scored, branch):
        address = f"/new/?from={source['id']}"
        form = client.get(address).context["form"]
        sent = client.post(address, {f.name: "" if f.value() is None else f.value() for f in form})
        assert sent.status_code == 302, sent.context["form"].errors
        run_jobs()
        assert api.token_ids({"id": sent.url.split("/")[2]}) == api.token_ids(source)


def test_a_rerun_keeps_its_prompt_although_the_template_prints_the_time(run_jobs):
    api = Visitor()
    first = api.submit(model="tiny", use_chat_template=True)
    run_jobs()
    again = api.queue(route(first, "rerun/"), {})
    afresh = api.submit(model="tiny", use_chat_template=True)
    run_jobs()

    def prompt_ids(trace):
        return [token["token_id"] for token in api.detail(trace)["prompt_tokens"]]

    assert prompt_ids(again) == prompt_ids(first) != prompt_ids(afresh)
    assert api.token_ids(again) == api.token_ids(first)


def stored(trace, **columns):
    row = TraceRow(**columns)
    storage.store_finished([(row, trace)])
    if trace.info.params:
        storage.write_parts({row.pk: storage.pack_parts(request=Request(trace.info.params))})
    return row


def test_the_command_names_the_exact_weights_of_a_model_that_the_site_has_dropped(db):
    trace = plain_trace()
    trace = replace(trace, info=replace(trace.info, model=ModelRef("tiny", "someone/model", "a" * 40)))
    lines = reproduce(stored(trace, visibility="private"), "https://example.org/")

    assert f"--model someone/model@{'a' * 40} " in lines.command
    assert "only the command" in lines.note
    assert "https://example.org/api/traces/ " in lines.curl


def test_another_tools_trace_cannot_be_reproduced(db):
    assert reproduce(stored(read_one(chat(entry("a")))), "https://example.org") is None
