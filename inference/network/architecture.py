"""How model families differ. No other file knows one family from another.

`Architecture` finds the parts of a `transformers` model by their usual names, so that an unlisted family
gets whatever `inference.network.checks` can then confirm. `FAMILIES` adds how a block is wired, which the
tuned decoder needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

FINAL_NORMS = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "norm_f")
ATTENTIONS = ("self_attn", "attn", "attention", "self_attention")
ATTENTION_OUTPUTS = ("o_proj", "c_proj", "dense", "out_proj")
MLPS = ("mlp", "feed_forward")


@dataclass(frozen=True)
class BlockLayout:
    """The names of a block's parts. A norm is None where the family has none."""

    attention_norm: str | None = "input_layernorm"
    after_attention_norm: str | None = None
    mlp_norm: str | None = "post_attention_layernorm"
    after_mlp_norm: str | None = None
    qkv: tuple[str, ...] = ("q_proj", "k_proj", "v_proj")
    # GPT-NeoX lays its one matrix out as Q, K, V for each head in turn.
    qkv_by_head: bool = False
    mlp_in: tuple[str, ...] = ("gate_proj", "up_proj")
    mlp_out: str = "down_proj"
    activation: str = "act_fn"
    gated: bool = True
    # Gemma's norms multiply by 1 + weight.
    norm_offset: float = 0.0
    # Mistral and Phi-3 state one window for all layers; the others state it on each.
    window_in_config: bool = False
    rotary_by_layer_type: bool = False


_GEMMA = partial(
    BlockLayout,
    after_attention_norm="post_attention_layernorm",
    mlp_norm="pre_feedforward_layernorm",
    after_mlp_norm="post_feedforward_layernorm",
    norm_offset=1.0,
)
_UNGATED = partial(BlockLayout, activation="act", gated=False)

FAMILIES = {
    "gpt2": _UNGATED(
        attention_norm="ln_1", mlp_norm="ln_2", qkv=("c_attn",), mlp_in=("c_fc",), mlp_out="c_proj"
    ),
    "gpt_neox": _UNGATED(
        qkv=("query_key_value",), qkv_by_head=True, mlp_in=("dense_h_to_4h",), mlp_out="dense_4h_to_h"
    ),
    "llama": BlockLayout(),
    "qwen2": BlockLayout(),
    "qwen3": BlockLayout(),
    "granite": BlockLayout(),
    "mistral": BlockLayout(window_in_config=True),
    "phi3": BlockLayout(
        qkv=("qkv_proj",), mlp_in=("gate_up_proj",), activation="activation_fn", window_in_config=True
    ),
    "gemma2": _GEMMA(),
    "gemma3_text": _GEMMA(rotary_by_layer_type=True),
    "olmo2": BlockLayout(
        attention_norm=None,
        after_attention_norm="post_attention_layernorm",
        mlp_norm=None,
        after_mlp_norm="post_feedforward_layernorm",
    ),
}


@dataclass(frozen=True)
class Norm:
    """What a norm computes: gain × x ÷ rms(x) + bias, with x centred first if `centres`."""

    gain: Tensor
    bias: Tensor | None
    eps: float
    centres: bool


@dataclass(frozen=True)
class Block:
    """One layer's modules, for hooks. None where the model has no such part."""

    module: nn.Module
    attention: nn.Module | None
    attention_output: nn.Module | None
    mlp: nn.Module | None


@dataclass(frozen=True)
class Wiring:
    """Everything that one layer computes, in terms that are the same for every family."""

    attention_norm: Norm | None
    qkv: list[nn.Module]
    qkv_by_head: bool
    q_norm: Norm | None
    k_norm: Norm | None
    # Which of the model's rotary tables the layer uses, if it has several.
    rotary_kind: str | None
    scaling: float
    softcap: float | None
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


