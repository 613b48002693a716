"""The models that a server lists, for an operator who gives only its address."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from inference.catalog import CatalogEntry, Server
from inference.catalog.entries import ServerKind
from inference.servers.connection import Connection, ServerFailed
from inference.servers.ollama import Version

SILENCE_SECONDS = 10
# What each calls itself in `owned_by`. Ollama puts the model's publisher there.
OWNERS: dict[str | None, ServerKind] = {"llamacpp": "llama.cpp", "vllm": "vllm", "sglang": "sglang"}


class Listed(Struct):
    id: str
    owned_by: str | None = None


class Models(Struct):
    data: list[Listed] | None


def list_models(url: str, subject: str, api_key_env: str | None = None) -> dict[str, ServerKind]:
    """Each model's name, and the kind of server that it is behind. `subject` starts a failure's message."""
    connection = Connection(Server(url, "", api_key_env=api_key_env), subject, SILENCE_SECONDS)
    # In a thread, since the caller's may have an event loop already.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _list_models(connection)).result()


def entries_of(url: str, models: dict[str, ServerKind]) -> list[CatalogEntry]:
    entries = []
    for name, kind in models.items():
        server = Server(url, name, kind)
        short = server.public_name.removesuffix(":latest").removesuffix(".gguf")
        alias = re.sub(r"[^A-Za-z0-9._]+", "-", short).strip("-._")[:64] or "model"
        entries.append(CatalogEntry(alias, server.public_name, server=server))
    return entries


async def _list_models(connection: Connection) -> dict[str, ServerKind]:
    async with connection:
        listed = (await connection.call(f"{connection.v1}/models", None, Models)).data
        if not listed:
            raise connection.failure("lists no models", "server_not_found")
        kind = OWNERS.get(listed[0].owned_by) or ("ollama" if await _is_ollama(connection) else "openai")
    return dict.fromkeys((model.id for model in listed), kind)


async def _is_ollama(connection: Connection) -> bool:
    try:
        await connection.call(f"{connection.root}/api/version", None, Version)
    except ServerFailed:
        return False
    return True
