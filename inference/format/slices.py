"""A range of a stored part, in the part's own shape."""

import gzip
import itertools
from typing import Any

import msgspec
from msgspec import Raw

from inference.format.lazy import plain_items
from inference.format.parts import Chunks, encoded_chunks, items_chunks

LIST_PARTS = ("prompt_tokens", "steps", "candidates")
# A probe's lists that are not by token.
WHOLE_FIELDS = ("layers", "submodules")


def part_chunks(blob: bytes, name: str, start: int, end: int) -> Chunks:
    """As JSON: items `start` up to `end` of a list, or a probe's readings of those tokens."""
    if name in LIST_PARTS:
        return items_chunks(itertools.islice(plain_items(blob), start, max(start, end)))
    return encoded_chunks(_probe_between(blob, start, end))


def _probe_between(blob: bytes, start: int, end: int) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(gzip.decompress(blob), type=dict[str, Raw])
    first = msgspec.json.decode(fields["first_token"])
    rows = slice(max(0, start - first), max(0, end - first))
    for name, field in fields.items():
        if name not in WHOLE_FIELDS and memoryview(field)[:1] == b"[":
            fields[name] = msgspec.json.decode(field, type=list[Raw])[rows]
    if "vocabulary" in fields:
        used = {i for row in fields["top_ids"] for layer in msgspec.json.decode(row) for i in layer}
        pieces = msgspec.json.decode(fields["vocabulary"], type=dict[int, Raw])
        fields["vocabulary"] = {token_id: pieces[token_id] for token_id in sorted(used)}
    return fields | {"first_token": max(first, start)}
