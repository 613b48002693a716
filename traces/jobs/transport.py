"""Kombu's filesystem transport, changed so that a message appears whole or not at all."""

import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):
    # Fan-out is what needs exchange tables on disk, and nothing here broadcasts.
    supports_fanout = False

    def _folder(self, queue: str) -> Path:
        return Path(self.transport_options["folder"], queue)

    def _messages(self, queue: str) -> list[Path]:
        # An idle worker asks this of every queue 50 times a second, which `glob` makes costly.
        try:
            return sorted(path for path in self._folder(queue).iterdir() if path.suffix == ".msg")
        except FileNotFoundError:
            return []

    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:  # type: ignore[override]
        folder = self._folder(queue)
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{time.time_ns()}-{uuid.uuid4()}.draft"
        draft.write_text(dumps(message))
        draft.rename(draft.with_suffix(".msg"))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for path in self._messages(queue):
            try:
                content = path.read_bytes()
                # Of several workers that read it, the one whose deletion succeeds has it.
                path.unlink()
                return loads(content)
            except (FileNotFoundError, ValueError):
                continue
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._messages(queue))

    def get_table(self, exchange: str) -> Any:
        return virtual.Channel.get_table(self, exchange)


class Transport(filesystem.Transport):
    Channel = Channel
