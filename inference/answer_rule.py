"""The rule that takes an answer out of a reply: `text`, `number`, `json:PATH` or `regex:PATTERN`.

Studies grade by it, and samples are grouped by it. `format.reply` first takes the reasoning away.
"""

import re
import time
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

import regex

from inference.errors import InvalidInput
from inference.fields import Rule, Schema, Text, describe_value, must_be
from inference.json_text import JsonPath, find_json, json_values, parse_path, string_value

DEFAULT_RULE = "text"
MAX_RULE_LENGTH = 500
PATTERN_SECONDS = 1
# On average a pattern may take this long, which is less than a model takes to write the reply.
SECONDS_PER_REPLY, SECONDS_PER_CHARACTER = 1e-3, 1e-5
# The code of that fault. It ends the whole job, since every other reply might take as long.
TOO_SLOW = "pattern_too_slow"
# A compiled pattern holds a copy of a repeated part for each repeat that must match.
MAX_REPEATS = 10_000
END_PUNCTUATION = ".,;:!?…。，、；：！？．؟।"

# With thousands set apart by commas, as LaTeX writes them too. "3-5" has no minus, and "CO2" no number.
_NUMBER = re.compile(
    r"""(?P<minus>(?<![\w)\]%])[-−][$€£¥]?)?
    (?<![A-Za-z\d])(?P<digits>
        (?:(?:\d{1,3}(?:(?:,|\{,\}|\\,)\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.)])\.\d+)
        (?:[eE][-+]?\d{1,3}(?!\d))?
    )""",
    re.VERBOSE,
)
_REPEAT = re.compile(r"(\)?)(?:\{(\d+)|\+)")
_VERBOSE_FLAG = re.compile(r"\(\?[a-zA-Z01]*x")


class Answer(NamedTuple):
    """`text` is for showing. Answers are the same if their `key`s are. It came from `start` to `end`."""

    text: str
    key: str
    start: int
    end: int


class AnswerRule(Rule):
    """The field. Its value stays the text that `take_answer` takes, so it can be stored as it is."""

    kind = "text"

    def parse(self, name: str, value: Any) -> Any:
        rule = Text(max_length=MAX_RULE_LENGTH).parse(name, value)
        _finder(rule, name)
        return rule

    def schema(self) -> Schema:
        pattern = r"^(text|number|json:[\s\S]+|regex:[\s\S]+)$"
        return {"type": "string", "pattern": pattern, "maxLength": MAX_RULE_LENGTH}


ANSWER_RULE = AnswerRule(
    "How the answer is taken from a reply: text (all of it), number (the last one), json:PATH or "
    "regex:PATTERN (its first group)."
)


def take_answer(rule: str, reply: str) -> Answer | None:
    """None if the reply has no such answer. Raises `InvalidInput` for a pattern that takes too long."""
    return _finder(rule, "answer")(reply)


def expected_key(rule: str, expected: str) -> str | None:
    """The `key` of the answer that `expected` stands for. None if it is blank, or is no number."""
    if rule == "number":
        numbers = list(_NUMBER.finditer(expected))
        return _spell_number(numbers[0]) if len(numbers) == 1 else None
    found = _text(expected)
    return found.key if found else None


@lru_cache(64)
def _finder(rule: str, field: str) -> Callable[[str], Answer | None]:
    kind, _, argument = rule.partition(":")
    if rule in ("text", "number"):
        return _text if rule == "text" else _last_number
    if kind == "json" and argument.strip():
        return partial(_json_value, _path(field, argument))
    if kind == "regex" and argument:
        return _FirstGroup(_pattern(field, argument))
    raise must_be(field, "text, number, json:PATH or regex:PATTERN", rule)


def _text(reply: str, start: int = 0, end: int | None = None) -> Answer | None:
    """Without the spaces around it, and without end punctuation unless it is nothing else."""
    part = reply[start:end]
    text = part.strip()
    text = regex.sub(rf"(?r)[\s{END_PUNCTUATION}]+\Z", "", text, count=1) or text
    start += len(part) - len(part.lstrip())
    key = unicodedata.normalize("NFC", text.casefold())
    return Answer(text, key, start, start + len(text)) if text else None


