"""Two traces aligned step by step, from what is stored. No torch."""

import itertools
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from inference.derive import lent_first_token
from inference.errors import InvalidInput, Unsupported
from inference.format.summary import Summary, summarize
from inference.format.trace import Lens, Token, Trace
from inference.questions import (
    ActivationDiff,
    ActivationDiffQuestion,
    DiffAlignment,
    DiffStep,
    Mismatch,
    Sequence,
)

Mode = Literal["token_id", "position"]
Pair = tuple[int | None, int | None]


class AlignedStep(Struct, frozen=True):
    """Differences are b minus a, and None where either side is unknown.

    Where `same_token` is false, log-probability, rank and lens are those of two different tokens.
    """

    step_a: int
    step_b: int
    a: Token
    b: Token
    same_token: bool
    logprob_difference: float | None
    rank_difference: int | None
    entropy_difference: float | None
    # In the token's lens probability, for each of the comparison's `lens_layers`.
    lens_difference: list[float] | None
    # The first layer whose lens ranks the token first.
    first_leads_a: int | None
    first_leads_b: int | None


class Comparison(Struct, frozen=True):
    """`first_divergence` is the first step of a where the texts differ; one that only ends early does not."""

    mode: Mode
    first_divergence: int | None
    first_divergence_b: int | None
    steps: list[AlignedStep]
    unaligned_a: list[int]
    unaligned_b: list[int]
    lens_layers: list[int]
    summary_a: Summary
    summary_b: Summary
    # Why there is no activation diff for these two, if there is none.
    activations_unavailable: str | None
    warnings: list[str]


def compare(a: Trace, b: Trace) -> Comparison:
    mode, pairs = _align(a, b)
    layers = _shared_lens_layers(a, b)
    steps = [_aligned_step(a, b, i, j, mode, layers) for i, j in pairs if i is not None and j is not None]
    if mode == "token_id":
        divergence_a = divergence_b = next((step.step_a for step in steps if not step.same_token), None)
    else:
        divergence_a, divergence_b = _text_divergence(a, b)
    try:
        activation_diff_question(a, b)
        activations_unavailable = None
    except (InvalidInput, Unsupported) as error:
        activations_unavailable = error.message
    return Comparison(
        mode=mode,
        first_divergence=divergence_a,
        first_divergence_b=divergence_b,
        steps=steps,
        unaligned_a=[i for i, j in pairs if i is not None and j is None],
        unaligned_b=[j for i, j in pairs if i is None and j is not None],
        lens_layers=layers,
        summary_a=summarize(a.steps),
        summary_b=summarize(b.steps),
        activations_unavailable=activations_unavailable,
        warnings=list(_warnings(a, b, mode)),
    )


def activation_diff_question(a: Trace, b: Trace) -> ActivationDiffQuestion:
    sequence_a, sequence_b = Sequence.of(a), Sequence.of(b)
    layers = _shared_activation_layers(a, b)
    mode, pairs = _align(a, b)
    start_a, start_b = len(a.prompt_tokens), len(b.prompt_tokens)
    offsets_a, offsets_b = _offsets(a), _offsets(b)
    steps: list[DiffStep] = []
    positions, mismatches = [], []
    for i, j in pairs:
        if i is None or j is None:
            trailing = "trailing_steps_in_b" if i is None else "trailing_steps_in_a"
            mismatches.append(Mismatch(i, j, trailing if mode == "token_id" else "offset_gap"))
        elif mode == "token_id" and a.steps[i].token_id != b.steps[j].token_id:
            mismatches.append(Mismatch(i, j, "token_id_divergence"))
        else:
            id_a, id_b = sequence_a.ids[start_a + i], sequence_b.ids[start_b + j]
            steps.append(DiffStep(len(steps), id_a, id_b, offsets_a[i], offsets_b[j]))
            positions.append((start_a + i - 1, start_b + j - 1))
    if not steps:
        raise _nothing_to_align("they chose a different token at every step")
    fingerprints = (a.info.tokenizer_fingerprint or "", b.info.tokenizer_fingerprint or "")
    outline = ActivationDiff("1.0.0", DiffAlignment(mode, *fingerprints, mismatches), steps)
    return ActivationDiffQuestion(sequence_a, sequence_b, positions, layers, outline)


def _align(a: Trace, b: Trace) -> tuple[Mode, list[Pair]]:
    if not a.steps or not b.steps:
        raise InvalidInput("These traces have nothing to align: one has no steps.", code="nothing_to_align")
    if (
        a.info.tokenizer_fingerprint is not None
        and a.info.tokenizer_fingerprint == b.info.tokenizer_fingerprint
    ):
        return "token_id", list(itertools.zip_longest(range(len(a.steps)), range(len(b.steps))))
    pairs = list(_pair_by_offset(_spelled(a, b)[1], _spelled(b, a)[1]))
    texts = [(a.steps[i].text, b.steps[j].text) for i, j in pairs if i is not None and j is not None]
    if not any(x.startswith(y) or y.startswith(x) for x, y in texts):
        raise _nothing_to_align("their tokenizers differ, and their texts agree nowhere")
    return "position", pairs


