"""One site whose hub is slow or closed, and whose default model is the one that hangs."""

import pytest

from tests.support.hub import COMMIT, Hub
from tests.support.stack import Stack
from tests.support.tiny_models import save_tiny_model

MODELS = ("slow", "cached", "gated")
SMALL = {"prompt": "the cat", "max_new_tokens": 2}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    for name in MODELS:
        save_tiny_model("gpt2", folder / name)
    with Hub(folder, folder / "home") as hub:
        hub.fill_cache("cached")
        hub.hanging, hub.gated = (f"slow/resolve/{COMMIT}/model.safetensors",), {"gated"}
        yield hub


@pytest.fixture(scope="module")
def site(hub):
    file = hub.models / "models.toml"
    file.write_text(
        "".join(f'[models.{m}]\nrepository = "tests/{m}"\nrevision = "{COMMIT}"\n' for m in MODELS)
    )
    site = Stack(
        hub.models / "site", HEATMAP_MODELS_FILE=file, HEATMAP_DEFAULT_MODEL="slow", **hub.environment
    )
    try:
        yield site.start()
    finally:
        site.close()


def test_other_models_are_served_while_one_downloads(site, hub):
    waiting = site.submit(**SMALL)
    site.wait_until(lambda: site.progress(waiting)["stage"] == "downloading", "the download to start")

    site.make_trace(model="cached", **SMALL)
    assert site.progress(waiting)["stage"] == "downloading"
    assert not site.get("/health").json()["ready"]
    hub.release.set()

    assert site.wait_for(waiting)["status"] == "done"


def test_a_failed_download_fails_the_jobs_that_waited_for_it(site):
    traces = [site.submit(model="gated", **SMALL) for _ in range(2)]

    for trace in traces:
        error = site.wait_for(trace)["error"]
        assert error["code"] == "model_unavailable"
        assert "HF_TOKEN" in error["message"]