def _last_number(reply: str) -> Answer | None:
    if not (numbers := list(_NUMBER.finditer(reply))):
        return None
    spelled = _spell_number(numbers[-1])
    return Answer(spelled, spelled, *numbers[-1].span())


def _spell_number(found: re.Match[str]) -> str:
    """One spelling for each value, with every digit kept: "1,000" and "1000.0" are both "1000"."""
    digits = format(Decimal(re.sub(r"[,{}\\]", "", found["digits"])), "f")
    digits = digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return f"-{digits}" if found["minus"] and digits != "0" else digits


def _json_value(path: JsonPath, reply: str) -> Answer | None:
    """A null is no answer. Of a key that is there twice, the last counts, as in JSON's parsers."""
    span, steps = find_json(reply), list(map(str, path))
    values = json_values(reply, *span) if span else ()
    found = [one for one in values if len(one.path) == len(path) and list(map(str, one.path)) == steps]
    if not found:
        return None
    _, start, end = found[-1]
    if (spelled := reply[start:end]).startswith('"'):
        answer = _text(string_value(spelled))
        return answer and answer._replace(start=start + 1, end=end - 1)
    return None if spelled == "null" else _text(reply, start, end)


class _FirstGroup:
    """Of the first match. A pattern with no group gives all of that match."""

    def __init__(self, pattern: regex.Pattern[str]) -> None:
        self._pattern = pattern
        # How far it has run over its average lately, in seconds. A job has thousands of replies.
        self._overrun = 0.0

    def __call__(self, reply: str) -> Answer | None:
        usual_end = time.thread_time() + SECONDS_PER_REPLY + SECONDS_PER_CHARACTER * len(reply)
        try:
            found = self._pattern.search(reply, timeout=PATTERN_SECONDS)
        except (TimeoutError, MemoryError):
            raise self._too_slow(f"took more than {PATTERN_SECONDS} second on one reply") from None
        self._overrun = max(0, self._overrun + time.thread_time() - usual_end)
        if self._overrun > PATTERN_SECONDS:
            raise self._too_slow("is slow on one reply after another")
        group = min(1, self._pattern.groups)
        return _text(reply, *found.span(group)) if found and found[group] else None

    def _too_slow(self, finding: str) -> InvalidInput:
        self._overrun = 0
        advice = "Simplify it: a repeat inside a repeat, such as (a+)+, is the usual cause."
        return InvalidInput.of("answer", f"answer has a pattern that {finding}. {advice}", code=TOO_SLOW)


def _path(field: str, text: str) -> JsonPath:
    try:
        return parse_path(text)
    except ValueError as error:
        message = f"{field} needs a path such as items[0].name; found {describe_value(text)}: {error}."
        raise InvalidInput.of(field, message) from None


def _pattern(field: str, text: str) -> regex.Pattern[str]:
    def refusal(cause: object) -> InvalidInput:
        return InvalidInput.of(field, f"{field} has a pattern that cannot be used: {cause}.")

    if _VERBOSE_FLAG.search(text):
        raise refusal("the flag x is not supported, so write it without spaces and comments")
    # At the worst, every repeated group is inside the others, around the longest simple repeat.
    of_groups, longest = 1, 1
    for is_group, count in _REPEAT.findall(text):
        of_groups *= int(count or 1) + 1 if is_group else 1
        longest = max(longest, 1 if is_group else int(count or 1))
    if of_groups * longest > MAX_REPEATS:
        raise refusal(f"its repeats multiply to more than {MAX_REPEATS:,}")
    try:
        return regex.compile(text, cache_pattern=False)
    except RecursionError:
        raise refusal("its groups are nested too deeply") from None
    except (regex.error, ValueError, KeyError, OverflowError) as error:
        raise refusal(error) from None
