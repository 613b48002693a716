import json
import os
import re
import subprocess

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from inference.catalog import Catalog
from inference.format.readers import read_file
from inference.format.validation import validate_trace
from inference.params import Params
from inference.requests import Limits, Request
from tests.support.stack import MANAGE
from traces.local.runner import LocalRunner


@pytest.fixture
def run(tiny_folder, tmp_path):
    """Run the command in this process, where any use of the database fails the test."""

    def run(*arguments):
        call_command("trace", f"--model={tiny_folder}", f"--out={tmp_path}", "--max-new-tokens=3", *arguments)
        return json.loads((tmp_path / "trace.json").read_text())

    return run


def test_one_command_draws_a_real_trace_and_writes_its_files_with_no_database(tmp_path):
    arguments = [
        "The cat sat on the",
        "--model",
        "openai-community/gpt2",
        "--temperature",
        "0",
        "--out",
        "a/b",
    ]
    done = subprocess.run(
        [*MANAGE, "trace", *arguments, "--max-new-tokens", "8"],
        cwd=tmp_path,
        env=os.environ | {"HEATMAP_DATA_DIR": str(tmp_path / "data")},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("The cat sat on the floor, and the cat was still asleep\n")
    assert "Generating" in done.stderr and not list(tmp_path.glob("data/*.sqlite3"))
    validate_trace(json.loads((tmp_path / "a/b/trace.json").read_text()))
    for name in ("trace.json", "trace.csv", "trace.archive.json.gz"):
        (saved,) = read_file((tmp_path / "a/b" / name).read_bytes()).traces
        assert saved.trace.steps[0].logprob == pytest.approx(-2.5719, abs=1e-3)
    assert '\n5,0,4314," floor",0.076' in (tmp_path / "a/b/tokens.csv").read_text()
    assert "asleep" in (tmp_path / "a/b/trace.html").read_text()


def test_token_heatmaps_flags_mean_the_same(run):
    flags = "--prompt=Hi --temperature 0.5 --top-p 0.7 --min-k 2 --max-k 3 --mass-threshold 0.6"
    document = run(*flags.split(), "--capture-attention", "--capture-logit-lens")
    metadata = document["metadata"]

    assert [metadata["generation_params"][name] for name in ("temperature", "top_p")] == [0.5, 0.7]
    assert list(metadata["probe_config"].values())[:3] == [2, 3, 0.6]
    assert {"attention", "logit_lens", "activations"} & set(document["steps"][0]) == {
        "attention",
        "logit_lens",
    }
    assert document["steps"][0]["attention_sidecar_ref"] is None


def test_sidecars_are_where_the_file_says_and_no_file_gives_the_models_path(run, tmp_path, tiny_folder):
    document = run("Hi there", "--sidecars", "--layers=1")
    last = document["steps"][-1]
    weights = np.load(tmp_path / last["attention_sidecar_ref"])["layer_1_attention_weights"]

    assert weights[:, 0].mean() == pytest.approx(last["attention"][0]["bos_weight"], abs=1e-5)
    assert document["metadata"]["model"] == "tiny-llama"
    assert str(tiny_folder) not in (tmp_path / "trace.html").read_text()


def test_the_text_is_coloured_and_no_token_can_steer_the_terminal(run, capsys):
    run("\x1b]0;title\x07 \x9b2J\r[bold]", "--force-color")
    out = capsys.readouterr().out
    plain = re.sub(r"\x1b\[[0-9;]*m", "", out)
    assert "␛]0;title␇ ⟨U+009B⟩2J␍[bold]" in plain
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", plain)
    assert out != plain


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "prompt is required"),
        (["a", "--prompt", "b"], "Give the prompt once"),
        (["a", "--temperature", "nan"], "temperature must be a number between 0 and 5"),
        (["a", "--ablate", "9.9"], "such as h9.6"),
        (["a", "--layers", "99"], "layers must be between 0 and"),
        (["a", "--model", "./nowhere"], "is not a folder"),
        (["a", "--out", __file__], "cannot be written"),
        (["a " * 3000], "the limit for both together"),
    ],
)
def test_a_bad_argument_is_refused_with_its_cause(run, arguments, message):
    with pytest.raises(CommandError, match=message):
        run(*arguments)


def test_a_hub_id_outside_the_catalog_is_taken_at_its_revision():
    runner = LocalRunner(Catalog.load(), Limits())
    request = runner.resolve(Request(Params("a", model="someone/model@abc123")))
    entry = runner.catalog.get(request.params.model)
    assert (entry.repository, entry.revision) == ("someone/model", "abc123")
