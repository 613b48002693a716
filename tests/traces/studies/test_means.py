"""Mean attribution and mean patching equal the mean of the single traces'."""

import numpy as np
import pytest

from tests.support.studies import make_study, route, rows_of
from tests.support.tiny_models import save_tiny_model
from tests.support.visitor import refusal
from tests.support.visitor import route as trace_route
from traces.models import Job

PROMPTS = ["{{who}} sat on the", "{{other}} sat on the"]
# Each letter is one token.
STUDY = {
    "cases": [
        {"who": "qz", "other": "qx", "next": "j", "label": "own"},
        {"who": "qk", "other": "qv", "next": "f", "label": "k"},
        {"who": "qzz", "other": "qxz", "next": "b", "label": "own"},
        {"who": "qz", "other": "qxx", "next": "j", "label": "own"},
        {"who": "qz", "other": "qx", "next": "jj", "label": "own"},
    ],
    "variants": [{"model": "tiny", "prompt": prompt} for prompt in PROMPTS],
    "labels": {"own": ["{{next}}"], "k": ["k"]},
}


@pytest.fixture(scope="module")
def models_file(tmp_path_factory):
    folder = save_tiny_model("gpt2", tmp_path_factory.mktemp("tiny"))
    (folder / "models.toml").write_text(f'[models.tiny]\npath = "{folder}"\n')
    return folder / "models.toml"


@pytest.fixture
def pool(models_file, settings):
    from traces.jobs.local_runner import site_pool

    settings.HEATMAP_MODELS_FILE, settings.HEATMAP_TUNED = models_file, False
    return site_pool()


@pytest.fixture
def study(api, run_jobs):
    made = make_study(api, **STUDY)
    run_jobs()
    return made


@pytest.fixture
def single(api, run_jobs):
    """Call it with a case's index: its trace under each variant, and the other label's token id."""

    def make(index):
        case = STUDY["cases"][index]
        right, wrong = (case["next"], "k") if case["label"] == "own" else ("k", case["next"])
        asked = [(case["who"], right), (case["other"], right), (case["who"], wrong)]
        a, b, other = (
            api.submit(model="tiny", prompt=f"{who} sat on the", continuation=text) for who, text in asked
        )
        run_jobs()
        return a, b, api.token_ids(other)[0]

    return make


def assert_is_mean(mean, singles):
    assert mean["cases"] == len(singles)
    for name in singles[0]:
        np.testing.assert_allclose(mean[name], np.mean([one[name] for one in singles], axis=0), atol=1e-5)


def test_mean_attribution(api, run_jobs, study, single):
    mean = api.computed(route(study, "attribution/"), run_jobs, variant=0).json()
    singles = [
        api.computed(trace_route(a, "attribution/"), run_jobs, step=0, versus_token_id=versus).json()
        for a, _, versus in map(single, range(4))
    ]
    assert_is_mean(mean, singles)
    assert mean["left_out"] == [{"reason": "a label is not one token", "cases": [4]}]
    assert mean["total"] == pytest.approx(
        np.mean([r["margin"] for r in rows_of(api, study, variant=0)[:4]]), abs=1e-4
    )


@pytest.mark.parametrize(
    ("query", "used", "left_out"),
    [
        ({"site": "head"}, 3, [[3], [4]]),
        ({"site": "head", "to": "2.1,1.0", "input": "v"}, 3, [[3], [4]]),
        ({"site": "resid_pre"}, 2, [[2], [3], [4]]),
    ],
)
def test_mean_patching_also_when_it_is_paused_after_every_batch(
    api, runner, run_jobs, study, single, monkeypatch, query, used, left_out
):
    singles = [
        api.computed(
            "/api/patching/", run_jobs, a=a["id"], b=b["id"], step=0, versus_token_id=versus, **query
        ).json()
        for a, b, versus in map(single, range(used))
    ]
    for name in ("PROGRESS_SECONDS", "SHORTEST_TURN_SECONDS"):
        monkeypatch.setattr(f"traces.jobs.answers.{name}", 0)
    monkeypatch.setattr("traces.jobs.runner.Run.should_pause", lambda self, priority: True)
    mean = api.computed(route(study, "patching/"), run_jobs, clean=0, corrupted=1, **query).json()
    assert runner.heartbeat.outcomes["paused"] > used
    assert_is_mean(mean, singles)
    assert [entry["cases"] for entry in mean["left_out"]] == left_out
    assert mean["tokens"] == ([] if query["site"] == "head" else ["q", None, " sat", " on", " the"])


def test_the_cases_past_the_limit_on_a_sweep_are_named(api, run_jobs, study, settings):
    settings.HEATMAP_MAX_SWEEP_TOKENS = 12
    mean = api.computed(route(study, "attribution/"), run_jobs).json()
    assert (mean["cases"], mean["left_out"][0]["cases"]) == (2, [2, 3, 4])


def test_the_cases_past_the_limit_on_prompts_are_named(api, run_jobs, study, monkeypatch):
    monkeypatch.setattr("traces.studies.means.MAX_PROMPTS", 4)
    mean = api.computed(route(study, "patching/"), run_jobs).json()
    assert mean["cases"] == 2
    assert mean["left_out"] == [{"reason": "they come after the first 2 cases", "cases": [2, 3, 4]}]


def test_a_study_that_has_no_mean_says_why(api, pool):
    spelled = make_study(api)
    reason = refusal(api.get(route(spelled, "attribution/")), 409)["message"]
    assert "one spelling for each label" in reason and api.read(route(spelled))["cannot_average"] == reason
    long = make_study(api, **STUDY | {"cases": STUDY["cases"][4:]})
    assert "a label is not one token" in refusal(api.get(route(long, "patching/")), 409)["message"]
    assert "between 0 and 1" in refusal(api.get(route(long, "attribution/"), variant=2), 400)["message"]
    first = {"site": "head", "to": "0.1", "input": "q"}
    assert "No head comes before" in refusal(api.get(route(long, "patching/"), **first), 400)["message"]
    assert not Job.objects.exclude(answer=None).exists()
