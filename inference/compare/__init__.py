"""Two traces aligned step by step, from what is stored. No torch."""

import itertools
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from inference.compare.alignment import Alignment, Mode, nothing_to_align
from inference.compare.context import unseen
from inference.errors import InvalidInput, Unsupported
from inference.fields import MAX_INDEX
from inference.format.lazy import AnyTrace, from_index
from inference.format.summary import Summary, summarize_logprobs
from inference.format.trace import Info, ReportedSettings, Token, Trace
from inference.params import Params
from inference.params.conversation import system_message

EVERY_STEP = range(MAX_INDEX)
BASES = {
    "model": "are the model’s own",
    "raw": "include the sampler’s temperature",
    "reported": "come from a server or a file, and may include its temperature",
}


class AlignedStep(Struct, frozen=True):
    """Differences are b minus a, and None where either side is unknown.

    Where `same_token` is false, log-probability, rank and lens are those of two different tokens.
    With two tokenizers the differences are None unless both tokens spell the same stretch of text.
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


class Span(Struct, frozen=True):
    """A smallest stretch of text that both spell with whole tokens. The difference is of their sums."""

    text: str
    steps_a: list[int]
    steps_b: list[int]
    logprob_difference: float | None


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
    spans: list[Span] = []
    # The first steps that are set against each other. Where one trace was run without a span of the
    # other's steps, it holds the earlier ones in its prompt.
    first_step_a: int = 0
    first_step_b: int = 0
    # What either trace did not see of the other's context, in sentences.
    unseen: list[str] = []


def compare(a: Trace, b: Trace) -> Comparison:
    alignment = Alignment(a, b)
    return replace(overview(alignment), **{name: list(rows) for name, rows in listings(alignment).items()})


def overview(alignment: Alignment) -> Comparison:
    """What holds for the whole comparison. Its long lists are empty; `listings` gives those."""
    a, b = alignment.a.trace, alignment.b.trace
    divergence_a, divergence_b = alignment.divergence()
    try:
        diff_layers(alignment)
        activations_unavailable = None
    except (InvalidInput, Unsupported) as error:
        activations_unavailable = error.message
    return Comparison(
        mode=alignment.mode,
        first_divergence=divergence_a,
        first_divergence_b=divergence_b,
        steps=[],
        unaligned_a=[],
        unaligned_b=[],
        lens_layers=_shared_lens_layers(a, b),
        summary_a=summarize_logprobs(alignment.a.logprobs),
        summary_b=summarize_logprobs(alignment.b.logprobs),
        activations_unavailable=activations_unavailable,
        warnings=list(_warnings(a.info, b.info, alignment.mode, is_cut=alignment.cut is not None)),
        first_step_a=alignment.a.first,
        first_step_b=alignment.b.first,
        # A cut prompt is all of the other's, but for the span that was deleted.
        unseen=unseen(a, b) if alignment.cut is None else [],
    )


def listings(alignment: Alignment, within: range = EVERY_STEP) -> dict[str, Iterator[Any]]:
    """A comparison's long lists by their names, each made as it is read, for these step numbers."""
    return {
        "steps": aligned_steps(alignment, within),
        "unaligned_a": (i for i, j in alignment.pairs() if i is not None and j is None and i in within),
        "unaligned_b": (j for i, j in alignment.pairs() if i is None and j is not None and j in within),
        "spans": (
            Span(stretch.text, list(stretch.a), list(stretch.b), alignment.difference_over(stretch))
            for stretch in itertools.takewhile(lambda one: one.a.start < within.stop, alignment.stretches())
            if stretch.a.start >= within.start
        ),
    }


def aligned_steps(alignment: Alignment, within: range) -> Iterator[AlignedStep]:
    """The pairs whose step of a is `within`."""
    a, b = alignment.a.trace, alignment.b.trace
    layers, start_a, start_b = _shared_lens_layers(a, b), len(a.prompt_tokens), len(b.prompt_tokens)
    tokens_a = tokens_b = None
    for i, j in itertools.takewhile(lambda pair: pair[0] < within.stop, alignment.matched()):
        if i < within.start:
            continue
        tokens_a = tokens_a or enumerate(from_index(a.steps, i), i)
        tokens_b = tokens_b or enumerate(from_index(b.steps, j), j)
        x, y = _advance(tokens_a, i), _advance(tokens_b, j)
        lens_a, lens_b = _lens_row(a, start_a + i), _lens_row(b, start_b + j)
        by_id = alignment.mode == "token_id"
        compares = by_id or _spell_alike(x, y)
        has_lens = bool(compares and layers and lens_a and lens_b)
        yield AlignedStep(
            step_a=i,
            step_b=j,
            a=x,
            b=y,
            same_token=x.token_id == y.token_id if by_id else (x.token, x.bytes) == (y.token, y.bytes),
            logprob_difference=_minus(y.logprob, x.logprob) if compares else None,
            rank_difference=_minus(y.rank, x.rank) if compares else None,
            entropy_difference=_minus(y.entropy, x.entropy) if compares else None,
            lens_difference=[lens_b[layer][1] - lens_a[layer][1] for layer in layers] if has_lens else None,
            first_leads_a=next((layer for layer, (rank, _) in lens_a.items() if rank == 1), None),
            first_leads_b=next((layer for layer, (rank, _) in lens_b.items() if rank == 1), None),
        )


