"""Decode JSON into a type, leaving out each value that does not fit and keeping the rest."""

from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
from msgspec import Raw, Struct

from inference.format.readers.limits import Budget
from inference.format.readers.records import starts


def decode_leniently(json: Raw, kind: Any, budget: Budget) -> Any:
    """None if nothing fits. Every field of a struct in `kind` needs a default, which an odd value leaves."""
    try:
        return decoder(kind).decode(json)
    except msgspec.ValidationError:
        budget.spend(1, len(json))
    for option in _options(kind):
        if starts(json, b"{") and isinstance(option, type) and issubclass(option, Struct):
            fields, kinds = decoder(dict[str, Raw]).decode(json), _field_kinds(option)
            values = {
                name: decode_leniently(fields[name], kinds[name], budget) for name in kinds if name in fields
            }
            return option(**{name: value for name, value in values.items() if value is not None})
        if starts(json, b"[") and get_origin(option) is list:
            (item_kind,), items = get_args(option), decoder(list[Raw]).decode(json)
            budget.spend(len(items) // 2)
            kept = [decode_leniently(item, item_kind, budget) for item in items]
            if isinstance(item_kind, type) and issubclass(item_kind, Struct):
                return [item_kind() if item is None else item for item in kept]
            # Dropping an item would shift the others, so a list that cannot hold an unknown is unknown.
            return kept if NoneType in _options(item_kind) or None not in kept else None
    return None


@cache
def decoder(kind: Any) -> "msgspec.json.Decoder[Any]":
    """7.0 and "7" pass for 7: other tools and languages write numbers so."""
    return msgspec.json.Decoder(kind, strict=False)


@cache
def _options(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


@cache
def _field_kinds(kind: type[Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}
