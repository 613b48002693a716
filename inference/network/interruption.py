"""Interrupting a pass: from inside its `CancelCheck`, the same model can run other work.

A pass puts hooks on the model's own modules. Those must not see, or edit, the passes of that other work.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from inference.network.attention import listener, rewiring

_depth: ContextVar[int] = ContextVar("depth", default=0)


@contextmanager
def interrupted() -> Iterator[None]:
    """Inside, the model is as if no pass were under way."""
    with ExitStack() as stack:
        stack.callback(_depth.reset, _depth.set(_depth.get() + 1))
        stack.callback(listener.reset, listener.set(None))
        stack.callback(rewiring.reset, rewiring.set(None))
        yield


def unless_interrupted(
    hook: Callable[..., Any], otherwise: Callable[..., Any] = lambda *args: None
) -> Callable[..., Any]:
    """The hook, for the passes of the work that is running now. Work that interrupts it gets `otherwise`."""
    depth = _depth.get()
    return lambda *args, **options: (hook if _depth.get() == depth else otherwise)(*args, **options)
