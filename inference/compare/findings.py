"""What a comparison's headline reports: the changes, where the texts part, and the token under study."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from inference.compare.alignment import Alignment, Layout
from inference.compare.changes import Change, Changes, changes_of
from inference.compare.cuts import Letter
from inference.compare.prompts import Prompts
from inference.format.lazy import from_index
from inference.format.trace import Token


class Placed(NamedTuple):
    """A token of a prompt has a negative step."""

    step: int
    position: int
    token: Token


@dataclass(frozen=True)
class Studied:
    """The token of A from which the comparison was opened."""

    placed: Placed
    # Its stretch, or its whole phrase, if both traces have that after the same text, with a probability.
    change: Change | None
    # Whether B, whose own text is another by then, can be asked about it.
    is_askable: bool


@dataclass(frozen=True)
class Findings:
    changes: Changes
    # A's token and B's where the texts part.
    parting: tuple[Placed, Placed] | None
    studied: Studied | None
    # The trace that was run without a span of the other, and that span's text.
    deleted: tuple[Letter, str] | None
    has_prompt: bool
    # The first steps of A and of B that are compared.
    first_steps: tuple[int, int]
    # B's log-probability for a prompt that both have, less A's.
    prompt_difference: float | None
    # Whether both have one model, prompt and edits, and so give any text the same probability.
    are_alike: bool


def findings_of(
    alignment: Alignment, prompts: Prompts | None, studied: int | None, count: int = 1
) -> Findings:
    """`studied` is a position in A, and is ignored if it has no prediction. `count` makes it a phrase."""
    a, b, cut = alignment.a, alignment.b, alignment.cut
    i, j = alignment.divergence()
    deleted = None
    if cut is not None and cut.start < cut.end:
        source = (a if cut.side == "b" else b).trace
        tokens = itertools.islice(itertools.chain(source.prompt_tokens, source.steps), cut.start, cut.end)
        deleted = cut.side, "".join(token.text for token in tokens)
    has_same_ids = prompts is not None and prompts.alignment.mode == "token_id" and deleted is None
    conditions = [(info.model, info.dtype, info.ablate, info.edits) for info in (a.trace.info, b.trace.info)]
    return Findings(
        changes=changes_of(alignment),
        parting=None if i is None or j is None else (_placed(a, i), _placed(b, j)),
        studied=_studied(alignment, prompts, studied - a.prompt_length, count)
        if studied and studied < a.prompt_length + a.count
        else None,
        deleted=deleted,
        has_prompt=any(not token.special for side in (a, b) for token in side.trace.prompt_tokens),
        first_steps=(a.first, b.first),
        prompt_difference=changes_of(prompts.alignment).total if prompts and cut is None else None,
        are_alike=has_same_ids and conditions[0] == conditions[1],
    )


def _placed(side: Layout, step: int) -> Placed:
    position = side.prompt_length + step
    tokens, index = (side.trace.steps, step) if step >= 0 else (side.trace.prompt_tokens, position)
    return Placed(step, position, next(from_index(tokens, index)))


def _studied(alignment: Alignment, prompts: Prompts | None, step: int, count: int) -> Studied:
    """A phrase of `count` tokens counts as its first token unless both traces have all of it."""
    is_compared, last = step >= alignment.a.first, step + count - 1
    divergence, _ = alignment.divergence()
    end = alignment.a.count if divergence is None else divergence
    begun = itertools.takewhile(lambda one: one.a.stop <= end and one.a.start <= last, alignment.stretches())
    found = itertools.chain(
        prompts.changes() if prompts and not is_compared else (),
        (Change.over(alignment, stretch) for stretch in begun if stretch.a.stop > step),
    )
    parts = [
        one
        for one in found
        if step < one.steps_a[1] and one.steps_a[0] <= last and one.difference is not None
    ]
    change = None
    if parts and parts[0].steps_a[0] <= step:
        is_unbroken = all(one.steps_a[1] == later.steps_a[0] for one, later in itertools.pairwise(parts))
        change = _joined(parts) if is_unbroken and last < parts[-1].steps_a[1] else parts[0]
    is_askable = change is None and is_compared and alignment.mode == "token_id"
    return Studied(_placed(alignment.a, step), change, is_askable)


def _joined(parts: list[Change]) -> Change:
    return Change(
        "".join(part.text for part in parts),
        (parts[0].steps_a[0], parts[-1].steps_a[1]),
        (parts[0].steps_b[0], parts[-1].steps_b[1]),
        sum(part.logprob_a or 0.0 for part in parts),
        sum(part.logprob_b or 0.0 for part in parts),
    )
