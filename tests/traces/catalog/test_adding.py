"""`heatmap models`, and how what it does reaches the web and the workers."""

import re

import pytest
from django.core.management import CommandError

from tests.support.stand_in import KEY
from tests.support.tiny_models import change_weights
from tests.support.visitor import refusal, route
from traces import conf
from traces.jobs.heartbeat import Heartbeat
from traces.jobs.runner import ServerRunner
from traces.models import AddedModel, Job

GREEDY = {"model": "poems", "temperature": 0}


def listed(api):
    return {model["alias"]: model for model in api.read("/api/models/")["models"]}


def test_an_added_model_reaches_a_web_process_and_a_worker_that_ran_before(api, models, folder, worker):
    assert re.search("Added poems, at revision [0-9a-f]{40}", models("add", folder))
    conf._added = ()

    trace = api.submit(**GREEDY)
    conf._added = ()
    worker.run_waiting_jobs()

    assert api.detail(trace)["status"] == "done"
    assert listed(api)["poems"]["state"] == "loaded"
    assert re.search(rf"poems +1 MB +In memory +added +{folder}@", models("list"))


def test_a_removed_models_traces_stay_readable_and_its_waiting_jobs_fail(api, models, folder, worker):
    models("add", folder)
    done = api.submit(**GREEDY)
    worker.run_waiting_jobs()
    steps, waiting = api.steps(done), api.submit(**GREEDY)

    models("remove", "poems")
    worker.run_waiting_jobs()

    assert api.steps(done) == steps
    assert [api.get(path).status_code for path in (f"/t/{done['id']}/", route(done, "trace.json"))] == [
        200,
        200,
    ]
    assert "poems was removed" in api.detail(waiting)["error"]["message"]
    assert "does not offer now" in refusal(api.post(route(done, "rerun/"), {}), 409)["message"]
    assert "poems" not in [*listed(api), *worker.pool.loaded, *worker.heartbeat.serves]
    assert not Job.objects.exists()
    assert (folder / "config.json").exists()


def test_a_name_that_is_used_again_runs_the_new_weights(api, models, folder, worker):
    def first_logprob():
        trace = api.submit(**GREEDY)
        worker.run_waiting_jobs()
        return api.steps(trace)[0]["logprob"]

    models("add", folder)
    before = first_logprob()
    models("remove", "poems")
    change_weights(folder, lambda weights: weights["model.norm.weight"].mul_(3))
    models("add", folder)

    # Logits three times as large make the likeliest token likelier.
    assert first_logprob() > before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["{folder}/nothing"], "nothing"),
        (["{folder}", "--alias", "gpt2"], "There is a model named gpt2 already"),
        (["{folder}", "--alias", "two words"], "letters, digits, dots"),
        (["{folder}", "--name", "x"], "are for a server's address"),
        (["ftp://127.0.0.1/"], "must be an http or https address"),
        (["{url}", "--alias", "one"], "has 3 models"),
        (["{url}", "--name", "other"], "has no model named other. It has /srv/models/big.gguf, gpt2"),
        (["{url}/wrong"], "does not have this model, or this route"),
        (["{url}", "--api-key-env", "sk-secret"], "and not the key itself"),
        (["{url}", "--api-key-env", "NO_SUCH_KEY"], "is not set"),
    ],
)
def test_a_refusal_names_its_cause_and_adds_nothing(models, folder, stand_in, arguments, cause):
    with pytest.raises(CommandError, match=re.escape(cause)):
        models("add", *(one.format(folder=folder, url=stand_in.url) for one in arguments))
    assert not AddedModel.objects.exists()


def test_the_same_weights_are_added_again_only_under_a_name_of_their_own(models, folder):
    models("add", folder)
    with pytest.raises(CommandError, match="here already, as poems"):
        models("add", folder)
    assert "Added again" in models("add", folder, "--alias", "again")


def test_only_an_added_model_that_is_not_the_default_is_removed(api, models, folder, settings):
    models("add", folder)
    settings.HEATMAP_DEFAULT_MODEL = "poems"
    assert listed(api)["poems"]["default"]
    for alias, cause in {"gpt2": "is built in", "other": "No model named other", "poems": "default"}.items():
        with pytest.raises(CommandError, match=cause):
            models("remove", alias)


def test_the_models_file_keeps_working_and_has_the_last_word(api, models, folder, settings, tmp_path):
    models("add", folder)
    models("add", folder, "--alias", "kept")
    settings.HEATMAP_MODELS_FILE = tmp_path / "models.toml"
    settings.HEATMAP_MODELS_FILE.write_text('[models.poems]\nrepository = "a/b"\nrevision = "c"')

    assert [listed(api)[alias]["repository"] for alias in ("poems", "kept")] == ["a/b", "poems"]
    models("remove", "poems")
    assert listed(api)["poems"]["repository"] == "a/b"


@pytest.mark.django_db(transaction=True)
def test_a_servers_models_are_found_and_run_by_a_worker_that_began_with_none(api, models, stand_in):
    runner = ServerRunner(Heartbeat([]))
    runner.choose_models = lambda catalog: catalog.server_aliases
    stand_in.owner = "vllm"

    assert re.findall(r"Added (\S+)\. Behind a server \(vLLM\)", models("add", stand_in.url)) == [
        "big",
        "gpt2-2",
        "org-chat-8b",
    ]
    trace = api.queue("/api/traces/", {"prompt": "Hi", "model": "big"})
    runner.run_waiting_jobs()
    runner.join()

    assert "".join(step["text"] for step in api.steps(trace)) == stand_in.reply
    with pytest.raises(CommandError, match="here already, as big, gpt2-2, org-chat-8b"):
        models("add", f"http://{stand_in.address}/")


def test_a_server_with_a_key_is_for_staff_and_its_key_is_not_stored(api, models, stand_in, monkeypatch):
    monkeypatch.setenv("LAB_KEY", KEY)

    models("add", stand_in.url, "--name", "gpt2", "--alias", "paid", "--api-key-env", "LAB_KEY")

    assert listed(api)["paid"]["access"] == "staff"
    assert conf.site_catalog().get("paid").server.api_key_env == "LAB_KEY"
    assert KEY not in str(AddedModel.objects.get().entry)
