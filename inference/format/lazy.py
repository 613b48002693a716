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

from inference.format.trace import Choice, Info, Token, Trace

Item = TypeVar("Item")

BUFFER_BYTES = 2**16


class PackedList(Sequence[Item], Generic[Item]):
    """A stored list of tokens or choices. Each reading unpacks it anew, from its start."""

    def __init__(self, blob: bytes, kind: type[Item]) -> None:
        self._blob, self._kind = blob, kind
        self._length: int | None = None

    def __len__(self) -> int:
        if self._length is None:
            self._length = sum(1 for _ in plain_items(self._blob))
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
        items = itertools.islice(plain_items(self._blob), start, None)
        return (msgspec.convert(item, self._kind, str_keys=True) for item in items)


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
