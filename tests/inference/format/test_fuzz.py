"""Damaged files give a trace that can be stored, drawn and exported, or a refusal. Nothing else."""

import gzip
import json
import random

import pytest

from inference.format.archive import Saved, write_archive
from inference.format.export import cannot_export, json_chunks, to_document
from inference.format.parts import pack
from inference.format.readers import read_file
from inference.format.readers.consistency import check_trace
from inference.format.readers.limits import BadFile
from inference.format.table import csv_chunks
from inference.format.trace import Trace
from tests.support.made_up import ODD_TOKENS, build_trace, chat, entry
from tests.support.needs import shared_file
from tests.support.samples import FAULTS, SAMPLES

ROUNDS = 150
VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    -9999,
    -1e308,
    1e308,
    10**30,
    float("nan"),
    "",
    "inf",
    "\ufffd",
    "\udc80",
    [],
    {},
]
VALUES += [[None], [[]], [{}], {"token": "x"}, "token_id:7", "0001-01-01T00:00:00+23:00", *ODD_TOKENS[:12]]
SCRAPS = [*(bytes([byte]) for byte in b'"\\,;:[]{}\r\n\0\xff-.9e'), b"NaN", b"data: ", b"\\ud800", b"1e999"]
TRACE = build_trace([(b"a", "a")], [(b"\xc3", ""), (b"\xa9", "é"), (b"=", "=")])
PROMPT_SCORES = [None, {"1": {"logprob": -1.0, "rank": 1, "decoded_token": "a"}}]
OWN_FILES = {
    "json": json.dumps(to_document(TRACE)).encode(),
    "csv": b"".join(csv_chunks(TRACE)),
    "archive": gzip.decompress(write_archive(Saved(TRACE))),
    "vllm": json.dumps(
        chat(entry("\ufffd"), entry("\ufffd"), text="é", prompt_logprobs=PROMPT_SCORES)
    ).encode(),
}


OWN_FILES["recording"] = json.dumps(
    {"request": {"body": json.dumps({"prompt": "a"})}, "response": [{"body": OWN_FILES["vllm"].decode()}]}
).encode()


def shortened(value):
    """Long lists are cut, so that a change is as likely to hit any kind of field."""
    if isinstance(value, dict):
        return {key: shortened(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shortened(item) for item in (value[:4] if len(value) > 12 else value)]
    return value


def change_value(value, chance):
    if not isinstance(value, dict | list) or not value or chance.random() < 0.08:
        return chance.choice(VALUES)
    copy = value.copy()
    key = chance.choice(list(copy)) if isinstance(copy, dict) else chance.randrange(len(copy))
    if chance.random() < 0.08:
        del copy[key]
    else:
        copy[key] = change_value(copy[key], chance)
    return copy


def change_line(data, chance):
    lines = data.splitlines(keepends=True)
    number = chance.randrange(len(lines))
    start, brace, rest = lines[number].partition(b"{")
    if brace:
        lines[number] = start + json.dumps(change_value(json.loads(brace + rest), chance)).encode() + b"\n"
    return b"".join(lines)


def change_bytes(data, chance):
    start = chance.randrange(len(data))
    return (
        data[:start] + chance.choice([b"", *SCRAPS]) + data[start + chance.choice([0, 1, 1, 30, len(data)]) :]
    )


def seed_file(name):
    """The file with one JSON object on each line."""
    if name in OWN_FILES:
        return OWN_FILES[name]
    data = shared_file(f"{'faults' if name in FAULTS else 'samples'}/{name}").read_bytes()
    if name.endswith(".json"):
        return json.dumps(shortened(json.loads(data))).encode()
    lines = data.splitlines(keepends=True)
    return b"".join(lines if len(lines) < 40 else lines[:12] + lines[-8:] * (not name.endswith("csv")))


def outcome(data):
    try:
        contents = read_file(data)
    except BadFile as error:
        assert 10 < len(error.message.encode()) < 1000
        return "refused"
    for saved in contents.traces:
        check_trace(saved.trace)
        pack(saved.trace, Trace)
        assert b"".join(csv_chunks(saved.trace))
        assert cannot_export(saved.trace) or b"".join(json_chunks(saved.trace))
    return "read"


@pytest.mark.parametrize(
    "name", [*OWN_FILES, *FAULTS, *(name for name in SAMPLES if name != "token_heatmap_all_probes.json")]
)
def test_a_damaged_file_is_read_or_clearly_refused(name):
    data, chance = seed_file(name), random.Random(name)
    changes = [change_bytes] if name.endswith("csv") else [change_bytes, change_line, change_line]
    assert {outcome(chance.choice(changes)(data, chance)) for _ in range(ROUNDS)} == {"read", "refused"}
