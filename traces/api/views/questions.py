"""Routes that may need the worker: 202 with Retry-After until the answer is there, which is then kept."""

from django.http import HttpRequest, HttpResponse
from msgspec import Struct
from rest_framework.request import Request

from inference.compare import Comparison
from inference.questions import ActivationDiff, HeadMatrix, Paths, Shares
from traces.api.base import ApiView
from traces.api.openapi import File, Parameter, operation
from traces.api.responses import json_response, stored_json_response
from traces.api.schemas import INDEX, TEXT
from traces.models import Stage
from traces.queue import Pending
from traces.services import questions
from traces.services.access.lookup import get_trace
from traces.services.comparing import compare_traces
from traces.services.fields import Query

ERRORS = (404, 409, 429)
NPZ = "application/octet-stream"
WAITING_FOR: dict[str, str] = {
    Stage.QUEUED: "Waiting for the worker.",
    Stage.DOWNLOADING: "The model is being downloaded.",
    Stage.LOADING: "The model is being loaded.",
}
HEAD = [
    Parameter("layer", INDEX, "Counted from 0.", required=True),
    Parameter("head", INDEX, "Counted from 0.", required=True),
]
POSITIONS = [
    Parameter(
        "positions",
        {"type": "array", "items": INDEX, "minItems": 1, "uniqueItems": True},
        "Token positions, counted through the prompt and on into the steps.",
        required=True,
    ),
    Parameter("normalize", {"type": "boolean"}, "Scale each vector to length 1 before the PCA."),
]
TARGET = [
    Parameter("step", INDEX, "The step to explain."),
    Parameter("token", INDEX, "In place of step: a position, so that a prompt token can be explained."),
    Parameter("versus_token_id", INDEX, "Explain the lead over this token, not over the mean logit."),
]
STEP = Parameter("step", INDEX, "The step.", required=True, where="path")
PAIR = [Parameter(name, TEXT, "A trace's id.", required=True) for name in "ab"]


class Waiting(Struct, frozen=True):
    """Repeat the request after the seconds in Retry-After."""

    status: str
    message: str
    worker_available: bool


class AttentionView(ApiView):
    @operation("read_attention", "Inside", {200: HeadMatrix, 202: Waiting}, errors=ERRORS, parameters=HEAD)
    def get(self, request: Request, trace_id: str) -> HttpResponse:
        """Read one head's attention matrix, over all positions."""
        row, query = get_trace(self.viewer, trace_id), self.query
        return _answer(
            request, questions.attention(self.viewer, row, query.integer("layer"), query.integer("head"))
        )


class TrajectoriesView(ApiView):
    @operation("read_trajectories", "Inside", {200: Paths, 202: Waiting}, errors=ERRORS, parameters=POSITIONS)
    def get(self, request: Request, trace_id: str) -> HttpResponse:
        """Read chosen tokens' paths through the layers, in two principal components."""
        row, query = get_trace(self.viewer, trace_id), self.query
        positions, normalize = query.integers("positions"), query.flag("normalize")
        return _answer(request, questions.trajectories(self.viewer, row, positions, normalize))


class SidecarView(ApiView):
    @operation("read_sidecar", "Inside", {200: File(NPZ), 202: Waiting}, errors=ERRORS, parameters=[STEP])
    def get(self, request: Request, trace_id: str, step: str) -> HttpResponse:
        """Download a step's attention weights and Q, K and V, for `numpy.load`."""
        row, index = get_trace(self.viewer, trace_id), Query({"step": step}).integer("step")
        outcome = questions.sidecar(self.viewer, row, index)
        if isinstance(outcome, Pending):
            return _waiting(outcome)
        disposition = f'attachment; filename="{row.pk}-{index}.npz"'
        return HttpResponse(outcome.value, content_type=NPZ, headers={"Content-Disposition": disposition})


class AttributionView(ApiView):
    @operation("read_attribution", "What if", {200: Shares, 202: Waiting}, errors=ERRORS, parameters=TARGET)
    def get(self, request: Request, trace_id: str) -> HttpResponse:
        """Read each head's and MLP's share in a token's logit."""
        row, query = get_trace(self.viewer, trace_id), self.query
        step, token, versus = (query.optional_integer(parameter.name) for parameter in TARGET)
        return _answer(request, questions.attribution(self.viewer, row, step, token, versus))


class CompareView(ApiView):
    @operation("compare", "What if", {200: Comparison}, errors=[404, 409], parameters=PAIR)
    def get(self, request: Request) -> HttpResponse:
        """Align two traces, and read where and by how much they differ."""
        query = self.query
        return json_response(compare_traces(self.viewer, query.text("a"), query.text("b")).comparison)


class ActivationDiffView(ApiView):
    @operation(
        "compare_activations", "What if", {200: ActivationDiff, 202: Waiting}, errors=ERRORS, parameters=PAIR
    )
    def get(self, request: Request) -> HttpResponse:
        """Read two traces' activation diff, in schema 1.0.0."""
        a, b = (get_trace(self.viewer, self.query.text(name)) for name in "ab")
        return _answer(request, questions.activation_diff(self.viewer, a, b))


def _answer(request: HttpRequest, outcome: questions.Outcome) -> HttpResponse:
    return _waiting(outcome) if isinstance(outcome, Pending) else stored_json_response(request, outcome.blob)


def _waiting(pending: Pending) -> HttpResponse:
    if pending.worker_available:
        message, seconds = WAITING_FOR.get(pending.stage, "The worker is computing this."), "1"
    else:
        message, seconds = "No worker that serves this model is running. This waits until one is.", "2"
    status = "queued" if pending.stage == Stage.QUEUED else "running"
    return json_response(Waiting(status, message, pending.worker_available), 202, {"Retry-After": seconds})
