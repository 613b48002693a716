"""The probability scale of `static/js/lib/scales.js`, for pages with no JavaScript, cards and terminals."""

import math
import re
from dataclasses import dataclass
from functools import cache

from traces.render.assets import read_text

EDGES = (0.75, 0.5, 0.25, 0.1, 0.03, 0.01, 0.001)
FIRST_STRONG_LEVEL = 6


@dataclass(frozen=True)
class Swatch:
    fill: str
    ink: str


def level_of(logprob: float | None) -> int | None:
    """0 for an expected token, up to 7 for a very unlikely one."""
    return None if logprob is None else sum(math.exp(min(logprob, 0)) < edge for edge in EDGES)


@cache
def palette(*, dark: bool = False) -> list[Swatch]:
    """The stylesheet's colours for each level."""
    weak, strong = colour("ink-on-weak", dark=dark), colour("ink-on-strong", dark=dark)
    return [
        Swatch(colour(f"heat-{level}", dark=dark), strong if level >= FIRST_STRONG_LEVEL else weak)
        for level in range(len(EDGES) + 1)
    ]


def colour(name: str, *, dark: bool = False) -> str:
    """One of the theme's custom properties, as `#rrggbb`."""
    light_value, *dark_values = re.findall(rf"--{name}: (.+);", read_text("css/theme.css"))
    value: str = dark_values[0] if dark and dark_values else light_value
    alias = re.fullmatch(r"var\(--(.+)\)", value)
    return colour(alias[1], dark=dark) if alias else value
