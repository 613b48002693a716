"""One bounded search for responses, and the requests beside them, inside whatever they were saved in.

Objects, lists and strings that hold JSON are searched alike. Nothing of a wrapper is kept but the fields of a
request, a batch's name for a line, and an error's message.
"""

import base64
import re
from collections.abc import Collection, Container, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any

from msgspec import Raw

from inference.format.archive import Saved
from inference.format.readers import archive_json, failures, inspect_log, trace_json
from inference.format.readers.conversation import message_text, role_of
from inference.format.readers.lenient import decode_leniently, decoder
from inference.format.readers.limits import (
    MAX_DEPTH,
    MAX_NAME_LENGTH,
    TOO_DEEP,
    BadFile,
    Budget,
    OverBudget,
    quote,
)
from inference.format.readers.records import WHOLE_FILE, Record, Skip, Value, is_json, split_values, starts
from inference.format.readers.request import NO_REQUEST, REQUEST_KEYS, RequestInfo
from inference.format.readers.response import ParsedResponse, Reader
from inference.format.readers.servers import READERS
from inference.format.readers.servers.openai_choices import ENTRIES_READER, ENTRY_READER

FORMATS = (
    "trace JSON, its CSV or an archive, "
    "or a saved response from OpenAI, vLLM, SGLang, llama.cpp, Ollama, TGI, Gemini or Cohere"
)
# How JSON, and a stream, start in base64. A HAR file may hold a body so.
_BASE64_STARTS = rb"eyJ|ewo|ew0K|W3si|ZGF0YT|ZXZlbnQ6"
_BASE64 = re.compile(rb'"(?:%s)(?:[A-Za-z0-9+/]*+={0,2})"' % _BASE64_STARTS)
_JSON_IN_STRING = re.compile(rb'"(?:\s|\\[nr])*+(?:[{\[:]|data:|event:|id:|\\")')
# A value is searched only if it holds one of these, which makes a large file of something else quick.
_COMMON_WORDS = {"type", "content", "refusal", "token", "details", "stop"}
_TELLING_KEYS = {key for reader in READERS for key in reader.keys} - _COMMON_WORDS | failures.KEYS
_TELLING_KEYS |= {"logprob", "delta", "tokens_predicted", "schema_version", "steps", "archive_version"}
_MAY_HOLD_RESPONSE = re.compile(
    rb'"(?:(?:%s)[\\"]|%s)' % ("|".join(sorted(_TELLING_KEYS)).encode(), _BASE64_STARTS)
)
# The end of `logprob`, `prob`, `logProbability`, or of `logprobs` where it has a value.
_SCORES = re.compile(rb'rob(?:[\\"]|abilit|s\\*"\s*:\s*[-\[{\d])')
_ENCODED = re.compile(rb'"(?:%s)' % _BASE64_STARTS)
# A file with no scores is most often something else, so until it gives a response it gets little time.
_VISITS_FOR_ADVICE = 20_000
_MAY_HOLD_PROMPT = re.compile(rb'"(?:prompt|messages|contents|inputs?|sampling_params)[\\"]')
# An object with none of these says nothing about a request.
_REQUEST_ONLY_KEYS = REQUEST_KEYS - {"text", "stop", "format"}
_SEVERAL_REQUESTS = "The response has several requests beside it, so none was taken as its own."
_ALTERNATIVES_KEY = re.compile(r"top|alt|cand|option", re.IGNORECASE)
# A recording has its request at most this far from the response: `request.postData.text`, as a string.
_REQUEST_DEPTH = 5
# Of responses with the same tokens, this many are searched for the one that a copy is of.
_MOST_COPIES = 100
_NO_READER = Reader((), None, lambda _: (), "")


@dataclass(slots=True)
class FoundResponse:
    """A parsed response, with where it was found. `stream` tells event streams apart."""

    parsed: ParsedResponse
    reader: Reader
    place: str
    stream: Hashable
    failure: Skip | None = None


Found = FoundResponse | Saved | Skip


@dataclass(frozen=True, slots=True)
class _Location:
    place: str
    stream: Hashable = None
    depth: int = 0
    key: str = ""

    def inside(self, key: str | None = None, place: str | None = None) -> "_Location":
        if self.depth > MAX_DEPTH:
            raise BadFile(TOO_DEEP)
        return _Location(place or self.place, self.stream, self.depth + 1, self.key if key is None else key)


