"""Studies on a model behind a server. The stand-in lists its reply's first letter, and `~`."""

import pytest

from tests.support.stand_in import LOGPROB, OTHER_LOGPROB
from tests.support.studies import COMPLAINTS, make_study, route, rows_of
from tests.support.visitor import refusal
from traces.conf import site_catalog
from traces.models import Job
from traces.worker.presence import Presence
from traces.worker.server_runner import ServerRunner

VARIANT = {"model": "lab", "prompt": "{{text}}"}


@pytest.fixture
def run(lab, visitor):
    def run_study(**fields):
        study = make_study(visitor, **{"variants": [VARIANT]} | fields)
        runner = ServerRunner(Presence(site_catalog().server_aliases))
        while Job.objects.waiting().exists():
            runner.run_waiting_jobs()
            runner.join()
        return visitor.read(route(study)), rows_of(visitor, study)

    return run_study


def test_an_unlisted_label_is_unknown_and_never_zero(run):
    cases = [{"text": "a", "yes": yes, "no": no} for yes, no in ("H~", "HZ", "YZ", "ZH", ("Hello", "~"))]
    detail, rows = run(cases=cases, labels={"yes": ["{{yes}}"], "no": ["{{no}}"]}, expected="yes")
    assert rows[0]["logprobs"] == pytest.approx({"yes": LOGPROB, "no": OTHER_LOGPROB})
    assert rows[1]["logprobs"] == {"yes": pytest.approx(LOGPROB), "no": None}
    assert [row["margin"] for row in rows] == [pytest.approx(LOGPROB - OTHER_LOGPROB), None, None, None, None]
    # The last one's likeliest token begins a label that the server cannot score whole.
    assert [row["correct"] for row in rows] == [True, True, None, False, None]
    assert (detail["variants"][0]["unknown"], detail["variants"][0]["accuracy"]) == (2, 2 / 3)


def test_a_refused_case_fails_alone_and_a_refused_key_ends_the_study(run, lab):
    lab.faults = [None, 400, 401]
    detail, rows = run(labels=None, expected=None)
    assert (rows[0]["text"], rows[1]["error"]["code"], len(rows)) == ("Hello there", "server_refused", 2)
    assert (detail["status"], detail["error"]["code"]) == ("failed", "server_key")


def test_a_study_needs_access_to_the_server_and_fits_its_daily_cap(lab, visitor):
    def post(model, **fields):
        return visitor.post("/api/studies/", COMPLAINTS | {"variants": [VARIANT | {"model": model}]} | fields)

    assert refusal(post("members"), 403)["code"] == "account_required"
    assert "100 tokens of capped" in refusal(post("capped", cases=COMPLAINTS["cases"] * 9), 429)["message"]
    assert post("capped").status_code == 202
