"""One JSON value from a file that someone wrote by hand, however it was saved."""

from itertools import islice
from typing import Any

from inference.format.readers.encoding import to_utf8, unfence
from inference.format.readers.limits import MAX_BYTES, BadFile, check_size
from inference.format.readers.records import Skip, decode, split_values


def read_json(data: bytes, max_bytes: int = MAX_BYTES) -> Any:
    check_size(len(data), max_bytes)
    values = list(islice(split_values(unfence(to_utf8(data)[0]), is_strict=True), 2))
    if not values:
        raise BadFile("The file is empty.")
    for value in values:
        if isinstance(value, Skip):
            raise BadFile(value.reason + value.excerpt)
        if value is not values[0]:
            raise BadFile(f"{value.place}: the file must hold one JSON value, and a second starts here.")
        found = decode(value.json, object, value.place)
    return found
