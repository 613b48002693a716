"""The ZIP file of all that a user made: downloading it, and importing it on another installation."""

import io
import json
import re
import tracemalloc
from itertools import product
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from tests.support import studies
from tests.support.needs import ROOT
from tests.support.visitor import QUICK, Visitor, refusal, route
from traces.accounts.data import delete_account
from traces.models import ApiToken, Collection, Job, Study, TraceRow, Visibility
from traces.studies.results import cases_of

KINDS = (TraceRow, Study, Collection)
CELLS = ["- a bullet", "'=1+1\r\nand a line", " NUL \0 and 猫 ", "bytes:\\x41"]
CASES = [{"text": text, "label": "yes", "email": f"{n}@example.org"} for n, text in enumerate(CELLS)]
ONE_VARIANT = {"cases": CASES, "variants": studies.COMPLAINTS["variants"][:1]}
OLD_ZIP = ROOT / "tests/stored/1.1.0-account/traces.zip"


def script_of(user):
    return Visitor(Authorization=f"Bearer {ApiToken.objects.issue(user.pk, 'backup')}")


def download(visitor):
    response = visitor.get("/account/traces.zip")
    assert response.streaming and "no-store" in response["Cache-Control"]
    return b"".join(response.streaming_content)


def upload(visitor, file, **fields):
    return visitor.client.post("/api/imports/", {"file": io.BytesIO(file), **fields})


def collect(owner, title, *urls, **fields):
    items = [{"url": url, "caption": f"- Caption {place}"} for place, url in enumerate(urls)]
    made = owner.post("/api/collections/", {"title": title, "items": items, "share_unlisted": True, **fields})
    assert made.status_code == 201, made.content
    return made.json()


def fill(owner, run_jobs):
    """Every kind of thing, in every state and visibility. Each has a title of its own."""
    for visibility, status in product(Visibility.values, ("done", "failed", "cancelled")):
        named = {"title": f"{visibility} {status}", "visibility": visibility, "description": "A note"}
        owner.submit(**named, max_new_tokens=2)
        studies.make_study(owner, **named, **ONE_VARIANT)
    studies.make_study(
        owner,
        title="generated",
        cases=CASES,
        variants=[{"prompt": "{{text}}", "max_new_tokens": 2}],
        labels=None,
        expected=None,
    )
    samples = owner.queue("/api/batches/", QUICK | {"samples": 2})["traces"]
    TraceRow.objects.filter(pk=samples[0]["id"]).update(title="first sample")
    owner.submit(title="hidden", visibility="public")
    run_jobs()
    a, b = (TraceRow.objects.get(title=f"{visibility} done") for visibility in ("public", "unlisted"))
    study = Study.objects.get(title="unlisted done")
    branch = owner.queue(f"/api/traces/{b.pk}/branch/", {"step": 1, "token_id": 11, "title": "branch"})
    assert owner.post(f"/api/studies/{study.pk}/rows/0/0/trace/", {}).status_code == 202
    for visibility in Visibility.values:
        urls = f"/t/{a.pk}/?token=5&corrupted={b.pk}", f"/compare/?a={a.pk}&b={b.pk}", f"/s/{study.pk}/"
        story = collect(owner, f"{visibility} story", *urls, branch["url"], visibility=visibility)
    exercise = {"instructions": "Go on.", "exercise": {"prompt": "Once", "temperature": 0}}
    key = owner.post(f"/api/collections/{story['id']}/invitation/", exercise).json()["key"]
    owner.queue(f"/api/exercises/{key}/", QUICK | {"title": "contributed"})
    run_jobs()
    owner.send("PATCH", route(branch), {"visibility": "private"})
    TraceRow.objects.filter(title="hidden").update(is_hidden=True)
    for kind, status in product((TraceRow, Study), ("failed", "cancelled")):
        error = {"error_code": "time_limit", "error_message": "Too slow."} if status == "failed" else {}
        kind.objects.filter(title__endswith=status).update(status=status, **error)
    for stopped in Study.objects.exclude(status="done"):
        stopped.results.filter(case__gte=1 if stopped.status == "cancelled" else 0).delete()
    for status in ("queued", "running", "failed"):
        stepless = owner.submit(title=f"stepless {status}", visibility="private")
        TraceRow.objects.filter(pk=stepless["id"]).update(status=status)
    studies.make_study(owner, title="queued", **ONE_VARIANT)


