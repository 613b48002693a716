"""A GGUF file as a model's files. Its configuration and tokenizer are extracted once, into a cache."""

import functools
import hashlib
import logging
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from math import prod
from pathlib import Path

from huggingface_hub import constants

from inference.catalog import CatalogEntry
from inference.hub.repository import CONFIG, Repository, samples_of, unavailable

logger = logging.getLogger(__name__)

MAGIC = b"GGUF"
# The types of a metadata value that have a fixed size, and that of a string. The one other is an array.
VALUE_BYTES, STRING = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}, 8
# Enough for the metadata, which holds the tokenizer and the chat template.
METADATA_BYTES = 2**25
EXTRACTOR = Path(__file__).with_name("gguf_extractor.py")
# Raise this when the extractor writes something else, so that every file is extracted again.
EXTRACTOR_VERSION = 1
# The extractor's exit status when it has printed why the file cannot be used.
REFUSED = 3
NOT_GGUF = (
    "it is a file, and not a GGUF file. For a model in safetensors, give the folder that has its config.json"
)


def is_gguf(path: Path) -> bool:
    """By its first bytes, since Ollama's files have no extension."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def revision_of(file: Path) -> str:
    """A hash of all of the metadata and of samples of the weights, whatever the file is called."""
    stat = file.stat()
    return _revision(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def locate(entry: CatalogEntry, *, extract: bool) -> Repository:
    assert entry.path is not None
    revision = revision_of(entry.path)
    if not is_gguf(entry.path):
        raise unavailable(entry, NOT_GGUF)
    folder = Path(constants.HF_ASSETS_CACHE, "token-heatmap-gallery", f"gguf-{EXTRACTOR_VERSION}", revision)
    if not (folder / CONFIG).is_file():
        if not extract:
            raise unavailable(entry, "its configuration has not been extracted yet")
        _extract(entry, folder)
    return Repository(entry, folder, revision)


def count_parameters(file: Path) -> int:
    """From the table of tensors. `gguf`'s reader takes seconds, and hundreds of megabytes, to reach it."""
    with file.open("rb") as opened:

        def number(size: int) -> int:
            if len(read := opened.read(size)) < size:
                raise ValueError("The GGUF file ends within its header.")
            return int.from_bytes(read, "little")

        def skip(kind: int, count: int = 1) -> None:
            if kind in VALUE_BYTES:
                opened.seek(count * VALUE_BYTES[kind], os.SEEK_CUR)
                return
            for _ in range(count):
                if kind == STRING:
                    opened.seek(number(8), os.SEEK_CUR)
                else:
                    skip(number(4), number(8))

        opened.seek(len(MAGIC) + 4)
        tensors, settings, parameters = number(8), number(8), 0
        for _ in range(settings):
            skip(STRING)
            skip(number(4))
        for _ in range(tensors):
            skip(STRING)
            parameters += prod(number(8) for _ in range(number(4)))
            # Its type and its offset.
            number(4 + 8)
        return parameters


@functools.lru_cache(maxsize=64)
def _revision(file: Path, *stat: int) -> str:
    digest = hashlib.sha256(samples_of(file))
    with file.open("rb") as opened:
        for _ in range(METADATA_BYTES // 2**20):
            digest.update(opened.read(2**20))
    return digest.hexdigest()[:40]


def _extract(entry: CatalogEntry, folder: Path) -> None:
    """In another process, since `transformers` needs torch for this. The folder is never partly there."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        command = [sys.executable, "-P", str(EXTRACTOR), str(entry.path), str(draft)]
        ended = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if ended.returncode == REFUSED:
            raise unavailable(entry, ended.stdout.strip().splitlines()[-1])
        if ended.returncode != 0:
            logger.error("Reading the GGUF file of %s failed: %s", entry.alias, ended.stderr[-2000:])
            raise unavailable(entry, "transformers could not read its configuration and tokenizer")
        try:
            draft.rename(folder)
        except OSError:
            # Another process may have been quicker.
            if not (folder / CONFIG).is_file():
                raise
