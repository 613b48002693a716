"""The operator's TOML file of models. A mistake names its line, and never quotes an address or a key."""

import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from inference.catalog.entries import ALIAS, URL_RULE, Access, CatalogEntry, Server, ServerKind, is_server_url
from inference.errors import InvalidInput

Check = tuple[str, Callable[[Any], object]]


def _one_of(choices: Any) -> Check:
    return f"one of {', '.join(get_args(choices))}", lambda value: value in get_args(choices)


_COUNT: Check = ("a whole number above 0", lambda value: type(value) is int and value > 0)
# What each key of a server's table must be.
SERVER_KEYS: dict[str, Check] = {
    "url": (URL_RULE, is_server_url),
    "server": _one_of(ServerKind),
    "name": ("what the server calls the model", str.strip),
    "api_key_env": (
        "the name of an environment variable, such as LAB_KEY, and not the key itself",
        re.compile(r"[A-Z_][A-Z0-9_]*").fullmatch,
    ),
    "access": _one_of(Access),
    "daily_tokens": _COUNT,
    "max_candidates": _COUNT,
    "send_seed": ("true or false", lambda value: type(value) is bool),
}
NOT_STRINGS = ("daily_tokens", "max_candidates", "send_seed")


class _Mistake(Exception):
    def __init__(self, message: str, key: str | None = None) -> None:
        self.message, self.keys = message, [key] if key else []


def read_models_file(file: Path) -> list[CatalogEntry]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except (OSError, ValueError) as error:
        raise InvalidInput(f"The models file {file} cannot be read: {error}") from error
    for key, value in document.items():
        if key != "models" or not isinstance(value, dict):
            line = _line_of(text, [key])
            raise InvalidInput(
                f"The models file {file} may hold only [models.ALIAS] tables; see line {line}."
            )
    entries = []
    for alias, table in document.get("models", {}).items():
        try:
            entries.append(_read_entry(file.parent, alias, table))
        except _Mistake as mistake:
            line = _line_of(text, ["models", alias, *mistake.keys])
            raise InvalidInput(f"[models.{alias}] in {file}, line {line}: {mistake.message}") from None
    return entries


def _read_entry(folder: Path, alias: str, table: object) -> CatalogEntry:
    if not ALIAS.fullmatch(alias):
        raise _Mistake("an alias is up to 64 letters, digits, dots, dashes and underscores.")
    if not isinstance(table, dict):
        raise _Mistake("a model must be a table.")
    for key, value in table.items():
        if not isinstance(value, str) and key not in NOT_STRINGS:
            advice = ' Quote an alias with a dot: [models."a.b"].' * isinstance(value, dict)
            raise _Mistake(f"{key} must be a string.{advice}", key)
    keys, description = set(table) - {"description"}, table.get("description", "")
    if "url" in keys:
        server = _read_server(alias, {key: table[key] for key in table if key in keys})
        return CatalogEntry(alias, server.public_name, description=description, server=server)
    try:
        base = CatalogEntry.of(table["base"], start=folder) if "base" in keys else None
    except InvalidInput as error:
        raise _Mistake(error.message, "base") from None
    if keys - {"base"} == {"repository", "revision"}:
        return CatalogEntry(alias, table["repository"], table["revision"], description=description, base=base)
    if keys - {"base"} == {"path"}:
        path = (folder / Path(table["path"]).expanduser()).resolve()
        return CatalogEntry(alias, path.name, path=path, description=description, base=base)
    found = ", ".join(table) or "nothing"
    raise _Mistake(f"it needs repository and revision, or path; found {found}. A server's model needs url.")


def _read_server(alias: str, table: dict[str, Any]) -> Server:
    for key, value in table.items():
        if key not in SERVER_KEYS:
            raise _Mistake(
                f"a server's model takes {', '.join(SERVER_KEYS)} and description; found {key}.", key
            )
        expected, is_sound = SERVER_KEYS[key]
        if not is_sound(value):
            raise _Mistake(f"{key} must be {expected}.", key)
    return Server(
        url=table["url"].rstrip("/"),
        name=table.get("name", alias),
        kind=table.get("server", "openai"),
        api_key_env=table.get("api_key_env"),
        # Each request with a key may cost money.
        access=table.get("access", "staff" if "api_key_env" in table else "anyone"),
        daily_tokens=table.get("daily_tokens"),
        max_candidates=table.get("max_candidates"),
        send_seed=table.get("send_seed", True),
    )


def _line_of(text: str, keys: list[str]) -> int:
    """`tomllib` keeps no places, so this finds the shortest start of the file that defines the key."""
    lines = text.split("\n")
    for count in range(1, len(lines)):
        with suppress(tomllib.TOMLDecodeError, KeyError):
            found = tomllib.loads("\n".join(lines[:count]))
            for key in keys:
                found = found[key]
            return count
    return len(lines)
