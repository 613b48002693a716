"""With the real llama.cpp, the divergence names a wrong template, and does not blame a right one."""

import subprocess
from pathlib import Path

import pytest

from tests.servers.conftest import run_server_jobs
from tests.support import model_servers
from tests.support.model_servers import LOCAL_TWIN, NAME, WITHOUT_SYSTEM_MESSAGE
from tests.support.needs import program
from tests.support.studies import make_study, rows_of
from tests.support.studies import route as study_route
from tests.support.visitor import route

QUESTION = {"prompt": "Who are you?", "max_new_tokens": 12, "temperature": 0, "min_k": 20, "max_k": 20}


@pytest.fixture
def compare(use_models, visitor, finish, run_jobs):
    """Call it with a server's address, for its answer's divergence from Look inside and from a local run."""

    def compare(url):
        use_models(f'[models.real]\nurl = "{url}"\nserver = "llama.cpp"\nname = "{NAME}"')
        served = finish(visitor.queue("/api/traces/", {"model": "real", **QUESTION}))
        inside = visitor.queue(route(served, "score/"), {"model": LOCAL_TWIN, "probes": []})
        own = visitor.submit(model=LOCAL_TWIN, prompt=QUESTION["prompt"], max_new_tokens=1)
        run_jobs()
        path = "/api/compare/divergence/"
        return [visitor.computed(path, run_jobs, a=served["id"], b=b["id"]).json() for b in (inside, own)]

    return compare


def test_a_template_that_lacks_the_system_message_is_named(gguf, tmp_path, compare):
    (tmp_path / "template").write_text(WITHOUT_SYSTEM_MESSAGE)
    with model_servers.llama_cpp(gguf, tmp_path, "--chat-template-file", tmp_path / "template") as url:
        inside, own = compare(url)

    (cause,) = inside["prompts"]["causes"]
    assert inside["prompts"] == own["prompts"] and inside["is_lower_bound"]
    assert cause["message"].startswith("The template accounts for")
    assert cause["message"].endswith("the server adds no system message.")
    assert inside["mean_kl"] < 0.001 and cause["kl"] > 0.95 * own["mean_kl"] > 0.05
    assert any(part["only_in"] == "b" and "SmolLM" in part["text"] for part in own["prompts"]["diff"])


def test_a_q4_file_with_the_right_template_differs_and_the_template_is_not_named(
    gguf, tmp_path, compare, visitor, run_jobs
):
    quantize = Path(program("llama-server")).resolve().with_name("llama-quantize")
    if not quantize.exists():
        pytest.skip("llama-quantize is not installed beside llama-server")
    subprocess.run([quantize, gguf, tmp_path / "q4.gguf", "Q4_K_M", "1"], check=True, capture_output=True)
    with model_servers.llama_cpp(tmp_path / "q4.gguf", tmp_path) as url:
        inside, own = compare(url)
        variants = [QUESTION | {"model": model, "prompt": "{{text}}"} for model in ("real", LOCAL_TWIN)]
        cases = [{"text": QUESTION["prompt"]}]
        study = make_study(visitor, cases=cases, variants=variants, labels=None, expected=None)
        run_server_jobs()
    run_jobs()
    over_study = visitor.computed(study_route(study, "divergence/"), run_jobs).json()

    assert inside["prompts"] is own["prompts"] is None
    assert 0.003 < inside["mean_kl"] == own["mean_kl"] < 0.5
    # The server's arithmetic differs a little when it has the prompt cached.
    assert over_study["is_lower_bound"] and over_study["mean_kl"] == pytest.approx(own["mean_kl"], rel=0.5)
    assert "listed" not in rows_of(visitor, study)[0]
