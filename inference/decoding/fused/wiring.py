"""What a listed family's layers compute, in terms that are the same for every family."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from inference.network.architecture import Architecture
from inference.network.attention import score_dtype_of
from inference.network.families import FAMILIES, BlockLayout
from inference.network.norms import Norm


@dataclass(frozen=True)
class Wiring:
    """One layer. A norm is None where it has none."""

    attention_norm: Norm | None
    qkv: list[nn.Module]
    qkv_by_head: bool
    q_norm: Norm | None
    k_norm: Norm | None
    # SmolLM3 leaves the rotary embedding out of every fourth layer.
    rotates: bool
    # Which of the model's rotary tables the layer uses, if it has several.
    rotary_kind: str | None
    scaling: float
    softcap: float | None
    score_dtype: torch.dtype
    window: int | None
    attention_output: nn.Module
    after_attention_norm: Norm | None
    mlp_norm: Norm | None
    mlp_in: list[nn.Module]
    activation: Callable[[Tensor], Tensor]
    gated: bool
    mlp_out: nn.Module
    after_mlp_norm: Norm | None
    # The MLP reads the block's input, not what attention made of it.
    parallel: bool


def wiring_of(architecture: Architecture) -> list[Wiring] | None:
    """Each layer's wiring. None for an unlisted family, and for a listed one's hybrid or expert variant."""
    layout, blocks = FAMILIES.get(architecture.config.model_type), architecture.blocks
    if layout is None or any(block.kind != "attention" or len(block.mlps) != 1 for block in blocks):
        return None
    return [_wire(layout, architecture.config, block, layer) for layer, block in enumerate(blocks)]


def embed(architecture: Architecture, ids: Tensor, positions: Tensor) -> Tensor:
    """What enters the first block: [batch, tokens] twice -> [batch, tokens, hidden]."""
    hidden: Tensor = architecture.embedding(ids)
    if (multiplier := getattr(architecture.config, "embedding_multiplier", 1)) != 1:
        hidden = hidden * multiplier
    return hidden + architecture.decoder.wpe(positions) if hasattr(architecture.decoder, "wpe") else hidden


def rotary(
    architecture: Architecture, hidden: Tensor, positions: Tensor, kind: str | None
) -> tuple[Tensor, Tensor] | None:
    """Cosines and sines, each [batch, tokens, rotated width]; None for a model with no rotary embedding."""
    if (embedding := getattr(architecture.decoder, "rotary_emb", None)) is None:
        return None
    cos, sin = embedding(hidden, positions, *([kind] if kind else []))
    return cos, sin


def _wire(layout: BlockLayout, config: Any, block: Any, layer: int) -> Wiring:
    attention, (mlp,) = block.mixer, block.mlps

    def norm(owner: nn.Module, name: str | None) -> Norm | None:
        return Norm.of(getattr(owner, name, None)) if name else None

    activation = getattr(mlp, layout.activation)
    # GPT-2 spells out in eight operations what is one kernel.
    is_tanh_gelu = type(activation).__name__ == "NewGELUActivation"
    return Wiring(
        attention_norm=norm(block.module, layout.attention_norm),
        qkv=[getattr(attention, name) for name in layout.qkv],
        qkv_by_head=layout.qkv_by_head,
        q_norm=norm(attention, "q_norm"),
        k_norm=norm(attention, "k_norm"),
        rotates=bool(getattr(attention, "use_rope", True)),
        rotary_kind=config.layer_types[layer] if layout.rotary_by_layer_type else None,
        scaling=attention.scaling,
        softcap=getattr(attention, "attn_logit_softcapping", None),
        score_dtype=score_dtype_of(attention),
        window=getattr(config if layout.window_in_config else attention, "sliding_window", None),
        attention_output=block.attention_output,
        after_attention_norm=Norm.of(block.after_mixer_norm),
        mlp_norm=norm(block.module, layout.mlp_norm),
        mlp_in=[getattr(mlp, name) for name in layout.mlp_in],
        activation=partial(functional.gelu, approximate="tanh") if is_tanh_gelu else activation.forward,
        gated=layout.gated,
        mlp_out=getattr(mlp, layout.mlp_out),
        after_mlp_norm=Norm.of(block.after_mlp_norm),
        parallel=getattr(config, "use_parallel_residual", False),
    )
