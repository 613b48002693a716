"""The picture that a shared link unfurls to."""

import io
from bisect import bisect_right
from collections.abc import Sequence

from PIL import Image, ImageDraw

from inference.format.trace import Info
from traces.render.facts import Badge, badges, counted, facts
from traces.render.heat import colour, palette
from traces.render.link_preview_text import paint_text
from traces.render.text import Run, printable
from traces.render.typefaces import BOLD, SANS, SERIF, Typeface

WIDTH, HEIGHT = 1200, 630
LEFT, RIGHT = 56, WIDTH - 56
PANEL = (LEFT - 24, 150, RIGHT + 24, 548)
FOOTER = 588
SITE_NAME = "Token Heatmap Gallery"


def link_preview_png(title: str, info: Info | None, runs: list[Run], *, is_cut: bool = False) -> bytes:
    """`info` is None, and `runs` empty, for a trace that has no text yet."""
    image = start_card(title)
    if info is not None:
        end = RIGHT
        for badge in reversed(badges(info)):
            end = _draw_badge(image, badge, end) - 12
        write_line(image, (LEFT, 112), " · ".join(facts(info)), end - LEFT, Typeface(SANS, 24))
    if runs:
        paint_text(image, (LEFT, PANEL[1] + 28, RIGHT, PANEL[3] - 12), runs, is_cut=is_cut)
        _draw_legend(image)
    else:
        write_line(
            image, (LEFT, PANEL[1] + 56), "This trace has no finished text.", RIGHT - LEFT, Typeface(SANS, 32)
        )
    return finish_card(image)


def collection_preview_png(title: str, item_count: int, item_titles: Sequence[str]) -> bytes:
    image = start_card(title)
    count = f"Collection · {counted(item_count, 'item')}"
    write_line(image, (LEFT, 112), count, RIGHT - LEFT, Typeface(SANS, 24))
    for place, text in enumerate(item_titles):
        write_line(image, (LEFT, PANEL[1] + 90 + 108 * place), text, RIGHT - LEFT, Typeface(SERIF, 46), "ink")
    return finish_card(image)


def start_card(title: str) -> Image.Image:
    """The title, above an empty `PANEL`."""
    image = Image.new("RGB", (WIDTH, HEIGHT), colour("paper"))
    draw = ImageDraw.Draw(image)
    write_line(image, (LEFT, 58), title, RIGHT - LEFT, Typeface(SANS, 40, BOLD), "ink")
    draw.rounded_rectangle(PANEL, 18, colour("surface"), colour("line"), 2)
    return image


def finish_card(image: Image.Image) -> bytes:
    brand = Typeface(SANS, 24, BOLD)
    write_line(image, (RIGHT - round(brand.length(SITE_NAME)), FOOTER), SITE_NAME, WIDTH, brand, "accent")
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def write_line(
    image: Image.Image, start: tuple[int, int], text: str, width: int, font: Typeface, ink: str = "ink-soft"
) -> int:
    """One line, cut to the width, with the middle of its left edge at `start`. It returns where it ends."""
    line = font.draw(_fit(text, width, font), colour(ink), 2 * font.size, round(1.37 * font.size))
    image.paste(line, (start[0], start[1] - font.size), line)
    return start[0] + line.width


def _fit(text: str, width: float, font: Typeface) -> str:
    line = " ".join(printable(text[:200]).split())
    if font.length(line) <= width:
        return line
    end = bisect_right(range(1, len(line)), width, key=lambda end: font.length(f"{line[:end]}…"))
    return f"{line[:end].rstrip()}…"


def _draw_badge(image: Image.Image, badge: Badge, right: int) -> int:
    font, width = Typeface(SANS, 22, BOLD), 340
    left = right - round(font.length(_fit(badge.text, width, font))) - 32
    fill, ink = colour(f"{badge.tone}-wash"), colour(badge.tone)
    ImageDraw.Draw(image).rounded_rectangle((left, 93, right, 131), 19, fill, ink)
    write_line(image, (left + 16, 112), badge.text, width, font, badge.tone)
    return left


def _draw_legend(image: Image.Image) -> None:
    draw = ImageDraw.Draw(image)
    left = write_line(image, (LEFT, FOOTER), "likely", 200, Typeface(SANS, 22)) + 12
    for swatch in palette():
        draw.rounded_rectangle((left, FOOTER - 10, left + 33, FOOTER + 10), 4, swatch.fill, colour("line"))
        left += 36
    write_line(image, (left + 9, FOOTER), "unlikely", 200, Typeface(SANS, 22))
