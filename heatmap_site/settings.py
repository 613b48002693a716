"""Every choice that an operator has is a `HEATMAP_` environment variable; docs/settings.md lists them."""

import ssl
import sys
from pathlib import Path
from typing import Any

from csp.constants import NONCE, NONE, SELF

from heatmap_site import environment as env
from heatmap_site.data_dir import prepare_data_dir, stored_secret_key

PACKAGE_DIR = Path(__file__).resolve().parent
# The wheel carries templates/ and static/ inside this package; a checkout has them beside it.
ASSETS_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent
HEATMAP_DATA_DIR = prepare_data_dir(env.text("HEATMAP_DATA_DIR"))

# Models

HEATMAP_DEFAULT_MODEL = env.text("HEATMAP_DEFAULT_MODEL", "gpt2")
HEATMAP_MODELS_FILE = env.text("HEATMAP_MODELS_FILE")
HEATMAP_DEVICE = env.text("HEATMAP_DEVICE", "auto")
HEATMAP_DTYPE = env.text("HEATMAP_DTYPE", "auto")
HEATMAP_TUNED = env.switch("HEATMAP_TUNED", True)
HEATMAP_MODEL_MEMORY_MB = env.integer("HEATMAP_MODEL_MEMORY_MB", 0, minimum=0)
HEATMAP_EXAMPLES = env.switch("HEATMAP_EXAMPLES", True)

# Limits

HEATMAP_MAX_TOKENS = env.integer("HEATMAP_MAX_TOKENS", 8192)
HEATMAP_MAX_NUMBERS = env.integer("HEATMAP_MAX_NUMBERS", 10_000_000)
HEATMAP_MAX_SWEEP_TOKENS = env.integer("HEATMAP_MAX_SWEEP_TOKENS", 500_000)
HEATMAP_MAX_STUDY_ROWS = env.integer("HEATMAP_MAX_STUDY_ROWS", 20_000)
HEATMAP_MAX_STUDY_TOKENS = env.integer("HEATMAP_MAX_STUDY_TOKENS", 10_000_000)
HEATMAP_MAX_STUDY_MB = env.number("HEATMAP_MAX_STUDY_MB", 256, minimum=1)
HEATMAP_SERVER_URL = env.text("HEATMAP_SERVER_URL").rstrip("/")
HEATMAP_SERVER_SECONDS = env.number("HEATMAP_SERVER_SECONDS", 120, minimum=0.1)
HEATMAP_JOB_SECONDS = env.number("HEATMAP_JOB_SECONDS", 300, minimum=0.1)
HEATMAP_MAX_WAITERS = env.integer("HEATMAP_MAX_WAITERS", 8)
HEATMAP_WAIT_SECONDS = env.number("HEATMAP_WAIT_SECONDS", 30, minimum=1)
HEATMAP_RATE_LIMIT = env.rate("HEATMAP_RATE_LIMIT", "60/min")
HEATMAP_SLOW_SECONDS = env.number("HEATMAP_SLOW_SECONDS", 30 if HEATMAP_RATE_LIMIT else 0)
HEATMAP_MAX_UNFINISHED_PER_CLIENT = env.integer("HEATMAP_MAX_UNFINISHED_PER_CLIENT", 32)
HEATMAP_MAX_UNFINISHED = env.integer("HEATMAP_MAX_UNFINISHED", 500)
HEATMAP_LONG_TEXT_LIMIT = env.rate("HEATMAP_LONG_TEXT_LIMIT", "60/min")
HEATMAP_CALL_LIMIT = env.rate("HEATMAP_CALL_LIMIT", "1200/min")
HEATMAP_MAX_OPEN_CALLS = env.integer("HEATMAP_MAX_OPEN_CALLS", 16)
HEATMAP_MAX_DOWNLOADS = env.integer("HEATMAP_MAX_DOWNLOADS", 4)
HEATMAP_QUOTA_MB = env.number("HEATMAP_QUOTA_MB", 2048)
HEATMAP_DISK_RESERVE_MB = env.number("HEATMAP_DISK_RESERVE_MB", 1024)
HEATMAP_DATABASE_MB = env.number("HEATMAP_DATABASE_MB", 0)
HEATMAP_KEPT_ANSWERS_MB = env.number("HEATMAP_KEPT_ANSWERS_MB", 2048)
HEATMAP_MAX_BODY_BYTES = env.integer("HEATMAP_MAX_BODY_BYTES", 2**20)
HEATMAP_MAX_IMPORT_BYTES = env.integer("HEATMAP_MAX_IMPORT_BYTES", 50 * 2**20)
HEATMAP_MAX_CALL_BYTES = env.integer("HEATMAP_MAX_CALL_BYTES", 20 * 2**20)
# The three limits above are kept by `traces.web.limits`, which also covers uploads.
DATA_UPLOAD_MAX_MEMORY_SIZE = None
HEATMAP_TRUSTED_PROXIES = env.networks("HEATMAP_TRUSTED_PROXIES")

