"""Where a neuron fires most in a study's cases, against plain hooks on each case alone."""

import pytest
import torch
import transformers

from tests.support.plain_edits import PlainEdit, site_values
from tests.support.studies import make_study, route, rows_of
from tests.support.tiny_models import save_tiny_model
from tests.support.visitor import refusal
from traces.models import Job

LAYER, INDEX = 1, 5
OPENING = "the dog sat on the log while "
TEXTS = [
    "a cat had a nap",
    "dogs sat",
    "x " * 200,
    "mats and logs and cats and dogs sat on the mat " * 2,
    "on",
]
TOO_LONG = 2
CASES = [{"text": text} for text in TEXTS]
LABELLED = {"labels": {"a": ["a"], "b": ["o"]}, "expected": "a"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    # It has grouped, rotary and sliding attention, and a gated MLP.
    folder = save_tiny_model("qwen2", tmp_path_factory.mktemp("tiny"))
    (folder / "models.toml").write_text(f'[models.tiny]\npath = "{folder}"\n')
    return folder


@pytest.fixture
def pool(folder, settings):
    from traces.jobs.local_runner import site_pool

    settings.HEATMAP_MODELS_FILE, settings.HEATMAP_TUNED = folder / "models.toml", False
    return site_pool()


@pytest.fixture
def run_study(api, run_jobs):
    def run(variant, cases=CASES, labels=None, expected=None):
        variants = [{"model": "tiny", "prompt": OPENING + "{{text}}"} | variant]
        study = make_study(api, cases=cases, variants=variants, labels=labels, expected=expected)
        run_jobs()
        return study

    return run


@pytest.fixture
def search(api, run_jobs):
    return lambda study: api.computed(route(study, "neuron/"), run_jobs, layer=LAYER, index=INDEX).json()


def prompt_ids(folder, text):
    return transformers.PreTrainedTokenizerFast.from_pretrained(folder).encode(OPENING + text)


def assert_has_the_peaks(found, folder, texts, edits=()):
    """`texts` are ids, by case."""
    exact = {case: site_values(folder, ids, "neuron", LAYER, edits)[:, INDEX] for case, ids in texts.items()}
    opening = found["opening"]
    for side, sign in (("highest", 1), ("lowest", -1)):
        peaks = {case: opening + int((sign * own[opening:]).argmax()) for case, own in exact.items()}
        order = sorted(peaks, key=lambda case: -sign * exact[case][peaks[case]])
        assert [(one["case"], one["position"]) for one in found[side]] == [(c, peaks[c]) for c in order]
        for one in found[side]:
            around = exact[one["case"]][one["start"] :][: len(one["tokens"])]
            assert one["activations"] == pytest.approx(around.tolist(), abs=2e-4)
            assert one["activation"] == one["activations"][one["position"] - one["start"]]
    searched = torch.cat([own[opening:] for own in exact.values()])
    assert (found["tokens"], found["cases"]) == (len(searched), len(texts))
    assert found["mean"] == pytest.approx(float(searched.mean()), abs=2e-4)


def test_with_labels_the_prompts_are_searched_after_their_shared_opening(run_study, search, folder):
    found = search(run_study({"ablate": [{"layer": 0, "head": 1}]}, **LABELLED))
    texts = {case: prompt_ids(folder, text) for case, text in enumerate(TEXTS) if case != TOO_LONG}
    assert found["opening"] == len(prompt_ids(folder, "")) - 1
    assert_has_the_peaks(found, folder, texts, [PlainEdit("head", 0, 1)])
    assert found["left_out"] == [{"reason": "they cannot be run, such as for their length", "cases": [2]}]


def test_without_labels_the_generated_text_is_searched_too_even_across_pauses(
    api, runner, run_study, search, folder, monkeypatch
):
    study = run_study({"max_new_tokens": 6, "seed": 3})
    monkeypatch.setattr("inference.studies.neuron_search.BATCH_TOKENS", 30)
    for name in ("PROGRESS_SECONDS", "SHORTEST_TURN_SECONDS"):
        monkeypatch.setattr(f"traces.jobs.answers.{name}", 0)
    monkeypatch.setattr("traces.jobs.runner.Run.should_pause", lambda self, priority: True)
    found = search(study)
    texts = {
        row["case"]: prompt_ids(folder, row["cells"]["text"]) + [one["token_id"] for one in row["tokens"]]
        for row in rows_of(api, study, failed="false")
    }
    assert runner.heartbeat.outcomes["paused"] >= 2
    assert_has_the_peaks(found, folder, texts)
    assert [entry["cases"] for entry in found["left_out"]] == [[TOO_LONG]]


def test_a_single_case_is_searched_whole(run_study, search, folder):
    found = search(run_study({}, CASES[:1], **LABELLED))
    assert found["opening"] == 0
    assert_has_the_peaks(found, folder, {0: prompt_ids(folder, TEXTS[0])})


def test_the_cases_past_the_limit_on_a_sweep_are_named(run_study, search, settings):
    study = run_study({}, **LABELLED)
    settings.HEATMAP_MAX_SWEEP_TOKENS = 3
    found = search(study)
    assert found["cases"] == 2
    assert found["left_out"][-1] == {
        "reason": "they are past this site's limit on the tokens of one sweep",
        "cases": [3, 4],
    }


def test_a_neuron_that_the_model_lacks_is_refused(api, run_jobs, run_study):
    path = route(run_study({}, CASES[:1], **LABELLED), "neuron/")
    for query, reason in (
        ({"layer": 3, "index": 0}, "layer must be between 0 and 2"),
        ({"layer": 0, "index": -1}, "index must be a whole number between 0"),
        ({"layer": 0}, "index is required"),
        ({"layer": 0, "index": 0, "variant": 1}, "variant must be"),
    ):
        assert reason in refusal(api.get(path, **query), 400)["message"]
    assert not Job.objects.exists()
    api.get(path, layer=0, index=48)
    run_jobs()
    assert "as layer 0 has 48 neurons; found 48" in refusal(api.get(path, layer=0, index=48), 400)["message"]


def test_a_search_that_leaves_out_every_case_is_refused_and_is_no_outage(api, run_jobs, run_study, settings):
    path = route(run_study({}, CASES[:2], **LABELLED), "neuron/")
    settings.HEATMAP_MAX_TOKENS = 4
    api.get(path, layer=LAYER, index=INDEX)
    run_jobs()
    error = refusal(api.get(path, layer=LAYER, index=INDEX), 409)
    assert error["code"] == "no_cases"
    assert "because they cannot be run" in error["message"]
