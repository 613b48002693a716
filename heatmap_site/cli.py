"""The `heatmap` command: Django's management commands under this project's settings."""

import os
import sys
from importlib import import_module
from types import ModuleType

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from heatmap_site.data_dir import require_writable

SETTINGS = "heatmap_site.settings"
# These store nothing, so they also run where the data directory is read-only.
READ_ONLY_COMMANDS = {"check", "download", "help", "study", "trace", "version", "--help", "-h", "--version"}


def main() -> None:
    # Not `setdefault`: the shell may be set up for some other Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = SETTINGS
    try:
        # Left to Django, a bad setting would be reported as an unknown command.
        settings = import_module(SETTINGS)
        if sys.argv[1:] and sys.argv[1] not in READ_ONLY_COMMANDS and _keeps_state_in_data_dir(settings):
            require_writable(settings.HEATMAP_DATA_DIR)
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    execute_from_command_line(sys.argv)


def _keeps_state_in_data_dir(settings: ModuleType) -> bool:
    has_sqlite = settings.DATABASES["default"]["ENGINE"].endswith("sqlite3")
    needs_broker = sys.argv[1] in ("serve", "worker")
    return has_sqlite or (needs_broker and settings.CELERY_BROKER_URL.startswith("filesystem:"))
