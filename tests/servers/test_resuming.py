"""A job whose worker stopped during a server's stream is tried again."""

import pytest

from inference.format.trace import Token
from tests.support.stand_in import LOGPROB
from traces import storage
from traces.models import Job


@pytest.fixture
def resumed(lab, visitor, finish):
    """The steps of `shown` are stored, as a worker that was killed leaves them. The server says "Hello"."""

    def run(model, shown):
        lab.reply = "Hello"
        trace = visitor.queue("/api/traces/", {"model": model, "prompt": "Hi"})
        steps = [Token(ord(one) if model == "vllm" else None, one, one, LOGPROB) for one in shown]
        storage.write_parts({trace["id"]: storage.pack_parts(steps=steps)})
        Job.objects.update(lapses=1)
        trace = finish(trace)
        return trace, "".join(step["text"] for step in trace["steps"])

    return run


@pytest.mark.parametrize("model", ["lab", "vllm"])
def test_a_server_that_repeats_itself_finishes_the_same_text(resumed, lab, model):
    trace, text = resumed(model, "Hel")
    assert (trace["status"], text, trace["warnings"], len(lab.bodies)) == ("done", "Hello", [], 1)


@pytest.mark.parametrize("shown", ["Hey", "Hello you"])
def test_a_server_that_gives_another_text_goes_on_from_the_shown_one(resumed, lab, shown):
    trace, text = resumed("vllm", shown)
    assert (trace["status"], text) == ("done", f"{shown}Hello")
    assert bytes(lab.bodies[-1]["prompt"]).endswith(f"assistant:{shown}".encode())
    assert f"stopped after {len(shown)} steps" in trace["warnings"][0]


@pytest.mark.parametrize(
    ("shown", "fault", "code"), [("Hey", None, "worker_lost"), ("Hell", "cut", "server_cut_short")]
)
def test_the_shown_steps_stay_where_the_server_cannot_go_on(resumed, lab, shown, fault, code):
    lab.faults = [fault]
    trace, text = resumed("lab", shown)
    assert (trace["error"]["code"], text) == (code, shown)
