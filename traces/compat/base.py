"""What the views of both contracts share: other origins, lenient bodies, and waiting for the worker."""

import time
from functools import partial
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.utils.functional import cached_property

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError, InvalidInput
from inference.fields import parse_text
from inference.hub.spec import ModelSpec
from inference.questions import Question
from inference.requests import Request
from traces.access import limits
from traces.compat.errors import explorer_error, trail_error
from traces.compat.trail_request import TRAIL_FIELDS
from traces.conf import site_catalog
from traces.jobs.answers import models_of
from traces.jobs.synchronous import run_and_wait
from traces.jobs.waiting import has_hung_up
from traces.trace.model_specs import wait_for_spec
from traces.web.api import AllowedOrigin, ApiView, SameOriginOrReadOnly
from traces.web.parsers import AnyTypeJsonParser


class CompatView(ApiView):
    permission_classes = [AllowedOrigin | SameOriginOrReadOnly]
    parser_classes = [AnyTypeJsonParser]
    default_model: str

    @cached_property
    def spec(self) -> ModelSpec:
        """Of the model that the body names, or else the contract's own, whatever the site's default."""
        alias = self.body.get("model")
        entry = _local_model(self.default_model if alias is None else parse_text("model", alias))
        return wait_for_spec(entry, self._seconds_left)

    def run(self, work: Request | Question) -> Any:
        """The trace or the answer, while the caller waits. Nothing is stored."""
        limits.require_may_run(self.viewer)
        return run_and_wait(
            "synchronous_trace" if isinstance(work, Request) else "question",
            work,
            client=self.viewer.client,
            timeout=self._seconds_left,
            admit=partial(limits.admit_question, self.viewer, models_of(work)),
            is_abandoned=partial(has_hung_up, self.request.META.get("gunicorn.socket")),
        )

    @cached_property
    def _deadline(self) -> float:
        """One for all of a call's waits, from the first."""
        return time.monotonic() + float(settings.HEATMAP_WAIT_SECONDS)

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()


class ExplorerView(CompatView):
    default_model = "gpt2"

    @classmethod
    def refuse(cls, error: HeatmapError, status: int | None = None) -> HttpResponse:
        return explorer_error(error, status)


class TrailView(CompatView):
    default_model = TRAIL_FIELDS["model"].default

    @classmethod
    def refuse(cls, error: HeatmapError, status: int | None = None) -> HttpResponse:
        return trail_error(error, status)


def _local_model(alias: str) -> CatalogEntry:
    """Any origin may read these routes' errors, so a server's model is refused just as an unknown one is."""
    catalog = site_catalog()
    if not catalog.server_aliases or alias in catalog.local_aliases:
        return catalog.get(alias)
    local = ", ".join(catalog.local_aliases)
    raise InvalidInput.of(
        "model", f"model must be one of {local}. These routes run no model behind a server."
    )
