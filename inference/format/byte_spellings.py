"""How tokenizers spell bytes that are not printable characters."""

import re

BYTE_FALLBACK = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# Byte-level BPE spells a printable byte as itself, and the others as U+0100 onward.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _PRINTABLE]
BPE_LETTERS = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + i): byte for i, byte in enumerate(_HIDDEN)
}
