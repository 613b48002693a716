"""The archive: one gzipped JSON file with all that a site keeps of a trace."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct

from inference.format.parts import PART_TYPES, Chunks, encoded_chunks, list_chunks, object_chunks
from inference.format.trace import Trace
from inference.questions import ExportedQuestion
from inference.requests import Request

ARCHIVE_VERSION = 1
ARCHIVE_START = b'{"archive_version"'
# Answers can be computed again, so they are left out before they make a file too large to import.
MAX_ANSWER_BYTES = 20 * 2**20
MAX_ANSWERS = 2_000
GZIP_FORMAT = 16 + zlib.MAX_WBITS


class KeptAnswer(Struct, frozen=True):
    """An on-demand probe's result. `json` is the question's `answer_type`."""

    question: ExportedQuestion
    json: Raw

    @property
    def value(self) -> Any:
        return msgspec.json.decode(self.json, type=self.question.answer_type)


class Saved(Struct, frozen=True):
    """A trace as a file gives it. Only an archive has a request or answers, or says that it was private."""

    trace: Trace
    title: str | None = None
    request: Request | None = None
    answers: list[KeptAnswer] = []
    description: str = ""
    is_private: bool = False


def write_archive(saved: Saved) -> bytes:
    parts = {name: encoded_chunks(getattr(saved.trace, name)) for name in PART_TYPES}
    answers = [(answer.question, [bytes(answer.json)]) for answer in saved.answers]
    chunks = archive_chunks(parts, saved.title, saved.request, answers, saved.description, saved.is_private)
    return b"".join(chunks)


def archive_chunks(
    parts: Mapping[str, Chunks],
    title: str | None,
    request: Request | None,
    answers: Iterable[tuple[ExportedQuestion, Chunks]],
    description: str = "",
    is_private: bool = False,
) -> Iterator[bytes]:
    """The file that reads back as `Saved`. The caller keeps `answers` within the two limits above."""
    document = {
        "archive_version": encoded_chunks(ARCHIVE_VERSION),
        "trace": object_chunks({name: parts.get(name, [b"null"]) for name in PART_TYPES}),
        "title": encoded_chunks(title),
        "description": encoded_chunks(description),
        "is_private": encoded_chunks(is_private),
        "request": encoded_chunks(request),
        "answers": list_chunks(
            object_chunks({"question": encoded_chunks(question), "json": json}) for question, json in answers
        ),
    }
    compressor = zlib.compressobj(level=3, wbits=GZIP_FORMAT)
    yield from map(compressor.compress, object_chunks(document))
    yield compressor.flush()
