"""The ways in which servers spell a token, each as a function back to the token's bytes."""

import re
from collections.abc import Callable, Iterable
from itertools import islice

from inference.format.byte_spellings import BPE_LETTERS, BYTE_FALLBACK
from inference.format.readers.alignment import LOST
from inference.format.trace import Piece

Spelling = Callable[[str], bytes]

_ESCAPED_BYTE = re.compile(rb"\\x([0-9a-fA-F]{2})")
_HIGH_ESCAPE = re.compile(r"\\x[89a-fA-F][0-9a-fA-F]")
_MARKER = re.compile(r"<\S+>|\[\S+\]")


def as_written(token: str) -> bytes:
    return token.encode()


def escaped(token: str) -> bytes:
    r"""`\xe9\x9b`, `bytes:\xe2\x80` and `<0xE9>`."""
    if "\\x" in token and _HIGH_ESCAPE.search(token):
        return _ESCAPED_BYTE.sub(
            lambda byte: bytes([int(byte[1], 16)]), token.removeprefix("bytes:").encode()
        )
    if token.startswith("<0x") and (fallback := BYTE_FALLBACK.fullmatch(token)):
        return bytes.fromhex(fallback[1])
    return token.encode()


def bpe_letters(token: str) -> bytes:
    """`Ġâľ`: a letter for each byte. Special tokens are not spelled so."""
    try:
        return bytes(map(BPE_LETTERS.__getitem__, token))
    except KeyError:
        return token.encode()


def sentencepiece(token: str) -> bytes:
    return escaped(token if token.startswith("<") else token.replace("▁", " "))


def likely_spellings(tokens: Iterable[str]) -> list[Spelling]:
    """Every spelling, with the one that these tokens suggest first. The response's text has the last word."""
    initials = {token[:1] for token in islice(tokens, 5000)}
    spellings = [escaped, as_written, bpe_letters, sentencepiece]
    if " " not in initials and initials & {"Ġ", "Ċ", "▁"}:
        spellings.insert(0, sentencepiece if "▁" in initials else bpe_letters)
    return list(dict.fromkeys(spellings))


def token_bytes(token: str, stated: list[int] | bytes | None, spelling: Spelling) -> bytes:
    """A server's `bytes` tell more than its `token` only when they are not just that text again."""
    if stated is None:
        return spelling(token)
    # Other strings, such as hex, also decode as base64, so the token has to confirm the reading.
    if isinstance(stated, bytes) and stated.decode(errors="replace") != token:
        return spelling(token)
    if stated and (raw := bytes(stated)) != token.encode() and LOST.encode() not in raw:
        return raw
    return spelling(token)


def piece_of(raw: bytes) -> Piece:
    try:
        return Piece(raw.decode())
    except UnicodeDecodeError:
        return Piece(raw.decode(errors="replace"), raw.hex())


def listed_piece(token: str, stated: list[int] | bytes | None, spelling: Spelling) -> Piece:
    """Most candidates are as they are written, and then share their text's memory."""
    raw = token_bytes(token, stated, spelling) if stated else spelling(token)
    return Piece(token) if raw == token.encode() else piece_of(raw)


def is_marker(token: str) -> bool:
    """Whether it is shaped like a special token."""
    return bool(_MARKER.fullmatch(token))
