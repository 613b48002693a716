"""A title for a trace that was given none."""

import re

from inference.params import Params

DEFAULT_TITLE_LENGTH = 80


def default_title(params: Params) -> str:
    """The start of the text, on one line. For a conversation that is its last user message."""
    first = params.messages[0].content if params.messages else ""
    text = (params.last_prompt or params.continuation or first)[: 10 * DEFAULT_TITLE_LENGTH]
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    if len(line) > DEFAULT_TITLE_LENGTH:
        line = line[:DEFAULT_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"
    if params.prompt_token_ids and not line:
        return f"A prompt of {len(params.prompt_token_ids)} token ids"
    return line or "Untitled trace"
