"""The result of a comparison, in words."""

import math
from dataclasses import dataclass

from inference.compare.changes import NOTICEABLE, Change, Changes
from traces.rendering.abridging import clipped
from traces.rendering.text import label

LABEL_LENGTH = 24


@dataclass(frozen=True)
class ListedChange:
    step: int
    label: str
    in_a: str
    in_b: str
    difference: str


def verdict(changes: Changes, divergence: int | None) -> str:
    parting = "" if divergence is None else f"The texts part at step {divergence}."
    if not changes.largest:
        if changes.total is None:
            return parting or "The texts agree, but no part of them has a probability in both."
        return parting or f"The texts agree, and no log-probability differs by {NOTICEABLE} nats or more."
    top = listed(changes.largest[0])
    most = f"“{top.label}” changed most: from {top.in_a} in A to {top.in_b} in B ({top.difference} nats)."
    if parting:
        return f"{parting} Before that, {most}"
    scope = "the whole text" if changes.is_whole else "the text that both have scored"
    return f"{most} Over {scope}, B − A is {_signed(changes.total or 0)} nats."


def listed(change: Change) -> ListedChange:
    return ListedChange(
        step=change.steps_a[0],
        label=label(clipped(change.text, LABEL_LENGTH)) or "∅",
        in_a=_percent(change.logprob_a or 0),
        in_b=_percent(change.logprob_b or 0),
        difference=_signed(change.difference or 0),
    )


def _signed(nats: float) -> str:
    return f"{nats:+,.2f}".replace("-", "−") if abs(nats) >= NOTICEABLE else "0.00"


def _percent(logprob: float) -> str:
    """As `percent` in `static/js/lib/numbers.js`."""
    value = 100 * math.exp(logprob)
    if value > 99.95:
        return "100%" if logprob == 0 else ">99.9%"
    if value >= 1:
        return f"{value:.1f}%"
    return f"{value:#.2g}%" if value >= 0.0001 else "<0.0001%"
