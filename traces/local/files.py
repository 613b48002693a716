"""A trace as files in a folder."""

from collections.abc import Callable, Iterable
from pathlib import Path

from inference.format.archive import Saved, write_archive
from inference.format.export import json_chunks
from inference.format.table import csv_chunks, tokens_csv_chunks
from inference.format.trace import Trace
from traces.render.offline import offline_html


def write_files(
    folder: Path, saved: Saved, sidecar: Callable[[Trace, int], bytes] | None = None
) -> list[Path]:
    """The JSON links to sidecars, by relative paths, only if `sidecar` is given to make them."""
    trace, has_sidecars = saved.trace, sidecar is not None and saved.trace.attention is not None
    if sidecar is not None and has_sidecars:
        for step in range(len(trace.steps)):
            write_file(folder / _sidecar_path(step), [sidecar(trace, step)])
    contents: dict[str, Iterable[bytes]] = {
        "trace.csv": csv_chunks(trace),
        "trace.html": [offline_html(trace, saved.title or "", saved.answers).encode()],
        "trace.archive.json.gz": [write_archive(saved)],
        "tokens.csv": tokens_csv_chunks(trace),
    }
    # A server gives too little for the strict schema.
    if trace.info.server is None:
        contents = {"trace.json": json_chunks(trace, _sidecar_path if has_sidecars else None), **contents}
    written = [write_file(folder / name, chunks) for name, chunks in contents.items()]
    return [*written, folder / "sidecars"] if has_sidecars else written


def _sidecar_path(step: int) -> str:
    return f"sidecars/{step}.npz"


def write_file(path: Path, chunks: Iterable[bytes]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(chunks)
    return path
