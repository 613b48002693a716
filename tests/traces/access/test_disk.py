"""The quota, the bound on kept answers, and a full disk."""

import errno
import io
import shutil
import sqlite3

import psycopg
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import OperationalError
from django.template.defaultfilters import filesizeformat
from msgspec.structs import replace

from inference.format.archive import Saved, write_archive
from tests.support.stored import database_limited_to
from tests.support.visitor import QUICK, Visitor, refusal, route
from traces import storage
from traces.access import heavy
from traces.errors import is_disk_full
from traces.models import Answer, Part, TraceRow


def upload(visitor, content):
    return visitor.client.post("/api/imports/", {"file": SimpleUploadedFile("a.json.gz", content)})


@pytest.fixture
def archive(cat_trace):
    return write_archive(Saved(cat_trace))


@pytest.fixture
def ask(api, run_jobs, django_capture_on_commit_callbacks):
    """Call it to have a head's matrix computed and kept."""

    def ask(trace, head):
        with django_capture_on_commit_callbacks(execute=True):
            assert api.get(route(trace, "attention/"), layer=0, head=head).status_code == 202
        run_jobs()

    return ask


def kept_heads(trace):
    rows = TraceRow.objects.get(pk=trace["id"]).answers.order_by("pk")
    return [storage.unpack(bytes(answer.question), dict)["head"] for answer in rows]


@pytest.mark.parametrize("visitor_of", [Visitor, Visitor.browser], ids=["address", "browser"])
def test_a_client_at_its_quota_is_refused_until_it_deletes_and_others_are_not(
    db, settings, archive, visitor_of
):
    settings.HEATMAP_QUOTA_MB = 0.01
    visitor = visitor_of()
    (trace,) = upload(visitor, archive).json()["traces"]
    for response in (
        visitor.post("/api/traces/", QUICK),
        upload(visitor, archive),
        visitor.post(route(trace, "rerun/")),
    ):
        error = refusal(response, 403)
        assert error["code"] == "quota_exceeded" and "Delete some" in error["message"]
    assert Visitor.browser().post("/api/traces/", QUICK).status_code == 202
    assert visitor.get(route(trace, "archive.json.gz")).getvalue()

    Visitor.holding(trace).send("DELETE", route(trace))
    assert visitor.post("/api/traces/", QUICK).status_code == 202


def collect(visitor, *captions, url="/"):
    items = [{"url": url, "caption": caption} for caption in captions]
    return visitor.post("/api/collections/", {"title": "Views", "items": items})


def test_new_cookies_do_not_escape_the_quota_of_the_address(db, settings, store, django_user_model):
    url = f"/t/{store(visibility='public')['id']}/"
    # Each collection takes a little over one client's quota, and the address has ten of those.
    settings.HEATMAP_QUOTA_MB = 4200 / 2**20
    browsers = [Visitor.browser() for _ in range(10)]
    made = [collect(browser, "a" * 2000, url=url).json() for browser in browsers]
    error = refusal(collect(Visitor.browser()), 403)
    assert error["code"] == "quota_exceeded" and "network address" in error["message"]
    assert collect(Visitor.browser("192.0.2.2")).status_code == 201
    signed_in = Visitor.browser()
    signed_in.client.force_login(django_user_model.objects.create_user("ann"))
    assert collect(signed_in).status_code == 201

    browsers[0].send("DELETE", f"/api/collections/{made[0]['id']}/")
    assert collect(Visitor.browser()).status_code == 201


def test_collections_fill_the_quota_and_a_full_one_still_lets_a_caption_shrink(db, settings, store):
    url, owner = f"/t/{store(visibility='public')['id']}/", Visitor.browser()
    settings.HEATMAP_QUOTA_MB = 3000 / 2**20
    collection = collect(owner, "a" * 1500, url=url).json()
    items = f"/api/collections/{collection['id']}/items/"
    item = f"{items}{collection['items'][0]['id']}/"
    for response in (
        collect(owner),
        owner.post("/api/traces/", QUICK),
        owner.post(items, {"url": url}),
        owner.send("PATCH", item, {"caption": "a" * 2000}),
    ):
        assert refusal(response, 403)["code"] == "quota_exceeded"
    assert owner.send("PATCH", item, {"caption": "Short."}).status_code == 200
    assert owner.post(items, {"url": url}).status_code == 201


