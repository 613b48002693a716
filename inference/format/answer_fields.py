"""The fields of a trace whose answer or tool call is JSON: each scalar, with its steps and its probability.

All of it is read from the stored steps, so it needs no model.
"""

import json
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from inference.errors import InvalidInput
from inference.format.lazy import AnyTrace
from inference.format.reply import PREFILL_TOKENS, Reply, reply_of
from inference.format.rounding import rounded_number
from inference.format.trace import Basis, Index, Info, Token, Trace
from inference.json_text import (
    Document,
    JsonPath,
    Scalar,
    ScalarValue,
    find_json_so_far,
    json_documents,
    json_values,
    scalar_of,
    spell_path,
)
from inference.params.conversation import JsonObject, function_of
from inference.params.response_format import schema_of
from inference.params.schema_options import Options, SchemaOptions, Visits

MAX_STEPS = 65_536
MAX_FIELDS = 10_000
# Lists and objects count here too.
MAX_VALUES = 5 * MAX_FIELDS
# Of the answer, and of all its paths together: a long key is repeated in the path of each value under it.
MAX_CHARACTERS = 2_000_000
# What models call the object that holds a tool call's arguments.
ARGUMENTS = ("arguments", "parameters")
# A little above float32's smallest number, for an `allowed` that was rounded to zero.
_LEAST_ALLOWED = 1e-38


class AnswerField(Struct, frozen=True):
    """One scalar, written in the steps from `start` up to `end`.

    `logprob` is among the tokens that the schema allowed, where that is known, and `model_logprob` is with no
    schema. Both are null if a step's probability is unknown, and the steps too if a server left them out.
    """

    path: str
    value: ScalarValue
    # As it was written, without its quotes.
    text: str
    start: Index | None = None
    end: Index | None = None
    logprob: float | None = None
    model_logprob: float | None = None
    # The answer ended inside this value.
    is_cut_short: bool = False
    # It is an enum or a boolean, whose options a local model can score.
    has_options: bool = False


class AnswerFields(Struct, frozen=True):
    """`fields` is in the order of the text, and empty if the answer holds no JSON."""

    fields: list[AnswerField]
    basis: Basis
    # The answer ended before its JSON did.
    is_cut_short: bool = False


class Located(NamedTuple):
    """A scalar under its field's path. `is_written` says whether its characters are those of the reply."""

    path: JsonPath
    scalar: Scalar
    options: Options | None
    is_written: bool = True


def answer_fields(trace: AnyTrace) -> list[AnswerField]:
    """Empty if the answer holds no JSON, or is past the limits. For a list or a file that must not fail."""
    try:
        return read_fields(trace).fields
    except InvalidInput:
        return []


def least_likely(fields: Iterable[AnswerField]) -> AnswerField | None:
    known = (field for field in fields if field.logprob is not None)
    return min(known, key=lambda field: field.logprob or 0, default=None)


def read_fields(trace: AnyTrace) -> AnswerFields:
    steps = trace.steps[: MAX_STEPS + 1]
    if len(steps) > MAX_STEPS:
        raise _too_large(f"This answer has more than {MAX_STEPS:,} tokens")
    prompt_end = trace.prompt_tokens[max(0, len(trace.prompt_tokens) - PREFILL_TOKENS) :]
    reply = reply_of(Trace(trace.info, list(prompt_end), list(steps)))
    located, is_cut_short = locate_fields(trace.info, reply.text)
    return AnswerFields([_field(one, steps, reply) for one in located], trace.info.basis, is_cut_short)


def locate_fields(info: Info, reply: str) -> tuple[list[Located], bool]:
    """The fields of the tool calls, or else of the answer, and whether the last JSON was cut short."""
    if len(reply) + sum(len(call.arguments) for call in info.tool_calls) > MAX_CHARACTERS:
        raise _too_large(f"This answer has more than {MAX_CHARACTERS:,} characters")
    read = _ScalarReader().read
    written = {document: read(reply, document) for document in json_documents(reply)}
    calls = [document for document, scalars in written.items() if _is_call(scalars)]
    # A server may have left a call's tokens out of the steps.
    if sum(call.is_whole for call in calls) < len(info.tool_calls):
        return _stated_calls(info, chain(*written.values()))
    if calls:
        return list(_call_fields(info, [written[call] for call in calls])), not calls[-1].is_whole
    settings = info.params or info.reported
    response_format = settings.response_format if settings else None
    found = find_json_so_far(reply)
    # Without a schema, "42" is a number and not JSON, and the "[1]" in a sentence is a footnote.
    if found is None or not (response_format or _is_structured(reply, found.start, found.end)):
        return [], False
    schema = SchemaOptions(schema_of(response_format) if response_format else {})
    scalars = written.get(found) or read(reply, found)
    return [Located(one.path, one, schema.at(one.path, one.value)) for one in scalars], not found.is_whole


