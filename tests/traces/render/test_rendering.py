import subprocess
import sys
from html.parser import HTMLParser
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.format.trace import Token
from tests.support.needs import ROOT
from traces.render.heat import colour, palette
from traces.render.text import printable, runs, runs_html

THEMES = pytest.mark.parametrize("dark", [False, True], ids=["light", "dark"])


def luminance(hex_colour):
    channels = [value / 255 for value in bytes.fromhex(hex_colour[1:])]
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def contrast(one, other):
    darker, lighter = sorted([luminance(one), luminance(other)])
    return (lighter + 0.05) / (darker + 0.05)


@THEMES
def test_text_is_readable_on_every_colour_of_cards_and_terminals(dark):
    assert min(contrast(swatch.fill, swatch.ink) for swatch in palette(dark=dark)) >= 4.5


@THEMES
@pytest.mark.parametrize("family", ["heat", "tone"])
def test_a_scale_reads_by_lightness_alone_so_colour_blindness_does_not_matter(dark, family):
    against_page = [
        contrast(colour(f"{family}-{n}", dark=dark), colour("surface", dark=dark)) for n in range(8)
    ]
    assert all(stronger > 1.05 * weaker for weaker, stronger in pairwise(against_page))


def test_a_character_takes_the_colour_of_its_least_likely_part():
    parts = [Token(1, "\ufffd", "", -8.0, bytes="f09f98"), Token(2, "\ufffd", "😊", -0.1, bytes="8a")]
    assert [(run.first, run.last, run.text, run.level) for run in runs([], parts)] == [(0, 1, "😊", 7)]


def test_a_text_that_ends_inside_a_character_shows_its_bytes():
    assert runs([], [Token(1, "\ufffd", "", -1.0, bytes="f09f")])[0].text == "⟨f0 9f⟩"


def test_an_unknown_probability_gets_no_colour():
    assert runs_html([], [Token(None, "a", "a")]) == '<span class="token unknown">a</span>'


@given(st.lists(st.text(min_size=1) | st.sampled_from(["<script>", "</div>", "&amp;", "\0", "\r"])))
def test_any_tokens_stay_text_in_the_page(texts):
    tags, read = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = read.append
    parser.feed(runs_html([], [Token(1, text, text, -1.0) for text in texts]))
    assert tags <= {"span", "i", "wbr"}
    assert "".join(read) == printable("".join(texts))


def test_the_offline_file_is_made_with_no_settings_no_database_and_no_torch():
    script = """
import sys
from inference.format.trace import Info, ModelRef, Token, Trace
from traces.render.offline import offline_html
page = offline_html(Trace(Info(ModelRef()), [], [Token(1, "</script>", "</script>", -1.0)]), "A title")
print(page.count("</script>") == page.count("<script"), "A title" in page, "torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env={}, capture_output=True, text=True)
    assert result.stdout.split() == ["True", "True", "False"], result.stderr
