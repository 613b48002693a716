"""What texts, or lists of ids or words, have in common at their start."""

from collections.abc import Hashable, Sequence


def shared_length(*texts: Sequence[Hashable]) -> int:
    """How many items all of these begin with."""
    differing = (place for place, items in enumerate(zip(*texts, strict=False)) if len(set(items)) > 1)
    return next(differing, min(map(len, texts)))
