"""The divergence between two traces' models along one text, and what of it their prompts account for."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from statistics import fmean

from msgspec.structs import replace
from torch import Tensor

from inference.errors import Unsupported
from inference.format.rounding import rounded_number
from inference.hub.vocabulary import Vocabulary
from inference.probes.kl import Measured, Reference, measure, spooled
from inference.probes.listed_steps import by_position, find_steps
from inference.probes.prompt_causes import prompt_difference
from inference.probes.replayer import Replayer
from inference.questions.divergence import (
    TOP_CANDIDATES,
    ComparedToken,
    Divergence,
    DivergenceQuestion,
    StepDivergence,
)


def divergence(replayer: Replayer, question: DivergenceQuestion) -> Divergence:
    count = question.count
    if question.replayed is None:
        found = find_steps(question.listed, replayer.model.spec)
        if not any(step.listed for step in found):
            raise Unsupported("No step of A has both a token and a probability, so nothing can be compared.")
        return _compare(replayer, question, [step.ids for step in found], lambda: by_position(found))
    with spooled(_last_logits(replayer.of(question.replayed), count)) as rows:
        return _compare(replayer, question, [[i] for i in question.sequence.ids[-count:]], rows)


def _compare(
    replayer: Replayer,
    question: DivergenceQuestion,
    steps: list[list[int]],
    references: Callable[[], Iterable[Reference]],
) -> Divergence:
    """`steps` has the ids of each step, and `references` gives A's numbers at each of those ids."""
    ids = [token_id for step in steps for token_id in step]
    own_prompt, spec = tuple(question.sequence.ids[: -question.count]), replayer.model.spec

    @cache
    def under(prompt: tuple[int, ...]) -> list[Measured | None]:
        b = replayer.of(replace(question.sequence, ids=[*prompt, *ids]))
        return list(measure(references(), _last_logits(b, len(ids)), ids, TOP_CANDIDATES))

    def mean_under(prompt: Iterable[int]) -> float:
        return fmean(one.kl for one in under(tuple(prompt)) if one)

    positions = iter(under(own_prompt))
    measured = [next(iter([next(positions) for _ in step]), None) for step in steps]
    agreements = [one.same_top for one in measured if one and one.same_top is not None]
    asked = question.prompt
    return Divergence(
        steps=[
            StepDivergence(step, rounded_number(one.kl) if one else None, one.same_top if one else None)
            for step, one in enumerate(measured, question.first_step)
        ],
        mean_kl=rounded_number(mean_under(own_prompt)),
        same_top=rounded_number(fmean(agreements)) if agreements else None,
        is_lower_bound=question.replayed is None,
        candidates=[compared_tokens(one, spec.encoder.vocabulary) if one else [] for one in measured],
        prompts=prompt_difference(asked, list(own_prompt), spec, mean_under) if asked else None,
    )


def compared_tokens(measured: Measured, vocabulary: Vocabulary) -> list[ComparedToken]:
    """The likeliest on either side first."""
    tokens = []
    for token_id, (a, b) in measured.candidates.items():
        piece = vocabulary.piece(token_id)
        tokens.append(
            ComparedToken(token_id, piece.token, piece.bytes, a and rounded_number(a), rounded_number(b))
        )
    return sorted(tokens, key=lambda token: max(token.a or 0, token.b), reverse=True)


def _last_logits(replayer: Replayer, count: int) -> Iterator[Tensor]:
    """Those that predict the last `count` ids of the sequence."""
    ids = replayer.sequence.ids
    return replayer.logits(ids[:-1], start=len(ids) - count - 1)