# People

HEATMAP_ANONYMOUS_RUN = env.switch("HEATMAP_ANONYMOUS_RUN", True)
HEATMAP_ANONYMOUS_PUBLISH = env.switch("HEATMAP_ANONYMOUS_PUBLISH", True)
HEATMAP_ANONYMOUS_GALLERY = env.switch("HEATMAP_ANONYMOUS_GALLERY", True)
HEATMAP_SIGN_UP = env.switch("HEATMAP_SIGN_UP", True)
HEATMAP_SIGN_IN_LIMIT = env.rate("HEATMAP_SIGN_IN_LIMIT", "10/hour")
HEATMAP_CONTACT = env.text("HEATMAP_CONTACT", "whoever runs this site")

AUTHENTICATION_BACKENDS = ["traces.accounts.attempts.LimitedBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword", "UserAttributeSimilarity")
]
LOGIN_URL = "accounts:sign-in"
LOGIN_REDIRECT_URL = "accounts:account"

# Hosting

HEATMAP_WEB_PROCESSES = env.integer("HEATMAP_WEB_PROCESSES", 2)
HEATMAP_WEB_THREADS = env.integer("HEATMAP_WEB_THREADS", 16)
HEATMAP_EXPIRE_ANONYMOUS_DAYS = env.number("HEATMAP_EXPIRE_ANONYMOUS_DAYS", 0)
HEATMAP_METRICS_TOKEN = env.text("HEATMAP_METRICS_TOKEN")

# Django

DEBUG = env.switch("HEATMAP_DEBUG", False)
SECRET_KEY = env.text("HEATMAP_SECRET_KEY") or stored_secret_key(HEATMAP_DATA_DIR)
ROOT_URLCONF = "heatmap_site.urls"
WSGI_APPLICATION = "heatmap_site.wsgi.application"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "traces",
    "traces.accounts",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "corsheaders",
    "csp",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "heatmap_site.logs.log_requests",
    "traces.conf.follow_catalog",
    "corsheaders.middleware.CorsMiddleware",
    "traces.web.error_pages.ErrorMiddleware",
    "traces.web.browser.BrowserCookieMiddleware",
    "traces.web.browser.HistoryMiddleware",
    "traces.web.limits.BodyLimitMiddleware",
    "traces.web.limits.SlowRequestMiddleware",
    "traces.web.idempotency.RepeatMiddleware",
    # Inside that, so that a page which is sent again keeps the policy that has its nonce.
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS_DIR / "static"]
# Files are served from where they are installed, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True
# Pages name each file with a digest of its content, so a browser can keep it.
WHITENOISE_MAX_AGE = 0 if DEBUG else 24 * 3600

# API

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
}
SPECTACULAR_SETTINGS: dict[str, Any] = {
    "TITLE": "Token Heatmap Gallery",
    "DESCRIPTION": "Make, read and compare token-by-token traces of language models.",
    "VERSION": "1.2.0",
    "OAS_VERSION": "3.1.0",
    "POSTPROCESSING_HOOKS": ["traces.web.openapi.resolve_types"],
}

# Compatibility routes, the only ones that pages of other origins may call

EXPLORER_PATHS = r"/(tokenize|trace|attention|predict)/?\Z"
# Calls lie under /v1/ too, but spend an account's allowance, so no other origin may make one.
CALL_PATHS = r"/v1/chat/"
TOKEN_TRAIL_PATHS = r"/(v1/(?!chat/)|health/?\Z)"
# What words an error on each API's paths, be they routes or not.
JSON_ERROR_FORMATS = {
    "/api/": "traces.web.json_responses.error_response",
    CALL_PATHS: "traces.calls.errors.openai_error",
    EXPLORER_PATHS: "traces.compat.errors.explorer_error",
    TOKEN_TRAIL_PATHS: "traces.compat.errors.trail_error",
}
CORS_URLS_REGEX = f"{EXPLORER_PATHS}|{TOKEN_TRAIL_PATHS}"
CORS_ALLOW_ALL_ORIGINS = env.items("HEATMAP_CORS_ORIGINS", "*") == ["*"]
CORS_ALLOWED_ORIGINS = env.origins("HEATMAP_CORS_ORIGINS")
CORS_ALLOW_METHODS = ["GET", "POST", "OPTIONS"]
CORS_ALLOW_HEADERS = ["authorization", "content-type", "*"]
CORS_EXPOSE_HEADERS = ["Retry-After"]
# A hosted front end may call a server on the visitor's own machine.
CORS_ALLOW_PRIVATE_NETWORK = True

