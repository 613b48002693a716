"""Making, reading and managing a study through the API."""

import csv
import io
import json
import subprocess
import sys
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from inference.fields import without
from tests.support.needs import ROOT
from tests.support.studies import COMPLAINTS, make_study, route, rows_of
from tests.support.visitor import Visitor, refusal
from tests.support.visitor import route as trace_route
from traces.access.kinds import name_of
from traces.access.quota import expire_anonymous
from traces.accounts import adoption
from traces.accounts.data import delete_account
from traces.models import Adoption, Job, Study, StudyResult

ONE_ROW = {"cases": COMPLAINTS["cases"][:1], "variants": COMPLAINTS["variants"][:1]}


def places(rows):
    return [(row["case"], row["variant"]) for row in rows]


def test_a_study_gives_its_finding_and_its_rows_in_any_order(api, run_jobs):
    too_long = {"text": "so " * 1100, "label": "no"}
    study = make_study(api, cases=[*COMPLAINTS["cases"], too_long])
    assert (study["status"], study["url"], rows_of(api, study)) == ("queued", f"/s/{study['id']}/", [])
    run_jobs()

    detail, rows = api.read(route(study)), rows_of(api, study)
    assert (detail["status"], detail["progress"], Job.objects.count()) == ("done", 1, 0)
    assert places(rows) == [(case, variant) for case in range(4) for variant in range(2)]
    for index, variant in enumerate(detail["variants"]):
        own = rows[index:6:2]
        assert (variant["failed"], variant["accuracy"]) == (1, sum(row["correct"] for row in own) / 4)
        assert variant["mean_margin"] == pytest.approx(sum(row["margin"] for row in own) / 3)

    ran, failed = rows[:6], rows[6:]
    by_margin = sorted(ran, key=lambda row: row["margin"])
    assert rows_of(api, study, order="worst") == by_margin + failed
    assert rows_of(api, study, order="-margin") == by_margin[::-1] + failed
    assert rows_of(api, study, failed="true") == failed
    assert rows_of(api, study, correct="false") == [row for row in ran if not row["correct"]]
    assert places(rows_of(api, study, q="LID cracked", variant=1)) == [(0, 1)]
    differing = [
        row for row in ran if row["predicted"] != rows[2 * row["case"] + 1 - row["variant"]]["predicted"]
    ]
    assert rows_of(api, study, disagree="true") == differing != []
    first = api.read(route(study, "rows/"), limit=5)
    second = api.client.get(first["next"]).json()
    assert (first["results"] + second["results"], first["count"], second["next"]) == (rows, 8, None)


def test_the_csv_keeps_each_cell_and_runs_none_as_a_formula(api, run_jobs):
    cells = {"text": '=1+1\r"é"\0', "label": "no", "margin": "007"}
    study = make_study(api, **ONE_ROW | {"cases": [cells]})
    run_jobs()
    api = Visitor.holding(study)
    text = b"".join(api.get(route(study, "rows.csv")).streaming_content).decode("utf-8-sig")
    (line,), (row,) = csv.DictReader(io.StringIO(text, newline="")), rows_of(api, study)
    assert (line["text"], line["margin"], row["cells"]) == ("'" + cells["text"], "007", cells)
    assert (float(line["result_margin"]), float(line["logprob_no"])) == (row["margin"], row["logprobs"]["no"])


def test_cases_come_from_a_file_pasted_text_or_another_study(api):
    table = "Text;Label\nThe lid came cracked.;yes\n007;no\n"
    fields = without(COMPLAINTS, ["cases"])
    upload = {"file": SimpleUploadedFile("a.csv", table.encode()), "study": json.dumps(fields)}
    filed = api.client.post("/api/studies/", upload).json()
    secret = make_study(api, cases=table, visibility="private")
    refusal(api.post("/api/studies/", fields | {"cases_from": secret["id"]}), 404)
    again = Visitor.holding(secret).queue("/api/studies/", fields | {"cases_from": secret["id"]})
    for study in (filed, secret, again):
        stored = Study.objects.get(pk=study["id"]).cases.order_by("index")
        assert [json.loads(bytes(case.cells)) for case in stored] == [
            ["The lid came cracked.", "yes"],
            ["007", "no"],
        ]
    refusal(api.get(route(again)), 404)
    assert "found none" in refusal(api.post("/api/studies/", fields), 400)["message"]


def test_only_the_cases_may_pass_the_limit_on_a_body(api, settings):
    settings.HEATMAP_MAX_BODY_BYTES, settings.HEATMAP_MAX_IMPORT_BYTES = 1000, 9000
    many = COMPLAINTS["cases"] * 20
    assert api.read(route(make_study(api, cases=many)))["case_count"] == 60
    refusal(api.post("/api/studies/", COMPLAINTS | {"description": "a" * 1000}), 413)
    assert (
        "9,000 bytes" in refusal(api.post("/api/studies/", COMPLAINTS | {"cases": many * 9}), 413)["message"]
    )


