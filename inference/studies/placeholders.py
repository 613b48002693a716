"""`{{column}}` and `{{column.path}}`: how they are written, and what they stand for in a case.

A nested cell holds JSON text. A path is a list of steps into it, each an object's key or a list's index.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw

PLACEHOLDER = re.compile(r"\{\{([^{}\n]+)\}\}")
MAX_STEPS = 16
# No column's name with a path is longer.
MAX_LENGTH = 400

_STEP = re.compile(r"""\.([^.\[\]]+)|\[\s*(?:(\d+)|"([^"]*)"|'([^']*)')\s*\]""")
_PATH = re.compile(rf"(?:{_STEP.pattern}){{1,{MAX_STEPS}}}")
_CONTAINER = msgspec.json.Decoder(dict[str, Raw] | list[Raw])

# A case: one text for each column.
Cells = Sequence[str]
Path = tuple[str, ...]
Container = dict[str, Raw] | list[Raw]


class Source(NamedTuple):
    """Where a placeholder's text comes from: a column, and a path into its cell."""

    column: int
    path: Path = ()

    def holds(self, other: "Source") -> bool:
        return self.column == other.column and other.path[: len(self.path)] == self.path


def readings(name: str) -> Iterator[tuple[str, Path]]:
    """The ways to read a placeholder as a column's name and a path. The longest name comes first."""
    name = name.strip()
    yield name, ()
    starts = [found.start() for found in re.finditer(r"[.\[]", name)] if len(name) <= MAX_LENGTH else []
    for start in reversed(starts[-MAX_STEPS:]):
        if start and _PATH.fullmatch(name, start):
            yield name[:start], tuple("".join(step).strip() for step in _STEP.findall(name, start))


def placeholders_in(data: object) -> list[str]:
    """The columns that a request seems to use, before it is checked. They help to read its file."""
    names = dict.fromkeys(found[1] for text in _texts(data) for found in PLACEHOLDER.finditer(text))
    return [column for name in list(names)[:1000] for column, _ in readings(name)]


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, Mapping):
        data = [data[key] for key in data if key not in ("cases", "title", "description")]
    if isinstance(data, str):
        yield data
    for item in data if isinstance(data, list | tuple) else ():
        yield from _texts(item)


class CaseReader:
    """One case's texts. Each object or list on a path is decoded once."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._containers: dict[tuple[int, Path], Container] = {}
        self._texts: dict[Source, str] = {}

    def text(self, source: Source) -> str:
        """Empty where the path leads nowhere. A number keeps its spelling, as a cell's does."""
        if not source.path:
            return self._cells[source.column]
        if source not in self._texts:
            json = self.find(source)
            self._texts[source] = "" if json is None else _as_text(json)
        return self._texts[source]

    def find(self, source: Source) -> Raw | None:
        return _child(self.container(source.column, source.path[:-1]), source.path[-1])

    def container(self, column: int, path: Path) -> Container:
        """Empty unless the path leads to an object or a list."""
        if (column, path) not in self._containers:
            json = self.find(Source(column, path)) if path else self._cells[column]
            self._containers[column, path] = _decode(json)
        return self._containers[column, path]


def pruned(cell: str, paths: Iterable[Path]) -> str:
    """A nested cell with only what the paths reach. A list's other items are null, so indices still hold."""

    def keep(json: Raw | str, wanted: list[Path]) -> object:
        container, by_step = _decode(json), dict[str, list[Path]]()
        for step, *rest in wanted:
            by_step.setdefault(step, []).append(tuple(rest))
        kept = {
            step: child if () in rests else keep(child, rests)
            for step, rests in by_step.items()
            if (child := _child(container, step)) is not None
        }
        if isinstance(container, dict):
            return kept
        items = {int(step): item for step, item in kept.items()}
        return [items.get(index) for index in range(max(items, default=-1) + 1)]

    kept = keep(cell, list(paths))
    return msgspec.json.format(msgspec.json.encode(kept), indent=0).decode() if kept else ""


def _decode(json: Raw | str | None) -> Container:
    try:
        container: Container = _CONTAINER.decode(json) if json else {}
    except (msgspec.DecodeError, RecursionError):
        return {}
    return container


def _child(container: Container, step: str) -> Raw | None:
    if isinstance(container, dict):
        return container.get(step)
    return container[int(step)] if step.isdecimal() and int(step) < len(container) else None


def _as_text(json: Raw) -> str:
    data = bytes(json)
    if data.startswith(b'"'):
        return msgspec.json.decode(data, type=str)
    return "" if data == b"null" else msgspec.json.format(data, indent=0).decode()
