"""ETags, HEAD, and the bounds on what a download may hold."""

import gzip
import json
import tracemalloc

import pytest
from msgspec import json as fast_json
from msgspec.structs import replace

from inference.format.export import to_document
from inference.format.lazy import PackedList
from inference.format.trace import Token
from inference.questions import AttentionQuestion, Sequence
from tests.support.visitor import Visitor, refusal, route
from traces import storage
from traces.access import heavy
from traces.jobs.answer_cache import cache_answer
from traces.models import TraceRow
from traces.trace import exports
from traces.web.responses import read_traces

FILES = ["trace.json", "trace.csv", "tokens.csv", "archive.json.gz", "offline.html"]


def path_of(trace, name):
    return f"/t/{trace['id']}/{name}" if name in ("offline.html", "card.png") else route(trace, name)


def again(visitor, path, response):
    return visitor.client.get(path, headers={"If-None-Match": response["ETag"]})


def peak_megabytes(response_of):
    """What Python allocates at most while a response is made and read, and the response's size."""
    tracemalloc.start()
    try:
        size = sum(map(len, response_of()))
        return tracemalloc.get_traced_memory()[1] / 2**20, size / 2**20
    finally:
        tracemalloc.stop()


@pytest.fixture
def large(store, monkeypatch):
    """A trace that counts as large."""
    monkeypatch.setattr(heavy, "LARGE_BYTES", 1000)
    monkeypatch.setattr(heavy, "CHUNK_BYTES", 1000)
    return store()


@pytest.mark.parametrize("name", [*FILES, "parts/lens/", "card.png"])
def test_an_etag_gives_304_until_the_trace_is_made_private_or_deleted(api, store, name):
    trace = store()
    path, owner = path_of(trace, name), Visitor.holding(trace)
    first = api.get(path)
    assert {"private", "no-cache"} <= set(first["Cache-Control"].split(", "))
    assert again(api, path, first).status_code == 304

    owner.send("PATCH", route(trace), {"visibility": "private"})
    assert again(api, path, first).status_code == 404
    own = again(owner, path, first)
    assert own.status_code == 200 and "no-store" in own["Cache-Control"] and "ETag" not in own

    owner.send("PATCH", route(trace), {"visibility": "unlisted"})
    owner.send("DELETE", route(trace))
    assert again(api, path, first).status_code == 404


@pytest.mark.parametrize("name", ["archive.json.gz", "offline.html"])
def test_a_new_title_or_a_new_answer_changes_the_etag_of_a_file_that_holds_it(api, store, run_jobs, name):
    trace = store()
    path = path_of(trace, name)
    first = api.get(path)
    Visitor.holding(trace).send("PATCH", route(trace), {"title": "Renamed"})
    renamed = again(api, path, first)
    api.computed(route(trace, "attention/"), run_jobs, layer=0, head=0)
    assert (renamed.status_code, again(api, path, renamed).status_code) == (200, 200)


def test_an_answer_has_an_etag_once_it_is_ready_and_another_heads_differs(api, store, run_jobs):
    path = route(store(), "attention/?layer=0&head=")
    assert "ETag" not in api.get(f"{path}0")
    run_jobs()
    ready = api.get(f"{path}0")
    assert (again(api, f"{path}0", ready).status_code, again(api, f"{path}1", ready).status_code) == (
        304,
        202,
    )


@pytest.mark.parametrize("name", FILES)
def test_head_gives_a_large_files_headers_without_reading_the_trace(
    api, large, name, django_assert_max_num_queries
):
    with django_assert_max_num_queries(3) as captured:
        head = api.client.head(path_of(large, name))
    assert not any(', "traces_part"."blob"' in query["sql"] for query in captured.captured_queries)
    whole = api.get(path_of(large, name))
    assert whole.getvalue() and dict(head.headers).keys() == dict(whole.headers).keys()
    assert (head["ETag"], head["Content-Disposition"]) == (whole["ETag"], whole["Content-Disposition"])


def test_the_streamed_trace_json_is_the_one_made_from_the_whole_trace(api, large, cat_trace):
    expected = to_document(cat_trace, lambda step: route(large, f"sidecars/{step}.npz"))
    assert json.loads(api.get(route(large, "trace.json")).getvalue()) == expected


def test_only_a_few_large_downloads_run_at_once_and_an_ended_one_frees_its_place(
    api, large, settings, monkeypatch
):
    settings.HEATMAP_MAX_DOWNLOADS, settings.HEATMAP_WAIT_SECONDS = 2, 0.01
    path = route(large, "trace.json")
    slow = [api.get(path).streaming_content for _ in range(2)]
    assert all(next(chunks) for chunks in slow)
    assert refusal(api.get(path), 503)["code"] == "busy"
    assert api.get("/").status_code == api.get(f"/t/{large['id']}/").status_code == 200

    list(slow[0])
    assert api.get(path).getvalue().endswith(b"]}\n")
    monkeypatch.undo()
    small = [api.get(path) for _ in range(3)]
    assert [response.status_code for response in small] == [200] * 3
    list(slow[1])


