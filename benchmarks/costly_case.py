"""What a case of the `costs` benchmark is: a function that prepares a site and yields calls to measure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tests.support.stack import Stack


@dataclass(frozen=True)
class Call:
    """`status` is the one that it must get, so that a call which is refused for a slip does not pass.

    `options` are those of `requests`. With `is_download`, its answer may pass the bound on size, as long as
    it really streams.
    """

    name: str
    status: int
    method: str
    path: str
    options: dict[str, Any]
    is_download: bool = False


Case = Callable[[Stack], Iterator[Call]]


def get(name: str, status: int, path: str, *, is_download: bool = False, **options: Any) -> Call:
    options["headers"] = {"Accept-Encoding": "identity", **options.get("headers", {})}
    return Call(name, status, "GET", path, options, is_download)


def post(name: str, status: int, path: str, body: Any = None, **options: Any) -> Call:
    return Call(name, status, "POST", path, {"json": body, **options})


def made(site: Stack, path: str, body: Any = None, **options: Any) -> dict[str, Any]:
    """Make something that a call needs. This is not measured."""
    response = site.post(path, body, timeout=120, **options)
    assert response.ok, response.text
    return dict(response.json())
