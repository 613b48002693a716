"""Downloads one file from the hub. This is the only module that uses the network.

On macOS the HTTP client asks system frameworks for the proxy settings and the trusted certificates, and
they can crash a process that was forked without exec, as gunicorn's are. Such a process runs this file
as a program instead, which is why it imports nothing from the project.
"""

import json
import os
import subprocess
import sys
from http import HTTPStatus
from typing import NamedTuple

import huggingface_hub as hub
from huggingface_hub.errors import LocalEntryNotFoundError

_forked_on_macos = False


class Download(NamedTuple):
    """The file's path in the cache, or else the hub's HTTP status or the system's reason, if there is one."""

    path: str | None = None
    status: int | None = None
    reason: str | None = None


def download(
    repository: str, name: str, revision: str | None, answer_within: float | None = None
) -> Download:
    """With `answer_within`, a hub that is silent for that many seconds is given up on, with no retry."""
    arguments = (repository, name, revision, answer_within)
    if not _forked_on_macos:
        return _download(*arguments)
    helper = subprocess.run([sys.executable, __file__, json.dumps(arguments)], stdout=subprocess.PIPE)
    return Download(*json.loads(helper.stdout)) if helper.returncode == 0 else Download()


def _download(repository: str, name: str, revision: str | None, answer_within: float | None) -> Download:
    try:
        if answer_within is not None:
            _await_answer(hub.hf_hub_url(repository, name, revision=revision), answer_within)
        return Download(hub.hf_hub_download(repository, name, revision=revision))
    except Exception as error:
        if isinstance(error, LocalEntryNotFoundError) and hub.is_offline_mode():
            return Download(status=HTTPStatus.NOT_FOUND)
        # The hub's own messages hold addresses and paths, which are not for visitors.
        return Download(status=_http_status(error), reason=getattr(error, "strerror", None))


def _await_answer(url: str, seconds: float) -> None:
    try:
        hub.get_hf_file_metadata(url, timeout=seconds)
    except Exception as error:
        # "Not found" is an answer, and the download that follows records it in the cache.
        if _http_status(error) != HTTPStatus.NOT_FOUND:
            raise


def _http_status(error: BaseException | None) -> int | None:
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or _http_status(error.__cause__)


def _note_fork() -> None:
    global _forked_on_macos
    _forked_on_macos = sys.platform == "darwin"


if __name__ == "__main__":
    print(json.dumps(_download(*json.loads(sys.argv[1]))))
elif hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
