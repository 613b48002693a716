"""The folder that holds all of an installation's state when no database or broker is configured."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path


def prepare_data_dir(configured: str) -> Path:
    folder = (
        Path(configured).expanduser().resolve() if configured else user_data_path("token-heatmap-gallery")
    )
    with _explaining(f"create {folder}"):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def stored_secret_key(folder: Path) -> str:
    """The installation's own key, made on first use. Processes that start together get the same one."""
    path = folder / "secret_key"
    with _explaining(f"keep a secret key in {folder}"):
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        return path.read_text().strip()


def require_writable(folder: Path) -> None:
    """For an installation that keeps its database or its broker here. Any other may have it read-only."""
    state = [folder, *folder.glob("heatmap.sqlite3*"), *folder.glob("migrate.lock"), *folder.glob("broker")]
    for path in state:
        # SQLite's log comes and goes.
        if not os.access(path, os.W_OK) and path.exists():
            raise _refusal(f"write to {path}", "it is read-only for this user")


@contextmanager
def _explaining(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _refusal(action, error.strerror) from None


def _refusal(action: str, cause: str | None) -> ImproperlyConfigured:
    return ImproperlyConfigured(
        f"HEATMAP_DATA_DIR: cannot {action}: {cause}. Put that right, or choose another folder."
    )
