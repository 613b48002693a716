"""Showing a wait: a bar in a notebook or a terminal, which goes away afterwards. A log gets nothing."""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from rich.console import Console

from traces.local.runner import OnProgress
from traces.local.terminal import STAGES, show_progress

REDRAW_SECONDS = 0.2

# The hub's client imports tqdm, which asks for ipywidgets for bars that are never shown.
warnings.filterwarnings("ignore", "IProgress not found")


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    if (console := Console(stderr=True)).is_jupyter:
        with _in_notebook() as on_progress:
            yield on_progress
    elif console.is_terminal:
        with show_progress(console) as on_progress:
            yield on_progress
    else:
        yield lambda *_: None


@contextmanager
def _in_notebook() -> Iterator[OnProgress]:
    """Plain HTML, since rich's own bar would need ipywidgets."""
    display: Any = sys.modules["IPython.display"].display
    handle, shown, shown_at = None, "", 0.0

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal handle, shown, shown_at
        if stage == shown and time.monotonic() - shown_at < REDRAW_SECONDS:
            return
        shown, shown_at, label = stage, time.monotonic(), STAGES.get(stage, stage)
        bar = f'<progress value="{done}" max="{total}">' if total else "<progress>"
        content = {"text/html": f"{bar}</progress> {escape(label)}", "text/plain": label}
        if handle is None:
            handle = display(content, raw=True, display_id=True)
        else:
            handle.update(content, raw=True)

    try:
        yield report
    finally:
        if handle is not None:
            handle.update({"text/html": "", "text/plain": ""}, raw=True)
