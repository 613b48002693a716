"""The GGUF file that llama.cpp or Ollama runs, if it is on this machine."""

import asyncio
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from msgspec import Struct

from inference.catalog import Server
from inference.servers.connection import Connection, ServerFailed

KINDS_WITH_A_FILE = ("llama.cpp", "ollama")
SILENCE_SECONDS = 5


class Properties(Struct):
    model_path: str = ""


class Shown(Struct):
    modelfile: str = ""


def served_file(server: Server) -> Path | None:
    """None if the server does not say, or names a file that is not known to be the one that it runs."""
    if server.kind not in KINDS_WITH_A_FILE:
        return None
    # In a thread, since the caller's may have an event loop already.
    with ThreadPoolExecutor(1) as thread:
        try:
            path = Path(thread.submit(asyncio.run, _ask(server)).result())
            # A relative path starts at the server's working directory, which is unknown.
            return path if path.is_absolute() and path.is_file() else None
        except (ServerFailed, OSError):
            return None


async def _ask(server: Server) -> str:
    async with Connection(server, "The server", SILENCE_SECONDS) as connection:
        if server.kind == "ollama":
            shown = await connection.call(f"{connection.root}/api/show", {"model": server.name}, Shown)
            # Ollama names a file by its hash, so a copy on this machine is the same file wherever it runs.
            weights = re.search(r"^FROM (.+sha256-[0-9a-f]{64})$", shown.modelfile, re.MULTILINE)
            # With an adapter on top, the file alone is not the model.
            has_adapter = re.search(r"^ADAPTER ", shown.modelfile, re.MULTILINE)
            return weights[1] if weights and not has_adapter else ""
        if urlsplit(server.url).hostname not in ("localhost", "127.0.0.1", "::1", socket.gethostname()):
            return ""
        query = urlencode({"model": server.name})
        return str((await connection.call(f"{connection.root}/props?{query}", None, Properties)).model_path)
