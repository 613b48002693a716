"""One site whose hub is slow or closed, and whose GPU can be made to fail."""

import sys

import pytest

from tests.support.hub import COMMIT, Hub
from tests.support.needs import ROOT
from tests.support.stack import Stack
from tests.support.tiny_models import save_tiny_model

MODELS = ("slow", "cached", "gated")
SMALL = {"prompt": "the cat", "max_new_tokens": 2}
# manage.py, but a worker that finds the file `fault` in its folder meets a broken CUDA context once.
MANAGE_WITH_FAULT = f"""
import os, sys
sys.path.insert(0, {str(ROOT)!r})
if sys.argv[1] == "worker":
    from inference.decoding.trace_builder import TraceBuilder
    from inference.network import devices

    def advance(self, logits, advance=TraceBuilder.advance):
        if os.path.exists("fault"):
            os.remove("fault")
            devices._is_cuda_context_broken = lambda: True
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return advance(self, logits)

    TraceBuilder.advance = advance
from heatmap_site.cli import main
main()
"""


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
    script = hub.models / "manage.py"
    script.write_text(MANAGE_WITH_FAULT)
    site = Stack(
        hub.models / "site",
        command=(sys.executable, str(script)),
        HEATMAP_MODELS_FILE=file,
        HEATMAP_DEFAULT_MODEL="slow",
        **hub.environment,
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


def test_a_lost_device_restarts_the_worker_and_its_job_is_redone(site):
    (site.folder / "fault").touch()

    site.make_trace(model="cached", **SMALL)

    assert [ended["status"] for ended in site.events("process ended; restarting")] == [1]
