"""Token ids to text: each entry's label and bytes, and the running text that a sequence spells."""

import codecs
from collections.abc import Iterable

from tokenizers import Tokenizer

from inference.format.byte_spellings import BPE_LETTERS, BYTE_FALLBACK
from inference.format.trace import Piece, Token

Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class Vocabulary:
    """Decodes each entry once, when it is first asked for."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._special = {i for i, token in tokenizer.get_added_tokens_decoder().items() if token.special}
        self._pieces: dict[int, Piece] = {}
        # Decoding after another token keeps the leading space that SentencePiece drops at a text's start.
        self._anchor = tokenizer.encode("a", add_special_tokens=False).ids
        self._anchor_length = len(tokenizer.decode(self._anchor, skip_special_tokens=False))
        self.size: int = tokenizer.get_vocab_size()

    def piece(self, token_id: int) -> Piece:
        piece = self._pieces.get(token_id)
        if piece is None:
            piece = self._pieces[token_id] = self._decode(token_id)
        return piece

    def pieces(self, token_ids: list[int]) -> list[Piece]:
        known = self._pieces
        return [known[i] if i in known else self.piece(i) for i in token_ids]

    def is_special(self, token_id: int) -> bool:
        """True for what adds nothing to the plain text: a special token, or an id that has no entry."""
        return token_id in self._special or self._tokenizer.id_to_token(token_id) is None

    def bytes_of(self, token_id: int, *, opens_text: bool) -> bytes:
        piece = self.piece(token_id)
        if piece.bytes is not None:
            return bytes.fromhex(piece.bytes)
        return (self._tokenizer.decode([token_id]) if opens_text else piece.token).encode()

    def tokens(self, ids: Iterable[int]) -> list[Token]:
        """Rows with no numbers yet, for a sequence from its start."""
        text = RunningText(self)
        return [text.append(token_id) for token_id in ids]

    def _decode(self, token_id: int) -> Piece:
        spelling = self._tokenizer.id_to_token(token_id)
        if spelling is None:
            return Piece(f"<id:{token_id}>")
        text = self._tokenizer.decode([*self._anchor, token_id], skip_special_tokens=False)[
            self._anchor_length :
        ]
        if "\ufffd" in text and "\ufffd" not in spelling:
            if fallback := BYTE_FALLBACK.fullmatch(spelling):
                return Piece(text, fallback[1].lower())
            if set(spelling) <= BPE_LETTERS.keys():
                raw = bytes(BPE_LETTERS[letter] for letter in spelling)
                return Piece(text, None if raw == text.encode() else raw.hex())
        return Piece(text)


class RunningText:
    """The text of a sequence as it grows, with characters that span tokens put back together."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        # Bytes that never make a character are spelled out on pages, and are U+FFFD in the plain text.
        self._shown = Utf8Decoder("backslashreplace")
        self._plain = Utf8Decoder("replace")
        self._text = ""
        self._is_open = False
        self.offsets: list[int] = []

    def append(self, token_id: int) -> Token:
        piece = self._vocabulary.piece(token_id)
        if self._vocabulary.is_special(token_id):
            self.offsets.append(len(self._text))
            return Token(token_id, piece.token, piece.token, special=True)
        raw = self._vocabulary.bytes_of(token_id, opens_text=not self._is_open)
        self._is_open = True
        unfinished, _ = self._plain.getstate()
        continues_character = bool(raw) and raw[0] & 0xC0 == 0x80
        abandoned = 0 if continues_character else len(unfinished.decode(errors="replace"))
        self.offsets.append(len(self._text) + abandoned)
        self._text += self._plain.decode(raw)
        return Token(token_id, piece.token, self._shown.decode(raw), bytes=piece.bytes)

    @property
    def plain(self) -> str:
        """Everything so far, without special tokens."""
        unfinished, _ = self._plain.getstate()
        return self._text + unfinished.decode(errors="replace")