def test_a_preview_shows_the_tokens_and_warns_and_queues_nothing(api):
    seen = api.post(
        "/api/studies/preview/", COMPLAINTS | {"labels": {"yes": ["yes"], "no": [" no way"]}}
    ).json()
    first = seen["rows"][0]
    assert (
        "".join(token["text"] for token in first["prompt_tokens"])
        == "Message: The lid came cracked.\nComplaint?"
    )
    assert [token["text"] for token in first["label_tokens"]["no"][0]] == [" no", " way"]
    assert (seen["row_count"], seen["choices"]["label"], Job.objects.count()) == (6, ["no", "yes"], 0)
    assert "'yes' lacks a leading space" in seen["warnings"][0]


def test_a_row_opens_once_as_a_trace_that_closes_with_its_study(api, run_jobs):
    study = make_study(api, **ONE_ROW, labels={"yes": ["xq", " Yes"], "no": [" no"]})
    owner, reader, path = Visitor.holding(study), Visitor.browser(), route(study, "rows/0/0/trace/")
    run_jobs()
    own, other = owner.queue(path, {}), reader.queue(path, {"label": "no"})
    assert (owner.queue(path, {})["id"], reader.queue(path, {"label": "no"})["id"]) == (
        own["id"],
        other["id"],
    )
    run_jobs()
    (row,), (step,) = rows_of(api, study), api.steps(own)
    assert (step["token"], step["logprob"]) == (" Yes", pytest.approx(row["logprobs"]["yes"], abs=1e-3))
    refusal(owner.post(route(study, "rows/1/0/trace/")), 404)

    owner.send("PATCH", route(study), {"visibility": "private"})
    for trace in (own, owner.queue(path, {"label": "no"})):
        refusal(reader.get(trace_route(trace)), 404)
        assert owner.detail(trace)["is_owner"]
    assert reader.detail(other)["is_owner"]


def test_a_sampled_row_opens_as_the_same_text(api, run_jobs):
    variants = [{"prompt": "{{text}}", "max_new_tokens": 4, "temperature": 2, "probes": []}]
    study = make_study(api, cases=[{"text": "So"}] * 2, variants=variants, labels=None, expected=None)
    opened = api.queue(route(study, "rows/1/0/trace/"), {})
    run_jobs()
    first, second = ([token["token_id"] for token in row["tokens"]] for row in rows_of(api, study))
    assert first != second == api.token_ids(opened)


def test_the_operator_hides_and_deletes_a_study(api, admin_client):
    study = make_study(api, title="Rude")
    trace, changelist = api.queue(route(study, "rows/0/0/trace/"), {}), "/admin/traces/study/"
    assert "The lid came cracked." in admin_client.get(f"{changelist}{study['id']}/change/").text
    assert study["id"] in admin_client.get(changelist, {"q": "rude"}).text
    admin_client.post(changelist, {"action": "hide", "_selected_action": [study["id"]]})
    refusal(api.get(route(study)), 404)
    refusal(api.get(trace_route(trace)), 404)
    admin_client.post(f"{changelist}{study['id']}/delete/", {"post": "yes"})
    assert (Study.objects.count(), Job.objects.exclude(study=None).count()) == (0, 0)


def test_a_study_counts_against_the_limits(api, settings):
    make_study(api)
    settings.HEATMAP_MAX_UNFINISHED_PER_CLIENT = 1
    assert "1 unfinished studies" in refusal(api.post("/api/studies/", COMPLAINTS), 429)["message"]
    settings.HEATMAP_QUOTA_MB = 1e-4
    assert refusal(api.post("/api/studies/", COMPLAINTS), 403)["code"] == "quota_exceeded"
    settings.HEATMAP_RATE_LIMIT, other = (1, 60), Visitor("192.0.2.9")
    settings.HEATMAP_QUOTA_MB = 0
    make_study(other)
    assert refusal(other.post("/api/studies/", COMPLAINTS), 429)["code"] == "rate_limited"


def test_a_study_is_adopted_and_deleted_with_the_account(db, django_user_model):
    browser, user = Visitor.browser(), django_user_model.objects.create_user("ada")
    given, kept, trace = make_study(browser), make_study(browser), browser.submit()
    cookie = Study.objects.get(pk=given["id"]).browser_hash
    assert name_of(adoption.adoptable(cookie)) == "1 trace and 2 studies"
    adoption.adopt(user.pk, cookie, [kept["id"], trace["id"]])
    assert [browser.read(route(study))["is_owner"] for study in (given, kept)] == [True, False]
    delete_account(user)
    assert (set(Job.objects.values_list("study", flat=True)), Adoption.objects.count()) == ({given["id"]}, 0)


def test_an_old_anonymous_study_expires_with_its_rows(api, run_jobs, settings):
    settings.HEATMAP_EXPIRE_ANONYMOUS_DAYS = 1
    study = make_study(api, **ONE_ROW)
    run_jobs()
    expire_anonymous()
    assert api.read(route(study))["rows_done"] == 1
    Study.objects.update(created_at=timezone.now() - timedelta(days=2))
    expire_anonymous()
    assert (Study.objects.count(), StudyResult.objects.count()) == (0, 0)


def test_a_summary_loads_neither_scipys_statistics_nor_torch():
    script = (
        "import sys, inference.studies.checks, inference.studies.summary as s; s.wilson_interval(1, 2); "
        "print({'scipy.stats', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "set()\n"
