"""The public surface as plain data, so that one release's can be held against the next."""

import dataclasses
import importlib
import inspect
import re

import msgspec

from tests.support.needs import ROOT


def python_surface():
    """For each name in docs/stability.md: its arguments, and a class's members and public bases."""
    rows = re.findall(r"^\| `([\w.]+)` \| (.+) \|$", (ROOT / "docs/stability.md").read_text(), re.MULTILINE)
    return {
        f"{module}.{name}": _describe(getattr(importlib.import_module(module), name))
        for module, names in rows
        for name in re.findall(r"`(\w+)`", names)
    }


def http_surface(openapi):
    """For each operation: its parameters, the fields of its body, and those of each answer."""

    def fields(schema, path=""):
        if "$ref" in schema:
            schema = openapi["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for inner in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
            yield from fields(inner, path)
        for name, inner in schema.get("properties", {}).items():
            yield path + name
            yield from fields(inner, f"{path}{name}.")

    def message_fields(message):
        return [name for content in message.get("content", {}).values() for name in fields(content["schema"])]

    return {
        f"{method.upper()} {path}": {
            "parameters": " ".join(parameter["name"] for parameter in operation.get("parameters", ())),
            "body": " ".join(message_fields(operation.get("requestBody", {}))),
            **{
                status: " ".join(message_fields(answer))
                for status, answer in operation["responses"].items()
                if status.startswith("2")
            },
        }
        for path, operations in openapi["paths"].items()
        for method, operation in operations.items()
    }


def _describe(value):
    if not inspect.isclass(value):
        return {"calls": {"": _arguments(value)}, "members": [], "bases": []}
    members = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    inherited = set(dir(Exception))
    calls = {name: _arguments(m) for name, m in members.items() if _is_method(m) and name not in inherited}
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    return {
        "calls": {"": _arguments(value), **calls},
        "members": sorted({*members, *fields} - inherited),
        "bases": [base.__name__ for base in value.__mro__[1:] if base.__name__ in ("HeatmapError", "Trace")],
    }


def _is_method(member):
    return inspect.isfunction(member) or inspect.ismethod(member)


def _arguments(function):
    """Each as "kind name" or "kind name=default". A default that is not plain data is given as `...`."""
    arguments = []
    for argument in inspect.signature(function).parameters.values():
        spelled = f"{argument.kind.name.lower()} {argument.name}"
        if argument.default is not argument.empty:
            is_plain = isinstance(argument.default, str | int | float | tuple | None)
            spelled += f"={msgspec.json.encode(argument.default).decode() if is_plain else '...'}"
        arguments.append(spelled)
    return arguments
