"""The product's settings, kept away from the developer's own data and configuration.

With TEST_POSTGRES=1, the tests' database is on a throwaway PostgreSQL server.
"""

import atexit
import os
import shutil
import tempfile

from tests.support.servers import Postgres

for name in [name for name in os.environ if name.startswith("HEATMAP_")]:
    del os.environ[name]
os.environ["HEATMAP_DATA_DIR"] = tempfile.mkdtemp(prefix="heatmap-tests-")
atexit.register(shutil.rmtree, os.environ["HEATMAP_DATA_DIR"], ignore_errors=True)
if os.environ.get("TEST_POSTGRES") == "1":
    postgres = Postgres()
    atexit.register(postgres.close)
    os.environ["HEATMAP_DATABASE_URL"] = postgres.url("postgres")
# Playwright leaves an event loop in the main thread, which Django would take for asynchronous code.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"

from heatmap_site.settings import *  # noqa: E402, F403
from heatmap_site.settings import DATABASES, HEATMAP_DATA_DIR  # noqa: E402

if "HEATMAP_DATABASE_URL" not in os.environ:
    # A file, as in the product: threads cannot share an in-memory database without lock errors.
    DATABASES["default"]["TEST"] = {"NAME": HEATMAP_DATA_DIR / "test.sqlite3"}
# Otherwise each test client starts by listing every static file.
WHITENOISE_AUTOREFRESH = True
# No test may depend on how quick the machine is.
HEATMAP_SLOW_SECONDS = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
