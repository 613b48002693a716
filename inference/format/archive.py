"""The archive: one gzipped JSON file with all that a site keeps of a trace."""

import gzip
from typing import Any

import msgspec
from msgspec import Raw, Struct

from inference.format.trace import Trace
from inference.questions import ExportedQuestion
from inference.requests import Request

ARCHIVE_VERSION = 1
ARCHIVE_START = b'{"archive_version"'
# Answers can be worked out again, so they are left out before they make a file too large to import.
MAX_ANSWER_BYTES = 20 * 2**20


class KeptAnswer(Struct, frozen=True):
    """An on-demand probe's result. `json` is the question's `answer_type`."""

    question: ExportedQuestion
    json: Raw

    @property
    def value(self) -> Any:
        return msgspec.json.decode(self.json, type=self.question.answer_type)


class Saved(Struct, frozen=True):
    """A trace as a file gives it. Only an archive has a request or answers."""

    trace: Trace
    title: str | None = None
    request: Request | None = None
    answers: list[KeptAnswer] = []


def write_archive(saved: Saved) -> bytes:
    answers, size = [], 0
    for answer in sorted(saved.answers, key=lambda answer: len(answer.json)):
        if (size := size + len(answer.json)) <= MAX_ANSWER_BYTES:
            answers.append(answer)
    fields = {"archive_version": ARCHIVE_VERSION, **msgspec.structs.asdict(saved), "answers": answers}
    return gzip.compress(msgspec.json.encode(fields), compresslevel=3, mtime=0)
