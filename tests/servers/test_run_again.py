"""Run again, with only the model changed between a local one and one behind a server."""

import pytest
from django.test import Client

from inference.params import PROBES, Params
from traces import storage
from traces.models import TraceRow


def run_again(trace, **changes):
    """Send the form as a browser would, with every field that it shows."""
    browser, address = Client(), f"/new/?from={trace['id']}"
    shown = {field.name: field.value() for field in browser.get(address).context["form"]}
    sent = {name: "" if value in (None, (), []) else value for name, value in shown.items()}
    return browser.post(address, sent | changes)


def params_of(response):
    assert response.status_code == 302, response.context["form"].errors
    return storage.load_request(TraceRow.objects.get(pk=response.url.split("/")[2])).params


@pytest.fixture
def local(lab, visitor, run_jobs):
    def make(**fields):
        trace = visitor.queue("/api/traces/", {"model": "gpt2", "prompt": "Hi", "max_new_tokens": 1} | fields)
        run_jobs()
        return trace

    return make


def test_a_local_trace_moves_to_a_server_and_keeps_its_sampling(local):
    trace = local(
        temperature=0.5, seed=3, probes=["logit_lens"], layers=[0], use_chat_template=False, add_bos=True
    )
    chat, plain = (params_of(run_again(trace, model=model)) for model in ("lab", "vllm"))
    assert (chat.temperature, chat.seed, chat.probes, chat.add_bos) == (0.5, 3, (), None)
    # Only a server that takes plain text is sent it.
    assert (chat.use_chat_template, plain.use_chat_template) == (True, False)
    assert "max_k" in run_again(trace, model="lab", max_k="100").context["form"].errors


def test_an_ablation_is_not_dropped_on_the_way_to_a_server(local):
    trace = local(probes=[], ablate=[{"layer": 0, "mlp": True}])
    assert list(run_again(trace, model="lab").context["form"].errors) == ["ablate"]


def test_a_served_trace_moves_to_a_local_model_and_gets_its_views(lab, visitor, finish):
    trace = finish(visitor.queue("/api/traces/", {"model": "lab", "prompt": "Hi", "temperature": 0.5}))
    moved = params_of(run_again(trace, model="gpt2"))
    assert (moved.temperature, moved.probes, moved.max_k) == (0.5, PROBES, Params.max_k)
    assert not moved.use_chat_template
