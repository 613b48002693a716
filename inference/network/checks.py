"""Capability checks, run when a model loads: which probes and edits give correct numbers for it.

Each runs a short text, and is held against the model's own forward pass.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.nn import functional

from inference.errors import ModelUnavailable
from inference.network.adapted import base_of, is_adapted
from inference.network.architecture import Architecture, Block, applied_weights
from inference.network.attention import IMPLEMENTATIONS
from inference.network.edits import TensorEdit
from inference.network.half_weights import stored
from inference.network.model import Capabilities, Row
from inference.network.norms import Norm
from inference.network.prefix import CachedPrefix
from inference.network.replay import LayerState, Start, replay
from inference.network.tolerance import agree
from inference.params.edits import Site

logger = logging.getLogger(__name__)

NOT_CAUSAL = (
    "it is not a causal language model: its output at a position depends on later tokens, "
    "as that of a masked model such as BERT does"
)
NO_LAYERS = "This model's layers could not be found, so nothing inside it can be read."
WRONG_LENS = "The logit lens is off for this model: its last layer does not reproduce the model's output."
NO_ATTENTION = "This model does not have attention, or computes it in a way that cannot be read."
NO_SUBMODULES = "This model's layers are not each one attention and one MLP."
WRONG_EDITS = "Switching a head or an MLP off in this model does not equal removing its weights."
NOT_A_SUM = (
    "This model's residual stream is not a plain sum of what its attention and MLPs write, "
    "so a part has no share of its own."
)
UNKNOWN_NORM = "This model has a norm that a share cannot be carried through."
NO_NEURONS = (
    "This model's neurons cannot be read or edited: its MLPs do not each end in one down projection. "
    "A mixture of experts, for one, has other neurons for each expert."
)
CAPABILITIES = (
    "logit_lens",
    "attention",
    "activations",
    "trajectories",
    "attribution",
    "ablation",
    "neurons",
)


def sample_ids(vocab_size: int, context: int) -> list[int]:
    return [(262 + 71 * i) % vocab_size for i in range(min(8, context))]


def own_logits(network: Any, ids: list[int]) -> Tensor:
    """Float32 [tokens, vocabulary], from the model's own forward pass."""
    logits: Tensor = network(input_ids=torch.tensor([ids], device=network.device), use_cache=False).logits
    return logits[0].float()


def require_causal(network: Any, ids: list[int], expected: Tensor) -> None:
    half = len(ids) // 2
    with_other_ending = own_logits(network, ids[:half] + ids[: len(ids) - half])
    # Output that is not finite has an error of its own, when the model is run.
    if expected.isfinite().all() and not agree(with_other_ending[:half], expected[:half], network.dtype):
        raise ModelUnavailable(NOT_CAUSAL)


def open_attention(network: Any, ids: list[int], expected: Tensor) -> None:
    """Switch to the attention function that can be read, unless the model then gives other numbers."""
    for implementation in IMPLEMENTATIONS:
        try:
            network.set_attn_implementation(implementation)
            if agree(own_logits(network, ids), expected, network.dtype):
                return
        except Exception:
            logger.info("The model does not accept the attention function %s.", implementation, exc_info=True)
    network.set_attn_implementation("eager")


def find_capabilities(architecture: Architecture, ids: list[int], expected: Tensor) -> Capabilities:
    states = _states(architecture, [Row(ids)]) if architecture.blocks else []
    if not states or len(states) != len(architecture.blocks):
        return Capabilities(dict.fromkeys(CAPABILITIES, NO_LAYERS), frozenset(), can_resume=False)
    sites = frozenset(_editable_sites(architecture, ids, states))
    reasons = {}
    if not _lens_matches(architecture, states[-1]["resid_post"][0], expected):
        reasons["logit_lens"] = reasons["attribution"] = WRONG_LENS
    attention = [_has_attention(architecture, states[layer]) for layer in architecture.attention_layers]
    if not attention or not all(attention):
        reasons["attention"] = NO_ATTENTION
    if not all(_has_submodules(architecture, state) for state in states):
        reasons |= dict.fromkeys(("activations", "attribution", "ablation"), NO_SUBMODULES)
    elif not {"head", "mlp_out"} <= sites:
        reasons |= dict.fromkeys(("activations", "attribution", "ablation"), WRONG_EDITS)
    elif not all(_is_a_sum(state) for state in states):
        reasons["attribution"] = NOT_A_SUM
    elif not _has_known_norms(architecture):
        reasons["attribution"] = UNKNOWN_NORM
    if "neuron" not in sites:
        reasons["neurons"] = NO_NEURONS
    return Capabilities(reasons, sites, _can_resume(architecture, ids, states))


def _states(architecture: Architecture, rows: list[Row], last: int | None = None, **resume: Any) -> list[Any]:
    """The state of every layer, or only of `last`."""
    states: list[LayerState] = []
    layers = range(len(architecture.blocks)) if last is None else [last]
    replay(architecture, rows, layers, states.append, **resume)
    return states


def _lens_matches(architecture: Architecture, residual: Tensor, expected: Tensor) -> bool:
    norm = architecture.final_norm
    try:
        return agree(
            architecture.logits(residual if norm is None else norm(residual)), expected, residual.dtype
        )
    except RuntimeError:  # Something else stands between the stream and the output layer.
        return False


