"""A link preview's title, in scripts that the site's own fonts lack."""

import io

import pytest
from PIL import Image, ImageFont

from tests.support.needs import missing
from traces.render.link_preview import link_preview_png

TITLE_BOX = (40, 20, 1160, 92)


def title_picture(title):
    return Image.open(io.BytesIO(link_preview_png(title, None, []))).crop(TITLE_BOX)


@pytest.mark.parametrize(
    ("font", "one", "other"),
    [
        ("NotoSansCJK-Bold.ttc", "日本語", "こんに"),
        ("NotoColorEmoji.ttf", "🦊", "🥑"),
        ("DejaVuSans.ttf", "بكم", "علم"),
    ],
)
def test_a_title_draws_its_own_characters_and_not_boxes(font, one, other):
    try:
        ImageFont.truetype(font, 109)
    except OSError:
        missing(f"The font {font} is not installed.")
    # A box is the same for every character.
    assert title_picture(f"Hi 😊 語 {one}").tobytes() != title_picture(f"Hi 😊 語 {other}").tobytes()
    has_colour = any(max(pixel) - min(pixel) > 120 for _, pixel in title_picture(one).getcolors(2**17))
    assert has_colour == ("Emoji" in font)


def test_a_long_title_is_cut_at_the_margin():
    margin = title_picture("日本語 🦊 wide " * 40).crop((1106, 0, 1120, 72))
    assert len(margin.getcolors()) == 1


def test_arabic_within_a_title_leaves_the_words_around_it_in_their_order():
    start, longer = (title_picture(f"Hi 🦊 مرحبا {last}").crop((0, 0, 220, 72)) for last in ("a", "zoo"))
    assert start.tobytes() == longer.tobytes()
