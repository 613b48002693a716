"""Check that a trace's parallel lists agree. The types see to each value; pages rely on both."""

from collections.abc import Iterable, Sized
from itertools import chain
from typing import Any

from inference.format.readers.limits import MAX_CANDIDATES, MAX_TOKEN_LENGTH, MAX_TOKENS, BadFile, check_count
from inference.format.trace import Activations, Attention, Choice, Lens, Trace
from inference.questions.parts import PART_QUESTIONS

# Pages draw a row or a column for each.
MAX_LAYERS = MAX_HEADS = 1024
_LOWEST_LOGPROB = -1e6


def check_trace(trace: Trace) -> None:
    info, tokens = trace.info, trace.tokens
    check_count(len(tokens), MAX_TOKENS, "tokens")
    _require(bool(trace.steps) or info.error is not None, "The trace has no steps.")
    for index, token in enumerate(tokens):
        if not (
            _LOWEST_LOGPROB < (token.logprob or 0) <= 0 and _LOWEST_LOGPROB < (token.top_logprob or 0) <= 0
        ):
            raise BadFile(f"Token {index} has a log-probability that is above 0 or absurdly low.")
    _check_labels(token.token for token in tokens)
    _check_labels(token.bytes for token in tokens if token.bytes)
    check_table("text_offsets", info.text_offsets, len(trace.steps))
    check_table("step_ms", info.timing and info.timing.step_ms, len(trace.steps))
    _check_turns(trace)
    if info.shape is not None:
        _check_model_size(info.shape.num_layers, info.shape.num_heads)
    check_table("candidates", trace.candidates, len(tokens))
    for index, choice in enumerate(trace.candidates or ()):
        _check_choice(choice, index)
    for part in filter(None, (getattr(trace, name) for name in PART_QUESTIONS)):
        covers = part.first_token <= len(trace.prompt_tokens)
        _require(covers, f"{type(part).__name__} does not cover the first step.")
        check_probe(part, len(tokens))


def check_probe(part: Lens | Attention | Activations, end: int) -> None:
    """It must have a reading of each token from its first up to `end`."""
    extent = _extent(part, end)
    match part:
        case Lens():
            _check_lens(part, extent)
        case Attention():
            _check_attention(part, extent)
        case Activations():
            _check_activations(part, extent)


def _check_turns(trace: Trace) -> None:
    turns, params = trace.info.turns, trace.info.params
    bounds = [*chain.from_iterable((turn.start, turn.end) for turn in turns), len(trace.prompt_tokens)]
    _require(bounds == sorted(bounds), "turns must lie within the prompt, in order.")
    if params is not None and (count := len(params.conversation)):
        _require(
            all((turn.message or 0) < count for turn in turns), "A turn names a message that is not there."
        )


def check_table(name: str, table: Any, *lengths: int) -> None:
    """Nested lists must have these lengths, outermost first. A table that is unknown passes."""
    level = [] if table is None else [table]
    for depth, length in enumerate(lengths):
        level = list(chain.from_iterable(level)) if depth else level
        if wrong := set(map(len, level)) - {length}:
            raise BadFile(f"{name} has a list of {min(wrong)} where {length} are expected.")


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise BadFile(message)


def _check_model_size(layers: int, heads: int = 0) -> None:
    _require(layers <= MAX_LAYERS and heads <= MAX_HEADS, f"No model has {layers} layers of {heads} heads.")


def _check_labels(labels: Iterable[str]) -> None:
    if (longest := max(map(len, labels), default=0)) > MAX_TOKEN_LENGTH:
        raise BadFile(f"A token has {longest:,} characters, and the limit is {MAX_TOKEN_LENGTH:,}.")


def _check_choice(choice: Choice, index: int) -> None:
    for listed in filter(None, (choice.model, choice.raw, choice.processed, choice.reported, choice.legal)):
        length = len(listed.probs)
        is_even = len(listed.tokens) == len(listed.token_ids) == length
        if not is_even or (listed.bytes and not all(0 <= place < length for place in listed.bytes)):
            raise BadFile(f"The lists of candidates for token {index} differ in length.")
        check_count(length, MAX_CANDIDATES, "candidates for one token")
    for beside in filter(None, (choice.sampler_probs, choice.cut_by)):
        check_table(f"The sampler at token {index}", beside, len(choice.model.probs) if choice.model else 0)


def _extent(part: Lens | Attention | Activations, end: int) -> tuple[int, int]:
    """The rows and the layers that every table of this part must have."""
    name, layers = type(part).__name__, part.layers
    _require(
        bool(layers) and layers == sorted(set(layers)), f"{name} does not list each layer once, in order."
    )
    count = getattr(part, "num_layers", layers[-1] + 1)
    _require(layers[-1] < count, f"{name} has layer {layers[-1]}, but the model has {count} layers.")
    _check_model_size(count, getattr(part, "num_attention_heads", 0))
    return end - part.first_token, len(layers)


def _check_tables(part: object, names: str, *lengths: int) -> None:
    for name in names.split():
        check_table(f"{type(part).__name__}.{name}", getattr(part, name), *lengths)


def _check_pairs(name: str, left: Iterable[Sized], right: Iterable[Sized]) -> None:
    _require(list(map(len, left)) == list(map(len, right)), f"The top lists of {name} differ in length.")


def _flat(table: Any, depth: int = 1) -> Any:
    return _flat(chain.from_iterable(table), depth - 1) if depth else table


def _check_lens(lens: Lens, extent: tuple[int, int]) -> None:
    _check_tables(lens, "top_ids top_probs entropy selected_rank selected_prob", *extent)
    _check_pairs("the lens", _flat(lens.top_ids), _flat(lens.top_probs))
    _check_labels(piece.token for piece in lens.vocabulary.values())
    check_count(max(map(len, _flat(lens.top_ids))), MAX_CANDIDATES, "candidates for one token")
    _require(all(_flat(lens.top_ids)), "A layer of the lens has no candidates.")
    _require(set(_flat(lens.top_ids, 2)) <= lens.vocabulary.keys(), "The lens has an id with no text.")


def _check_attention(part: Attention, extent: tuple[int, int]) -> None:
    _check_tables(part, "entropy self_weight bos_weight top_positions top_weights", *extent)
    _check_tables(part, "q_norm k_norm v_norm qk_alignment_angle", *extent)
    _check_pairs("attention", _flat(part.top_positions), _flat(part.top_weights))
    for index, row in enumerate(part.top_positions, start=part.first_token):
        _require(max(_flat(row), default=-1) < index, f"Attention for token {index} looks past that token.")
    if part.head_scores is not None:
        names = "previous_token sink entropy induction"
        _check_tables(part.head_scores, names, len(part.layers), part.num_attention_heads)


def _check_activations(part: Activations, extent: tuple[int, int]) -> None:
    _require(bool(part.submodules), "Activations names no submodule.")
    _check_labels(part.submodules)
    _check_tables(part, "l2_norm mean_abs sparsity top_indices top_values", *extent, len(part.submodules))
    _check_pairs("activations", _flat(part.top_indices, 2), _flat(part.top_values, 2))
