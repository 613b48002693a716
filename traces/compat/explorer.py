"""The GPT-2 explorer's four routes. Its clients may match on the error texts, so those are fixed."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse
from msgspec import Struct
from rest_framework.request import Request

from inference import questions as q
from inference.errors import InvalidInput, Unsupported
from inference.fields import Field, Positions, Text, by_name, expect
from inference.fields import Index as IndexRule
from inference.format.trace import Index, Probability
from inference.hub.prompt import PromptEncoder
from inference.plan import check_text_sizes
from traces.access import limits
from traces.compat.base import ExplorerView
from traces.compat.errors import ExplorerError
from traces.conf import site_limits
from traces.web.json_responses import json_response
from traces.web.openapi import Body, Handler, operation

MARKER = "<|endoftext|>"
ERRORS = (400, 401, 403, 411, 413, 429, 500, 503)
WORKER_ERRORS = (*ERRORS, 504)
# The matrix is then about 18 MB, and is sent in one piece.
MAX_ATTENTION_TOKENS = 1500


class DistinctPositions(Positions):
    def parse(self, name: str, value: Any) -> Any:
        positions = super().parse(name, value)
        return expect(name, value, len(set(positions)) == len(positions), "free of repeats")


def _body(*fields: Field, **example: object) -> Body:
    text = Field("text", Text("The text to read.", may_be_empty=False))
    model = Field("model", Text(f"An alias from the catalog. Left out, {ExplorerView.default_model}."), None)
    return Body(
        by_name(text, *fields, model), {"text": "The cat sat on the mat", **example}, allows_unknown=True
    )


POSITION, COUNTED = "counted from 0, which is the start marker.", IndexRule("Counted from 0.")
TOKENIZE_BODY = _body()
TRACE_BODY = _body(Field("token_indices", DistinctPositions(f"Positions, {POSITION}")), token_indices=[2, 6])
ATTENTION_BODY = _body(Field("layer", COUNTED), Field("head", COUNTED), layer=4, head=11)
PREDICT_BODY = _body(Field("token_index", IndexRule(f"A position, {POSITION}")), token_index=5)


class NumberedToken(Struct, frozen=True):
    index: Index
    token_id: Index
    token_str: str


class Tokenized(Struct, frozen=True):
    tokens: list[NumberedToken]


class AttentionPattern(Struct, frozen=True):
    """`attention_matrix` is [query][key]."""

    attention_matrix: list[list[Probability]]
    n_heads: Index
    n_layers: Index
    tokens: list[str]


def _route(name: str, answer: type, body: Body, errors: tuple[int, ...]) -> Callable[[Handler], Handler]:
    return operation(
        f"explorer_{name}",
        "Compatibility",
        {200: answer},
        only_errors=errors,
        error_type=ExplorerError,
        body=body,
    )


class TextView(ExplorerView):
    def field(self, name: str) -> Any:
        """A required field of the declared body, with the contract's own words if it is missing."""
        value = self.body.get(name)
        if value is None or (name == "text" and value == ""):
            raise InvalidInput(f'"{name}" field is required')
        assert self.operation.body is not None
        return self.operation.body.fields[name].read(self.body)

    def read_sequence(self, text: str) -> q.Sequence:
        """The marker is added even to a text that starts with one, so index 1 is always the text's first."""
        spec = self.spec
        if limits.is_long_text(text):
            limits.admit_text(self.viewer, text)
        check_text_sizes({"text": text}, spec, site_limits())
        ids = [*_opening(spec.encoder), *spec.encoder.encode(text)]
        limit = min(spec.shape.context, site_limits().max_tokens)
        if len(ids) > limit:
            raise InvalidInput(
                f"text has {len(ids)} tokens with the start marker; the limit on {spec.ref.alias} is {limit}."
            )
        return q.Sequence(str(spec.ref.alias), ids, spec.ref.revision)

    def ask(self, question: q.Question) -> Any:
        question.check(self.spec.shape, site_limits())
        return self.run(question)


class TokenizeView(TextView):
    @_route("tokenize", Tokenized, TOKENIZE_BODY, ERRORS)
    def post(self, request: Request) -> HttpResponse:
        """Split a text into tokens, after <|endoftext|>. This needs no worker."""
        ids = self.read_sequence(self.field("text")).ids
        pieces = self.spec.encoder.vocabulary.pieces(ids)
        return json_response(Tokenized([NumberedToken(i, ids[i], p.token) for i, p in enumerate(pieces)]))


class TraceView(TextView):
    @_route("trace", q.Paths, TRACE_BODY, WORKER_ERRORS)
    def post(self, request: Request) -> HttpResponse:
        """Follow some tokens through the layers, in the plane of one shared PCA."""
        text, indices = self.field("text"), self.field("token_indices")
        sequence = self.read_sequence(text)
        for index in indices:
            _check_token_index(index, sequence)
        return json_response(self.ask(q.TrajectoriesQuestion(sequence, indices)))


class AttentionView(TextView):
    @_route("attention", AttentionPattern, ATTENTION_BODY, WORKER_ERRORS)
    def post(self, request: Request) -> HttpResponse:
        """Get one head's attention over a whole text."""
        text = self.field("text")
        layer, head = (self.field(name) for name in ("layer", "head"))
        sequence, shape = self.read_sequence(text), self.spec.shape
        if not shape.num_heads:
            raise Unsupported(f"The model {sequence.model} has no attention heads.")
        for name, index, count in (("layer", layer, shape.num_layers), ("head", head, shape.num_heads)):
            if not 0 <= index < count:
                raise InvalidInput(f"{name} must be between 0 and {count - 1}")
        if len(sequence.ids) > MAX_ATTENTION_TOKENS:
            raise InvalidInput(
                f"text has {len(sequence.ids)} tokens with the start marker; the limit here is "
                f"{MAX_ATTENTION_TOKENS}. For a longer text, make a trace and read its attention under /api/."
            )
        answer = self.ask(q.AttentionQuestion(sequence, layer, head))
        return json_response(
            AttentionPattern(answer.matrix, shape.num_heads, shape.num_layers, answer.tokens)
        )


class PredictView(TextView):
    @_route("predict", q.Predictions, PREDICT_BODY, WORKER_ERRORS)
    def post(self, request: Request) -> HttpResponse:
        """Get each layer's five best guesses at what follows a token, by the logit lens."""
        text, index = self.field("text"), self.field("token_index")
        sequence = self.read_sequence(text)
        _check_token_index(index, sequence)
        return json_response(self.ask(q.PredictionsQuestion(sequence, index, top_k=5)))


def _opening(encoder: PromptEncoder) -> list[int]:
    """The marker. In a vocabulary without it, the start token stands in, or else the end token."""
    if len(marker := encoder.encode(MARKER)) == 1:
        return marker
    return [token_id for token_id in (encoder.bos_id, encoder.eos_id) if token_id is not None][:1]


def _check_token_index(index: int, sequence: q.Sequence) -> None:
    if not 0 <= index < len(sequence.ids):
        raise InvalidInput(f"token_index {index} out of range (0–{len(sequence.ids) - 1})")
