"""A stand-in for the Hugging Face hub on loopback, for processes that get its `environment`."""

import hashlib
import shutil
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34


class Hub(ThreadingHTTPServer):
    """Serves each folder in `models` as the repository `tests/NAME`, and caches in `home`."""

    def __init__(self, models, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.models, self.home = models, home
        self.gated = set()
        # A request whose path ends in one of these gets no answer until `release` is set.
        self.hanging, self.release = (), threading.Event()
        self.requests = []
        self.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "",
        }
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.release.set()
        self.shutdown()
        self.server_close()

    def fill_cache(self, name, *, without=()):
        """As `hf download` leaves it: the files, and no note of those that the repository lacks."""
        snapshot = self.home / "hub" / f"models--tests--{name}" / "snapshots" / COMMIT
        shutil.copytree(self.models / name, snapshot, ignore=shutil.ignore_patterns(*without))


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        if self.path.endswith(self.server.hanging):
            self.server.release.wait()
        name, _, rest = self.path.removeprefix("/tests/").partition("/resolve/")
        file = self.server.models / name / rest.partition("/")[2]
        if name in self.server.gated:
            status, headers, body = 401, {"X-Error-Code": "GatedRepo"}, b""
        elif file.is_file():
            body = file.read_bytes()
            status, headers = 200, {"ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        else:
            status, headers, body = 404, {"X-Error-Code": "EntryNotFound"}, b""
        with suppress(ConnectionError):
            self.send_response(status)
            for header, value in {**headers, "X-Repo-Commit": COMMIT, "Content-Length": len(body)}.items():
                self.send_header(header, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass
