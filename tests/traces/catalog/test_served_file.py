"""Look inside, with the file that a server runs. The tests of real servers check that they name it."""

import pytest

from tests.support.ollama_stand_in import OllamaHandler, OllamaStandIn
from tests.support.sources import save_gguf
from tests.support.tiny_models import save_tiny_model, save_tiny_tokenizer
from traces import conf
from traces.jobs.heartbeat import Heartbeat
from traces.jobs.runner import ServerRunner
from traces.models import AddedModel

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def blob(tmp_path):
    """Where Ollama says that its model's file is."""
    return tmp_path / f"sha256-{'ab' * 32}"


@pytest.fixture
def served(api, settings, tmp_path, blob, monkeypatch):
    """A trace from that Ollama."""
    send_json = OllamaHandler.send_json

    def with_modelfile(handler, status, value):
        send_json(handler, status, value | {"modelfile": f"# FROM new:latest\n\nFROM {blob}\nTEMPLATE x"})

    monkeypatch.setattr(OllamaHandler, "send_json", with_modelfile)
    with OllamaStandIn() as server:
        settings.HEATMAP_MODELS_FILE = tmp_path / "models.toml"
        settings.HEATMAP_MODELS_FILE.write_text(f'[models.new]\nurl = "{server.url}"\nserver = "ollama"')
        trace = api.queue("/api/traces/", {"prompt": "the cat", "model": "new", "max_new_tokens": 5})
        runner = ServerRunner(Heartbeat(["new"]))
        runner.run_waiting_jobs()
        runner.join()
        yield f"/t/{trace['id']}/"


def test_the_operator_is_offered_the_file_only_if_it_is_here_and_fits(
    api, operator, served, blob, tmp_path, monkeypatch, worker
):
    address = f"{served}served-file/"
    assert [address in client.get(served).text for client in (operator, api.client)] == [True, False]
    assert operator.get(address).status_code == 204
    assert "is not on this machine" in operator.post(address, follow=True).text

    folder = save_tiny_model("llama", tmp_path / "weights", max_position_embeddings=256)
    save_tiny_tokenizer(folder)
    save_gguf(folder, blob)
    with monkeypatch.context() as small_machine:
        small_machine.setattr("inference.hub.sources.machine_memory", lambda: 10**6)
        assert operator.get(address).status_code == 204
    assert [api.get(address).status_code, api.post(address).status_code] == [403, 403]
    assert "adds it to the site as new-file" in operator.get(address).text
    assert not AddedModel.objects.exists()

    inside = {"id": operator.post(address).url.split("/")[2]}
    worker.run_waiting_jobs()

    assert "".join(step["text"] for step in api.steps(inside)) == "Hello"
    assert conf.site_catalog().get("new-file").path == blob
    assert "adds it to the site" not in operator.get(address).text
    assert blob.name not in api.get("/models/").text + api.get(f"/t/{inside['id']}/").text
