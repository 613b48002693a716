"""A conversation and the further sampling fields, as flags and in Python."""

import argparse
import json

import pytest

from inference.params import parse_params
from inference.requests import Request
from tests.support.conversations import FOUR_TURNS, TOOL_RESULT, WEATHER, said
from traces.local.flags import add_request_flags, read_request, write_flags
from traces.notebook import trace


def request_from(*arguments):
    parser = argparse.ArgumentParser()
    add_request_flags(parser)
    return read_request(vars(parser.parse_args(arguments)))


@pytest.mark.parametrize("stop", [["-never", "it's é"], ["\n\n", "."]], ids=["plain", "control characters"])
def test_the_flags_that_reproduce_writes_are_read_back_as_the_same_request(stop):
    fields = {
        "messages": [*TOOL_RESULT, said("assistant", "\0\u202e😊")],
        "tools": [WEATHER],
        "chat_template_kwargs": {"brief": True},
        "min_p": 0.1,
        "presence_penalty": -0.5,
        "logit_bias": {"7": 2.5},
    }
    request = Request(parse_params(fields | {"stop": stop}))
    flags = write_flags(request)
    assert "".join(flags).isprintable()
    assert request_from(*flags) == request


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_messages_are_read_from_a_file_however_it_was_saved(tmp_path, encoding):
    file = tmp_path / "chat.json"
    file.write_text(json.dumps(TOOL_RESULT, ensure_ascii=False), encoding=encoding)
    assert request_from("--messages", f"@{file}").params == parse_params({"messages": TOOL_RESULT})


def test_python_takes_messages_and_a_bias_keyed_by_numbers(tiny_folder):
    made = trace(model=tiny_folder, messages=FOUR_TURNS, logit_bias={40: 100}, max_new_tokens=2, probes=[])
    assert [step.token_id for step in made.steps] == [40, 40]
    assert made.to_dict()["metadata"]["prompt"] == "And of Italy?"
