"""Throwaway PostgreSQL and Redis servers, from the programs that are installed, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.needs import program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=120, what="a condition", pause=0.03):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}.")
        time.sleep(pause)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self):
        # Debian keeps the server's programs off the PATH.
        folders = [
            *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)),
            os.environ["PATH"],
        ]
        self.programs = Path(program("initdb", path=os.pathsep.join(folders))).resolve().parent
        self.folder = Path(tempfile.mkdtemp(prefix="heatmap-postgres-"))
        self.port = free_port()
        # PostgreSQL refuses to run as root.
        self.identity = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        if self.identity:
            shutil.chown(self.folder, "nobody")
        initdb = [
            self.programs / "initdb",
            "-D",
            "data",
            "-U",
            "heatmap",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "-N",
        ]
        subprocess.run(initdb, cwd=self.folder, check=True, capture_output=True, **self.identity)
        self.start()

    def start(self):
        options = ["-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-F", "-N", "200"]
        self.process = subprocess.Popen(
            [self.programs / "postgres", "-D", "data", *options],
            cwd=self.folder,
            stderr=subprocess.DEVNULL,
            **self.identity,
        )
        is_ready = [self.programs / "pg_isready", "-q", "-d", self.url("postgres")]
        wait_until(lambda: subprocess.run(is_ready).returncode == 0, what="PostgreSQL")

    def url(self, database):
        return f"postgres://heatmap@127.0.0.1:{self.port}/{database}"

    def create_database(self, name):
        subprocess.run(
            [self.programs / "createdb", f"--maintenance-db={self.url('postgres')}", name], check=True
        )
        return self.url(name)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Redis:
    """It saves nothing, so it starts empty each time."""

    def __init__(self, certificate=None):
        """With `certificate`, a file that also holds its key, it speaks only TLS."""
        self.port = free_port()
        self.url = f"redis{'s' if certificate else ''}://127.0.0.1:{self.port}/0"
        self._options = ["--port", str(self.port)]
        if certificate:
            files = ["--tls-cert-file", certificate, "--tls-key-file", certificate]
            self._options = ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no", *files]
        self.start()

    def start(self):
        command = [program("redis-server"), *self._options, "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tempfile.gettempdir())
        wait_until(lambda: is_listening(self.port), what="Redis")

    def stop(self):
        self.process.kill()
        self.process.wait()
