"""A page carries one window of a long text, and its totals cover the whole."""

import json
import re

import pytest
from msgspec.structs import replace

from inference.format.readers import read_file
from inference.format.trace import Info, ModelRef, Token, Trace
from inference.params import Params
from inference.requests import Request
from tests.support.long_traces import logprob_at, long_response, numbered_words
from traces import storage
from traces.compare.findings import times

COUNT = 5000
PAGE_LIMIT = 2_000_000


def read(words, scale=1):
    return read_file(long_response(words, scale)).traces[0].trace


@pytest.fixture(scope="module")
def long_trace():
    return read(numbered_words(COUNT))


def opened(api, path, name="trace", **query):
    """A page's markup, and the data in it."""
    response = api.get(path, **query)
    assert response.status_code == 200
    assert len(response.content) < PAGE_LIMIT
    markup = response.content.decode()
    return markup, json.loads(re.search(f'id="{name}">(.*?)</script>', markup)[1])


@pytest.mark.parametrize("tail", ["", "embed/"])
def test_the_windows_hold_every_token_once_and_each_has_the_whole_total(api, store, long_trace, tail):
    path, texts, token = f"/t/{store(long_trace)['id']}/{tail}", [], 0
    while token is not None:
        markup, data = opened(api, path, token=token)
        texts += [row["text"] for row in data["tokens"]]
        assert f"−{-sum(map(logprob_at, range(COUNT))):,.2f}" in markup
        token = data["window"]["later"]
    assert texts == numbered_words(COUNT)


@pytest.mark.parametrize(
    ("token", "start"), [("4999", 4096), ("2048", 2048), ("5000", 0), ("-1", 0), ("x", 0)]
)
def test_a_link_opens_on_the_window_of_its_token(api, store, long_trace, token, start):
    markup, data = opened(api, f"/t/{store(long_trace)['id']}/", token=token)
    assert data["window"]["start"] == start
    assert f"> w{start}</span>" in markup


def test_an_ordinary_trace_is_one_window(api, store):
    markup, data = opened(api, f"/t/{store(read(numbered_words(2048)))['id']}/")
    assert (data["window"], len(data["tokens"])) == (None, 2048)
    assert 'class="pager' not in markup


@pytest.mark.parametrize("letter", ["<", "\n", "\x85"])
def test_long_texts_anywhere_in_a_trace_keep_its_pages_small(api, store, cat_trace, letter):
    long = letter * 1_000_000
    params = Params(prompt=long, system_prompt=long)
    notes = {"warnings": [long[:9000]] * 500, "unavailable": {f"{n}": long[:9000] for n in range(500)}}
    info = Info(
        ModelRef(long, long), params=params, source=long, prompt=long, text=long, device=long, **notes
    )
    steps = [Token(None, letter * 2000, long), *[Token(None, letter * 2000, letter * 2000)] * 500]
    trace = store(Trace(replace(info, model=ModelRef("m", long)), [], steps))
    storage.write_parts({trace["id"]: storage.pack_parts(request=Request(params))})

    markup, _ = opened(api, f"/t/{trace['id']}/")
    for said in ("only the start of the", "And 480 more warnings.", "too long for a command line"):
        assert said in markup
    opened(api, f"/t/{trace['id']}/embed/", token=500)
    opened(api, "/compare/", "compared", a=trace["id"], b=trace["id"])
    assert api.get(f"/t/{trace['id']}/card.png").status_code == 200


def test_a_comparison_has_findings_about_the_whole_and_reaches_the_longer_sides_end(api, store, long_trace):
    # The same text and then more, with its word 3000 in two tokens.
    words = numbered_words(2 * COUNT)
    words[3000:3001] = [" w", "3000"]
    pair = {"a": store(long_trace)["id"], "b": store(read(words))["id"]}
    markup, data = opened(api, "/compare/", "compared", **pair, token=3000)
    (span,) = (span for span in data["spans"] if span["text"] == " w3000")
    assert (span["steps_b"], span["logprob_b"]) == ([3000, 3002], logprob_at(3000) + logprob_at(3001))
    total = sum(map(logprob_at, range(COUNT + 1))) - sum(map(logprob_at, range(COUNT)))
    assert f"is {times(total)} as likely in A" in markup
    assert "“w4998” changed most" in markup

    texts, token = [], 0
    while token is not None:
        side = opened(api, "/compare/", "compared", **pair, token_b=token)[1]["b"]
        texts += [row["text"] for row in side["tokens"]]
        token = side["window"]["later"]
    assert texts == words


def test_ranges_of_a_comparison_add_up_to_the_whole(api, store):
    pair = {"a": store(read(["a", "b", "c", "de"]))["id"], "b": store(read(["ab", "c", "d", "e", "f"]))["id"]}
    whole = api.read("/api/compare/", **pair)
    first, rest = api.read("/api/compare/", **pair, end=2), api.read("/api/compare/", **pair, start=2)
    assert [span["text"] for span in rest["spans"]] == ["c", "de"]
    for name in ("steps", "spans", "unaligned_a", "unaligned_b"):
        assert first[name] + rest[name] == whole[name]
    assert rest["summary_a"] == whole["summary_a"]


@pytest.mark.parametrize(
    ("name", "table"), [("lens", "top_ids"), ("attention", "entropy"), ("activations", "l2_norm")]
)
def test_a_range_of_a_part_has_the_parts_own_shape(api, store, name, table):
    path = f"/api/traces/{store()['id']}/parts/"
    whole, some = api.read(f"{path}{name}/"), api.read(f"{path}{name}/", start=3, end=6)
    assert (some["first_token"], some["layers"], some[table]) == (3, whole["layers"], whole[table][2:5])
    assert api.read(f"{path}candidates/", start=3, end=6) == api.read(f"{path}candidates/")[3:6]


def test_the_steps_of_a_long_text_come_whole_or_by_range(api, store, long_trace):
    path = f"/api/traces/{store(long_trace)['id']}/"
    steps = json.loads(api.get(f"{path}steps/").getvalue())["steps"]
    assert [(step["step"], step["text"]) for step in steps] == list(enumerate(numbered_words(COUNT)))
    assert api.read(f"{path}steps/", after=4000, end=4003)["steps"] == steps[4001:4003]
    assert api.read(path)["summary"]["total_logprob"] == sum(map(logprob_at, range(COUNT)))
    some = api.read(f"/api/traces/{store()['id']}/", start=1, end=3)["prompt_tokens"]
    assert [(row["step"], row["text"]) for row in some] == [(1, " cat"), (2, " sat")]
