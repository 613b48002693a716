"""`@operation`: a route's one declaration of its input and answers, from which OpenAPI is generated.

Input is declared with `inference.fields`, whose rules also validate it. Answers are described by the
Structs that they are encoded from.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
from drf_spectacular.utils import extend_schema

from inference.fields import Field, Fields, Schema, Text, fields_of, object_schema
from traces.web.json_responses import ErrorAnswer

Handler = TypeVar("Handler", bound=Callable[..., Any])

JSON = "application/json"
# Any request can be malformed, carry a revoked token or a huge body, or meet a database that is down.
COMMON_ERRORS = (400, 401, 411, 413, 429, 503)
RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "An API token, from the account page."},
    "manageKey": {
        "type": "apiKey",
        "in": "header",
        "name": "X-Manage-Key",
        "description": "The key that came with a new trace or study. Separate several with commas.",
    },
}


@dataclass(frozen=True)
class Body:
    """A request body: the same fields by which the route's service validates it."""

    fields: Fields
    example: Schema | None = None
    # False where a field that is left out keeps the value that a stored trace has.
    has_defaults: bool = True
    allows_unknown: bool = False
    media_type: str = JSON
    # The same request in another media type.
    alternative: "Body | None" = None

    def schema(self) -> Schema:
        properties = {name: self._property(field) for name, field in self.fields.items()}
        schema = object_schema(properties, [name for name, f in self.fields.items() if f.is_required])
        schema["additionalProperties"] = self.allows_unknown
        return schema | ({"examples": [self.example]} if self.example else {})

    def _property(self, field: Field) -> Schema:
        schema = field.rule.schema() | {"description": field.rule.help}
        if field.is_nullable:
            kinds = schema["type"]
            schema["type"] = [*(kinds if isinstance(kinds, list) else [kinds]), "null"]
        elif self.has_defaults and not field.is_required:
            schema["default"] = field.default
        return schema


@dataclass(frozen=True)
class File:
    """An answer that is not JSON."""

    media_type: str


@dataclass(frozen=True)
class Operation:
    """Each of `answers` is a Struct type, a JSON Schema, a `File` or None."""

    name: str
    tag: str
    answers: Mapping[int, Any]
    errors: Sequence[int]
    error_type: Any
    body: Body | None
    # A dataclass of declared fields. Those that `path` names are read from there.
    query: Any
    path: Sequence[Field]

    @property
    def query_parameters(self) -> list[Field]:
        declared = fields_of(self.query).values() if self.query else ()
        return [field for field in declared if field not in self.path]

    def describe(self, docstring: str) -> Schema:
        summary, _, description = docstring.partition("\n\n")
        answers = dict.fromkeys(self.errors, self.error_type) | dict(self.answers)
        described = {
            "operationId": self.name,
            "tags": [self.tag],
            "summary": summary.rstrip("."),
            "description": description,
            "parameters": [
                *(_parameter(field, "path") for field in self.path),
                *(_parameter(field, "query") for field in self.query_parameters),
            ],
            "security": [{}, *({name: []} for name in SECURITY_SCHEMES)],
            "responses": {str(status): _response(status, answers[status]) for status in sorted(answers)},
        }
        if self.body:
            bodies = filter(None, (self.body, self.body.alternative))
            content = {body.media_type: {"schema": body.schema()} for body in bodies}
            described["requestBody"] = {"required": True, "content": content}
        return described


class Id(Text):
    def schema(self) -> Schema:
        return super().schema() | {"pattern": "^[A-Za-z0-9_-]+$"}


TRACE_ID = Field("trace_id", Id("The trace's id."))
# A handler that takes one of these has it in its path, and may answer 404.
IDS = (TRACE_ID, Field("study_id", Id("The study's id.")))


def operation(
    name: str,
    tag: str,
    answers: Mapping[int, Any],
    *,
    errors: Sequence[int] = (),
    only_errors: Sequence[int] = (),
    error_type: Any = ErrorAnswer,
    body: Body | None = None,
    query: Any = None,
    path: Sequence[Field] = (),
    docstring: str | None = None,
) -> Callable[[Handler], Handler]:
    """Describe a view's method. Its docstring gives the summary and, after a blank line, the rest.

    `errors` add to those that any route under /api/ can give; `only_errors` are all that there are.
    """

    def decorate(handler: Any) -> Any:
        ids = [field for field in IDS if field.name in inspect.signature(handler).parameters]
        implied, listed = (404,) if ids else (), (*ids, *path)
        statuses = only_errors or (*COMMON_ERRORS, *errors, *implied, *((403, 415) if body else ()))
        handler.operation = Operation(name, tag, answers, statuses, error_type, body, query, listed)
        described = handler.operation.describe(docstring or inspect.getdoc(handler) or "")
        return extend_schema(operation=described)(handler)

    return decorate


def _parameter(field: Field, where: str) -> Schema:
    schema = field.rule.schema()
    described = {"name": field.name, "in": where, "schema": schema, "description": field.rule.help}
    return described | {"required": field.is_required} | ({"explode": False} if "items" in schema else {})


def _response(status: int, answer: Any) -> Schema:
    response: Schema = {"description": HTTPStatus(status).phrase}
    if isinstance(answer, File):
        response["content"] = {answer.media_type: {"schema": {"type": "string", "format": "binary"}}}
    elif answer is not None:
        response["content"] = {JSON: {"schema": answer}}
    if status in (429, 503):
        response["headers"] = RETRY_AFTER
    return response


def resolve_types(result: Schema, **_: Any) -> Schema:
    """The schema generator's last step: turn each Python type into a reference to its JSON Schema."""
    result = _copy(result)
    places = [place for place in _contents(result) if not isinstance(place["schema"], dict)]
    schemas, components = msgspec.json.schema_components(
        [place["schema"] for place in places], ref_template="#/components/schemas/{name}"
    )
    for place, schema in zip(places, schemas, strict=True):
        place["schema"] = schema
    return {**result, "components": {"schemas": components, "securitySchemes": SECURITY_SCHEMES}}


def _copy(value: Any) -> Any:
    return {key: _copy(item) for key, item in value.items()} if isinstance(value, dict) else value


def _contents(document: Schema) -> Iterator[Schema]:
    for methods in document["paths"].values():
        for described in methods.values():
            for message in (described.get("requestBody", {}), *described["responses"].values()):
                yield from message.get("content", {}).values()
