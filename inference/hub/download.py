"""Asks the hub about one file, or downloads it. This is the only module that uses the network.

On macOS the HTTP client asks system frameworks for the proxy settings and the trusted certificates, and
they can crash a process that was forked without exec, as gunicorn's are. Such a process runs this file
as a program instead, which is why it imports nothing from the project.
"""

import json
import os
import subprocess
import sys
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

import huggingface_hub as hub
from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

# How long the hub may take to give a file's size or header.
QUESTION_SECONDS = 20

Action = Literal["download", "measure", "header"]
# Each tensor's type, such as BF16, and its shape, by its name.
Tensors = dict[str, tuple[str, list[int]]]

_forked_on_macos = False


class Reply(NamedTuple):
    """What was asked for, or else the hub's HTTP status and error code or the system's reason, if any."""

    path: str | None = None
    size: int | None = None
    tensors: Tensors | None = None
    commit: str | None = None
    status: int | None = None
    code: str | None = None
    reason: str | None = None

    @property
    def lacks_file(self) -> bool:
        return self.status == HTTPStatus.NOT_FOUND and self.code not in ("RepoNotFound", "RevisionNotFound")


def ask(
    action: Action, repository: str, name: str, revision: str | None, answer_within: float | None = None
) -> Reply:
    """With `answer_within`, a download gives up on a hub that is silent for that many seconds."""
    arguments = (action, repository, name, revision, answer_within)
    if not _forked_on_macos:
        return _ask(*arguments)
    command = [sys.executable, "-P", __file__, json.dumps(arguments)]
    helper = subprocess.run(command, stdout=subprocess.PIPE)
    return Reply(*json.loads(helper.stdout)) if helper.returncode == 0 else Reply()


def _ask(
    action: Action, repository: str, name: str, revision: str | None, answer_within: float | None
) -> Reply:
    try:
        url = hub.hf_hub_url(repository, name, revision=revision)
        if action == "measure":
            stated = hub.get_hf_file_metadata(url, timeout=QUESTION_SECONDS)
            return Reply(size=stated.size, commit=stated.commit_hash)
        if action == "header":
            header = hub.parse_safetensors_file_metadata(
                repository, name, revision=revision, timeout=QUESTION_SECONDS
            )
            return Reply(tensors={key: (one.dtype, one.shape) for key, one in header.tensors.items()})
        if answer_within is not None:
            _await_answer(url, answer_within)
        return Reply(hub.hf_hub_download(repository, name, revision=revision))
    except Exception as error:
        if isinstance(error, LocalEntryNotFoundError | OfflineModeIsEnabled) and hub.is_offline_mode():
            return Reply(status=HTTPStatus.NOT_FOUND)
        # The hub's own messages hold addresses and paths, which are not for visitors.
        if (response := _response(error)) is None:
            return Reply(reason=getattr(error, "strerror", None))
        commit, code = map(response.headers.get, ("X-Repo-Commit", "X-Error-Code"))
        return Reply(commit=commit, status=response.status_code, code=code)


def _await_answer(url: str, seconds: float) -> None:
    try:
        hub.get_hf_file_metadata(url, timeout=seconds)
    except Exception as error:
        # "Not found" is an answer, and the download that follows records it in the cache.
        if getattr(_response(error), "status_code", None) != HTTPStatus.NOT_FOUND:
            raise


def _response(error: BaseException | None) -> Any:
    if error is None:
        return None
    response = getattr(error, "response", None)
    return _response(error.__cause__) if response is None else response


def _note_fork() -> None:
    global _forked_on_macos
    _forked_on_macos = sys.platform == "darwin"


if __name__ == "__main__":
    print(json.dumps(_ask(*json.loads(sys.argv[1]))))
elif hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
