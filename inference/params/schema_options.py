"""The values that a JSON Schema lets a field take, where they can be listed: an enum, or a boolean."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from inference.json_text import JsonPath, ScalarValue

Options = list[ScalarValue]

# A field whose schema has more alternatives than this is taken to have no list of options.
MOST_ALTERNATIVES = 256
_COMBINING = ("anyOf", "oneOf", "allOf")
_LISTED_TYPES: dict[str, Options] = {"boolean": [True, False], "null": [None]}
_CONTAINERS = ("object", "array")


@dataclass
class Visits:
    """How many more parts of schemas may be looked at for one answer. Past that, fields have no options."""

    left: int = 300_000


class SchemaOptions:
    """The schema may be an imported one, so no keyword's shape is trusted."""

    def __init__(self, schema: Any, visits: Visits | None = None) -> None:
        self._root, self._visits = schema, visits or Visits()
        # By the identity of the schemas that apply, since the items of a list share theirs.
        self._listed: dict[tuple[int, ...], Options | None] = {}

    def at(self, path: JsonPath, value: ScalarValue) -> Options | None:
        """None unless there are several, and `value` is among them. A boolean needs no schema."""
        schemas = self._alternatives([self._root])
        for step in path:
            schemas = schemas and self._alternatives([_under(schema, step) for schema in schemas])
        if (key := tuple(map(id, schemas))) not in self._listed:
            self._listed[key] = _listed(schemas, self._visits)
        options = self._listed[key]
        if options is None and isinstance(value, bool):
            return _LISTED_TYPES["boolean"]
        return options if options and options[1:] and value in options else None

    def _alternatives(self, waiting: list[Any]) -> list[dict[str, Any]]:
        """These schemas, with all that they refer to or combine."""
        found: dict[int, dict[str, Any]] = {}
        while waiting:
            if self._visits.left <= 0:
                return []
            self._visits.left -= 1
            if isinstance(schema := waiting.pop(), dict) and id(schema) not in found:
                found[id(schema)] = schema
                waiting += reversed(list(self._parts(schema)))
            if len(found) + len(waiting) > MOST_ALTERNATIVES:
                self._visits.left -= len(waiting)
                return []
        return list(found.values())

    def _parts(self, schema: dict[str, Any]) -> Iterator[Any]:
        for keyword in _COMBINING:
            yield from parts if isinstance(parts := schema.get(keyword), list) else ()
        if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
            target = self._root
            self._visits.left -= len(reference) // 16
            for key in unquote(reference).split("/")[1:]:
                key = key.replace("~1", "/").replace("~0", "~")
                target = target.get(key) if isinstance(target, dict) else None
            yield target


def _under(schema: dict[str, Any], step: str | int) -> Any:
    if isinstance(step, int):
        first = schema.get("prefixItems")
        return first[step] if isinstance(first, list) and step < len(first) else schema.get("items")
    named = schema.get("properties")
    return named[step] if isinstance(named, dict) and step in named else schema.get("additionalProperties")


def _listed(schemas: list[dict[str, Any]], visits: Visits) -> Options | None:
    """None if one of them takes any string or any number."""
    options: list[Any] = []
    for schema in schemas:
        kinds = schema.get("type", [])
        visits.left -= sum(len(listed) for listed in (kinds, schema.get("enum")) if isinstance(listed, list))
        if "const" in schema:
            options.append(schema["const"])
        elif isinstance(schema.get("enum"), list):
            options += schema["enum"]
        else:
            for kind in map(str, kinds if isinstance(kinds, list) else [kinds]):
                if kind not in (*_LISTED_TYPES, *_CONTAINERS):
                    return None
                options += _LISTED_TYPES.get(kind, [])
    scalars = {json.dumps(option): option for option in options if not isinstance(option, dict | list)}
    return list(scalars.values()) or None
