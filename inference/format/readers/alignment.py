"""Lay tokens along the text that their file states, to check them and to win back lost bytes.

A tool that decodes each token by itself writes U+FFFD for a part of a character. The text still has
the character, and the count of U+FFFD in each token often says exactly where it was cut.
"""

import codecs
import re
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

LOST = "\ufffd"
_LOST_BYTES = LOST.encode()
_STRETCHES = re.compile(f"{LOST}+|[^{LOST}]+")
_NON_ASCII = re.compile(r"[^\x00-\x7f]*")
# Past this many tokens in one gap the search for its cuts is slow, and hardly ever has one answer.
_MOST_SHARERS = 24


@dataclass
class Alignment:
    """Each token's bytes, repaired. `covered` is how much of the text the tokens account for."""

    pieces: list[bytes]
    covered: int = 0
    # Tokens that the text lacks, such as special ones.
    absent: set[int] = field(default_factory=set)
    # Tokens whose own bytes stay unknown. The last of a run holds the characters that they share.
    unsure: set[int] = field(default_factory=set)


def running_texts(pieces: list[bytes], errors: str = "backslashreplace") -> list[str]:
    """What each piece adds to the text: a character belongs to the piece that completes it."""
    return list(map(codecs.getincrementaldecoder("utf-8")(errors).decode, pieces))


def align(pieces: list[bytes], text: str) -> Alignment:
    fit = Alignment(list(pieces))
    if _LOST_BYTES not in (joined := b"".join(pieces)) and joined == text.encode():
        fit.covered = len(text)
        return fit
    words, index = running_texts(pieces, "replace"), 0
    while index < len(words):
        end = index
        while end < len(words) and _LOST_BYTES in pieces[end]:
            end += 1
        if end > index:
            _place_run(fit, range(index, end), words[end] if end < len(words) else "", text)
        else:
            _place_word(fit, index, words[index], text)
        index = max(end, index + 1)
    return fit


def _place_word(fit: Alignment, index: int, word: str, text: str) -> None:
    if text.startswith(word, fit.covered):
        fit.covered += len(word)
    # SentencePiece drops the leading space of whatever it decodes first, be it a token or the text.
    elif text.startswith(f" {word}", fit.covered):
        fit.pieces[index] = b" " + fit.pieces[index]
        fit.covered += len(word) + 1
    elif fit.covered == 0 and word[0] == " " and word[1:] and text.startswith(word[1:]):
        fit.pieces[index] = fit.pieces[index].removeprefix(b" ")
        fit.covered = len(word) - 1
    else:
        fit.absent.add(index)


def _place_run(fit: Alignment, run: range, next_word: str, text: str) -> None:
    """Place neighbouring tokens that each hold U+FFFD. If they do not fit, nothing changes."""
    # Each group is one stretch of known text, or one gap, as the tokens that share it.
    groups: list[list[tuple[int, str]]] = []
    for index in run:
        for stretch in _STRETCHES.findall(fit.pieces[index].decode(errors="replace")):
            if not groups or (groups[-1][0][1][0] == LOST) != (stretch[0] == LOST):
                groups.append([])
            groups[-1].append((index, stretch))
    spans = ["".join(stretch for _, stretch in group) for group in groups]
    pieces, cursor = {index: bytearray() for index in run}, fit.covered
    unsure: set[int] = set()
    for group, span, following in zip(groups, spans, [*spans[1:], next_word], strict=True):
        found = _gap(text, cursor, len(span), following) if span[0] == LOST else span
        if not found or not text.startswith(found, cursor):
            return
        cursor += len(found)
        shares = [stretch.encode() for _, stretch in group]
        if found != span:
            shares = _cut(found.encode(), [len(stretch) for _, stretch in group])
        if not shares:
            shares = [b""] * (len(group) - 1) + [found.encode()]
            unsure.update(index for index, _ in group)
        for (index, _), share in zip(group, shares, strict=True):
            pieces[index] += share
    fit.pieces[run.start : run.stop] = map(bytes, pieces.values())
    fit.covered = cursor
    fit.unsure |= unsure


def _gap(text: str, start: int, lost: int, following: str) -> str:
    """The characters that `lost` replacement marks stand for. Each gave one to four marks."""
    most = _NON_ASCII.match(text, start, start + lost).end()  # type: ignore[union-attr]
    end = text.find(following, start + (lost + 3) // 4, most + len(following)) if following else -1
    return text[start : end if end >= 0 else most]


def _cut(whole: bytes, counts: list[int]) -> list[bytes]:
    """The one way to cut `whole` so that each part alone decodes to its count of marks, if there is one."""
    if len(counts) > _MOST_SHARERS:
        return []
    # By bytes used so far: the parts' lengths, or None where several ways lead there.
    ways: dict[int, list[int] | None] = {0: []}
    for count in counts:
        longer: dict[int, list[int] | None] = {}
        for used, lengths in ways.items():
            # A character's unfinished start gives one mark for up to three bytes; other bytes give one each.
            for end in range(used + count, min(used + count + 2, len(whole)) + 1):
                if whole[used:end].decode(errors="replace") == LOST * count:
                    longer[end] = None if end in longer or lengths is None else [*lengths, end - used]
        ways = longer
    return [whole[start:end] for start, end in pairwise([0, *accumulate(ways.get(len(whole)) or [])])]
