"""What `heatmap trace` and `heatmap study` share."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from rich.console import Console

from inference.errors import HeatmapError
from traces.conf import site_catalog, site_limits
from traces.local.runner import LocalRunner
from traces.render.text import printable

INTERRUPTED = 130


def site_runner() -> LocalRunner:
    # The progress bar says what the engine's log would.
    logging.getLogger("inference").setLevel(logging.WARNING)
    device, dtype = settings.HEATMAP_DEVICE, settings.HEATMAP_DTYPE
    return LocalRunner(site_catalog(), site_limits(), device, dtype, settings.HEATMAP_SERVER_SECONDS)


def consoles(options: Mapping[str, Any]) -> tuple[Console, Console]:
    """For the result, and for progress and warnings."""
    if isinstance(sys.stdout, TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        # A terminal or a pipe that is not UTF-8 lacks some characters, which must not cost the result.
        sys.stdout.reconfigure(errors="replace")
    plain, forced = options["no_color"] or None, options["force_color"] or None
    return (
        Console(no_color=plain, force_terminal=forced),
        Console(no_color=plain, force_terminal=forced, stderr=True, soft_wrap=True),
    )


@contextmanager
def failures_explained(out: Path | None, *, interrupted: int = INTERRUPTED) -> Iterator[None]:
    try:
        yield
    except HeatmapError as error:
        raise CommandError(printable(error.message)) from None
    except OSError as error:
        raise CommandError(f"{error.filename or out}: {error.strerror}.") from None
    except KeyboardInterrupt:
        raise CommandError("Interrupted.", returncode=interrupted) from None


def check_writable(folder: Path) -> None:
    """Before the model runs, so that a mistyped folder costs no wait."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise CommandError(f"{folder} cannot be written: {nearest} is not a folder that you may write to.")
