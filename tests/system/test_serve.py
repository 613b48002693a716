"""`heatmap serve` as a person runs it: one command, nothing configured but a few models."""

import os
import re
import signal
import socket

import psutil
import pytest
import requests

from tests.support.servers import free_port
from tests.support.stack import Stack
from tests.system.cluster import LONG, QUICK_START, interrupt, token_ids


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "empty").mkdir()
    (folder / "models.toml").write_text('[models.broken]\npath = "empty"\n')
    settings = {
        "HEATMAP_MODELS_FILE": "models.toml",
        "HEATMAP_LOG_LEVEL": "debug",
        "HEATMAP_DRAIN_SECONDS": 0,
    }
    with Stack(folder, **QUICK_START, **settings) as stack:
        yield stack


@pytest.fixture(scope="module")
def finished(served):
    return served.make_trace(**LONG)


@pytest.fixture
def idle(tmp_path):
    stack = Stack(tmp_path)
    yield stack
    stack.close()


def has_torch(process):
    return any("libtorch" in region.path for region in process.memory_maps())


def test_a_model_that_cannot_load_fails_visibly_and_the_worker_goes_on(served):
    worker = served.child("worker")

    failed = served.wait_for(served.submit(prompt="Hello", model="broken"))

    assert (failed["status"], failed["error"]["code"]) == ("failed", "model_unavailable")
    assert "broken" in failed["error"]["message"]
    assert "config.json" in served.get("/status/").text
    served.make_trace(prompt="Hello", max_new_tokens=2)
    assert served.child("worker") == worker


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux lists the libraries that a process has mapped.")
def test_only_the_worker_ever_loads_torch(served, finished):
    api = f"/api/traces/{finished['id']}/"
    for path in (
        "/",
        "/new/",
        "/api/models/",
        f"/t/{finished['id']}/",
        f"{api}trace.json",
        f"{api}trace.csv",
    ):
        assert served.get(path).status_code == 200
    assert served.post("/api/tokenize/", {"prompt": "Hello"}).status_code == 200

    assert has_torch(served.child("worker"))
    assert not any(has_torch(process) for process in [served.serve, *served.web_processes()])


def test_the_log_holds_no_prompt_search_or_link(served):
    trace = served.make_trace(prompt="zanzibar", title="zanzibar", max_new_tokens=2)
    served.post("/api/traces/", {"prompt": "zanzibar", "temperature": "zanzibar"})
    for path in ("/?q=zanzibar", "/zanzibar/", "/api/traces/?ordering=zanzibar"):
        served.get(path)
    served.get("/", headers={"Host": "zanzibar"})
    with socket.create_connection(("127.0.0.1", served.port)) as connection:
        connection.sendall(b"GET /?q=zanzibar and more HTTP/1.1\r\n\r\n")
        assert b" 400 " in connection.recv(100)

    assert {entry["status"] for entry in served.events("request")} >= {200, 202, 400, 404}
    assert "zanzibar" not in served.log
    assert trace["id"] not in served.log


def test_a_killed_worker_is_restarted_and_finishes_its_job(served, finished):
    trace = interrupt(served)

    served.child("worker").kill()

    assert token_ids(served.wait_for(trace)) == token_ids(finished)


def test_a_restart_keeps_links_and_takes_up_the_job_that_it_cut_short(served, finished):
    cut_short = interrupt(served, max_new_tokens=250)
    processes = served.serve.children(recursive=True)

    assert served.stop() == 0
    assert not any(process.is_running() for process in processes)
    served.start()

    assert served.wait_for(finished) == finished
    assert served.get(f"/t/{finished['id']}/").status_code == 200
    assert token_ids(served.wait_for(cut_short))[: LONG["max_new_tokens"]] == token_ids(finished)
    assert served.events("stopping without waiting")


def test_several_ports_serve_the_same_site_until_ctrl_c(idle):
    idle.start("--no-worker", "--port", str(free_port()))
    addresses = idle.wait_until(
        lambda: len(found := re.findall(r"http://\S+/", idle.log)) == 2 and found, "both"
    )

    for address in addresses:
        assert requests.get(f"{address}health").json() == {"status": "not_ready", "ready": False}
    taken = idle.run("serve", "--port", str(idle.port))
    assert (taken.returncode, f"Port {idle.port} is already in use" in taken.stderr) == (1, True)

    os.killpg(idle.serve.pid, signal.SIGINT)
    assert idle.serve.wait(30) == 0
    assert "Traceback" not in idle.log


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux tells a process that its parent has died.")
def test_killing_serve_outright_frees_its_port(idle):
    idle.start("--no-worker").get("/health")
    children = idle.web_processes()

    idle.serve.kill()

    _, alive = psutil.wait_procs(children, timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_a_worker_for_an_unknown_model_says_which_there_are(idle):
    refused = idle.run("worker", "--models", "gpt2,gpt9")

    assert refused.returncode == 1
    assert re.search("must be one of gpt2, .*found 'gpt9'", refused.stderr)


@pytest.mark.parametrize(("listed", "status"), [("", 400), ("private,gpu.example.org", 200), ("*", 200)])
def test_on_a_network_a_public_name_must_be_listed(idle, listed, status):
    idle.environment["HEATMAP_ALLOWED_HOSTS"] = listed
    idle.start("--no-worker", "--host", "0.0.0.0")

    def status_at(host):
        return idle.get("/api/traces/", headers={"Host": f"{host}:{idle.port}"}).status_code

    for host in ("192.168.1.20", "[fd00::2]", "web", "Laptop.local.", "host.docker.internal", "localhost"):
        assert status_at(host) == 200, host
    assert status_at("gpu.example.org") == status
    for host in ("other.example", "192.168.1.20.other.example", "local.other.example.", "other.xlocal"):
        assert status_at(host) == (200 if listed == "*" else 400), host
