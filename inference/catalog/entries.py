"""Where a model is."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from inference.errors import InvalidInput, ModelUnavailable

ALIAS = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
HUB_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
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
    """A hub repository at a revision, a folder, a GGUF file, or a model behind a server.

    `repository` is shown to visitors, so for a folder or a server it is a name, never a path or an address.
    A folder or a file that has a `revision` is refused once it has changed.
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
    # What an adapter is applied to. Without one, that is the weights beside it or the base that it names.
    base: "CatalogEntry | None" = None

    @classmethod
    def of(cls, name: str, field: str = "model", start: Path = Path()) -> "CatalogEntry":
        """The entry for a folder or a file, which may be relative to `start`, or for a hub id[@revision]."""
        # Unlike `Path`'s methods, these two do not fail on an unknown user or an impossible name.
        path = start / os.path.expanduser(name)  # noqa: PTH111
        if name and os.path.exists(path):  # noqa: PTH110
            # The hub's cache links each file's name to a hash.
            return cls(name, path.name if path.is_file() else path.resolve().name, path=path.resolve())
        repository, _, revision = name.partition("@")
        if HUB_ID.fullmatch(repository) and not repository.lower().endswith(".gguf"):
            return cls(name, repository, revision or "main")
        if page := re.match(r"https?://(?:huggingface|hf)\.co/([\w.-]+/[\w.-]+)", name):
            raise InvalidInput.of(field, f"Give a model on the hub by its id, such as {page[1]}.")
        found = "An address" if "://" in name else repr(name[:200])
        message = f"{found} is not a folder or a file on this machine, nor a hub id such as owner/name."
        raise InvalidInput.of(field, message)

    def to_data(self) -> dict[str, Any]:
        """As JSON holds it. It has the model's path or address, which are not for visitors."""
        return dict(msgspec.to_builtins(self, enc_hook=str))

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "CatalogEntry":
        return msgspec.convert(data, cls, dec_hook=lambda kind, value: kind(value))

    def require_local(self) -> None:
        if self.server is not None:
            message = f"{self.alias} is behind a server, and this needs a local model's tokenizer or weights."
            raise NeedsLocalModel.of("model", message)
