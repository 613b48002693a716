"""The parts of a `transformers` model, found by their usual names.

An unlisted family gets whatever `inference.network.checks` can then confirm.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from inference.network.adapted import base_of, is_adapted, low_rank_updates
from inference.network.half_weights import HalfWeight, stored, tiles_of, widened_linear

FINAL_NORMS = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "norm_f", "embedding_norm")
ATTENTIONS = ("self_attn", "attn", "attention", "self_attention")
ATTENTION_OUTPUTS = ("o_proj", "c_proj", "dense", "out_proj")
# What a hybrid model has in place of attention, with the words that a page uses for it.
OTHER_MIXERS = {"mamba": "Mamba", "linear_attn": "linear attention", "conv": "convolution"}
# A mixture of experts is one of these, or two whose outputs are summed.
MLPS = ("mlp", "feed_forward", "block_sparse_moe", "shared_mlp")
DOWN_PROJECTIONS = ("down_proj", "c_proj", "dense_4h_to_h", "output_linear", "w2", "fc_out", "fc2")
# The argument's name depends on the family, and on the version of `transformers`.
CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")
# So that an adapted output layer is not held several times over while its weights are worked out.
UNITS_AT_ONCE = 256


@dataclass(frozen=True)
class Block:
    """One layer's modules. None, or empty, where it has no such part."""

    module: nn.Module
    # What mixes the positions: attention, or in a hybrid model perhaps something else.
    mixer: nn.Module | None
    # "attention", or what the layer is instead.
    kind: str
    attention_output: nn.Module | None
    mlps: list[nn.Module]
    # Gemma and OLMo 2 normalise each part's output before they add it to the stream.
    after_mixer_norm: nn.Module | None
    after_mlp_norm: nn.Module | None

    @property
    def mixer_outputs(self) -> list[nn.Module]:
        """The module that gives the mixer's output, with no residual added to it yet."""
        last = self.attention_output if self.kind == "attention" else self.mixer
        return [] if last is None else [last]

    @cached_property
    def mlp_outputs(self) -> list[nn.Module]:
        """The modules whose outputs sum to the MLP's. BLOOM's and MPT's MLPs add the residual themselves."""
        return [_last_linear(mlp) if _takes(mlp, "residual") else mlp for mlp in self.mlps]

    @cached_property
    def down_projection(self) -> nn.Module | None:
        """The linear module whose inputs are the MLP's neurons. A mixture of experts has no single one."""
        # Gemma 4 keeps its experts beside a plain MLP.
        is_plain = len(self.mlps) == 1 and not hasattr(self.module, "experts")
        found = _child(self.mlps[0], DOWN_PROJECTIONS) if is_plain else None
        return found if is_linear(found) else None

    @property
    def num_neurons(self) -> int:
        return 0 if self.down_projection is None else input_width(self.down_projection)


class Architecture:
    def __init__(self, network: Any) -> None:
        config = self.config = network.config.get_text_config()
        self.device: torch.device = network.device
        self.dtype: torch.dtype = network.dtype
        self.embedding = network.get_input_embeddings()
        self.decoder = (
            network.get_decoder() if hasattr(network.base_model, "language_model") else network.base_model
        )
        self.head: Any = network.get_output_embeddings()
        self.final_norm = _child(self.decoder, FINAL_NORMS)
        lists = (child for child in self.decoder.modules() if isinstance(child, nn.ModuleList))
        self.blocks = [
            _block(one) for one in next((x for x in lists if len(x) == config.num_hidden_layers), [])
        ]
        self.cache_argument = next((name for name in CACHE_ARGUMENTS if _takes(network, name)), None)
        # Gemma 4's layers differ in these two. They are those of the first layer that has attention.
        first = config.per_layer_config[next(iter(self.attention_layers), 0)] if _is_mixed(config) else config
        self.num_heads: int = getattr(first, "num_attention_heads", 0)
        self.num_kv_heads: int = getattr(first, "num_key_value_heads", None) or self.num_heads
        self.head_dim: int = getattr(first, "head_dim", None) or config.hidden_size // max(self.num_heads, 1)
        self.residual_scale: float = getattr(config, "residual_multiplier", 1.0)
        self.logit_scale: float = (getattr(config, "logit_scale", None) or 1) / getattr(
            config, "logits_scaling", 1
        )
        self.logit_cap: float | None = getattr(config, "final_logit_softcapping", None)

    @property
    def attention_layers(self) -> list[int]:
        return [layer for layer, block in enumerate(self.blocks) if block.kind == "attention"]

    @property
    def layers_without_attention(self) -> dict[int, str]:
        """In a hybrid model, what each of the other layers is."""
        kinds = {layer: block.kind for layer, block in enumerate(self.blocks) if block.kind != "attention"}
        return kinds if self.attention_layers else {}

    @property
    def cache_bytes_per_token(self) -> int:
        """What one token's keys and values take, over all layers."""
        return 2 * len(self.blocks) * self.num_kv_heads * self.head_dim * self.dtype.itemsize

    @cached_property
    def blocks_return_tuples(self) -> bool:
        outputs = []
        with self.blocks[0].module.register_forward_hook(lambda *call: outputs.append(call[-1])):
            self.decoder(input_ids=torch.zeros(1, 1, dtype=torch.long, device=self.device), use_cache=False)
        return not isinstance(outputs[0], Tensor)

    @cached_property
    def mean_output_row(self) -> Tensor:
        """The mean of the output layer's rows: float32 [hidden]."""
        weight, _ = applied_weights(self.head)
        return torch.stack([weight[tile].float().sum(dim=0) for tile in tiles_of(weight)]).sum(dim=0) / len(
            weight
        )

    def logits(self, hidden: Tensor) -> Tensor:
        """The output layer with the model's scale and cap: [rows, hidden] -> float32 [rows, vocabulary]."""
        logits: Tensor = self.head(hidden)
        if self.logit_scale != 1:
            logits.mul_(self.logit_scale)
        if self.logit_cap:
            logits = logits.div_(self.logit_cap).tanh_() * self.logit_cap
        return logits


