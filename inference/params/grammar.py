"""A JSON Schema as a grammar for `llguidance`, and the refusal of one that it cannot enforce."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any

import msgspec
from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from inference.errors import InvalidInput

# Constrained models get stuck in whitespace, and forbidding it distorts them.
MAX_WHITESPACE = 20
# Compiling takes time with the square of an object's properties.
MAX_SUBSCHEMAS = 1000
MAX_COMPILE_SECONDS = 1
# For all the different schemas of one study or file.
MAX_TOTAL_SECONDS = 5
LIMITS = LLParserLimits(verbose_errors=False)
# The library's own options, with which a schema could switch its checks off.
OPTIONS_KEYWORD = "x-guidance"
# The keyword that is at fault, where the library's message does not name it. The first match counts.
_KEYWORDS = {
    r"'multipleOf'": "multipleOf",
    r"(float|integer) range": "minimum or maximum",
    r"(?i)regex": "pattern",
    r"^(Pointer|Anchor|Invalid URI|NoExtension)|reference": "$ref",
    r"anyOf is empty": "enum or anyOf",
    r"too large|too deep|fuel|[Tt]oo many|too big|TooComplex": "allOf, anyOf, enum or $ref",
}
_TRIAL = f"""
import resource, sys, time
from llguidance import LLMatcher
used = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
resource.setrlimit(resource.RLIMIT_CPU, (used + {MAX_COMPILE_SECONDS},) * 2)
LLMatcher.validate_grammar(sys.stdin.buffer.read().decode())
print(time.process_time())
"""
# The seconds that each check has taken inside `schemas_timed`.
_SPENT: ContextVar[list[float] | None] = ContextVar("schema_seconds", default=None)


class _OutOfTime(Exception):
    """It is no `InvalidInput`, so that nothing takes it for the fault of one schema and goes on."""


@contextmanager
def schemas_timed() -> Iterator[None]:
    """Refuse what the block reads once its schemas have together taken too long to check."""
    if _SPENT.get() is not None:
        yield
        return
    token = _SPENT.set([])
    try:
        yield
    except _OutOfTime:
        message = (
            f"Checking these JSON schemas takes more than {MAX_TOTAL_SECONDS} s in all, which is the limit."
        )
        raise InvalidInput(f"{message} Send fewer different ones at a time.") from None
    finally:
        _SPENT.reset(token)


def grammar_of(schema: Mapping[str, Any]) -> str:
    """For a schema that has passed `check_schema`."""
    return _grammar(schema, MAX_WHITESPACE)


def loose_grammar_of(schema: Mapping[str, Any]) -> str | None:
    """For reading what another server wrote under any schema. None for one that is too large.

    It leaves out what is costly or unsupported, so it allows all that the schema does.
    """
    if _count_objects(schema) > MAX_SUBSCHEMAS:
        return None
    return _grammar(_without_patterns(schema), 1000, lenient=True, coerce_one_of=True)


def byte_matcher(grammar: str) -> LLMatcher:
    """At the start of the grammar. Its tokens are bytes, so it needs no model."""
    return _compiled(grammar).deep_copy()


def check_schema(place: str, schema: Mapping[str, Any]) -> None:
    if sum(_SPENT.get() or ()) > MAX_TOTAL_SECONDS:
        raise _OutOfTime
    started = time.thread_time()
    fault = _fault(msgspec.json.encode(schema))
    _spend(time.thread_time() - started)
    if fault:
        raise InvalidInput(f"{place}{fault}")


def fits(schema: Mapping[str, Any], text: str) -> bool:
    """For a schema that has passed `check_schema`. A grammar fixes the order of keys, so both are sorted."""
    try:
        written = msgspec.json.encode(msgspec.json.decode(text), order="sorted")
    except (msgspec.DecodeError, RecursionError):
        return False
    matcher = byte_matcher(grammar_of(msgspec.to_builtins(schema, order="sorted")))
    return matcher.consume_tokens(list(written)) and matcher.is_accepting()


def _spend(seconds: float) -> None:
    if (spent := _SPENT.get()) is not None:
        spent.append(seconds)


def _grammar(schema: Mapping[str, Any], most_whitespace: int, **options: object) -> str:
    space = rf"[\x20\x09\x0A\x0D]{{1,{most_whitespace}}}"
    options |= {"whitespace_pattern": space, "json_allow_general_unicode_escapes": True}
    # With forcing, only the tokenizer's own spelling of a key would be legal.
    whole = f'%llguidance {{"no_forcing": true}}\nstart: SPACE? @value SPACE?\nSPACE: /{space}/'
    value = {"name": "value", "json_schema": {**schema, OPTIONS_KEYWORD: options}}
    return msgspec.json.encode({"grammars": [{"lark_grammar": whole}, value]}).decode()


@lru_cache(16)
def _compiled(grammar: str) -> LLMatcher:
    return LLMatcher(_bytes(), grammar, log_level=0, limits=LIMITS)


@cache
def _bytes() -> LLTokenizer:
    return LLTokenizer("byte")


def _count_objects(value: object) -> int:
    if isinstance(value, Mapping):
        # A property whose schema is `true` costs as much as any other.
        flags = sum(item is True for item in value.values())
        return 1 + flags + sum(map(_count_objects, value.values()))
    return sum(map(_count_objects, value)) if isinstance(value, list) else 0


def _without_patterns(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_patterns, value))
    if not isinstance(value, Mapping):
        return value
    dropped = {"patternProperties", "additionalProperties"} if "patternProperties" in value else set()
    dropped |= {"pattern"} if isinstance(value.get("pattern"), str) else set()
    return {key: _without_patterns(item) for key, item in value.items() if key not in dropped}


@lru_cache(64)
def _fault(encoded: bytes) -> str | None:
    """The rest of a sentence that starts with the schema's place."""
    # It is slow to import, and most requests never need it.
    from jsonschema import Draft202012Validator, SchemaError, validators

    schema = msgspec.json.decode(encoded)
    if OPTIONS_KEYWORD in schema:
        return f" has the keyword {OPTIONS_KEYWORD}, which is not supported."
    if (count := _count_objects(schema)) > MAX_SUBSCHEMAS:
        return f" has {count:,} properties and other subschemas, and the limit is {MAX_SUBSCHEMAS:,}."
    draft: Any = validators.validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key[:60]}" for key in error.absolute_path)
        return f"{path} is not valid JSON Schema: {_brief(error.message)}."
    grammar = grammar_of(schema)
    if schema != _without_patterns(schema) and not _compiles_in_time(grammar):
        return f" takes more than {MAX_COMPILE_SECONDS} s to compile. Give it a simpler pattern, or fewer."
    matcher = byte_matcher(grammar)
    # Past the opening whitespace, a schema that nothing fits has no legal token.
    matcher.consume_tokens(list(b" " * MAX_WHITESPACE))
    matcher.compute_bitmask()
    return _explained(matcher.get_error()) if matcher.is_error() else None