def contents(owner):
    """All that the owner can read, by kind and title, with each id replaced by its title."""
    titles = {row.pk: row.title for kind in KINDS for row in kind.objects.all()}
    found = {}
    for row in TraceRow.objects.all():
        detail = owner.read(f"/api/traces/{row.pk}/")
        found["trace", row.title] = {
            **{name: detail[name] for name in ("description", "status", "error", "parent", "params")},
            "steps": owner.steps(detail),
            "relatives": TraceRow.objects.filter(family=row.family).count(),
            "opened from": [one.pk for one in Study.objects.filter(opened__trace=row)],
        }
    for row in Study.objects.all():
        detail = owner.read(f"/api/studies/{row.pk}/")
        found["study", row.title] = {
            **{name: detail[name] for name in ("description", "status", "error", "definition", "variants")},
            "rows": studies.rows_of(owner, detail),
            "cases": list(cases_of(row)),
        }
    for row in Collection.objects.all():
        detail = owner.read(f"/api/collections/{row.pk}/")
        found["collection", row.title] = {
            "items": [item | {"id": ""} for item in detail["items"]],
            "exercise": detail["invitation"] and detail["invitation"] | {"key": "", "url": ""},
        }
    assert len(found) == len(titles)
    named = re.compile("|".join(titles))
    return {
        key: json.loads(named.sub(lambda match: titles[match[0]], json.dumps(one)))
        for key, one in found.items()
    }


def audiences():
    """Who sees each thing, as a stranger finds it."""
    stranger, found = Visitor(), {}
    for row in (row for kind in KINDS for row in kind.objects.all()):
        is_open = stranger.get(row.get_absolute_url()).status_code == 200
        found[type(row), row.title] = row.visibility if is_open else "private"
    return found


def by_api(user, file, tmp_path):
    answer = upload(script_of(user), file)
    assert answer.status_code == 201, answer.content
    assert [len(answer.json()[name]) for name in ("traces", "studies", "collections")] == [18, 11, 3]


def by_page(user, file, tmp_path):
    browser = Visitor.browser()
    browser.client.handler.enforce_csrf_checks = False
    browser.client.force_login(user)
    page = browser.client.post("/import/", {"file": io.BytesIO(file), "visibility": ""}, follow=True)
    assert "Imported 18 traces, 11 studies and 3 collections." in page.text


def by_command(user, file, tmp_path):
    (tmp_path / "mine.zip").write_bytes(file)
    call_command("import", tmp_path / "mine.zip", owner=user.username)


@pytest.fixture(autouse=True)
def no_migrating(monkeypatch):
    monkeypatch.setattr("traces.management.commands.import.prepare_database", lambda: None)


def test_an_account_moves_to_another_installation_whole_and_no_more_open(
    member, run_jobs, tmp_path, settings
):
    settings.HEATMAP_RATE_LIMIT = None
    fill(owner := script_of(member), run_jobs)
    before, seen_by, file = contents(owner), audiences(), download(owner)
    for thing in before.values():
        if thing.get("status") in ("queued", "running"):
            thing["status"] = "cancelled"
    assert before["study", "public failed"]["cases"][0] == ["- a bullet", "yes", "0@example.org"]

    for bring in (by_api, by_page, by_command):
        delete_account(User.objects.get())
        assert not any(kind.objects.exists() for kind in KINDS)
        bring(user := User.objects.create_user(bring.__name__), file, tmp_path)

        after = contents(script_of(user))
        assert after.keys() == before.keys()
        for key in before:
            for name, value in before[key].items():
                assert after[key][name] == value, (key, name)
        assert audiences() == seen_by and not Job.objects.exists()

    owner = script_of(user)
    for row in (row for kind in KINDS for row in kind.objects.all()):
        assert owner.get(row.get_absolute_url()).status_code == 200
    resumed = {"id": Study.objects.get(title="private cancelled").pk}
    owner.post(studies.route(resumed, "resume/"))
    run_jobs()
    predicted = [row["predicted"] for row in before["study", "private done"]["rows"]]
    assert [row["predicted"] for row in studies.rows_of(owner, resumed)] == predicted


