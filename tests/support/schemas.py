"""Schemas to test with, and a mask that shares nothing with `llguidance`: a regex's partial match."""

import json
import re
from functools import lru_cache

import regex
from hypothesis import strategies as st
from transformers.convert_slow_tokenizer import bytes_to_unicode

SPACE = rb"[ \t\n\r]{0,20}+"
HEX = rb"[0-9a-fA-F]"
# UTF-8 as RFC 3629 has it, and JSON's escapes but for "\/". A surrogate pair is one character.
CHARACTER = (
    (
        rb'(?:[ !#-\[\]-~]|\\["\\bfnrt]|\\u(?:[0-9a-cA-CefEF]H{3}|[dD][0-7]H{2}'
        rb"|[dD][89abAB]H{2}\\u[dD][c-fC-F]H{2})"
        rb"|[\xc2-\xdf]T|\xe0[\xa0-\xbf]T|[\xe1-\xec\xee\xef]TT|\xed[\x80-\x9f]T"
        rb"|\xf0[\x90-\xbf]TT|[\xf1-\xf3]TTT|\xf4[\x80-\x8f]TT)"
    )
    .replace(b"H", HEX)
    .replace(b"T", rb"[\x80-\xbf]")
)
COMMA = SPACE + b"," + SPACE


def closed(properties, optional=()):
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def format_of(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


MOOD = closed({"mood": {"enum": ["glad", "sad", "cross"]}})
WORDS = st.sampled_from(["cat", "the cat", "that", "sat on", "é", 'a"b', "mat"])
SCALARS = st.one_of(
    st.sampled_from([{"type": "boolean"}, {"type": "null"}]),
    st.lists(WORDS, min_size=1, max_size=3, unique=True).map(lambda words: {"enum": words}),
    st.integers(1, 95).map(lambda low: {"type": "integer", "minimum": low, "maximum": low + 12}),
    st.integers(1, 4).map(lambda most: {"type": "string", "maxLength": most}),
)


def objects(values):
    """Only the last property may be optional, and only after another."""
    return st.builds(
        lambda properties, is_open: closed(properties, list(properties)[1:][-1:] if is_open else ()),
        st.dictionaries(WORDS, values, min_size=1, max_size=3),
        st.booleans(),
    )


def containers(values):
    arrays = st.builds(
        lambda items, least: {"type": "array", "items": items, "minItems": least, "maxItems": least + 1},
        values,
        st.integers(1, 2),
    )
    return arrays | objects(values) | st.lists(values, min_size=2, max_size=2).map(lambda two: {"anyOf": two})


SCHEMAS = objects(st.recursive(SCALARS, containers, max_leaves=3))


def pattern_of(schema):
    def one_of(values):
        return b"(?:%s)" % b"|".join(
            re.escape(json.dumps(one, ensure_ascii=False).encode()) for one in values
        )

    match schema:
        case {"enum": values}:
            return one_of(values)
        case {"anyOf": options}:
            return b"(?:%s)" % b"|".join(map(pattern_of, options))
        case {"type": "boolean"}:
            return one_of([True, False])
        case {"type": "null"}:
            return b"null"
        case {"type": "integer", "minimum": low, "maximum": high}:
            return one_of(range(low, high + 1))
        case {"type": "string", "maxLength": most}:
            return b'"%s{0,%d}"' % (CHARACTER, most)
        case {"type": "array", "items": items, "minItems": least, "maxItems": most}:
            item = pattern_of(items)
            return rb"\[%s%s(?:%s%s){%d,%d}%s\]" % (SPACE, item, COMMA, item, least - 1, most - 1, SPACE)
    members = [
        b"(?:%s%s%s:%s%s)" % (COMMA * bool(place), one_of([name]), SPACE, SPACE, pattern_of(value))
        + b"?" * (name not in schema["required"])
        for place, (name, value) in enumerate(schema["properties"].items())
    ]
    return rb"\{%s%s%s\}" % (SPACE, b"".join(members), SPACE)


def token_bytes(folder):
    """By id, straight from `tokenizer.json`. Special tokens are left out."""
    file = json.loads((folder / "tokenizer.json").read_text())
    special = {token["id"] for token in file["added_tokens"] if token["special"]}
    letters = {letter: byte for byte, letter in bytes_to_unicode().items()}

    def spelled(entry):
        if not file["model"].get("byte_fallback"):
            return bytes(letters.get(letter, 0xFF) for letter in entry)
        return bytes.fromhex(entry[3:5]) if entry.startswith("<0x") else entry.replace("▁", " ").encode()

    return {index: spelled(entry) for entry, index in file["model"]["vocab"].items() if index not in special}


def legal_ids(schema, pieces, end_ids, step_ids):
    """The ids that may follow these steps."""
    whole = SPACE + pattern_of(schema) + SPACE
    text = b"".join(pieces[index] for index in step_ids)
    matches = _compiled(whole).fullmatch
    # Most tokens are ruled out by their first byte.
    opens = [matches(text + bytes([byte]), partial=True) for byte in range(256)]
    legal = [
        index
        for index, piece in pieces.items()
        if opens[piece[0]] and (not piece[1:] or matches(text + piece, partial=True))
    ]
    return sorted(legal + (list(end_ids) if matches(text) else []))


_compiled = lru_cache(8)(regex.compile)
