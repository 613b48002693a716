"""Captions: Markdown with no HTML, images or headings, and links to http and https addresses only."""

import re

from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

from traces.rendering.text import printable


class _Captions(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return re.match(r"https?://", url, re.IGNORECASE) is not None


# A heading would break the page's outline. With images off, one is left as a link.
_MARKDOWN = _Captions("commonmark", {"html": False, "breaks": True}).disable(["image", "heading", "lheading"])
_MARKDOWN.add_render_rule(
    "link_open",
    lambda renderer, tokens, index, *_: (
        f'<a{renderer.renderAttrs(tokens[index])} rel="nofollow ugc noreferrer">'
    ),
)


def caption_html(caption: str) -> SafeString:
    return SafeString(_MARKDOWN.render(printable(caption.replace("\r\n", "\n"))))