def diff_layers(alignment: Alignment) -> list[int]:
    """The layers of the activation diff. It raises if these two can have none."""
    a, b = alignment.a, alignment.b
    for side in (a, b):
        if side.trace.info.model.alias is None or None in side.ids:
            raise Unsupported(
                "An imported trace cannot be replayed for an activation diff. Score its text first."
            )
    layers = shared_activation_layers(a.trace.info, b.trace.info)
    if alignment.mode == "token_id" and all(a.ids[i] != b.ids[j] for i, j in alignment.matched()):
        raise nothing_to_align("they chose a different token at every step")
    return layers


def _advance(numbered: Iterator[tuple[int, Token]], step: int) -> Token:
    return next(token for number, token in numbered if number == step)


def _minus(b: Any, a: Any) -> Any:
    return None if a is None or b is None else b - a


def _spell_alike(x: Token, y: Token) -> bool:
    return (x.text, x.bytes) == (y.text, y.bytes) and (x.text != "" or x.token == y.token)


def _lens_row(trace: AnyTrace, token: int) -> dict[int, tuple[int, float]]:
    """A token's rank and probability, by layer."""
    lens = trace.lens
    if lens is None or not 0 <= (row := token - lens.first_token) < len(lens.selected_rank):
        return {}
    return dict(
        zip(lens.layers, zip(lens.selected_rank[row], lens.selected_prob[row], strict=True), strict=True)
    )


def _shared_lens_layers(a: AnyTrace, b: AnyTrace) -> list[int]:
    if a.lens is None or b.lens is None:
        return []
    return sorted(set(a.lens.layers) & set(b.lens.layers))


def shared_activation_layers(a: Info, b: Info) -> list[int]:
    shape_a, shape_b = a.shape, b.shape
    if shape_a is None or shape_b is None:
        raise Unsupported("An activation diff needs two traces that were measured here.")
    if shape_a.hidden_dim != shape_b.hidden_dim:
        raise Unsupported(
            "An activation diff is undefined between models of different width: "
            f"these have {shape_a.hidden_dim} and {shape_b.hidden_dim} dimensions."
        )
    layers = set(range(min(shape_a.num_layers, shape_b.num_layers)))
    for params in (a.params, b.params):
        layers &= set(params.layers if params and params.layers else layers)
    if not layers:
        raise Unsupported("An activation diff needs a layer that both traces probed, and they share none.")
    return sorted(layers)


def _warnings(a: Info, b: Info, mode: Mode, *, is_cut: bool) -> Iterator[str]:
    if a.basis != b.basis:
        yield f"A’s probabilities {BASES[a.basis]}. B’s {BASES[b.basis]}. So the two compare only roughly."
    if mode == "position":
        are_known = a.tokenizer_fingerprint and b.tokenizer_fingerprint
        verb = "cut" if are_known else "may cut"
        yield f"The two models {verb} text into different tokens, so some words are compared as a whole."
    if a.shape and b.shape and a.shape.num_layers != b.shape.num_layers:
        yield "The models have different numbers of layers. Layers are paired by their number."
    stated_a, stated_b = a.params or a.reported, b.params or b.reported
    if stated_a is None or stated_b is None or is_cut:
        return
    # A prompt that is given by id has no template added, but its turns show that it holds one.
    in_template = [bool(a.turns) or stated_a.use_chat_template, bool(b.turns) or stated_b.use_chat_template]
    if set(in_template) == {True, False}:
        wrapped, plain = ("A", "B") if in_template[0] else ("B", "A")
        yield f"The prompt of {wrapped} is wrapped in a chat template, and that of {plain} is plain text."
    elif any(getattr(stated, "prompt_token_ids", None) for stated in (stated_a, stated_b)):
        # A prompt that is given by id states no system prompt or tools, whatever it holds.
        return
    elif _system_prompt(stated_a) != _system_prompt(stated_b):
        yield "The system prompts differ."
    if stated_a.tools != stated_b.tools:
        yield "The tools differ."


def _system_prompt(stated: Params | ReportedSettings) -> str | None:
    return system_message(stated.messages) if stated.messages else stated.system_prompt
