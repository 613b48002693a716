"""Splitting a trace's tokens into words, sentences, paragraphs or messages, for a sweep to delete."""

import codecs
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import Literal, get_args

import regex

from inference.format.trace import Token, Trace

Unit = Literal["token", "word", "sentence", "paragraph", "message"]
UNITS: tuple[Unit, ...] = get_args(Unit)
# From a token up to, and not including, another.
Span = tuple[int, int]

# With this flag, \b is Unicode's word boundary: none in "don't" or "3.14", and one at each ideograph.
_WORD_BOUNDARY = regex.compile(r"\b", regex.WORD | regex.VERSION1)
# Scripts that have no spaces, in pieces about as long as their words.
_UNSPACED = regex.compile(
    r"\p{Han}{2}|\p{Hiragana}{2,3}|(?:[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*){2,4}"
)
_SENTENCE_END = regex.compile(
    r"""(?<!\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|e\.g|i\.e)|^\s*\d+)[.!?…؟।]+["'”’»)\]]*(?=\s+[^\p{Ll}\s])"""
    r"""|[。！？]+[」』）]*|\n+""",
    regex.MULTILINE,
)
# A line's indentation, after the line breaks and blank lines before it.
_NEW_LINE = regex.compile(r"\n(?:[^\S\n]*+\n)*+([^\S\n]*+)")


def spans_before(trace: Trace, position: int, unit: Unit, within: Span | None = None) -> list[Span]:
    """The spans that cover the text before a position, less special tokens and a template's own."""
    tokens, (first, last) = trace.tokens, within or (0, position)
    spans = [
        (start + a, start + b)
        for start, end in _stretches(trace, position)
        for a, b in pairwise(_cuts(tokens[start:end], unit))
    ]
    clipped = ((max(start, first), min(end, last)) for start, end in spans)
    return [(start, end) for start, end in clipped if start < end]


def _stretches(trace: Trace, position: int) -> Iterator[Span]:
    """Each message's text, or a plain prompt, and then the model's own output."""
    tokens, prompt_length = trace.tokens, len(trace.prompt_tokens)
    prompt = [(turn.start, turn.end) for turn in trace.info.turns or ()] or [(0, prompt_length)]
    for start, end in (*prompt, (prompt_length, len(tokens))):
        for is_special, group in groupby(range(start, min(end, position)), lambda i: tokens[i].special):
            if not is_special:
                indices = list(group)
                yield indices[0], indices[-1] + 1


def _cuts(tokens: Sequence[Token], unit: Unit) -> list[int]:
    """Where spans begin among these tokens, and where the last ends."""
    text = "".join(token.text for token in tokens)
    offsets = list(accumulate((len(token.text) for token in tokens), initial=0))
    if unit == "message":
        return [0, len(tokens)]
    breaks = set(offsets) if unit == "token" else _BREAKS[unit](text)
    space = None if unit == "paragraph" else " "
    cuts = [0]
    for index in _between_characters(tokens):
        # A tokenizer may put a word's space, or a sentence's, in a token of its own.
        is_only_space = unit != "token" and not text[offsets[cuts[-1]] : offsets[index]].strip(space)
        if index < len(tokens) and offsets[index] in breaks and not is_only_space:
            cuts.append(index)
    return [*cuts, len(tokens)]


def _between_characters(tokens: Sequence[Token]) -> Iterator[int]:
    """The indices before which no character is left half spelled."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for index, token in enumerate(tokens, start=1):
        decoder.decode(bytes.fromhex(token.bytes) if token.bytes else token.token.encode())
        if not decoder.getstate()[0]:
            yield index


def _word_breaks(text: str) -> set[int]:
    inside = {
        offset for piece in _UNSPACED.finditer(text) for offset in range(piece.start() + 1, piece.end())
    }
    return {match.start() for match in _WORD_BOUNDARY.finditer(text)} - inside


def _sentence_breaks(text: str) -> set[int]:
    ends = {match.end() for match in _SENTENCE_END.finditer(text)}
    # Line breaks stay with the sentence before them.
    return {end for end in ends if text[end : end + 1] != "\n"}


def _paragraph_breaks(text: str) -> set[int]:
    """Before each line, and so before each item of a list. A token may end anywhere in its indentation."""
    lines = (line for line in _NEW_LINE.finditer(text) if line.end() < len(text))
    return {offset for line in lines for offset in range(line.start(1), line.end() + 1)}


_BREAKS = {"word": _word_breaks, "sentence": _sentence_breaks, "paragraph": _paragraph_breaks}