def _has_attention(architecture: Architecture, state: LayerState) -> bool:
    tokens = state["resid_pre"].shape[1]
    seen = state.attention
    return seen is not None and seen.weights(0, tokens).shape == (1, architecture.num_heads, tokens, tokens)


def _has_submodules(architecture: Architecture, state: LayerState) -> bool:
    if not architecture.attention_layers or not {"attn_out", "mlp_out"} <= state.tensors.keys():
        return False
    has_whole_heads = "head" not in state.tensors or state["head"].shape[-1] % architecture.num_heads == 0
    return has_whole_heads and state["mlp_out"].shape == state["attn_out"].shape == state["resid_post"].shape


def _is_a_sum(state: LayerState) -> bool:
    total = state["resid_pre"] + state["attn_out"] + state["mlp_out"]
    return agree(total, state["resid_post"], total.dtype)


def _has_known_norms(architecture: Architecture) -> bool:
    norms = [block.after_mixer_norm for block in architecture.blocks if block.after_mixer_norm]
    return all(Norm.of(module) for module in (architecture.final_norm, *norms))


def _editable_sites(architecture: Architecture, ids: list[int], states: list[LayerState]) -> Iterator[Site]:
    """The sites at which an edit does what it says."""
    pairs = pairwise(states)
    if all(torch.equal(before["resid_post"], after["resid_pre"]) for before, after in pairs):
        yield from ("resid_pre", "resid_post")
    if not all(_has_submodules(architecture, state) for state in states):
        return
    sites: tuple[Site, ...] = ("head", "attn_out", "mlp_out")
    for site in sites:
        layers = [layer for layer in edited_layers(architecture) if site in states[layer].tensors]
        if all(_zero_equals_no_weights(architecture, ids, site, layer) for layer in layers):
            yield site
    if all(_has_neurons(block, state) for block, state in zip(architecture.blocks, states, strict=True)):
        yield "neuron"


def _has_neurons(block: Block, state: LayerState) -> bool:
    """Whether all that the MLP returns is what its down projection makes of the site."""
    if block.down_projection is None or "neuron" not in state.tensors:
        return False
    written, returned = block.down_projection(state["neuron"]), state["mlp_unnormed"]
    return written.shape == returned.shape and agree(written, returned, returned.dtype)


def edited_layers(architecture: Architecture) -> list[int]:
    """The layers whose weights the checks change for a moment: the first of each make, for the rest."""
    makes = {_make_of(block): layer for layer, block in reversed(list(enumerate(architecture.blocks)))}
    return list(makes.values())


def _make_of(block: Block) -> tuple[object, ...]:
    return type(block.mixer), type(block.attention_output), *map(type, block.mlps)


def _zero_equals_no_weights(architecture: Architecture, ids: list[int], site: Site, layer: int) -> bool:
    """Whether zeroing a site gives what the block gives without the weights that write to it."""
    edit = TensorEdit(site, layer, head=0 if site == "head" else None)
    (edited,) = _states(architecture, [Row(ids, edits=(edit,))], layer)
    with _without_weights(architecture, architecture.blocks[layer], site):
        (expected,) = _states(architecture, [Row(ids)], layer)
    return agree(edited["resid_post"], expected["resid_post"], architecture.dtype)


@contextmanager
def _without_weights(architecture: Architecture, block: Any, site: Site) -> Iterator[None]:
    parts = {
        "attn_out": [block.mixer, block.after_mixer_norm],
        "mlp_out": [*block.mlps, block.after_mlp_norm],
    }
    # What the adapted modules compute meanwhile. DoRA, for one, cannot have its weights set to zero.
    stand_ins: dict[Any, Any] = {}
    if site == "head":
        weight, bias = applied_weights(block.attention_output)
        weights = [weight.chunk(architecture.num_heads, dim=1)[0]]
        if is_adapted(block.attention_output):
            stand_ins[block.attention_output] = partial(functional.linear, weight=weight, bias=bias)
    else:
        found = [part for part in parts[site] if part]
        weights = [stored(parameter) for part in found for parameter in part.parameters()]
        stand_ins = {one: base_of(one).forward for part in found for one in part.modules() if is_adapted(one)}
    # Kept off the device, which a layer of experts could overfill.
    kept = [weight.to("cpu", copy=True) for weight in weights]
    try:
        with ExitStack() as stack:
            for module, forward in stand_ins.items():
                stack.enter_context(mock.patch.object(module, "forward", forward))
            for weight in weights:
                weight.zero_()
            yield
    finally:
        for weight, own in zip(weights, kept, strict=True):
            weight.copy_(own)


def _can_resume(architecture: Architecture, ids: list[int], states: list[LayerState]) -> bool:
    """Whether two rows that start at the last layer, after a cached prefix, end as a whole pass does."""
    last, half = len(states) - 1, len(ids) // 2
    if architecture.cache_argument is None or any(state.attention is None for state in states):
        return False
    prefix = CachedPrefix()
    for state in states:
        prefix.add(state)
    start = Start(last, states[last]["resid_pre"][:, half:])
    try:
        (resumed,) = _states(
            architecture, [Row(ids[:-1]), Row(ids)], last, start=start, prefix=prefix.first(half)
        )
    except Exception:  # Such as Gemma 4, whose later layers take their keys from earlier ones.
        logger.info("A replay of this model cannot be resumed.", exc_info=True)
        return False
    return agree(resumed["resid_post"][1], states[last]["resid_post"][0, half:], architecture.dtype)
