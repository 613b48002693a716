"""When a text that is being sampled ends."""

from inference.format.trace import FinishReason
from inference.params import Params


def finish_reason(params: Params, steps: int, text: str, earlier: int, is_end: bool) -> FinishReason | None:
    """After so many steps, which spell `text`. The last one starts at `earlier`, and may be an end token."""
    if any(stop in text[max(0, earlier - len(stop) + 1) :] for stop in params.stop):
        return "stop"
    if is_end:
        return "eos"
    return "length" if steps == params.max_new_tokens else None
