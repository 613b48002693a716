"""Where a model is."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from inference.errors import InvalidInput, ModelUnavailable

ALIAS = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
URL_RULE = "an http or https address with no password or query, such as http://127.0.0.1:8080/v1"

ServerKind = Literal["llama.cpp", "ollama", "vllm", "sglang", "openai"]
Access = Literal["staff", "accounts", "anyone"]


class NeedsLocalModel(InvalidInput, ModelUnavailable):
    """A model's files were wanted, and it is behind a server."""

    code = "needs_local_model"


@dataclass(frozen=True)
class Server:
    """`name` is what the server calls the model. The key is read from the environment when it is sent."""

    url: str = field(repr=False)
    name: str = field(repr=False)
    kind: ServerKind = "openai"
    api_key_env: str | None = None
    access: Access = "anyone"
    daily_tokens: int | None = None
    # For a server that takes less than others of its kind.
    max_candidates: int | None = None
    send_seed: bool = True

    @property
    def public_name(self) -> str:
        """llama.cpp and vLLM name a model by its path, unless they are told otherwise."""
        is_path = re.match(r"[/~.]|[A-Za-z]:[\\/]", self.name) or self.name.endswith(".gguf")
        return re.split(r"[\\/]", self.name.rstrip("\\/"))[-1] if is_path else self.name


def is_server_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        is_web = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_web and "@" not in parts.netloc and not re.search(r"[\s?#]", text) and text.isprintable()


@dataclass(frozen=True)
class CatalogEntry:
    """A hub repository at a revision, a folder, or a model behind a server.

    `repository` is shown to visitors, so for a folder or a server it is a name, never a path or an address.
    """

    alias: str
    repository: str
    revision: str | None = None
    path: Path | None = None
    description: str = ""
    server: Server | None = None
    # Known to be no chat model, so that a page can suggest another without reading its tokenizer.
    is_base: bool = False
    # The size of its weights in millions of bytes, if that is known before any file is downloaded.
    download_mb: int | None = None

    @classmethod
    def of(cls, name: str) -> "CatalogEntry":
        """The entry for a folder, or for a hub id with an optional `@revision`."""
        folder = Path(name).expanduser()
        if folder.is_dir():
            return cls(name, folder.resolve().name, path=folder.resolve())
        repository, _, revision = name.partition("@")
        return cls(name, repository, revision or "main")

    def require_local(self) -> None:
        if self.server is not None:
            message = f"{self.alias} is behind a server, and this needs a local model's tokenizer or weights."
            raise NeedsLocalModel.of("model", message)
