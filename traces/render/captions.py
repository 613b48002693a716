"""Captions: Markdown with no HTML, images or headings, and links to http and https addresses only.

A caption is rendered once, when it is written, and its HTML is stored beside it.
"""

import math
import re
import time

from django.utils.html import escape
from markdown_it import MarkdownIt

from inference.errors import InvalidInput
from traces.render.text import printable

# A quote is one level, and a list is two: itself and its item.
MAX_LEVELS = 10
# A reference link repeats its address at each use, so a caption's length does not bound its HTML.
MAX_HTML_BYTES = 12_000
# Of processor time, for all the captions of one request.
MAX_SECONDS = 0.6


class _Captions(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return re.match(r"https?://", url, re.IGNORECASE) is not None


# The parser drops what lies deeper than maxNesting, so it goes far enough to show that MAX_LEVELS is passed.
_MARKDOWN = _Captions("commonmark", {"html": False, "breaks": True, "maxNesting": MAX_LEVELS + 2})
# A heading would break the page's outline. With images off, one is left as a link.
_MARKDOWN.disable(["image", "heading", "lheading"])
_MARKDOWN.add_render_rule(
    "link_open",
    lambda renderer, tokens, index, *_: (
        f'<a{renderer.renderAttrs(tokens[index])} rel="nofollow ugc noreferrer">'
    ),
)


def caption_html(caption: str) -> str:
    """Raises `InvalidInput` for a caption that is nested too deeply, or whose HTML would be too large."""
    tokens = _MARKDOWN.parse(_printable(caption))
    if any(token.nesting == 1 and token.level > MAX_LEVELS for token in tokens):
        limit = f"{MAX_LEVELS} quotes or {MAX_LEVELS // 2} lists inside one another"
        raise InvalidInput.of("caption", f"caption is nested too deeply: the limit is {limit}.")
    html: str = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    if (size := len(html.encode())) > MAX_HTML_BYTES:
        raise InvalidInput.of(
            "caption",
            f"caption takes {size:,} bytes once it is formatted, and the limit is {MAX_HTML_BYTES:,}. "
            "Use fewer links, or shorter addresses.",
        )
    return html


class CaptionRenderer:
    """Renders the captions of one request, within one allowance of processor time."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._seconds_left = seconds

    def html(self, caption: str) -> str:
        if not caption:
            return ""
        if self._seconds_left < 0:
            message = "The captions up to here take too long to format at once. Add the rest one by one."
            raise InvalidInput.of("caption", message)
        started = time.thread_time()
        try:
            return caption_html(caption)
        finally:
            self._seconds_left -= time.thread_time() - started

    def html_or_plain(self, caption: str) -> str:
        """For a caption that was accepted before. Past a limit, it is shown as it was typed."""
        try:
            return self.html(caption)
        except InvalidInput:
            return "<p>{}</p>\n".format(escape(_printable(caption)).replace("\n", "<br>"))


def _printable(caption: str) -> str:
    return printable(caption.replace("\r\n", "\n"))