def test_a_nearly_full_disk_stops_visitors_first_and_accounts_later(db, settings, store, django_user_model):
    trace, visitor, account = store(), Visitor.browser(), Visitor.browser()
    account.client.force_login(django_user_model.objects.create_user("ann"))
    free_mb = shutil.disk_usage(settings.HEATMAP_DATA_DIR).free / 2**20
    settings.HEATMAP_DISK_RESERVE_MB = 2 * free_mb
    for response in (
        visitor.post("/api/traces/", QUICK),
        collect(visitor),
        visitor.get(route(trace, "attention/"), layer=0, head=0),
    ):
        error = refusal(response, 503)
        assert error["code"] == "disk_full" and "not signed in" in error["message"]
    assert collect(account).status_code == 201
    settings.HEATMAP_DISK_RESERVE_MB = 8 * free_mb
    assert refusal(collect(account), 503)["code"] == "disk_full"
    assert visitor.get(route(trace, "trace.json")).getvalue()
    assert Visitor.holding(trace).send("DELETE", route(trace)).status_code == 204


def test_the_reserve_is_also_kept_under_a_stated_size_of_the_database(api, settings):
    settings.HEATMAP_DATABASE_MB = settings.HEATMAP_DISK_RESERVE_MB
    assert refusal(collect(api), 503)["code"] == "disk_full"
    settings.HEATMAP_DATABASE_MB += 500
    assert collect(api).status_code == 201


def test_mine_shows_what_the_own_traces_take_and_says_when_the_quota_is_reached(db, settings, archive, store):
    visitor = Visitor.browser()
    upload(visitor, archive)
    size = filesizeformat(sum(len(part.blob) for part in Part.objects.exclude(name="outline")))
    store(visibility="public")
    assert f"You have used {size} of your 2.0\xa0GB of storage." in visitor.get("/", mine="true").text
    assert "You have used" not in visitor.get("/").text
    settings.HEATMAP_QUOTA_MB = 0.01
    assert "Delete some of it to make room." in visitor.get("/", mine="true").text
    settings.HEATMAP_QUOTA_MB = 0
    assert "You have used" not in visitor.get("/", mine="true").text


def test_past_the_bound_the_oldest_answers_go_and_come_back_the_same(api, store, ask, settings):
    trace = store()
    for head in range(3):
        ask(trace, head)
    first = api.read(route(trace, "attention/"), layer=0, head=0)
    sizes = [len(answer.blob) for answer in Answer.objects.order_by("pk")]
    settings.HEATMAP_KEPT_ANSWERS_MB = (sum(sizes) - 1) / 2**20
    ask(trace, 3)
    assert kept_heads(trace) == [1, 2, 3]
    ask(trace, 0)
    assert api.read(route(trace, "attention/"), layer=0, head=0) == first


def test_an_answer_that_came_in_an_archive_or_whose_model_is_gone_is_never_evicted(
    api, store, ask, settings, cat_trace
):
    own, orphan = store(), store()
    ask(own, 0)
    ask(orphan, 0)
    (imported,) = upload(api, api.get(route(own, "archive.json.gz")).getvalue()).json()["traces"]
    ask(imported, 1)
    retired = replace(cat_trace.info, model=replace(cat_trace.info.model, alias="retired"))
    storage.write_parts({orphan["id"]: storage.pack_parts(info=retired)})

    settings.HEATMAP_KEPT_ANSWERS_MB = 1e-6
    ask(own, 5)
    assert (kept_heads(own), kept_heads(orphan), kept_heads(imported)) == ([5], [0], [0])


def test_a_full_database_is_named_as_a_full_disk_and_can_still_be_read(transactional_db, store, archive):
    api, trace = Visitor(), store()
    with database_limited_to(spare_pages=0):
        error = refusal(upload(api, archive), 503)
        assert api.get(route(trace, "trace.json")).getvalue()
    assert error["code"] == "disk_full" and "disk is full" in error["message"]
    assert TraceRow.objects.count() == 1


@pytest.mark.parametrize(
    ("cause", "is_full"),
    [
        (psycopg.errors.DiskFull("could not extend file"), True),
        (OSError(errno.ENOSPC, "No space left on device"), True),
        (OSError(errno.EDQUOT, "Disk quota exceeded"), True),
        (psycopg.OperationalError("connection refused"), False),
        (sqlite3.OperationalError("database is locked"), False),
    ],
)
def test_a_full_disk_is_told_from_other_faults(cause, is_full):
    error = OperationalError()
    error.__cause__ = cause
    assert is_disk_full(error) == is_full


def test_large_imports_take_turns_and_small_ones_do_not_wait(api, archive, settings):
    settings.HEATMAP_WAIT_SECONDS = 0.01
    with heavy.importing(io.BytesIO(bytes(heavy.LARGE_BYTES))):
        assert refusal(upload(api, archive), 503)["code"] == "busy"
        assert refusal(upload(api, b"{}"), 400)["code"] == "invalid_file"
    assert upload(api, archive).status_code == 201