@pytest.fixture
def small(browser, store):
    """The ZIP file of a public, an unlisted and a private trace, a study, and a collection of the first."""
    study = studies.make_study(browser, **ONE_VARIANT)
    own = {"browser_hash": Study.objects.get(pk=study["id"]).browser_hash}
    public, *_ = (store(title=visibility, visibility=visibility, **own) for visibility in Visibility.values)
    collect(browser, "story", f"/t/{public['id']}/", visibility="public")
    return download(browser)


def clear():
    for kind in KINDS:
        kind.objects.all().delete()


@pytest.mark.parametrize(
    ("chosen", "may_publish", "widest"),
    [
        ({"visibility": "public"}, True, "public"),
        ({"visibility": "unlisted"}, True, "unlisted"),
        ({}, False, "unlisted"),
    ],
)
def test_a_chosen_visibility_only_narrows(small, settings, chosen, may_publish, widest):
    clear()
    settings.HEATMAP_ANONYMOUS_PUBLISH = may_publish

    (story,) = upload(Visitor(), small, **chosen).json()["collections"]

    seen = dict(TraceRow.objects.values_list("title", "visibility"))
    assert seen == {"public": widest, "unlisted": "unlisted", "private": "private"}
    assert Visitor().read(f"/api/collections/{story['id']}/")["items"][0]["title"] == "public"


def test_a_private_traces_archive_stays_private_unless_another_visibility_is_chosen(store):
    trace = store(visibility="private")
    archive = Visitor.holding(trace).get(route(trace, "archive.json.gz")).getvalue()
    copies = [
        upload(Visitor(), archive, **chosen).json()["traces"][0]
        for chosen in ({}, {"visibility": "unlisted"})
    ]
    assert [Visitor().get(copy["url"]).status_code for copy in copies] == [404, 200]


def test_someone_elses_trace_is_linked_where_it_is_and_named_where_it_is_not(browser, store):
    theirs, closed = store(visibility="public"), store(visibility="public")
    collect(browser, "story", f"/t/{theirs['id']}/", f"/t/{closed['id']}/")
    TraceRow.objects.filter(pk=closed["id"]).update(visibility="private")
    file = download(browser)
    assert not any(closed["id"].encode() in content for content in files_in(file).values())

    answer = upload(browser, file).json()

    items = browser.read(f"/api/collections/{answer['collections'][0]['id']}/")["items"]
    assert [(item["url"], item["caption"]) for item in items] == [
        (f"/t/{theirs['id']}/", "- Caption 0"),
        (None, "- Caption 1"),
    ]
    assert "“story” lacks 1 of its 2 items" in answer["warnings"][0]


def test_an_accounts_download_leaves_out_what_the_browsers_last_user_made(browser, member):
    browser.submit(title="Left behind", visibility="private")
    browser.client.force_login(member)
    browser.submit(title="Mine")
    assert json.loads(files_in(download(browser))["index.jsonl"])["title"] == "Mine"


def files_in(file):
    bundle = ZipFile(io.BytesIO(file))
    return {name: bundle.read(name) for name in bundle.namelist()}


