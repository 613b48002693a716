"""A stored trace that is read a token at a time, so that a long one is never in memory whole."""

import gzip
import io
import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

import ijson
import msgspec
from msgspec import Raw, Struct

from inference.format.parts import Chunks, encoded_chunks, items_chunks, unpacked_size
from inference.format.trace import Choice, Info, Token, Trace

Item = TypeVar("Item")

BUFFER_BYTES = 2**16
OFFSET_STRIDE = 256
LIST_PARTS = ("prompt_tokens", "steps", "candidates")
# A probe's lists that are not by token.
WHOLE_FIELDS = ("layers", "submodules")


class PackedList(Sequence[Item], Generic[Item]):
    """A stored list of tokens or choices. Each reading unpacks it anew, from its start.

    With its `item_offsets`, it is decoded a batch at a time, which is several times quicker than streaming.
    """

    def __init__(self, blob: bytes, kind: type[Item], offsets: list[int] | None = None) -> None:
        self._blob, self._kind, self._offsets = blob, kind, offsets
        self._length: int | None = None

    def __len__(self) -> int:
        if self._length is None:
            skipped = max(0, len(self._offsets or ()) - 2) * OFFSET_STRIDE
            self._length = skipped + sum(1 for _ in self.from_index(skipped))
        return self._length

    def __iter__(self) -> Iterator[Item]:
        return self.from_index(0)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: Any) -> Any:
        """Indices count from the start only."""
        if not isinstance(index, slice):
            return self[index : index + 1][0]
        start = index.start or 0
        count = None if index.stop is None else max(0, index.stop - start)
        return list(itertools.islice(self.from_index(start), count))

    def from_index(self, start: int) -> Iterator[Item]:
        if self._offsets is None:
            items = itertools.islice(plain_items(self._blob), start, None)
            return (msgspec.convert(item, self._kind, str_keys=True) for item in items)
        batch, skipped = divmod(start, OFFSET_STRIDE)
        return itertools.islice(self._batches(self._offsets[batch:]), skipped, None)

    def _batches(self, offsets: list[int]) -> Iterator[Item]:
        decoder = msgspec.json.Decoder(list[self._kind])  # type: ignore[name-defined]
        with gzip.GzipFile(fileobj=io.BytesIO(self._blob)) as file:
            for start, end in itertools.pairwise(offsets):
                file.seek(start)
                yield from decoder.decode(b"[%b]" % file.read(end - start - 1))


def item_offsets(blob: bytes) -> list[int]:
    """Where in a stored list's JSON every `OFFSET_STRIDE`-th item starts, and where the list ends."""
    # With its size given, the JSON is never in memory twice.
    json = zlib.decompress(blob, 16 + zlib.MAX_WBITS, unpacked_size(blob))
    items = msgspec.json.decode(json, type=list[Raw])
    starts = list(itertools.accumulate((len(item) + 1 for item in items), initial=1))
    return [*starts[:-1:OFFSET_STRIDE], starts[-1]]


def plain_items(blob: bytes) -> Iterator[Any]:
    """The items of a stored list as plain values, parsed as it unzips."""
    with gzip.GzipFile(fileobj=io.BytesIO(blob)) as file:
        yield from ijson.items(file, "item", use_float=True, buf_size=BUFFER_BYTES)


class PackedRows(Sequence[Any]):
    """One of a probe's tables, with each token's row compressed by itself."""

    def __init__(self, table: Raw) -> None:
        self._rows = [zlib.compress(row, level=1) for row in msgspec.json.decode(table, type=list[Raw])]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return msgspec.json.decode(zlib.decompress(self._rows[index]))


def open_probe(blob: bytes, kind: type[Item]) -> Item:
    """A stored `Lens`, `Attention` or `Activations` whose tables are `PackedRows`."""
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}  # type: ignore[arg-type]
    fields = msgspec.json.decode(gzip.decompress(blob), type=dict[str, Raw])
    return kind(
        **{
            name: PackedRows(raw)
            if memoryview(raw)[:2] == b"[["
            else msgspec.json.decode(raw, type=types[name])
            for name, raw in fields.items()
        }
    )


class LensRanks(Struct, frozen=True):
    """Of a stored `Lens`, only how each token itself fares."""

    first_token: int
    layers: list[int]
    selected_rank: list[list[int]]
    selected_prob: list[list[float]]


class LazyTrace(Struct, frozen=True):
    info: Info
    prompt_tokens: Sequence[Token]
    steps: Sequence[Token]
    candidates: Sequence[Choice] | None = None
    lens: LensRanks | None = None


AnyTrace = Trace | LazyTrace


def from_index(items: Sequence[Item], start: int) -> Iterator[Item]:
    """The items from `start` on, without building those before it."""
    return items.from_index(start) if isinstance(items, PackedList) else itertools.islice(items, start, None)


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
