"""Which broker gets the wake-up messages, as a new process reads its settings."""

import subprocess

import pytest

from tests.support.needs import program
from tests.support.servers import Redis, free_port
from tests.support.stack import Stack

WAKE = ("shell", "--no-imports", "-c", "from traces.jobs.broker import wake_worker; wake_worker('gpt2')")


def is_delivered(stack):
    ended = stack.run(*WAKE, timeout=60)
    assert ended.returncode == 0, ended.stderr
    return "broker unreachable" not in ended.stderr


def test_celerys_own_variables_are_ignored(tmp_path):
    names = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
    stack = Stack(tmp_path, **{f"CELERY_{name}": f"redis://127.0.0.1:{free_port()}/0" for name in names})

    assert is_delivered(stack)
    assert len(list(stack.data_dir.glob("broker/*/*.msg"))) == 1


@pytest.mark.parametrize("name", ["IP:127.0.0.1", "DNS:elsewhere.invalid"])
def test_rediss_takes_only_a_trusted_certificate_for_its_own_host(tmp_path, name):
    pem = tmp_path / "redis.pem"
    options = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj", "/CN=test"]
    files = ["-addext", f"subjectAltName={name}", "-keyout", pem, "-out", pem]
    subprocess.run([program("openssl"), *options, *files], check=True, capture_output=True)
    redis = Redis(certificate=pem)
    try:
        untrusted = is_delivered(Stack(tmp_path, HEATMAP_BROKER_URL=redis.url))
        trusted = is_delivered(Stack(tmp_path, HEATMAP_BROKER_URL=f"{redis.url}?ssl_ca_certs={pem}"))
    finally:
        redis.stop()

    assert (untrusted, trusted) == (False, name.startswith("IP"))
