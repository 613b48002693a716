"""The picture that a shared link unfurls to."""

import io

from PIL import Image, ImageDraw
from PIL.ImageFont import FreeTypeFont

from inference.format.trace import Info
from traces.rendering.facts import Badge, badges, facts
from traces.rendering.heat import colour, palette
from traces.rendering.link_preview_text import paint_text
from traces.rendering.text import Run, printable
from traces.rendering.typefaces import BOLD, REGULAR, SANS, font_for

WIDTH, HEIGHT = 1200, 630
LEFT, RIGHT = 56, WIDTH - 56
PANEL = (LEFT - 24, 150, RIGHT + 24, 548)
FOOTER = 588


def link_preview_png(title: str, info: Info | None, runs: list[Run], *, is_cut: bool = False) -> bytes:
    """`info` is None, and `runs` empty, for a trace that has no text yet."""
    image = Image.new("RGB", (WIDTH, HEIGHT), colour("paper"))
    draw = ImageDraw.Draw(image)
    _write(draw, (LEFT, 58), title, RIGHT - LEFT, size=40, ink="ink", weight=BOLD)
    if info is not None:
        end = RIGHT
        for badge in reversed(badges(info)):
            end = _draw_badge(draw, badge, end) - 12
        _write(draw, (LEFT, 112), " · ".join(facts(info)), end - LEFT, size=24)
    draw.rounded_rectangle(PANEL, 18, colour("surface"), colour("line"), 2)
    if runs:
        paint_text(image, (LEFT, PANEL[1] + 28, RIGHT, PANEL[3] - 12), runs, is_cut=is_cut)
        _draw_legend(draw)
    else:
        _write(draw, (LEFT, PANEL[1] + 56), "This trace has no finished text.", RIGHT - LEFT, size=32)
    draw.text((RIGHT, FOOTER), "Token Heatmap Gallery", colour("accent"), font_for("", SANS, 24, BOLD), "rm")
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _write(
    draw: ImageDraw.ImageDraw,
    start: tuple[int, int],
    text: str,
    width: int,
    *,
    size: int,
    ink: str = "ink-soft",
    weight: int = REGULAR,
) -> int:
    """One line, cut to the width. It returns where the line ends."""
    line, font = _fit(text, width, size, weight)
    draw.text(start, line, colour(ink), font, "lm")
    return start[0] + round(font.getlength(line))


def _fit(text: str, width: int, size: int, weight: int) -> tuple[str, FreeTypeFont]:
    line = " ".join(printable(text[:200]).split())
    font = font_for(line, SANS, size, weight)
    while len(line) > 1 and font.getlength(line) > width:
        line = line[:-2].rstrip() + "…"
    return line, font


def _draw_badge(draw: ImageDraw.ImageDraw, badge: Badge, right: int) -> int:
    line, font = _fit(badge.text, 340, 22, BOLD)
    left = right - round(font.getlength(line)) - 32
    draw.rounded_rectangle((left, 93, right, 131), 19, colour(f"{badge.tone}-wash"), colour(badge.tone))
    draw.text((left + 16, 112), line, colour(badge.tone), font, "lm")
    return left


def _draw_legend(draw: ImageDraw.ImageDraw) -> None:
    left = _write(draw, (LEFT, FOOTER), "likely", 200, size=22) + 12
    for swatch in palette():
        draw.rounded_rectangle((left, FOOTER - 10, left + 33, FOOTER + 10), 4, swatch.fill, colour("line"))
        left += 36
    _write(draw, (left + 9, FOOTER), "unlikely", 200, size=22)