def changed(file, ending, change):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as bundle:
        for name, content in files_in(file).items():
            bundle.writestr(f"zipped again/{name}", change(content) if re.search(ending, name) else content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("ending", "change", "cause"),
    [
        ("index.jsonl", lambda text: text.replace(b'"private",', b'"secret",'), "visibility"),
        ("collection-", lambda text: text[:-1], "collection-"),
        (
            "collection-",
            lambda text: text.replace(b'"exercise":{}', b'"exercise":{"a":' + b"[" * 9999),
            "collection-",
        ),
        ("cases.jsonl", lambda text: text.replace(b"email", b"mail"), "other columns"),
        ("rows.jsonl", lambda text: b'{"case":4,"variant":0}', "do not fit"),
        ("rows.jsonl", lambda text: b'{"case":0,"variant":0,"predicted":"maybe"}', "do not fit"),
        ("rows.jsonl", lambda text: b'{"case":0,"variant":0}\n' * 2, "twice"),
        ("rows.jsonl", lambda text: (b" " * 2**19 + b"\n") * 7, "over the limit of 3 MB"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause_and_leaves_nothing(small, settings, ending, change, cause):
    clear()
    settings.HEATMAP_MAX_IMPORT_BYTES = 2**20

    answer = upload(Visitor(), changed(small, ending, change))

    assert answer.status_code in (400, 413) and cause in answer.json()["error"]["message"]
    assert not any(kind.objects.exists() for kind in KINDS)


def test_copies_say_that_their_import_is_unfinished_until_it_ends(small, monkeypatch):
    def descriptions():
        return [row.description for kind in KINDS for row in kind.objects.all()]

    clear()
    upload(Visitor(), small)
    assert descriptions() and not any("not finished" in text for text in descriptions())
    clear()
    # As when the process is killed first.
    monkeypatch.setattr("traces.access.export.Copies.finish", lambda copies: None)
    upload(Visitor(), small)
    assert descriptions() and all("not finished" in text for text in descriptions())


def test_past_an_uploads_limits_the_command_still_imports_it_all(small, monkeypatch, tmp_path, capsys):
    clear()
    monkeypatch.setattr("traces.imports.service.MAX_TRACES", 4)
    (tmp_path / "mine.zip").write_bytes(small)
    assert "heatmap import" in refusal(upload(Visitor(), small), 400)["message"]
    with pytest.raises(CommandError, match="no account named nobody"):
        call_command("import", tmp_path / "mine.zip", owner="nobody")

    call_command("import", tmp_path / "mine.zip")

    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 5 and "--owner NAME" in printed.err


def test_a_study_whose_model_this_site_lacks_can_be_read_but_not_resumed(small, browser):
    file = changed(small, "definition.json", lambda text: text.replace(b'"gpt2"', b'"their-model"'))
    (study,) = upload(browser, file).json()["studies"]
    assert "Imported" in browser.get(study["url"]).text
    assert "their-model" in refusal(browser.post(studies.route(study, "resume/")), 409)["message"]


def test_an_imported_study_is_checked_against_the_limits_before_it_runs(small, browser, settings):
    (study,) = upload(browser, small).json()["studies"]
    settings.HEATMAP_MAX_STUDY_TOKENS = 10
    assert "tokens" in refusal(browser.post(studies.route(study, "resume/")), 400)["message"]


def test_a_zip_file_of_release_1_1_0_imports_and_names_what_it_lacks(browser):
    answer = upload(browser, OLD_ZIP.read_bytes()).json()

    assert {title: seen for (_, title), seen in audiences().items()} == {
        **{f"A {visibility} trace": visibility for visibility in Visibility.values},
        **dict.fromkeys(("A branch", "A waiting trace", "A generated study", "A story"), "private"),
        "A done study": "public",
    }
    done, generated = (Study.objects.get(title=f"A {kind} study") for kind in ("done", "generated"))
    assert (done.status, generated.status) == ("done", "cancelled")
    assert [cells[0] for cells in cases_of(done)] == ["- a bullet", "'=1+1\r\nand a line"]
    (described,) = (
        json.loads(text)
        for text in files_in(OLD_ZIP.read_bytes()).values()
        if b"A done study" in text[:9999] and b"case_count" in text
    )
    restored = browser.read(f"/api/studies/{done.pk}/")
    assert [one["accuracy"] for one in restored["variants"]] == [
        one["accuracy"] for one in described["variants"]
    ]
    items = browser.read(f"/api/collections/{answer['collections'][0]['id']}/")["items"]
    public = TraceRow.objects.get(title="A public trace")
    assert [item["url"] for item in items] == [f"/t/{public.pk}/?token=5", done.get_absolute_url()]
    for words in (
        "“A cancelled study” was not restored",
        "“A generated study” comes back",
        "“A story” is private",
        "branches",
    ):
        assert any(words in warning for warning in answer["warnings"])


def test_someone_with_no_traces_is_told_that_there_is_nothing_to_download(browser, store):
    store()
    assert "nothing to download" in browser.get("/account/traces.zip").text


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
