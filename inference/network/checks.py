"""What a model lets us show. Each reading is tried against the model's own output when it loads."""

import logging
from typing import Any

import torch
from torch import Tensor

from inference.network.architecture import Architecture
from inference.network.attention import IMPLEMENTATION
from inference.network.replay import LayerState, replay

logger = logging.getLogger(__name__)

NO_LAYERS = "This model's layers could not be found, so nothing inside it can be read."
WRONG_LENS = "The logit lens is off for this model: its last layer does not reproduce the model's output."
NO_ATTENTION = (
    "This model does not have attention in every layer, or computes it in a way that cannot be read."
)
NO_SUBMODULES = "This model's layers are not each one attention and one MLP."
NOT_A_SUM = (
    "This model's residual stream is not a plain sum of its heads and MLPs: their output is normalised or "
    "mixed before it is added, so a head has no share of its own."
)
UNKNOWN_NORM = "This model's final norm is not one that a share can be carried through."
READINGS = ("logit_lens", "attention", "activations", "trajectories", "attribution", "ablation")


def sample_ids(vocab_size: int, context: int) -> list[int]:
    return [(262 + 71 * i) % vocab_size for i in range(min(8, context))]


def agree(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Equal but for rounding, relative to the largest value."""
    if found.shape != expected.shape:
        return False
    tolerance = 1e-4 if dtype == torch.float32 else 8 * torch.finfo(dtype).eps
    return bool((found.float() - expected.float()).abs().max() <= tolerance * expected.abs().max())


def own_logits(network: Any, ids: list[int]) -> Tensor:
    """Float32 [tokens, vocabulary], from the model's own forward pass."""
    logits: Tensor = network(input_ids=torch.tensor([ids], device=network.device), use_cache=False).logits
    return logits[0].float()


def open_attention(network: Any, ids: list[int], expected: Tensor) -> None:
    """Switch to the attention that can be read, unless the model then gives other numbers."""
    try:
        network.set_attn_implementation(IMPLEMENTATION)
        if agree(own_logits(network, ids), expected, network.dtype):
            return
    except Exception:
        logger.info("The model does not accept a custom attention function.", exc_info=True)
    network.set_attn_implementation("eager")


def find_unavailable(architecture: Architecture, ids: list[int], expected: Tensor) -> dict[str, str]:
    """Why each reading that would be wrong for this model is off, by its name."""
    states: list[LayerState] = []
    if architecture.blocks:
        replay(architecture, ids, range(len(architecture.blocks)), states.append)
    if not states or len(states) != len(architecture.blocks):
        return dict.fromkeys(READINGS, NO_LAYERS)
    reasons = {}
    if not _lens_matches(architecture, states[-1].resid_post, expected):
        reasons["logit_lens"] = reasons["attribution"] = WRONG_LENS
    if not all(_has_attention(architecture, state) for state in states):
        reasons["attention"] = NO_ATTENTION
    if not all(_has_submodules(architecture, state) for state in states):
        reasons |= dict.fromkeys(("activations", "attribution", "ablation"), NO_SUBMODULES)
    elif not all(_is_a_sum(architecture, state) for state in states):
        reasons["attribution"] = NOT_A_SUM
    elif not _norm_matches(architecture, states[-1].resid_post):
        reasons["attribution"] = UNKNOWN_NORM
    return reasons


def _lens_matches(architecture: Architecture, residual: Tensor, expected: Tensor) -> bool:
    norm = architecture.final_norm
    try:
        return agree(
            architecture.logits(residual if norm is None else norm(residual)), expected, residual.dtype
        )
    except RuntimeError:  # Something else stands between the stream and the output layer.
        return False


def _has_attention(architecture: Architecture, state: LayerState) -> bool:
    if not hasattr(state, "attention"):
        return False
    seen, tokens = state.attention, len(state.resid_pre)
    shapes = (seen.weights.shape, seen.key.shape)
    return shapes == (
        (architecture.num_heads, tokens, tokens),
        (architecture.num_kv_heads, tokens, architecture.head_dim),
    )


def _has_submodules(architecture: Architecture, state: LayerState) -> bool:
    if not (hasattr(state, "mlp_out") and hasattr(state, "o_proj")):
        return False
    has_whole_heads = state.heads.shape[1] == architecture.num_heads * architecture.head_dim
    return has_whole_heads and state.mlp_out.shape == state.o_proj.shape == state.resid_post.shape


def _is_a_sum(architecture: Architecture, state: LayerState) -> bool:
    written = (state.o_proj + state.mlp_out) * architecture.residual_scale
    return agree(state.resid_pre + written, state.resid_post, written.dtype)


def _norm_matches(architecture: Architecture, residual: Tensor) -> bool:
    module = architecture.final_norm
    if module is None or (norm := architecture.norm(module)) is None:
        return False
    x = residual.float() - (residual.float().mean(dim=1, keepdim=True) if norm.centres else 0)
    described = norm.gain * x / (x.square().mean(dim=1, keepdim=True) + norm.eps).sqrt()
    return agree(described if norm.bias is None else described + norm.bias, module(residual), residual.dtype)