def test_a_download_that_is_refused_or_never_read_frees_its_place(large, settings):
    settings.HEATMAP_MAX_DOWNLOADS, settings.HEATMAP_WAIT_SECONDS = 1, 0.01
    rows = list(TraceRow.objects.all())
    with pytest.raises(ZeroDivisionError):
        heavy.Download(rows, lambda: 1 / 0)
    heavy.Download(rows, lambda: [b"unread"]).close()
    assert list(heavy.Download(rows, lambda: [b"", b"a", b"b"])) == [b"ab"]


@pytest.mark.parametrize("name", ["archive.json.gz", "offline.html"])
def test_answers_past_a_files_cap_are_left_out_without_being_unpacked(api, store, cat_trace, name):
    trace, sequence = store(), Sequence.of(cat_trace)
    row = TraceRow.objects.get()
    for head, size in enumerate([1, 40 * 2**20, 40 * 2**20]):
        answer = fast_json.encode({"tokens": ["x" * size], "matrix": []})
        cache_answer(row, AttentionQuestion(sequence, 0, head), gzip.compress(answer, 1))
    assert exports.MAX_OFFLINE_ANSWER_BYTES < 40 * 2**20
    file = api.get(path_of(trace, name)).getvalue()
    assert (gzip.decompress(file) if name.endswith("gz") else file).count(b'"matrix":[]') == 1
    assert peak_megabytes(lambda: api.get(path_of(trace, name)))[0] < 10


@pytest.mark.parametrize("name", ["trace.csv", "tokens.csv", "archive.json.gz", "parts/steps/"])
def test_a_long_trace_streams_in_less_memory_than_its_tokens_take(api, store, cat_trace, name):
    steps = [Token(index, f" w{index}" * 20, f" w{index}" * 20, -1.0) for index in range(20_000)]
    trace = store(
        replace(cat_trace, steps=steps, candidates=None, lens=None, attention=None, activations=None)
    )
    api.client.head(route(trace, name))
    assert len(fast_json.encode(steps)) > 7 * 2**20
    assert peak_megabytes(lambda: api.get(route(trace, name)))[0] < 5


@pytest.mark.parametrize(
    "path",
    [
        "/t/{}/",
        "/t/{}/embed/",
        "/compare/?a={0}&b={0}",
        "/api/compare/?a={0}&b={0}",
        "/api/traces/{}/",
        "/api/traces/{}/steps/",
    ],
)
def test_head_reads_nothing_of_a_long_trace(api, store, path, monkeypatch, django_assert_num_queries):
    monkeypatch.setattr("traces.models.trace.LONG_STEPS", 6)
    path = path.format(store()["id"])
    with django_assert_num_queries(2 if "compare" in path else 1):
        head = api.client.head(path)
    assert (head.status_code, head["Content-Type"]) == (200, api.get(path)["Content-Type"])


@pytest.mark.parametrize("path", ["/t/{}/", "/api/traces/{}/steps/", "/api/traces/{}/parts/lens/"])
def test_a_read_whose_turn_never_comes_is_answered_all_the_same(api, large, path):
    with heavy.gate(True, heavy.READING):
        assert api.get(path.format(large["id"])).status_code == 200


def test_long_work_on_a_trace_keeps_no_short_read_waiting(large, monkeypatch, rf):
    monkeypatch.setattr("traces.models.trace.LONG_STEPS", 1)
    rows = list(TraceRow.objects.all())
    assert read_traces(rf.get("/"), rows, "text/html", heavy.READING.lock.locked)
    assert not read_traces(rf.get("/"), rows, "text/html", heavy.READING.lock.locked, in_full=True)


@pytest.mark.parametrize(("start", "end"), [(0, 1), (0, 256), (255, 257), (256, 512), (300, 700), (699, 700)])
def test_a_window_that_is_read_by_its_offsets_has_the_tokens_that_were_stored(store, cat_trace, start, end):
    steps = [Token(index, f'é",{index}', "]" * (index % 7), -1.0) for index in range(700)]
    store(replace(cat_trace, steps=steps, candidates=None, lens=None, attention=None, activations=None))
    row = TraceRow.objects.get()
    offsets = storage.token_offsets(row)["steps"]
    assert PackedList(storage.read_blob(row, "steps"), Token, offsets)[start:end] == steps[start:end]
    assert row.stored_bytes == sum(len(part.blob) for part in row.parts.all())