class _ScalarReader:
    """Reads the scalars of several documents, under limits on them all."""

    def __init__(self) -> None:
        self._fields = self._values = self._path_characters = 0

    def read(self, text: str, document: Document) -> list[Scalar]:
        scalars = []
        for value in json_values(text, document.start, document.end):
            self._values += 1
            if self._values > MAX_VALUES:
                raise _too_large(f"This answer has more than {MAX_VALUES:,} values, lists and objects")
            self._path_characters += sum(len(str(step)) + 1 for step in value.path)
            if self._path_characters > MAX_CHARACTERS:
                raise _too_large(f"This answer's paths have more than {MAX_CHARACTERS:,} characters")
            if scalar := scalar_of(text, value):
                scalars.append(scalar)
                self._fields += 1
            if self._fields > MAX_FIELDS:
                raise _too_large(f"This answer has more than {MAX_FIELDS:,} fields")
        return scalars


def _is_structured(reply: str, start: int, end: int) -> bool:
    opens_line = not reply[reply.rfind("\n", 0, start) + 1 : start].strip(" \t`jsonJSON")
    ends_line = not reply[end:].partition("\n")[0].strip(" \t\r`")
    return reply[start] in "{[" and ('"' in reply[start:end] or (opens_line and ends_line))


def _is_call(scalars: list[Scalar]) -> bool:
    """An object with a name and arguments, and nothing else."""
    others = [one.path for one in scalars if one.path != ("name",)]
    is_named = len(others) < len(scalars)
    return is_named and bool(others) and all(path[1:] and path[0] in ARGUMENTS for path in others)


def _call_fields(info: Info, calls: list[list[Scalar]]) -> Iterator[Located]:
    """Their paths are `name` and `arguments.city`, after `[0]` and so on if there are several calls."""
    settings = info.params or info.reported
    tools: dict[str, JsonObject] = {
        str(tool.get("name")): tool for tool in map(function_of, (settings.tools if settings else None) or ())
    }
    names, unknown = SchemaOptions({"enum": list(tools)}), SchemaOptions({})
    visits = Visits()
    schemas = {name: SchemaOptions(tool.get("parameters"), visits) for name, tool in tools.items()}
    for index, scalars in enumerate(calls):
        name = next((one.value for one in scalars if one.path == ("name",)), None)
        schema = schemas.get(str(name), unknown)
        for one in scalars:
            options = (names if one.path == ("name",) else schema).at(one.path[1:], one.value)
            yield Located((index, *one.path) if calls[1:] else one.path, one, options)


def _stated_calls(info: Info, in_text: Iterable[Scalar]) -> tuple[list[Located], bool]:
    """A server spells a call's arguments anew, so each is looked up among the values that the steps hold."""
    unused: defaultdict[tuple[JsonPath, str], deque[Scalar]] = defaultdict(deque)
    for scalar in in_text:
        unused[scalar.path[-1:], json.dumps(scalar.value)].append(scalar)

    def placed(one: Located) -> Located:
        alike = unused[one.path[-1:], json.dumps(one.scalar.value)]
        return one._replace(scalar=alike.popleft()) if alike else one._replace(is_written=False)

    read, calls, is_cut_short = _ScalarReader().read, [], False
    for call in info.tool_calls[:MAX_FIELDS]:
        found = find_json_so_far(call.arguments)
        scalars = read(call.arguments, found) if found else []
        arguments = (one._replace(path=(ARGUMENTS[0], *one.path)) for one in scalars)
        calls.append([Scalar(("name",), call.name, call.name, 0, 0, is_quoted=True), *arguments])
        is_cut_short = found is not None and not found.is_whole
    return list(map(placed, _call_fields(info, calls))), is_cut_short


def _too_large(finding: str) -> InvalidInput:
    message = f"{finding}, which is the limit for reading fields. tokens.csv has each token's probability."
    return InvalidInput(message, code="result_too_large")


def _field(located: Located, steps: Sequence[Token], reply: Reply) -> AnswerField:
    scalar = located.scalar
    field = AnswerField(spell_path(located.path), scalar.value, scalar.text, is_cut_short=scalar.is_cut_short)
    if not located.is_written:
        return field
    # An empty string has no text. The choice to leave it empty was made at its closing quote.
    own = reply.steps_of(scalar.start, max(scalar.end, scalar.start + 1))
    has_options = located.options is not None and not scalar.is_cut_short
    field = replace(field, start=own.start, end=own.stop, has_options=has_options)
    tokens = steps[own.start : own.stop]
    if any(token.logprob is None for token in tokens):
        return field
    model = math.fsum(token.logprob or 0 for token in tokens)
    legal = math.fsum(math.log(t.allowed or _LEAST_ALLOWED) for t in tokens if t.allowed is not None)
    return replace(field, logprob=rounded_number(min(model - legal, 0)), model_logprob=rounded_number(model))
