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
READ_ONLY_COMMANDS = {"check", "download", "help", "study", "trace", "version", "--version"}
HELP = """\
usage: heatmap COMMAND [options]

With no server:
  trace            Make one trace, draw it in the terminal, and write it to files
  study            Run a study, and write its rows and its page

For a site:
  serve            Run the site and a worker
  import           Add trace files, archives and saved responses to the site
  models           Add, list and remove models, with no restart
  download         Fetch models ahead of time
  worker           Run one more worker
  web              Run the web server alone
  createsuperuser  Make an account that can open the admin pages

`heatmap COMMAND --help` lists a command's options. `heatmap help --commands` also lists Django's commands."""


def main() -> None:
    if sys.argv[1:] in ([], ["help"], ["--help"], ["-h"]):
        print(HELP)
        return
    # Not `setdefault`: the shell may be set up for some other Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = SETTINGS
    try:
        # Left to Django, a bad setting would be reported as an unknown command.
        settings = import_module(SETTINGS)
        if sys.argv[1] not in READ_ONLY_COMMANDS and _keeps_state_in_data_dir(settings):
            require_writable(settings.HEATMAP_DATA_DIR)
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    execute_from_command_line(sys.argv)


def _keeps_state_in_data_dir(settings: ModuleType) -> bool:
    has_sqlite = settings.DATABASES["default"]["ENGINE"].endswith("sqlite3")
    needs_broker = sys.argv[1] in ("serve", "worker")
    return has_sqlite or (needs_broker and settings.CELERY_BROKER_URL.startswith("filesystem:"))