# Security

hosts = env.items("HEATMAP_ALLOWED_HOSTS")
NAMED_HOSTS = [*(host for host in hosts if host != "private"), "localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS = NAMED_HOSTS
if "private" in hosts:
    # Django has no pattern for "any address", so the middleware decides.
    ALLOWED_HOSTS = [*NAMED_HOSTS, "*"]
    MIDDLEWARE.insert(
        MIDDLEWARE.index("django.middleware.common.CommonMiddleware"),
        "traces.web.hosts.PrivateHostMiddleware",
    )
if env.switch("HEATMAP_HTTPS", False):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    # Health checks and scrapers reach the process itself, not the proxy. The compatibility routes
    # promise never to redirect. These patterns are matched against the path without its first slash.
    SECURE_REDIRECT_EXEMPT = [r"^metrics$", f"^{EXPLORER_PATHS[1:]}", f"^{TOKEN_TRAIL_PATHS[1:]}"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [NONE],
        # The nonce is for the import map, which browsers accept only inline.
        "script-src": [SELF, NONCE],
        "style-src": [SELF],
        "img-src": [SELF, "data:", "blob:"],
        "font-src": [SELF],
        "connect-src": [SELF],
        "frame-src": [SELF],
        "form-action": [SELF],
        "base-uri": [NONE],
        "frame-ancestors": [NONE],
    }
}

# Database

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
database = env.database("HEATMAP_DATABASE_URL") or {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HEATMAP_DATA_DIR / "heatmap.sqlite3",
}
if database["ENGINE"].endswith("sqlite3"):
    database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        # With secure_delete, a deleted prompt does not linger in the file's free pages.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON",
    }
else:
    database["OPTIONS"] = {"connect_timeout": 5, **database.get("OPTIONS", {})}
DATABASES = {"default": {**database, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}

# Queue

HEATMAP_LEASE_SECONDS = env.number("HEATMAP_LEASE_SECONDS", 30, minimum=1)
HEATMAP_DRAIN_SECONDS = env.number("HEATMAP_DRAIN_SECONDS", 20)
HEATMAP_BATCH_TRACES = env.integer("HEATMAP_BATCH_TRACES", 48)
HEATMAP_BATCH_TOKENS = env.integer("HEATMAP_BATCH_TOKENS", 3072)

# The kinds of job. Each has a `traces.jobs.kinds.Handler`, in its feature's folder.
JOB_HANDLERS = {
    "trace": "traces.trace.job.TraceHandler",
    "synchronous_trace": "traces.trace.job.SynchronousTraceHandler",
    "question": "traces.trace.job.QuestionHandler",
    "study": "traces.studies.job.StudyHandler",
    "mean": "traces.studies.job.MeanHandler",
    "study_divergence": "traces.studies.job.DivergenceHandler",
    "study_neuron": "traces.studies.job.NeuronHandler",
}

CELERY_BROKER_URL = env.url("HEATMAP_BROKER_URL", ("redis", "rediss")) or "filesystem://localhost"
if CELERY_BROKER_URL == "filesystem://localhost":
    CELERY_BROKER_TRANSPORT = "traces.jobs.transport:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": str(HEATMAP_DATA_DIR / "broker"), "polling_interval": 0.02}
else:
    # Without these, and with retries, a dead broker would hang the request that publishes.
    CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 1, "socket_timeout": 2, "max_retries": 0}
if CELERY_BROKER_URL.startswith("rediss://"):
    # Left unset, Kombu accepts any certificate.
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 1

# Logs

log_level = env.choice("HEATMAP_LOG_LEVEL", "info", ("debug", "info", "warning", "error")).upper()
log_format = env.choice("HEATMAP_LOG_FORMAT", "text" if sys.stderr.isatty() else "json", ("text", "json"))
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {"()": "heatmap_site.logs.JsonFormatter"},
        "text": {"()": "heatmap_site.logs.TextFormatter"},
    },
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": log_format,
        }
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": log_level} for name in ("heatmap_site", "inference", "traces")},
        "django": {"handlers": [], "level": "WARNING"},
        # Refusals are in the site's own request lines, which leave out the path.
        "django.request": {"level": "ERROR"},
        "gunicorn.access": {"handlers": [], "level": "WARNING", "propagate": False},
        "gunicorn.error": {"handlers": [], "level": "WARNING", "propagate": True},
    },
}
