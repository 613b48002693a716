"""A trace's coloured text, wrapped and painted into a box of a picture."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

from PIL import Image, ImageDraw

from traces.render.heat import Swatch, colour, palette
from traces.render.text import Run
from traces.render.typefaces import BOLD, REGULAR, SANS, SERIF, Typeface, directions

# Largest first: the first at which all of the text fits is used.
SIZES = (56, 46, 38, 32)
LINE_HEIGHT = 1.55
_LONGEST_RUN = 200
_SUBSTITUTES = str.maketrans({"⟨": "‹", "⟩": "›", "∅": "Ø", "\t": "  "})


@dataclass(frozen=True)
class Span:
    text: str
    font: Typeface
    level: int | None
    is_forced: bool = False
    is_rtl: bool = False
    is_paragraph_rtl: bool = False

    @property
    def width(self) -> float:
        return self.font.length(self.text)


def paint_text(image: Image.Image, box: tuple[int, int, int, int], runs: list[Run], *, is_cut: bool) -> None:
    left, top, right, bottom = box
    for size in SIZES:
        pitch = round(size * LINE_HEIGHT)
        # The margin leaves room for the ellipsis.
        lines, room = _wrap(list(_spans(runs, size)), right - left - size), (bottom - top) // pitch
        if len(lines) <= room:
            break
    if lines and (is_cut or len(lines) > room):
        last = lines[:room][-1]
        last.append(Span(" …", Typeface(SERIF, size), None, is_rtl=last[0].is_paragraph_rtl))
    for number, line in enumerate(lines[:room]):
        _paint_line(image, line, (left, right), top + number * pitch, size)


def _spans(runs: list[Run], size: int) -> Iterator[Span]:
    """A span for each run, and an empty one after each paragraph."""
    paragraphs: list[list[Span]] = [[]]
    for run in runs:
        if run.is_special:
            font = Typeface(SANS, round(size * 0.62))
        else:
            font = Typeface(SERIF, size, BOLD if run.is_prompt else REGULAR)
        for number, text in enumerate(run.text[:_LONGEST_RUN].translate(_SUBSTITUTES).split("\n")):
            if number:
                paragraphs.append([])
            if text:
                paragraphs[-1].append(Span(text, font, run.level, run.is_forced))
    for paragraph in filter(None, paragraphs):
        yield from _directed(paragraph)
        yield replace(paragraph[-1], text="")


def _directed(paragraph: list[Span]) -> Iterator[Span]:
    """A paragraph runs the way of its first letter, and so does punctuation where the direction changes."""
    ways = [next(directions(span.text), None) for span in paragraph]
    before = base = next((way for way in ways if way is not None), False)
    for place, span in enumerate(replace(span, is_paragraph_rtl=base) for span in paragraph):
        after = next((way for way in ways[place:] if way is not None), base)
        between = before if before == after else base
        if ways[place] is None:
            yield replace(span, is_rtl=between)
            continue
        if span.text[0] == " " and between != after:
            yield replace(span, text=" ", is_rtl=between)
            span = replace(span, text=span.text[1:])
        yield replace(span, is_rtl=after)
        before = after


def _wrap(spans: list[Span], width: int) -> list[list[Span]]:
    """Break before a space where there is one, else between tokens. Blank lines are left out."""
    lines: list[list[Span]] = [[]]
    used = 0.0
    for span in spans:
        while span.width > width:
            span = replace(span, text=span.text[: len(span.text) * 3 // 4].removesuffix("…")[:-1] + "…")
        line = lines[-1]
        if not span.text or used + span.width > width:
            is_inside_word = bool(span.text) and span.text[0] != " "
            spaces = [place for place, earlier in enumerate(line) if place and earlier.text[0] == " "]
            cut = spaces[-1] if is_inside_word and spaces else len(line)
            if sum(carried.width for carried in [*line[cut:], span]) > width / 2:
                cut = len(line)
            lines[-1:] = [line[:cut], line[cut:]]
            used = sum(carried.width for carried in lines[-1])
        if span.text:
            lines[-1].append(span)
            used += span.width
    return [line for line in lines if line]


def _paint_line(image: Image.Image, line: list[Span], edges: tuple[int, int], top: int, size: int) -> None:
    """Neighbours in one font are shaped as one string, so that Arabic letters join across tokens."""
    runs_leftward = line[0].is_paragraph_rtl
    cursor: float = edges[runs_leftward]
    for _, same_way in groupby(line, key=lambda span: span.is_rtl):
        groups = [list(group) for _, group in groupby(same_way, key=lambda span: span.font)]
        for group in reversed(groups) if groups[0][0].is_rtl != runs_leftward else groups:
            width = _length(group)
            _paint_group(image, group, round(cursor - width if runs_leftward else cursor), top, size)
            cursor += -width if runs_leftward else width


def _length(spans: list[Span]) -> float:
    return spans[0].font.length("".join(span.text for span in spans)) if spans else 0


def _paint_group(image: Image.Image, group: list[Span], left: int, top: int, size: int) -> None:
    width, height, baseline = round(_length(group)), round(size * 1.36), round(size * 1.02)
    text = "".join(span.text for span in group)
    lettering = cache(lambda ink: group[0].font.draw(text, ink, height, baseline))
    draw, start = ImageDraw.Draw(image), 0
    for count, span in enumerate(group, start=1):
        end = max(start, round(_length(group[:count])))
        first, last = (width - end, width - start) if span.is_rtl else (start, end)
        swatch = Swatch(colour("surface"), colour("ink")) if span.level is None else palette()[span.level]
        if last > first + 1:
            draw.rounded_rectangle((left + first, top, left + last - 2, top + height), 6, swatch.fill)
            letters = lettering(swatch.ink).crop((first, 0, last, height))
            image.paste(letters, (left + first, top), letters)
        if span.is_forced:
            draw.line((left + first, top + height - 6, left + last - 2, top + height - 6), swatch.ink, 2)
        start = end
