"""The notebook's client, against a running site."""

import io
import json
import pickle
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import numpy as np
import pandas as pd
import pytest
import requests
from transformers import AutoModelForCausalLM, AutoTokenizer

from inference.errors import HeatmapError, InvalidInput
from inference.format.readers import read_file
from inference.questions import TABLE
from tests.support.needs import ROOT
from traces.notebook import NotebookTrace, connect, trace
from traces.notebook.origins import shared_runner

FIELDS = {"continuation": " Paris."}
PROMPTS = ("The capital of France is", "The capital of Italy is")
QUESTIONS = {
    "attention_matrix": {"layer": 4, "head": 11},
    "logit_lens": {"start": 2, "end": 4},
    "attention_summary": {"start": 3},
    "activation_summary": {"end": 3},
    "trajectories": {"positions": [1, 3], "normalize": True},
    "attribution": {"step": 0, "versus_token_id": 6342},
    "neuron_attribution": {"step": 0, "layer": 10},
    "neuron": {"layer": 10, "index": 7},
    "circuit": {"step": 0, "size": 3},
    "influence": {"step": 1, "within": (0, 4)},
    "sources": {"by": "word"},
    "outcomes": {"steps": [1], "samples": 1},
    "logits": {"step": 1},
    "pins": {"token_ids": np.array([6342, 10598])},
    "pinned_lens": {"token_ids": [6342], "token": 3},
    "patching": {"step": 0, "site": "mlp_out"},
    "probabilities": {"step": 0},
    "activation_diff": {},
    "divergence": {},
}
PAIRS = ("circuit", "divergence", "patching", "probabilities", "activation_diff")
WITHOUT_TORCH = """
import sys
sys.modules["pandas"] = None
from traces.notebook import connect

made = connect(sys.argv[1]).trace("Hello", max_new_tokens=1, probes=[])
made.attribution(step=0), made._repr_html_()
print({"torch", "transformers"} & set(sys.modules))
try:
    made.to_dataframe()
except ImportError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def lab(site):
    with connect(site.url) as connected:
        yield connected


@pytest.fixture(scope="module")
def remote(lab):
    return [lab.trace(prompt, **FIELDS) for prompt in PROMPTS]


@pytest.fixture(scope="module")
def local(pool):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_runner("auto", "auto"), "_pool", pool)
        patch.setattr(pool, "catalog", pool.catalog)
        yield [trace(prompt, **FIELDS) for prompt in PROMPTS]


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [
            leaf for inner in (value.values() if isinstance(value, dict) else value) for leaf in leaves(inner)
        ]
    return [value]


def test_a_remote_trace_is_a_local_one_with_a_link(remote, local, site):
    there, here = remote[0], local[0]

    assert type(there) is type(here) is NotebookTrace
    assert (here.url, there.url) == (None, f"{site.url}/t/{there.id}/")
    assert f'href="{there.url}"' in there._repr_html_()
    pd.testing.assert_frame_equal(there.to_dataframe(), here.to_dataframe(), atol=1e-3)
    assert pickle.loads(pickle.dumps(there)) == there


def test_a_data_frame_holds_what_the_sites_csv_does(remote, site):
    frame = remote[0].to_dataframe()
    served = site.get(f"/api/traces/{remote[0].id}/tokens.csv").text

    pd.testing.assert_frame_equal(frame, pd.read_csv(io.StringIO(served), dtype=dict(frame.dtypes)))
    assert frame.step.isna().tolist() == [True] * 5 + [False] * 2


def test_every_question_with_a_route_is_tried_here():
    assert len([entry for entry in TABLE if entry.route]) == len([*QUESTIONS, "sidecar", "options"])


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_question_gets_the_same_answer_here_and_there(name, remote, local):
    there, here = (getattr(a, name)(*[b] * (name in PAIRS), **QUESTIONS[name]) for a, b in (remote, local))

    assert type(there) is type(here)
    # Deep in a long sorted list, two processes' rounding can change the order.
    there, here = (leaves(msgspec.to_builtins(each))[:200] for each in (there, here))
    assert there == pytest.approx(here, abs=5e-3)


def test_a_json_answer_has_its_fields_and_their_options_here_and_there(lab, local):
    for make in (lab.trace, trace):
        made = make("Is snow white?", continuation=' {"is_white": true}', probes=[])
        (field,) = made.fields().fields
        true, false = made.options(path=field.path).options
        assert (field.path, field.value, true.is_chosen, false.value) == ("is_white", True, True, False)
        assert true.logprob == pytest.approx(field.logprob, abs=5e-3)


def test_a_sidecar_is_a_numpy_file_here_and_there(remote, local):
    there, here = (np.load(io.BytesIO(made.sidecar(step=1))) for made in (remote[0], local[0]))

    assert there.files == here.files and len(here.files) > 3
    assert all(
        np.allclose(there[name], here[name], atol=1e-2) for name in here if here[name].dtype.kind == "f"
    )


def test_a_refusal_is_the_same_error_here_and_there(remote, local, lab):
    for made in (remote[0], local[0]):
        with pytest.raises(InvalidInput, match="layer must be between 0 and 11; found 12") as raised:
            made.attention_matrix(layer=12, head=0)
        assert list(raised.value.fields) == ["layer"]
        with pytest.raises(TypeError, match="unexpected keyword argument 'stepp'"):
            made.influence(stepp=0)
    with pytest.raises(InvalidInput, match="'temprature' is not a known field"):
        lab.trace("Hello", temprature=0)
    with pytest.raises(InvalidInput, match="made here, or be on the same site"):
        local[0].patching(remote[1], step=0)


def test_a_trace_is_fetched_by_id_or_link(remote, lab):
    made = remote[1]

    assert lab.get(made.id) == lab.get(f" {made.url}?token=3#top\n") == made
    with pytest.raises(InvalidInput, match=r"This link is to heatmap\.example"):
        lab.get(f"https://heatmap.example/t/{made.id}/")


def test_a_private_trace_opens_only_with_its_key(lab, site):
    made = lab.trace("Hush", max_new_tokens=1, probes=[], visibility="private")

    assert made.attribution(step=0).heads
    with connect(site.url) as stranger:
        with pytest.raises(HeatmapError) as raised:
            stranger.get(made.url)
        assert raised.value.code == "not_found"
        assert stranger.get(made.url, manage_key=made.manage_key) == made


def test_a_published_traces_answers_open_on_a_site_without_its_model(lab, site, tiny_folder, tmp_path):
    model, tokenizer = (kind.from_pretrained(tiny_folder) for kind in (AutoModelForCausalLM, AutoTokenizer))
    made = trace("the cat sat", model, tokenizer=tokenizer, max_new_tokens=2)
    asked = {
        "influence": {"step": 0},
        "attribution": {"step": 1},
        "attention_matrix": {"layer": 1, "head": 2},
    }
    answers = {name: getattr(made, name)(**query) for name, query in asked.items()}

    published = lab.publish(made, title="Mine")

    assert (published.steps, site.get(f"/api/traces/{published.id}/").json()["title"]) == (made.steps, "Mine")
    assert {name: getattr(published, name)(**query) for name, query in asked.items()} == answers
    assert requests.get(published.url, timeout=60).ok
    assert len(read_file(made.save(tmp_path)[-2].read_bytes()).traces[0].answers) == 3
    with pytest.raises(HeatmapError, match="tiny-llama-in-memory, which this site does not offer"):
        published.attribution(step=0)


def test_a_wrong_token_or_address_shows_at_once(site):
    with pytest.raises(HeatmapError, match="This API token is not valid"):
        connect(site.url, token="heatmap_revoked")
    with pytest.raises(HeatmapError, match="did not answer as a heatmap site: HTTP 404"):
        connect(f"{site.url}/new/")
    with pytest.raises(InvalidInput, match="such as http://localhost:8000"):
        connect("localhost:8000")


def test_the_client_needs_neither_torch_nor_pandas(site):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, site.url], cwd=ROOT, capture_output=True, text=True
    )

    assert done.stdout.splitlines() == ["set()", "to_dataframe needs pandas: pip install pandas"], done.stderr


@pytest.fixture
def gateway(site):
    """A proxy. `faults` spoil the next POSTs: each is "lose" for its answer, or the seconds of a 429."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = server.faults.pop(0) if self.command == "POST" and server.faults else None
            if isinstance(fault, int):
                error = {"error": {"code": "rate_limited", "message": "Too many requests.", "fields": {}}}
                return self.answer(429, json.dumps(error).encode(), str(fault))
            answer = site.request(self.command, self.path, data=body, headers=dict(self.headers))
            if self.command == "POST":
                server.made.append(answer.json().get("id"))
            return None if fault == "lose" else self.answer(answer.status_code, answer.content, "1")

        def answer(self, status, content, retry_after):
            self.send_response(status)
            self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = relay

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.made, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_429_is_waited_out_and_a_lost_answer_makes_nothing_twice(gateway):
    gateway.faults[:], started = [1, "lose"], time.monotonic()

    made = connect(gateway.url).trace("Hello", max_new_tokens=1, probes=[])

    assert gateway.made == [made.id, made.id]
    assert time.monotonic() - started > 1


def test_a_wait_has_an_end(gateway):
    gateway.faults[:] = [86_400, 30]

    with pytest.raises(HeatmapError, match="Too many requests"):
        connect(gateway.url).trace("Hello")
    with pytest.raises(TimeoutError, match=r"not done within 5 s.*Too many requests"):
        connect(gateway.url, timeout=5).trace("Hello")


def test_a_trace_that_is_given_up_on_is_cancelled(gateway, site):
    with pytest.raises(TimeoutError):
        connect(gateway.url, timeout=0).trace("Hello", max_new_tokens=500, logit_bias={50256: -100})

    assert site.wait_for({"id": gateway.made[0]})["status"] == "cancelled"
