"""The commands of "Gate a prompt in CI" give what the guide says."""

import re
import shlex
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command

from tests.support.needs import ROOT


def test_the_guides_commands_give_what_it_shows(tmp_path, monkeypatch):
    blocks = re.findall(
        r"```(?:sh|text)\n(.*?)```", (ROOT / "docs/guides/gate-a-prompt.md").read_text(), re.S
    )
    files, gate, verdict, script, printed = blocks
    monkeypatch.chdir(tmp_path)
    subprocess.run(["sh", "-c", files], check=True)
    with pytest.raises(CommandError) as failure:
        call_command(*shlex.split(gate)[1:])
    assert (str(failure.value), failure.value.returncode) == (verdict.strip(), 1)
    assert subprocess.check_output([sys.executable, *shlex.split(script)[1:]], text=True) == printed
