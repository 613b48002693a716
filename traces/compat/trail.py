"""Token Trail's routes under /v1/. Its "raw" probabilities are the unscaled `model` basis."""

from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Literal

from django.http import HttpResponse
from django.utils.functional import cached_property
from msgspec import Struct
from rest_framework.request import Request

from inference import requests
from inference.catalog import CatalogEntry
from inference.format.trace import (
    Distribution,
    FinishReason,
    Index,
    ModelRef,
    NonNegative,
    Probability,
    Token,
    Trace,
)
from inference.plan import plan
from traces.access.servers import require_access
from traces.access.viewers import Viewer, token_of, viewer_as
from traces.compat.base import TrailView
from traces.compat.errors import TrailError
from traces.compat.trail_request import TRAIL_FIELDS, check_prompt_tokens, parse_trail_request
from traces.conf import site_catalog, site_limits
from traces.errors import BadCredentials, Forbidden
from traces.jobs.heartbeat import model_states
from traces.web.json_responses import json_response
from traces.web.openapi import Body, operation

ERRORS = (411, 413, 422, 500, 503)
TRAIL_BODY = Body(TRAIL_FIELDS, {"prompt": "The cat sat on the", "model": "gpt2", "max_new_tokens": 4})


class TrailToken(Struct, frozen=True):
    token_id: Index | None
    token: str


class TrailAlternative(Struct, frozen=True):
    token: str
    token_id: Index | None
    probability: Probability


class TrailStep(Struct, frozen=True):
    """`alternatives` are the likeliest tokens, whether or not the selected one is among them."""

    step: Index
    selected_token: str
    selected_token_id: Index | None
    selected_probability: Probability | None
    alternatives: list[TrailAlternative]
    step_ms: NonNegative
    elapsed_ms: NonNegative


class TrailDecoding(Struct, frozen=True):
    """The settings as they were sent, or their defaults."""

    method: Literal["greedy", "sample"]
    temperature: NonNegative
    top_p: Probability
    seed: int | None
    probability_basis: Literal["raw_softmax_logits"]


class TrailTiming(Struct, frozen=True):
    """The worker's own time, without the wait in the queue or the model's loading."""

    prompt_tokenisation_ms: NonNegative
    first_step_ms: NonNegative
    total_trace_ms: NonNegative


class TrailTrace(Struct, frozen=True):
    """`generated_text` is the continuation alone."""

    schema_version: Literal["1.0"]
    model: ModelRef
    prompt: str
    prompt_tokens: list[TrailToken]
    generated_text: str
    steps: list[TrailStep]
    decoding: TrailDecoding
    timing: TrailTiming
    finish_reason: FinishReason


def trail_trace(trace: Trace, asked_seed: int | None) -> TrailTrace:
    info = trace.info
    params, timing = info.params, info.timing
    assert params and params.prompt and timing and info.finish_reason and trace.candidates
    choices = trace.candidates[len(trace.prompt_tokens) :]
    _, *elapsed = accumulate(timing.step_ms, initial=timing.tokenize_ms)
    columns = zip(trace.steps, (choice.model for choice in choices), timing.step_ms, elapsed, strict=True)
    steps = [_step(number, *row) for number, row in enumerate(columns)]
    return TrailTrace(
        schema_version="1.0",
        model=info.model,
        prompt=params.prompt,
        prompt_tokens=[TrailToken(token.token_id, token.token) for token in trace.prompt_tokens],
        generated_text=info.text,
        steps=steps,
        decoding=TrailDecoding(
            method="sample" if params.temperature else "greedy",
            temperature=params.temperature,
            top_p=params.top_p,
            seed=asked_seed,
            probability_basis="raw_softmax_logits",
        ),
        timing=TrailTiming(timing.tokenize_ms, timing.first_step_ms, steps[-1].elapsed_ms),
        finish_reason=info.finish_reason,
    )


def _step(number: int, token: Token, model: Distribution | None, step_ms: float, elapsed: float) -> TrailStep:
    assert model is not None
    return TrailStep(
        step=number,
        selected_token=token.token,
        selected_token_id=token.token_id,
        selected_probability=model.selected_prob,
        alternatives=list(map(TrailAlternative, model.tokens, model.token_ids, model.probs)),
        step_ms=step_ms,
        elapsed_ms=round(elapsed, 3),
    )


class TrailModel(Struct, frozen=True):
    """`ready` holds once a live worker has loaded the model. Any other is loaded by its first call."""

    alias: str
    repository: str
    revision: str | None
    ready: bool


class OpenAIModel(Struct, frozen=True):
    """`id` is the alias. `created` is 0, since the site does not know when a model was made."""

    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class TrailModels(Struct, frozen=True):
    """`models` is Token Trail's list, and `object` and `data` are OpenAI's."""

    models: list[TrailModel]
    object: Literal["list"]
    data: list[OpenAIModel]


class TracesView(TrailView):
    @operation(
        "trail_trace",
        "Compatibility",
        {200: TrailTrace},
        only_errors=(*ERRORS, 401, 403, 429, 504),
        error_type=TrailError,
        body=TRAIL_BODY,
    )
    def post(self, request: Request) -> HttpResponse:
        """Continue a prompt and wait for the trace, in Token Trail's shape. Nothing is kept."""
        asked = parse_trail_request(self.body)
        check_prompt_tokens(asked, self.spec.encoder)
        seed = plan(requests.Request(asked), self.spec, site_limits()).params.seed
        trace = self.run(requests.Request(replace(asked, seed=seed)))
        return json_response(trail_trace(trace, asked.seed))


class ModelsView(TrailView):
    @operation("trail_models", "Compatibility", {200: TrailModels}, only_errors=ERRORS, error_type=TrailError)
    def get(self, request: Request) -> HttpResponse:
        """List the catalog, in Token Trail's shape and in OpenAI's.

        With an API token, `data` also has the models behind a server that its account may run.
        """
        states = model_states()
        models = [
            TrailModel(alias, entry.repository, entry.revision, states[alias].ready)
            for alias, entry in site_catalog().entries.items()
            if entry.server is None
        ]
        listed = [
            OpenAIModel(alias, "model", 0, entry.server.kind if entry.server else "local")
            for alias, entry in site_catalog().entries.items()
            if entry.server is None or self._may_run(entry)
        ]
        return json_response(TrailModels(models, "list", listed))

    @cached_property
    def _key_holder(self) -> Viewer | None:
        """Never a cookie's account. Token Trail's clients may send any key, so a wrong one counts as none."""
        with suppress(BadCredentials):
            if token := token_of(self.request._request):
                return viewer_as(self.request._request, token.user_id)
        return None

    def _may_run(self, entry: CatalogEntry) -> bool:
        if self._key_holder is None:
            return False
        try:
            require_access(self._key_holder, entry)
        except Forbidden:
            return False
        return True
