"""Cutting what an imported file may have made any length down to what a page can carry."""

import itertools
from typing import Any

from django.utils.html import escape
from msgspec import Struct, structs

from inference.format.readers.limits import MAX_TOKEN_LENGTH
from inference.format.trace import Token
from inference.params import Params
from inference.params.conversation import Message
from traces.render.text import printable

# For a text that a page shows whole if it can, such as the prompt. One of 2,048 tokens takes about a sixth.
LONG_TEXT_BYTES = 60_000
NOTE_LENGTH = 500
WANTED_LENGTH = 40
MOST_NOTES = 20
MOST_SETTINGS = 1000


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def fits_a_page(text: str) -> bool:
    return len(text) <= LONG_TEXT_BYTES and len(escape(printable(text)).encode()) <= LONG_TEXT_BYTES


def start_that_fits(text: str) -> str:
    length = LONG_TEXT_BYTES
    while not fits_a_page(start := clipped(text, length)):
        length //= 2
    return start


def clipped_token(token: Token) -> Token:
    """Only a made-up archive has more text in a token than the token's own limit."""
    if len(token.text) <= MAX_TOKEN_LENGTH and len(token.wanted or "") <= WANTED_LENGTH:
        return token
    wanted = token.wanted and clipped(token.wanted, WANTED_LENGTH)
    return structs.replace(token, text=clipped(token.text, MAX_TOKEN_LENGTH), wanted=wanted)


def abridged(value: Any) -> Any:
    """The same value, with every text, list and mapping in it cut short."""
    match value:
        case str():
            return clipped(value, NOTE_LENGTH)
        case tuple() if value and isinstance(value[0], Message):
            return tuple(
                Message(one.role, clipped(one.content, NOTE_LENGTH)) for one in value[:MOST_SETTINGS]
            )
        case tuple() if value and isinstance(value[0], dict | str):
            return tuple(abridged(list(value)))
        case tuple():
            return value[:MOST_SETTINGS]
        case list():
            return [abridged(item) for item in value[:MOST_NOTES]]
        case dict():
            return {abridged(key): abridged(value[key]) for key in itertools.islice(value, MOST_NOTES)}
    if isinstance(value, Struct | Params):
        fields = structs.asdict(value) if isinstance(value, Struct) else vars(value)
        return type(value)(**{name: abridged(field) for name, field in fields.items()})
    return value