class Architecture:
    def __init__(self, network: Any) -> None:
        config = self._config = network.config.get_text_config()
        self._family = FAMILIES.get(config.model_type)
        self._embedding = network.get_input_embeddings()
        self.decoder = (
            network.get_decoder() if hasattr(network.base_model, "language_model") else network.base_model
        )
        self.head: Any = network.get_output_embeddings()
        self._output: Callable[[Tensor], Tensor] = self.head
        if network.dtype != torch.float32:
            # GPT-2's logits lie near -100, where bfloat16 counts in halves, so this product is kept whole.
            bias = None if self.head.bias is None else self.head.bias.float()
            self._output = partial(functional.linear, weight=self.head.weight.float(), bias=bias)
        self.final_norm = _child(self.decoder, FINAL_NORMS)
        lists = (child for child in self.decoder.modules() if isinstance(child, nn.ModuleList))
        self.blocks = [
            _block(one) for one in next((x for x in lists if len(x) == config.num_hidden_layers), [])
        ]
        self.num_heads: int = getattr(config, "num_attention_heads", 0)
        self.num_kv_heads: int = getattr(config, "num_key_value_heads", None) or self.num_heads
        self.head_dim: int = getattr(config, "head_dim", None) or config.hidden_size // max(self.num_heads, 1)
        self.residual_scale: float = getattr(config, "residual_multiplier", 1.0)
        self.logit_scale: float = (getattr(config, "logit_scale", None) or 1) / getattr(
            config, "logits_scaling", 1
        )
        self.logit_cap: float | None = getattr(config, "final_logit_softcapping", None)

    def logits(self, hidden: Tensor) -> Tensor:
        """The output layer with the model's scale and cap: [rows, hidden] -> float32 [rows, vocabulary]."""
        logits = self._output(hidden.float())
        if self.logit_scale != 1:
            logits.mul_(self.logit_scale)
        if self.logit_cap:
            logits.div_(self.logit_cap).tanh_().mul_(self.logit_cap)
        return logits

    def embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        """What enters the first block: [batch, tokens] twice -> [batch, tokens, hidden]."""
        hidden: Tensor = self._embedding(ids)
        if (multiplier := getattr(self._config, "embedding_multiplier", 1)) != 1:
            hidden = hidden * multiplier
        return hidden + self.decoder.wpe(positions) if hasattr(self.decoder, "wpe") else hidden

    def rotary(self, hidden: Tensor, positions: Tensor, kind: str | None) -> tuple[Tensor, Tensor] | None:
        """Cosines and sines, each [batch, tokens, rotated width]; None with learned positions."""
        if not hasattr(self.decoder, "rotary_emb"):
            return None
        cos, sin = self.decoder.rotary_emb(hidden, positions, *([kind] if kind else []))
        return cos, sin

    def norm(self, module: Any) -> Norm | None:
        if getattr(module, "weight", None) is None:
            return None
        offset = self._family.norm_offset if self._family else 0.0
        return Norm(
            gain=module.weight.data + offset if offset else module.weight.data,
            bias=None if getattr(module, "bias", None) is None else module.bias.data,
            eps=getattr(module, "eps", None) or getattr(module, "variance_epsilon", 0.0),
            centres="RMS" not in type(module).__name__,
        )

    def wiring(self) -> list[Wiring] | None:
        """Each layer's wiring, for a listed family."""
        family = self._family
        return [self._wire(family, block, i) for i, block in enumerate(self.blocks)] if family else None

    def _wire(self, family: BlockLayout, block: Any, layer: int) -> Wiring:
        config, attention = self._config, block.attention

        def norm(owner: nn.Module, name: str | None) -> Norm | None:
            return self.norm(getattr(owner, name, None)) if name else None

        activation = getattr(block.mlp, family.activation)
        # GPT-2 spells out in eight operations what is one kernel.
        is_tanh_gelu = type(activation).__name__ == "NewGELUActivation"
        return Wiring(
            attention_norm=norm(block.module, family.attention_norm),
            qkv=[getattr(attention, name) for name in family.qkv],
            qkv_by_head=family.qkv_by_head,
            q_norm=norm(attention, "q_norm"),
            k_norm=norm(attention, "k_norm"),
            rotary_kind=config.layer_types[layer] if family.rotary_by_layer_type else None,
            scaling=attention.scaling,
            softcap=getattr(attention, "attn_logit_softcapping", None),
            window=getattr(config if family.window_in_config else attention, "sliding_window", None),
            attention_output=block.attention_output,
            after_attention_norm=norm(block.module, family.after_attention_norm),
            mlp_norm=norm(block.module, family.mlp_norm),
            mlp_in=[getattr(block.mlp, name) for name in family.mlp_in],
            activation=partial(functional.gelu, approximate="tanh") if is_tanh_gelu else activation.forward,
            gated=family.gated,
            mlp_out=getattr(block.mlp, family.mlp_out),
            after_mlp_norm=norm(block.module, family.after_mlp_norm),
            parallel=getattr(config, "use_parallel_residual", False),
        )


def weight_of(linear: Any) -> Tensor:
    """A linear module's weight as [out, in]. GPT-2's `Conv1D` stores it transposed."""
    return linear.weight.data.T if isinstance(linear, Conv1D) else linear.weight.data


def set_weight(linear: Any, weight: Tensor) -> None:
    """Point a linear module, and whatever is tied to it, at an equal [out, in] tensor."""
    linear.weight.data = weight.T if isinstance(linear, Conv1D) else weight


def _block(module: nn.Module) -> Block:
    attention = _child(module, ATTENTIONS)
    return Block(module, attention, _child(attention, ATTENTION_OUTPUTS), _child(module, MLPS))


def _child(module: nn.Module | None, names: tuple[str, ...]) -> nn.Module | None:
    children = dict(module.named_children()) if module is not None else {}
    return next((children[name] for name in names if name in children), None)
