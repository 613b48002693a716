"""JSON in a model's reply: finding it, and the paths to its values, such as `items[0].name`."""

import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

# An object's key or a list's index, for each step.
JsonPath = tuple[str | int, ...]
ScalarValue = str | int | float | bool | None

# A reply with more false starts than this, such as "[citation needed]", is taken to hold no JSON.
MOST_FALSE_STARTS = 100

_PLAIN_KEY = r'[^.\[\]"\s](?:[^.\[\]"]*[^.\[\]"\s])?'
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STEP = re.compile(rf"\.({_PLAIN_KEY})|\[(?:([0-9]{{1,9}})|({_STRING}))\]")
# A string that was cut short runs to the end.
_TOKEN = re.compile(rf'{_STRING}|"[\s\S]*|[{{}}\[\]]|[^\s,:{{}}\[\]"]+')
_OPENING = re.compile(r"[{\[]")
_FENCE = re.compile(r"```(?:json[c5]?)?\s*(?=[{\[])", re.IGNORECASE)
# What is left unread of JSON that was cut short: an open string, or the start of an escape, number or word.
_CUT_ENDING = re.compile(
    r'(?:"(?:[^"\\]++|\\.)*+\\?|\\?u[0-9a-fA-F]{0,4}|[-.eE+]{1,2}|t(?:ru?)?|f(?:a(?:ls?)?)?|n(?:ul?)?)?\s*',
    re.DOTALL,
)
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+')
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_WORDS: dict[str, ScalarValue] = {"true": True, "false": False, "null": None}
# Numbers stay as they are spelled, and a line break may stand in a string.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


class JsonValue(NamedTuple):
    """A value, and the characters that spell it. Those of a string include its quotes."""

    path: JsonPath
    start: int
    end: int


class Document(NamedTuple):
    """The characters of some JSON. Unless it `is_whole`, it is valid until the text ends inside it."""

    start: int
    end: int
    is_whole: bool


class Scalar(NamedTuple):
    """A string, number, boolean or null. `text` spells it, from `start` up to `end`, without any quotes."""

    path: JsonPath
    value: ScalarValue
    text: str
    start: int
    end: int
    is_quoted: bool = False
    is_cut_short: bool = False


def parse_path(text: str) -> JsonPath:
    """The inverse of `spell_path`. It may start with JSONPath's `$`. Raises `ValueError`, with the cause."""
    rest = re.sub(r"^\$(?=[.\[]|$)", "", text.strip())
    rest = rest if rest[:1] in ("", ".", "[") else f".{rest}"
    steps: list[str | int] = []
    while rest:
        if not (step := _STEP.match(rest)):
            raise ValueError(f"it cannot be read from {rest[:20]!r} on")
        key, index, quoted = step.groups()
        steps.append(key or (int(index) if index else _DECODER.decode(quoted)))
        rest = rest[step.end() :]
    return tuple(steps)


def spell_path(path: JsonPath) -> str:
    """`items[0].name`. A key that could be misread is quoted, as in `["a.b"]`, and the root is `$`."""

    def spell(step: str | int) -> str:
        is_plain = isinstance(step, str) and step != "$" and re.fullmatch(_PLAIN_KEY, step)
        return f".{step}" if is_plain else f"[{json.dumps(step, ensure_ascii=False)}]"

    return "".join(map(spell, path)).removeprefix(".") or "$"


def find_json(text: str) -> tuple[int, int] | None:
    """Where a reply's JSON starts and ends. None unless it is whole and valid."""
    found = find_json_so_far(text)
    return (found.start, found.end) if found and found.is_whole else None


def find_json_so_far(text: str) -> Document | None:
    """A reply's JSON, which may be cut short.

    It is the reply itself, or else the object or list in the first code fence of JSON, or else the longest
    one. So the "[1]" of a footnote does not hide the object after it.
    """
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if (whole := _read(text, start)[0]) and whole.is_whole and whole.end == end:
        return whole
    if fence := _FENCE.search(text):
        return _read(text, fence.end())[0]
    return max(json_documents(text), key=lambda one: one.end - one.start, default=None)


def json_documents(text: str) -> Iterator[Document]:
    """Each object or list that is not inside another."""
    reached = false_starts = 0
    while false_starts < MOST_FALSE_STARTS and (opening := _OPENING.search(text, reached)):
        found, reached = _read(text, opening.start())
        if found:
            yield found
        else:
            false_starts += 1


def json_values(text: str, start: int, end: int) -> Iterator[JsonValue]:
    """Every value of the JSON between `start` and `end`. An object or a list follows its own values."""
    # For each open object or list: where it starts, and the key or index that its next value has.
    starts: list[int] = []
    steps: list[str | int | None] = []
    for token in _TOKEN.finditer(text, start, end):
        if token[0] in ("{", "["):
            starts.append(token.start())
            steps.append(None if token[0] == "{" else 0)
            continue
        if token[0] in ("}", "]"):
            steps.pop()
            first = starts.pop()
        elif steps and steps[-1] is None:
            steps[-1] = string_value(token[0])
            continue
        else:
            first = token.start()
        yield JsonValue(tuple(step for step in steps if step is not None), first, token.end())
        if steps:
            steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None


def scalar_of(text: str, value: JsonValue) -> Scalar | None:
    """None for an object or a list, and for a value that was cut off before it had any text of its own."""
    path, start, end = value
    if text[start] in "{[":
        return None
    if opened := _OPEN_STRING.match(text, start, end):
        is_cut = text[opened.end() : end] != '"'
        string = Scalar(path, string_value(opened[0]), opened[0][1:], start + 1, opened.end(), True, is_cut)
        return None if is_cut and not string.text else string
    if (word := text[start:end]) in _WORDS:
        return Scalar(path, _WORDS[word], word, start, end)
    if number := _NUMBER.match(word):
        is_cut = end == len(text) and bool(path)
        return Scalar(path, _number(number[0]), number[0], start, start + number.end(), False, is_cut)
    return Scalar(path, word, word, start, end) if word.endswith(("NaN", "Infinity")) else None


def string_value(spelled: str) -> str:
    """The text of a JSON string, as far as it was written.

    Half of a surrogate pair, which an escape can spell, becomes U+FFFD.
    """
    opened = _OPEN_STRING.match(spelled)
    return re.sub("[\ud800-\udfff]", "\ufffd", _DECODER.decode(f'{opened[0]}"' if opened else spelled))


def _number(spelled: str) -> ScalarValue:
    """One that is too large for a float stays as it is spelled."""
    if not math.isfinite(number := float(spelled)):
        return spelled
    return int(spelled) if spelled.lstrip("-").isdigit() else number


def _read(text: str, start: int) -> tuple[Document | None, int]:
    """The JSON value that starts here, if one does, and how far the text was read."""
    try:
        end = _DECODER.raw_decode(text, start)[1]
        return Document(start, end, True), end
    except json.JSONDecodeError as error:
        if error.pos > start and _CUT_ENDING.fullmatch(text, error.pos):
            return Document(start, len(text), False), len(text)
        return None, max(error.pos, start + 1)
    except RecursionError:
        return None, len(text)