def _nothing_to_align(reason: str) -> InvalidInput:
    advice = "Score one's text under the other's model, and compare with that."
    return InvalidInput(f"These traces have nothing to align: {reason}. {advice}", code="nothing_to_align")


def _offsets(trace: Trace) -> list[int]:
    lengths = (0 if token.special else len(token.text) for token in trace.steps[:-1])
    return trace.info.text_offsets or list(itertools.accumulate(lengths, initial=0))


def _spelled(trace: Trace, other: Trace) -> tuple[str, list[int]]:
    """The text to align, and where each step starts in it.

    With no prompt on either side, a first token that had to serve as one is still part of the text.
    """
    offsets = _offsets(trace)
    if lent_first_token(trace) and not other.info.prompt:
        return trace.info.generated_text or "", offsets
    return trace.info.text, [offset - offsets[0] for offset in offsets]


def _pair_by_offset(a: list[int], b: list[int]) -> Iterator[Pair]:
    i = j = 0
    while i < len(a) or j < len(b):
        takes_a = i < len(a) and (j == len(b) or a[i] <= b[j])
        takes_b = j < len(b) and (i == len(a) or b[j] <= a[i])
        yield i if takes_a else None, j if takes_b else None
        i, j = i + takes_a, j + takes_b


def _text_divergence(a: Trace, b: Trace) -> Pair:
    """The step on each side that holds the first character on which the texts disagree."""
    (text_a, offsets_a), (text_b, offsets_b) = _spelled(a, b), _spelled(b, a)
    at = next((n for n, (x, y) in enumerate(zip(text_a, text_b, strict=False)) if x != y), None)
    if at is None:
        return None, None

    def holder(offsets: list[int]) -> int:
        return offsets.index(max((offset for offset in offsets if offset <= at), default=offsets[0]))

    return holder(offsets_a), holder(offsets_b)


def _aligned_step(a: Trace, b: Trace, i: int, j: int, mode: Mode, layers: list[int]) -> AlignedStep:
    x, y = a.steps[i], b.steps[j]
    lens_a, lens_b = _lens_row(a.lens, len(a.prompt_tokens) + i), _lens_row(b.lens, len(b.prompt_tokens) + j)
    has_lens = bool(layers and lens_a and lens_b)
    return AlignedStep(
        step_a=i,
        step_b=j,
        a=x,
        b=y,
        same_token=x.token_id == y.token_id
        if mode == "token_id"
        else (x.token, x.bytes) == (y.token, y.bytes),
        logprob_difference=None if x.logprob is None or y.logprob is None else y.logprob - x.logprob,
        rank_difference=None if x.rank is None or y.rank is None else y.rank - x.rank,
        entropy_difference=None if x.entropy is None or y.entropy is None else y.entropy - x.entropy,
        lens_difference=[lens_b[layer][1] - lens_a[layer][1] for layer in layers] if has_lens else None,
        first_leads_a=next((layer for layer, (rank, _) in lens_a.items() if rank == 1), None),
        first_leads_b=next((layer for layer, (rank, _) in lens_b.items() if rank == 1), None),
    )


def _lens_row(lens: Lens | None, token: int) -> dict[int, tuple[int, float]]:
    """A token's rank and probability, by layer."""
    if lens is None or not 0 <= (row := token - lens.first_token) < len(lens.selected_rank):
        return {}
    return dict(
        zip(lens.layers, zip(lens.selected_rank[row], lens.selected_prob[row], strict=True), strict=True)
    )


def _shared_lens_layers(a: Trace, b: Trace) -> list[int]:
    if a.lens is None or b.lens is None:
        return []
    return sorted(set(a.lens.layers) & set(b.lens.layers))


def _shared_activation_layers(a: Trace, b: Trace) -> list[int]:
    shape_a, shape_b = a.info.shape, b.info.shape
    if shape_a is None or shape_b is None:
        raise Unsupported("An activation diff needs two traces that were measured here.")
    if shape_a.hidden_dim != shape_b.hidden_dim:
        raise Unsupported(
            "An activation diff is undefined between models of different width: "
            f"these have {shape_a.hidden_dim} and {shape_b.hidden_dim} dimensions."
        )
    layers = set(range(min(shape_a.num_layers, shape_b.num_layers)))
    for params in (a.info.params, b.info.params):
        layers &= set(params.layers if params and params.layers else layers)
    if not layers:
        raise Unsupported("An activation diff needs a layer that both traces probed, and they share none.")
    return sorted(layers)


def _warnings(a: Trace, b: Trace, mode: Mode) -> Iterator[str]:
    if a.info.basis != b.info.basis:
        yield f"The bases differ ({a.info.basis} and {b.info.basis}), so the numbers compare only roughly."
    if mode == "position":
        yield "The tokenizers differ, so steps are paired where they start at the same place in the text."
    if a.info.shape and b.info.shape and a.info.shape.num_layers != b.info.shape.num_layers:
        yield "The models differ in depth. Layers are paired by number, not by relative depth."