def _compiles_in_time(grammar: str) -> bool:
    """Patterns that meet in one string take exponential time and memory, which only a process can bound."""
    command = [sys.executable, "-P", "-c", _TRIAL]
    trial = subprocess.run(command, input=grammar.encode(), capture_output=True)
    _spend(MAX_COMPILE_SECONDS if trial.returncode else float(trial.stdout))
    return trial.returncode == 0


def _explained(error: str) -> str:
    if unknown := re.search(r"Unimplemented keys: \[(.*)\]", error):
        return f" uses {_brief(unknown[1].replace(chr(34), ''))}, which cannot be enforced token by token."
    if "oneOf constraints" in error:
        return " uses oneOf with options that may overlap, which cannot be enforced. Use anyOf."
    if "retriev" in error:
        return " has a $ref or $schema that names another document. Nothing is fetched, so use $defs."
    keyword = next((name for sign, name in _KEYWORDS.items() if re.search(sign, error)), None)
    cause = _brief(re.sub(r"NoExtension\w*", "no JSON fits it", error).replace("<non-verbose/>", ""))
    return f" cannot be enforced{f' because of its {keyword}' if keyword else ''}: {cause}."


def _brief(message: str) -> str:
    line = " ".join(message.split()).rstrip(".")
    return line if len(line) <= 200 else f"{line[:100]} … {line[-100:]}"
