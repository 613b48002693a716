"""Answering a `Mean`: each case's question in turn, with only the sum of the answers kept."""

from typing import Any

import msgspec

from inference.answers import answer
from inference.format.rounding import rounded_number
from inference.loading import ModelPool
from inference.network.model import CancelCheck, never_cancel
from inference.requests import DEFAULT_LIMITS, Limits, SweepProgress
from inference.studies.means import Mean


def average(
    mean: Mean,
    pool: ModelPool,
    limits: Limits = DEFAULT_LIMITS,
    checkpoint: CancelCheck = never_cancel,
    progress: SweepProgress | None = None,
) -> Any:
    """A value of `mean.answer_type`. Given the `progress` of a paused call, it goes on from there."""
    so_far, count = progress or SweepProgress(), len(mean.questions)

    def report(share_of_case: float) -> None:
        so_far.on_batch((so_far.answered + share_of_case) / count)

    for question in mean.questions[so_far.answered :]:
        result = answer(
            question, pool, limits, checkpoint=checkpoint, progress=SweepProgress(so_far.measured, report)
        )
        so_far.sums = _sum(so_far.sums, msgspec.json.decode(msgspec.json.encode(result)))
        so_far.answered, so_far.measured = so_far.answered + 1, {}
        if so_far.answered < count:
            report(0)
    about = {"cases": count, "left_out": msgspec.to_builtins(mean.left_out), "tokens": mean.tokens}
    return msgspec.convert(_divided(so_far.sums, count) | about, mean.answer_type, str_keys=True)


def _sum(a: Any, b: Any) -> Any:
    """Of two JSON values of one shape. A member that one of them lacks counts as zero."""
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, dict):
        return {key: _sum(a.get(key), b.get(key)) for key in a | b}
    return [_sum(*pair) for pair in zip(a, b, strict=True)] if isinstance(a, list) else a + b


def _divided(value: Any, count: int) -> Any:
    if isinstance(value, dict):
        return {key: _divided(member, count) for key, member in value.items()}
    return (
        [_divided(item, count) for item in value]
        if isinstance(value, list)
        else rounded_number(value / count)
    )
