"""JSON in a model's reply: finding it, and the paths to its values, such as `items[0].name`."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

# An object's key or a list's index, for each step.
JsonPath = tuple[str | int, ...]

# A reply with more false starts than this, such as "[citation needed]", is taken to hold no JSON.
MOST_FALSE_STARTS = 100

_PLAIN_KEY = r'[^.\[\]"\s](?:[^.\[\]"]*[^.\[\]"\s])?'
_STRING = r'"(?:[^"\\]|\\.)*"'
_STEP = re.compile(rf"\.({_PLAIN_KEY})|\[(?:([0-9]{{1,9}})|({_STRING}))\]")
_TOKEN = re.compile(rf'{_STRING}|[{{}}\[\]]|[^\s,:{{}}\[\]"]+')
_OPENING = re.compile(r"[{\[]")
_FENCE = re.compile(r"```(?:json[c5]?)?\s*(?=[{\[])", re.IGNORECASE)
# Numbers stay as they are spelled, and a line break may stand in a string.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


class JsonValue(NamedTuple):
    """A value, and the characters that spell it. Those of a string include its quotes."""

    path: JsonPath
    start: int
    end: int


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
    """Where a reply's JSON starts and ends. None unless it is whole and valid.

    It is the reply itself, or else the longest object or list from the first code fence of JSON on, or
    from the start if there is no fence. So the "[1]" of a footnote does not hide the object after it.
    """
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if _read(text, start) == (True, end):
        return start, end
    fence = _FENCE.search(text)
    reached, found, false_starts = fence.end() if fence else 0, [], 0
    while false_starts < MOST_FALSE_STARTS and (opening := _OPENING.search(text, reached)):
        is_valid, reached = _read(text, opening.start())
        found += [(opening.start(), reached)] * is_valid
        false_starts += not is_valid
        if fence:
            break
    return max(found, key=lambda span: span[1] - span[0], default=None)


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


def string_value(spelled: str) -> str:
    """The text of a JSON string. Half of a surrogate pair, which an escape can spell, becomes U+FFFD."""
    return re.sub("[\ud800-\udfff]", "\ufffd", _DECODER.decode(spelled))


def _read(text: str, start: int) -> tuple[bool, int]:
    """Whether a JSON value starts here, and how far it was read."""
    try:
        return True, _DECODER.raw_decode(text, start)[1]
    except json.JSONDecodeError as error:
        return False, max(error.pos, start + 1)
    except RecursionError:
        return False, len(text)