class Search:
    def __init__(self) -> None:
        self._budget = self._whole_budget = Budget()
        self._texts = count()

    def file(self, text: bytes) -> Iterator[Found]:
        """What the file holds, in its order. A line that holds nothing known gives a `Skip`."""
        if _may_hold_scores(text):
            yield from self._lines(text)
            return
        self._budget = Budget(_VISITS_FOR_ADVICE)
        try:
            yield from self._lines(text)
        except OverBudget:
            if self._budget is self._whole_budget:
                raise
            yield Skip(f"The file holds no logprobs. It must be {FORMATS}.")

    def _lines(self, text: bytes) -> Iterator[Found]:
        turns = _Turns(self)
        for value in split_values(text):
            if isinstance(value, Skip):
                yield value
                continue
            found = self._value(value.json, _Location(value.place, value.stream))
            if (first := next(found, None)) is not None:
                yield from turns.answer(chain([first], found))
            elif (not turns.ask(value.json) and value.stream is None) or value.place == WHOLE_FILE:
                yield _unknown(value)

    def _value(self, json: Raw, location: _Location) -> Iterator[Found]:
        if starts(json, b"{") and not location.depth:
            return iter(self._object(json, location))
        self._budget.spend(1, len(json))
        if not _MAY_HOLD_RESPONSE.search(json):
            return iter(())
        if starts(json, b"{"):
            return iter(self._object(json, location))
        return self._list(json, location) if starts(json, b"[") else self._string(json, location)

    def _object(self, json: Raw, location: _Location) -> list[Found]:
        record = Record(json, decoder(dict[str, Raw]).decode(json), location.place)
        # What the object gives if nothing inside it has logprobs: a piece of a stream, or advice.
        unscored: list[Found] | None = None
        if own_format := next((f for f in (archive_json, trace_json) if f.recognises(record)), None):
            try:
                return [own_format.read(record)]
            except BadFile as error:
                unscored = [Skip(error.message)]
                # A log may have a `schema_version` or `steps` of its own, around its responses.
                if own_format is archive_json or b'"selected"' in bytes(record.fields.get("steps", b"")):
                    return unscored
        calls = inspect_log.model_calls(record, self._budget)
        if logged := [one for call in calls for one in self._value(call, location.inside())]:
            return logged
        for reader in _readers(record, location):
            pieces = self._read(reader, json, location)
            if reader.is_event or any(map(_is_scored, pieces)):
                return self._describe(pieces, record, ())
            unscored = pieces if unscored is None else unscored
        searched = record.fields if unscored is None or _may_hold_scores(json) else {}
        inner = {
            key: held for key in searched if (held := list(self._value(searched[key], location.inside(key))))
        }
        if not any(_is_scored(one) for found in inner.values() for one in found):
            if failure := failures.stated_error(record):
                return self._describe([_failed_call(failure, location)], record, inner)
            if unscored is not None:
                return self._describe(unscored, record, inner)
        found = self._describe(_without_copies(list(inner.values())), record, inner)
        if not found and (failure := failures.implied_error(record)):
            return self._describe([_failed_call(failure, location)], record, inner)
        return found

    def _list(self, json: Raw, location: _Location) -> Iterator[Found]:
        items = decoder(list[Raw]).decode(json)
        if starts(items[0], b"{") and _is_entry(Record(items[0], decoder(dict[str, Raw]).decode(items[0]))):
            # One token's alternatives have the same shape as a text's tokens.
            if not _ALTERNATIVES_KEY.search(location.key):
                yield from self._read(ENTRIES_READER, json, location)
            return
        turns, label = _Turns(self), "Item" if location.place == WHOLE_FILE else f"{location.place}, item"
        for number, item in enumerate(items, start=1):
            found = self._value(item, location.inside(place=f"{label} {number}" if len(items) > 1 else None))
            if (first := next(found, None)) is not None:
                yield from turns.answer(chain([first], found))
            else:
                turns.ask(item)

    def _string(self, json: Raw, location: _Location) -> Iterator[Found]:
        values = self._values_in(json)
        first_two = list(islice(values, 2))
        # A recording keeps a whole stream in one string. A list of a stream's lines has an event in each.
        text = next(self._texts) if len(first_two) > 1 else None
        has_found = False
        for value in chain(first_two, values):
            if isinstance(value, Value):
                stream = location.stream if value.stream is None else (text, value.stream)
                for found in self._value(
                    value.json, _Location(location.place, stream, location.inside().depth, location.key)
                ):
                    has_found = True
                    yield found
            elif has_found:
                yield Skip(f"{location.place}, in a body. {value.reason}", value.excerpt)

    def _values_in(self, json: Raw) -> Iterator[Value | Skip]:
        """The JSON that a string holds."""
        if _JSON_IN_STRING.match(json):
            text = decoder(str).decode(json).encode()
        elif _BASE64.fullmatch(json) and len(json) % 4 == 2:
            text = base64.b64decode(bytes(json)[1:-1]).decode(errors="replace").encode()
        else:
            return
        self._budget.spend(5, len(text))
        for value in split_values(text) if is_json(text) else ():
            self._budget.spend(1)
            yield value

    def _read(self, reader: Reader, json: Raw, location: _Location) -> list[Found]:
        pieces: list[Found] = []
        for parsed in reader.read(decode_leniently(json, reader.shape, self._budget)):
            if parsed.has_content:
                self._budget = self._whole_budget
            self._budget.spend(2 + (len(parsed.entries) + len(parsed.prompt_entries)) // 2)
            pieces.append(FoundResponse(parsed, reader, location.place, location.stream))
        return pieces

    def _describe(self, found: list[Found], record: Record, keys: Collection[str]) -> list[Found]:
        """Give the responses what this object knows of their request. They were under its `keys`."""
        responses = [one.parsed for one in found if isinstance(one, FoundResponse)]
        if not responses:
            return found
        beside = {key: json for key, json in record.fields.items() if key not in keys}
        # Most chunks of a stream have only the model's name, which their reader took.
        may_hold_request = keys or "request" in beside or (beside.keys() & _REQUEST_ONLY_KEYS) - {"model"}
        request = self.request(beside) if may_hold_request or not responses[0].model else NO_REQUEST
        title = _title(record)
        for parsed in responses:
            parsed.request, parsed.title = parsed.request.filled_from(request), parsed.title or title
        return found

    def request(self, fields: dict[str, Raw], depth: int = _REQUEST_DEPTH) -> RequestInfo:
        """The request that these fields are, or else hold. Where they hold several, none is taken."""
        own = NO_REQUEST
        if not _REQUEST_ONLY_KEYS.isdisjoint(fields):
            self._budget.spend(3)
            own = RequestInfo.of(self._parsed(fields, REQUEST_KEYS))
        if own.prompt or not depth:
            return own
        inner = {one for json in fields.values() for one in self._requests_in(json, depth - 1)}
        # One whose prompt is token ids, or cannot be read, still has its settings.
        inner = {one for one in inner if one.has_text} or {
            one for one in inner if one.settings or one.warnings
        }
        if len(inner) > 1:
            return own.filled_from(RequestInfo(warnings=(_SEVERAL_REQUESTS,)))
        return inner.pop().filled_from(own) if inner else own

    def _parsed(self, fields: dict[str, Raw], keys: Container[str]) -> dict[str, Any]:
        """Parsed values take far more memory than their text, so each counts against the budget."""
        known = {key: json for key, json in fields.items() if key in keys}
        self._budget.spend(sum(bytes(json).count(b"{") for json in known.values()) // 4)
        return {key: decode_leniently(json, Any, self._budget) for key, json in known.items()}

    def _requests_in(self, json: Raw, depth: int) -> Iterator[RequestInfo]:
        if starts(json, b"[") or not _MAY_HOLD_PROMPT.search(json):
            return
        self._budget.spend(1, len(json))
        if starts(json, b"{"):
            yield self.request(decoder(dict[str, Raw]).decode(json), depth)
        for value in islice(self._values_in(json), 1):
            if isinstance(value, Value) and depth:
                yield from self._requests_in(value.json, depth - 1)

    def turn(self, json: Raw) -> RequestInfo:
        """What an item of a list asks, if it is itself a request or a user's message."""
        self._budget.spend(1)
        if not starts(json, b"{"):
            return NO_REQUEST
        fields = decoder(dict[str, Raw]).decode(json)
        if "content" in fields:
            message = self._parsed(fields, ("role", "type", "content"))
            return RequestInfo(message_text(message)) if role_of(message) == "user" else NO_REQUEST
        return self.request(fields, depth=0)


class _Turns:
    """Pairs the items of a list, or the lines of a file, while each request is followed by its answer."""

    def __init__(self, search: Search) -> None:
        self._search, self._request, self._is_in_step = search, NO_REQUEST, True

    def ask(self, json: Raw) -> bool:
        """Whether the item is a request. Once out of step, items are not looked at."""
        request = self._search.turn(json) if self._is_in_step else NO_REQUEST
        if request.has_text:
            self._is_in_step = self._request is NO_REQUEST
            self._request = request if self._is_in_step else NO_REQUEST
        return request.has_text

    def answer(self, found: Iterable[Found]) -> Iterator[Found]:
        request, self._request, self._is_in_step = self._request, NO_REQUEST, self._request is not NO_REQUEST
        for one in found:
            if isinstance(one, FoundResponse):
                one.parsed.request = one.parsed.request.filled_from(request)
            yield one


def _failed_call(skip: Skip, location: _Location) -> Found:
    """An error in a stream is only the end of an answer."""
    if not isinstance(skip, failures.Failure) or location.stream is not None:
        return skip
    parsed = ParsedResponse("a failed call", error=skip.message)
    return FoundResponse(parsed, _NO_READER, location.place, None, skip)


def _may_hold_scores(json: bytes | Raw) -> bool:
    return bool(_SCORES.search(json) or _ENCODED.search(json))


def _readers(record: Record, location: _Location) -> Iterator[Reader]:
    keys = record.fields.keys()
    yield from (reader for reader in READERS if not keys.isdisjoint(reader.keys) and reader.accepts(record))
    if not location.depth and _is_entry(record):
        yield ENTRY_READER


def _is_entry(record: Record) -> bool:
    return record.holds("token", b'"') and "logprob" in record.fields


def _is_scored(found: Found) -> bool:
    return isinstance(found, Saved) or (isinstance(found, FoundResponse) and found.parsed.is_scored)


def _without_copies(groups: list[list[Found]]) -> list[Found]:
    """What an object's fields hold. Of a response that a log kept twice, the fuller copy stays."""
    if len(groups) < 2:
        return groups[0] if groups else []
    kept: dict[int, list[Found]] = {}
    originals: dict[Hashable, list[ParsedResponse]] = {}
    for number, group in sorted(enumerate(groups), key=lambda pair: _fullness(pair[1]), reverse=True):
        responses = [one.parsed for one in group if isinstance(one, FoundResponse)]
        tokens = _tokens(responses)
        # A copy with no logprobs is known by what it says.
        key = tokens or _said(responses)
        same = (one for one in originals.get(key, [])[:_MOST_COPIES] if _may_be_copy(responses[0], one))
        if key and (original := next(same, None)):
            original.request = original.request.filled_from(responses[0].request)
            original.title = original.title or responses[0].title
        elif key or not responses or any(parsed.error or parsed.prompt_entries for parsed in responses):
            kept[number] = group
            # The group may be the pieces of one stream, or a list of whole responses.
            for part in [responses, *([parsed] for parsed in responses)] if key else ():
                for known_by in filter(None, (_tokens(part), _said(part))):
                    originals.setdefault(known_by, []).append(part[0])
    return [one for number in sorted(kept) for one in kept[number]]


def _tokens(responses: list[ParsedResponse]) -> tuple[tuple[str, float | None], ...]:
    return tuple((entry.token, entry.logprob) for parsed in responses for entry in parsed.entries)


def _said(responses: list[ParsedResponse]) -> str:
    text = "".join(piece for parsed in responses for piece in parsed.text)
    return text + "".join(call.name + call.arguments for parsed in responses for call in parsed.tool_calls)


def _may_be_copy(one: ParsedResponse, other: ParsedResponse) -> bool:
    """A copy may lack the prompt or the title, but has no other."""
    pairs = ((one.request.prompt, other.request.prompt), (one.title, other.title))
    return all(first == second or None in (first, second) for first, second in pairs)


def _fullness(group: list[Found]) -> tuple[int, int]:
    responses = [one.parsed for one in group if isinstance(one, FoundResponse)]
    known = max((sum(map(bool, (d.model, any(d.text), d.finish, d.created))) for d in responses), default=0)
    return sum(len(parsed.entries) for parsed in responses), known


def _title(record: Record) -> str | None:
    """A batch's name for a line. Gemini calls it `key`, which elsewhere may be a credential."""
    name = "custom_id" if "custom_id" in record.fields or "response" not in record.fields else "key"
    title: Any = decoder(str).decode(record.fields[name]) if record.holds(name, b'"') else None
    if not title or (name == "key" and failures.without_secrets(title) != title):
        return None
    return str(title[:MAX_NAME_LENGTH])


def _unknown(value: Value) -> Skip:
    if starts(value.json, b"{"):
        keys = quote(", ".join(islice(decoder(dict[str, Raw]).decode(value.json), 8)), 120)
        excerpt = f" Its keys are {keys}."
    else:
        excerpt = f" It starts with {quote(bytes(memoryview(value.json)[:60]).decode(errors='ignore'))}."
    return Skip(f"{value.place} holds no logprobs in a known shape.", f"{excerpt} It must be {FORMATS}.")
