"""Lettering for pictures. The site's fonts cover Latin letters; this machine's, if it has any, the rest."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby

from PIL import Image, ImageDraw, ImageFont
from PIL.ImageFont import FreeTypeFont

from traces.render.assets import STATIC_DIR

SERIF = "source-serif-4-latin-wght-normal.woff2"
SANS = "ibm-plex-sans-latin-wght-normal.woff2"
REGULAR, BOLD = 400, 680
# Each in its regular and its bold weight.
_SYSTEM_FONTS = (
    ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"),
    ("NotoSansCJK-Regular.ttc", "NotoSansCJK-Bold.ttc"),
    ("NotoSansDevanagari-Regular.ttf", "NotoSansDevanagari-Bold.ttf"),
    ("NotoSansThai-Regular.ttf", "NotoSansThai-Bold.ttf"),
    ("NotoSansSymbols2-Regular.ttf",) * 2,
    ("Arial Unicode.ttf",) * 2,
)
# It holds bitmaps, of this one size.
_EMOJI_FONT, _EMOJI_SIZE = "NotoColorEmoji.ttf", 109
# The system's fonts are drawn larger than the site's own at the same size.
_SYSTEM_SCALE = 0.88
_DIRECTION_MARKS = ("\u200e", "\u200f")
_NEVER_A_CHARACTER = "\uffff"
# A character with its accents and selectors, and with whatever a joiner ties to it.
_CLUSTER = re.compile("(?s).(?:[\u0300-\u036f\u20e3\ufe0e\ufe0f\U000e0020-\U000e007f]|\u200d.)*")
_EMOJI = re.compile("[\U0001f000-\U0001faff]|.\ufe0f")


@dataclass(frozen=True)
class Typeface:
    """One of the site's fonts. Each character that it lacks comes from a font that has it, or is a box."""

    name: str
    size: int
    weight: int = REGULAR

    def length(self, text: str) -> float:
        return sum(font.getlength(part) * self._scale(font) for part, font in self._stretches(text))

    def draw(self, text: str, ink: str, height: int, baseline: int) -> Image.Image:
        """One line, on a transparent ground."""
        line = Image.new("RGBA", (round(self.length(text)) + 1, height))
        left = 0.0
        for part, font in self._stretches(text):
            scale, length = self._scale(font), font.getlength(part)
            piece = Image.new("RGBA", (round(length) + 1, round(height / scale)))
            start = (0, round(baseline / scale))
            ImageDraw.Draw(piece).text(start, part, ink, font, "ls", embedded_color=font is _emoji_font())
            line.alpha_composite(piece.resize((max(1, round(piece.width * scale)), height)), (round(left), 0))
            left += length * scale
        return line

    def _scale(self, font: FreeTypeFont) -> float:
        return self.size * _SYSTEM_SCALE / _EMOJI_SIZE if font is _emoji_font() else 1

    def _stretches(self, text: str) -> list[tuple[str, FreeTypeFont]]:
        """The text cut where its font changes, from left to right."""
        own = _own_font(self.name, self.size, self.weight)
        if text.isascii():
            return [(text, own)]
        fonts, ways = [own, *_system_fonts(self.size, self.weight)], list(directions(text))
        if any(ways):
            # Pillow orders mixed directions within one string only, so one font takes all that it can.
            letter = next(one for one in text if any(directions(one)))
            fonts.sort(key=lambda font: not _has_glyph(font, letter))
        grouped = groupby(_CLUSTER.findall(text), lambda cluster: _font_for(cluster, fonts))
        stretches = [("".join(clusters), font) for font, clusters in grouped]
        if not any(ways):
            return stretches
        # Without the mark, a stretch would take its direction from its own first letter.
        mark = _DIRECTION_MARKS[ways[0]]
        marked = [(mark * any(directions(part)) + part, font) for part, font in stretches]
        return marked[::-1] if ways[0] else marked


def directions(text: str) -> Iterator[bool]:
    """For each letter that has a direction of its own, whether that is right to left."""
    return (way != "L" for way in map(unicodedata.bidirectional, text) if way in ("L", "R", "AL"))


def _font_for(cluster: str, fonts: list[FreeTypeFont]) -> FreeTypeFont:
    emoji = [font] if (font := _emoji_font()) else []
    ranked = emoji + fonts if _EMOJI.match(cluster) else fonts + emoji
    return next((font for font in ranked if _has_glyph(font, cluster[0])), fonts[0])


@cache
def _own_font(name: str, size: int, weight: int) -> FreeTypeFont:
    font = ImageFont.truetype(STATIC_DIR / "fonts" / name, size)
    font.set_variation_by_axes([weight])
    return font


@cache
def _system_fonts(size: int, weight: int) -> list[FreeTypeFont]:
    fonts = (_installed(names[weight == BOLD], round(size * _SYSTEM_SCALE)) for names in _SYSTEM_FONTS)
    return [font for font in fonts if font is not None]


@cache
def _emoji_font() -> FreeTypeFont | None:
    return _installed(_EMOJI_FONT, _EMOJI_SIZE)


def _installed(name: str, size: int) -> FreeTypeFont | None:
    with suppress(OSError):
        return ImageFont.truetype(name, size)
    return None


@lru_cache(maxsize=20_000)
def _has_glyph(font: FreeTypeFont, letter: str) -> bool:
    if letter.isascii():
        return True
    plain = _unshaped(font)
    return bytes(plain.getmask(letter)) != bytes(plain.getmask(_NEVER_A_CHARACTER))


@cache
def _unshaped(font: FreeTypeFont) -> FreeTypeFont:
    """Shaping puts a dotted circle under a lone accent, which would pass for its glyph."""
    return font.font_variant(layout_engine=ImageFont.Layout.BASIC)
