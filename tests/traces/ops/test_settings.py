import os
import re
import stat

import pytest

from tests.support.needs import ROOT, program
from tests.support.stack import MANAGE, Stack


def documented_production_settings():
    """The `.env` example of the deployment page."""
    example = re.search(r"```dotenv\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]
    return dict(re.findall(r"^(\w+)=(.*)$", example, re.MULTILINE))


def test_the_settings_page_lists_exactly_the_settings_that_exist():
    read = set(re.findall(r'"(HEATMAP_\w+)"', (ROOT / "heatmap_site/settings.py").read_text()))
    listed = set(re.findall(r"^\| `(HEATMAP_\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE))

    assert read == listed


def test_the_documented_production_settings_pass_the_deployment_check(tmp_path):
    checked = Stack(tmp_path, **documented_production_settings()).run(
        "check", "--deploy", "--fail-level=WARNING"
    )

    assert checked.returncode == 0, checked.stderr
    assert "no issues (0 silenced)" in checked.stdout


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HEATMAP_ANONYMOUS_RUN", "nope"),
        ("HEATMAP_WEB_THREADS", "many"),
        ("HEATMAP_JOB_SECONDS", "nan"),
        ("HEATMAP_DATABASE_URL", "mysql://localhost/heatmap"),
        ("HEATMAP_BROKER_URL", "localhost:6379"),
        ("HEATMAP_DATA_DIR", "/dev/null/data"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(tmp_path, name, value):
    refused = Stack(tmp_path, **{name: value}).run("serve", "--port", "0", timeout=60)

    assert refused.returncode == 1
    assert refused.stderr.startswith(name)


def test_the_generated_secret_key_lasts_and_is_private(tmp_path):
    stack = Stack(tmp_path)
    show = ("shell", "--no-imports", "-c", "from django.conf import settings; print(settings.SECRET_KEY)")
    file = stack.data_dir / "secret_key"

    assert stack.run(*show).stdout.strip() == stack.run(*show).stdout.strip() == file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def without_roots_privileges(folder):
    """Root writes to a read-only file all the same, unless it gives that capability up."""
    prefix = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    return Stack(folder, command=[*prefix, *MANAGE])


@pytest.mark.parametrize(
    ("files", "read_only", "command"),
    [
        ([], ".", ["serve", "--port", "0"]),
        (["secret_key"], ".", ["worker"]),
        (["secret_key", "heatmap.sqlite3"], "heatmap.sqlite3", ["migrate"]),
    ],
)
def test_a_read_only_data_directory_is_named_with_no_traceback(tmp_path, files, read_only, command):
    stack = without_roots_privileges(tmp_path)
    stack.data_dir.mkdir()
    for name in files:
        (stack.data_dir / name).write_text("a key" * (name == "secret_key"))
    (stack.data_dir / read_only).chmod(0o500)

    refused = stack.run(*command, timeout=60)

    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1), refused.stderr
    assert refused.stderr.startswith("HEATMAP_DATA_DIR") and str(stack.data_dir / read_only) in refused.stderr


def test_a_command_that_stores_nothing_runs_with_a_read_only_data_directory(tmp_path):
    stack = without_roots_privileges(tmp_path)
    stack.data_dir.mkdir(0o500)
    stack.environment["HEATMAP_SECRET_KEY"] = "a key"

    assert stack.run("check").returncode == 0
