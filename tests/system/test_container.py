"""No image is built here. Compose reads its file, and the commands that the containers run are run."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from tests.support.needs import ROOT, program
from tests.support.servers import free_port, is_listening
from tests.system.cluster import MODEL, ScaledCluster

DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def compose_config(folder, env_file, files=("compose.yaml",)):
    for name in files:
        shutil.copy(ROOT / name, folder)
    (folder / ".env").write_text(env_file)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HEATMAP_")}
    command = [program("docker-compose"), *(f"--file={name}" for name in files), "config"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_compose_accepts_its_file_and_gives_web_and_worker_the_same_settings(tmp_path):
    result = compose_config(tmp_path, "HEATMAP_SECRET_KEY=key\nPOSTGRES_PASSWORD=word\nHEATMAP_SIGN_UP=off\n")

    assert result.returncode == 0, result.stderr
    services = yaml.safe_load(result.stdout)["services"]
    assert set(services) == {"web", "worker", "servers", "redis", "postgres"}
    environment = services["web"]["environment"]
    assert environment == services["worker"]["environment"] == services["servers"]["environment"]
    assert environment["HEATMAP_DATABASE_URL"] == "postgres://heatmap:word@postgres/heatmap"
    assert environment["HEATMAP_SIGN_UP"] == "off"


def test_compose_refuses_to_start_without_a_secret_key(tmp_path):
    result = compose_config(tmp_path, "POSTGRES_PASSWORD=word\n")

    assert result.returncode != 0
    assert "HEATMAP_SECRET_KEY" in result.stderr


def test_the_gpu_file_gives_the_worker_a_gpu_and_nothing_else_one(tmp_path):
    settings = "HEATMAP_SECRET_KEY=key\nPOSTGRES_PASSWORD=word\nTORCH_VARIANT=cu130\n"
    result = compose_config(tmp_path, settings, ["compose.yaml", "compose.gpu.yaml"])

    assert result.returncode == 0, result.stderr
    services = yaml.safe_load(result.stdout)["services"]
    assert [name for name, service in services.items() if "deploy" in service] == ["worker"]
    assert services["worker"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert services["worker"]["build"]["args"]["TORCH_VARIANT"] == "cu130"


@pytest.mark.parametrize(("variant", "has_compiler"), [("cpu", False), ("cu130", True)])
def test_only_a_cuda_image_gets_a_compiler(variant, has_compiler):
    last_stage = DOCKERFILE.rpartition("\nFROM ")[2]
    (packages,) = re.findall(r"^ARG TORCH_VARIANT.*?apt-get install (.*?) \\\n &&", last_stage, re.M | re.S)
    listed = subprocess.check_output(["/bin/sh", "-c", f"echo {packages}"], env={"TORCH_VARIANT": variant})

    assert ({b"gcc", b"libc6-dev"} <= set(listed.split())) == has_compiler


def test_the_build_context_holds_all_that_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel["force-include"], project["project"]["readme"], "constraints.txt"}
    included = set(re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))

    assert needed <= included
    assert [name for name in included if not (ROOT / name).exists()] == []


@pytest.fixture
def cluster(tmp_path):
    cluster = ScaledCluster(tmp_path)
    yield cluster
    cluster.close()


def test_the_containers_commands_start_together_offline_and_make_a_trace(cluster):
    port = free_port()
    cluster.url = f"http://127.0.0.1:{port}"

    def here(command):
        return [word.replace("8000", str(port)).replace("0.0.0.0", "127.0.0.1") for word in command[1:]]

    image_command, health_check = (
        json.loads(re.search(pattern, DOCKERFILE, re.MULTILINE)[1])
        for pattern in (r"^CMD (.*)", r"^ +CMD (.*)")
    )

    def is_healthy():
        return subprocess.run([sys.executable, *here(health_check)], capture_output=True).returncode == 0

    assert [word for word in SERVICES["web"]["command"] if word != "--no-worker"] == image_command
    assert cluster.run("download", MODEL).returncode == 0
    assert not is_healthy()

    cluster.spawn(*here(SERVICES["worker"]["command"]), HF_HUB_OFFLINE=1, **cluster.worker_settings())
    cluster.serve = cluster.spawn(*here(SERVICES["web"]["command"]), HF_HUB_OFFLINE=1)
    cluster.wait_until(lambda: is_listening(port), "the port to open")

    assert cluster.wait_until(is_healthy, "the health check to pass")
    assert len(cluster.make_trace(prompt="Hello", max_new_tokens=3, temperature=0)["steps"]) == 3