def keep_logits_in_float32(network: Any) -> None:
    """For half precision. GPT-2's logits lie near -100, where bfloat16 counts in halves and would tie."""
    head = base_of(network.get_output_embeddings())
    bias = None if head.bias is None else head.bias.float()
    head.forward = lambda hidden: widened_linear(hidden.float(), head.weight, bias)


def is_linear(module: nn.Module | None) -> bool:
    return isinstance(base_of(module), nn.Linear | Conv1D)


def weight_of(linear: Any) -> Tensor:
    """A linear module's weight as [out, in], in its stored precision and without any adapter."""
    linear = base_of(linear)
    # GPT-2's `Conv1D` has it transposed.
    return stored(linear.weight).T if isinstance(linear, Conv1D) else stored(linear.weight)


def input_width(linear: Any) -> int:
    linear = base_of(linear)
    return int(linear.weight.shape[0 if isinstance(linear, Conv1D) else 1])


def applied_weights(linear: Any) -> tuple[Tensor, Tensor | None]:
    """The weight, [out, in], and the bias that a linear module amounts to with its adapter.

    An adapted module is asked what it makes of each unit vector, which holds for every kind of adapter.
    """
    if not is_adapted(linear):
        return weight_of(linear), linear.bias
    own, width = base_of(linear).weight, input_width(linear)
    units = torch.eye(width, dtype=own.dtype, device=own.device)
    bias = linear.forward(torch.zeros_like(units[:1]))[0]
    weight = bias.new_empty(len(bias), width)
    for start in range(0, width, UNITS_AT_ONCE):
        some = slice(start, start + UNITS_AT_ONCE)
        weight[:, some] = (linear.forward(units[some]) - bias).T
    return weight, bias


def pulled_back(linear: Any, directions: Tensor) -> Tensor:
    """Directions at a linear module's output as directions at its input: [..., out] -> [..., in].

    It is their product with the weight, adapter included, in their own precision and a tile at a time.
    """
    updates = low_rank_updates(linear)
    weight = applied_weights(linear)[0] if updates is None else weight_of(linear)
    pulled = directions.new_zeros(*directions.shape[:-1], weight.shape[1])
    for tile in tiles_of(weight):
        pulled += directions[..., tile] @ weight[tile].to(directions)
    for update in updates or ():
        pulled += directions @ update.up.to(directions) @ update.down.to(directions) * update.scale
    return pulled


def set_weight(linear: Any, read: Callable[[], Tensor]) -> None:
    """Point a linear module, and whatever is tied to it, at an equal [out, in] tensor.

    A `HalfWeight` calls `read` at each use, so that its values can live in a kernel's own layout.
    """
    linear = base_of(linear)
    as_stored = (lambda: read().T) if isinstance(linear, Conv1D) else read
    if isinstance(linear.weight, HalfWeight):
        linear.weight.read = as_stored
    else:
        linear.weight.data = as_stored()


def _block(module: nn.Module) -> Block:
    children = dict(module.named_children())
    mixer, kind = _mixer(children)
    after_mlp_norm = children.get("post_feedforward_layernorm")
    return Block(
        module=module,
        mixer=mixer,
        kind=kind,
        attention_output=_child(mixer, ATTENTION_OUTPUTS) if kind == "attention" else None,
        mlps=[children[name] for name in MLPS if name in children],
        # Elsewhere, the norm of this name is the MLP's input norm.
        after_mixer_norm=children.get("post_attention_layernorm") if after_mlp_norm else None,
        after_mlp_norm=after_mlp_norm,
    )


def _mixer(children: dict[str, nn.Module]) -> tuple[nn.Module | None, str]:
    for name, kind in (dict.fromkeys(ATTENTIONS, "attention") | OTHER_MIXERS).items():
        if name in children:
            return children[name], kind
    # Nemotron-H calls a layer's one part its mixer, whatever that is.
    mixer = children.get("mixer")
    words = {"Attention": "attention", "Mamba": "Mamba", "MLP": "MLP", "MoE": "MLP"}
    return mixer, next((kind for word, kind in words.items() if word in type(mixer).__name__), "unknown")


def _child(module: nn.Module | None, names: tuple[str, ...]) -> nn.Module | None:
    children = dict(module.named_children()) if module is not None else {}
    return next((children[name] for name in names if name in children), None)


def _last_linear(module: nn.Module) -> nn.Module:
    return [module, *(child for child in module.children() if isinstance(base_of(child), nn.Linear))][-1]


def _takes(module: nn.Module, argument: str) -> bool:
    return argument in inspect.signature(module.forward).parameters


def _is_mixed(config: Any) -> bool:
    return bool(getattr(config, "is_heterogeneous", False))
