import io
import json
import tracemalloc
from zipfile import ZipFile

from inference.format.readers import read_file
from tests.support.studies import make_study
from tests.support.visitor import Visitor
from traces.models import ApiToken, Job, Part, TraceRow

DELETE = "/account/delete/"


def test_deleting_an_account_takes_all_that_is_its_own_and_no_more(browser, member, store, django_user_model):
    public = store(owner_id=member.pk, visibility="public")
    strangers_branch = store(parent_id=public["id"])
    ApiToken.objects.issue(member.pk, "laptop")
    browser.client.force_login(member)
    browser.submit()

    page = browser.client.post(DELETE, {"password": member.credentials["password"]}, follow=True)

    assert "Your account is deleted" in page.text and "Sign in" in page.text
    assert [model.objects.count() for model in (django_user_model, ApiToken, Job)] == [0, 0, 0]
    assert set(Part.objects.values_list("trace", flat=True)) == {strangers_branch["id"]}
    assert len(Visitor().steps(strangers_branch)) == 6


def test_a_wrong_password_deletes_nothing_and_guesses_are_limited(browser, member, settings):
    settings.HEATMAP_SIGN_IN_LIMIT = (1, 3600)
    browser.client.force_login(member)
    assert "not your password" in browser.client.post(DELETE, {"password": "a guess"}).text
    assert "Try again in a minute" in browser.client.post(DELETE, {"password": "another"}).text
    assert browser.get("/account/").status_code == 200


def download(visitor):
    response = visitor.get("/account/traces.zip")
    assert response.streaming and "no-store" in response["Cache-Control"]
    return b"".join(response.streaming_content)


def test_the_download_lists_all_of_ones_traces_and_imports_again(browser, member, store, run_jobs):
    store(visibility="public")
    browser.client.force_login(member)
    done = [browser.submit(title=title, visibility="private") for title in ("First", "../Second 猫")]
    run_jobs()
    browser.submit(prompt="Still waiting")

    file = download(Visitor(Authorization=f"Bearer {ApiToken.objects.issue(member.pk, 'backup')}"))

    *listed, waiting = map(json.loads, ZipFile(io.BytesIO(file)).read("index.jsonl").splitlines())
    assert [(line["id"], line["visibility"]) for line in listed] == [(t["id"], "private") for t in done]
    assert (waiting["file"], waiting["request"]["params"]["prompt"]) == (None, "Still waiting")
    elsewhere = Visitor.browser()
    upload = elsewhere.client.post("/api/imports/", {"file": io.BytesIO(file)})
    copies = upload.json()["traces"]
    assert [elsewhere.detail(copy)["title"] for copy in copies] == ["First", "../Second 猫"]
    assert [elsewhere.steps(copy) for copy in copies] == [browser.steps(trace) for trace in done]
    assert "Download all my traces" in elsewhere.get("/", mine="true").text
    assert len(read_file(download(elsewhere)).traces) == 2


def test_someone_with_no_traces_is_told_that_there_is_nothing_to_download(browser, store):
    store()
    assert "nothing to download" in browser.get("/account/traces.zip").text


def test_the_download_holds_ones_own_studies_and_collections_too(browser, run_jobs):
    study, _ = (make_study(maker, title="Mine") for maker in (browser, Visitor()))
    items = [{"url": study["url"], "caption": "See **this**."}]
    collection = browser.post(
        "/api/collections/", {"title": "A story", "items": items, "share_unlisted": True}
    ).json()
    run_jobs()

    bundle = ZipFile(io.BytesIO(download(browser)))

    _, described, rows, story = map(bundle.read, bundle.namelist())
    assert json.loads(described) == browser.read(f"/api/studies/{study['id']}/")
    assert rows == browser.get(f"/api/studies/{study['id']}/rows.csv").getvalue()
    assert json.loads(story)["items"] == collection["items"]


def test_a_download_holds_one_trace_at_a_time_and_outlives_a_deletion(browser, member, store):
    def peak_and_size():
        tracemalloc.start()
        size = sum(map(len, browser.get("/account/traces.zip").streaming_content))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, size

    browser.client.force_login(member)
    store(owner_id=member.pk)
    peak_of_one, _ = peak_and_size()
    for _ in range(59):
        last = store(owner_id=member.pk)
    peak, size = peak_and_size()
    assert peak - peak_of_one < size / 2

    chunks = iter(browser.get("/account/traces.zip").streaming_content)
    start = next(chunks)
    TraceRow.objects.filter(pk=last["id"]).delete()
    assert len(ZipFile(io.BytesIO(start + b"".join(chunks))).namelist()) == 59 + 1
