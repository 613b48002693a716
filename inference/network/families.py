"""The model families that have fused decoding: what each calls the parts of its block."""

from dataclasses import dataclass
from functools import partial


@dataclass(frozen=True)
class BlockLayout:
    """The names of a block's modules. The defaults are Llama's. A norm is None where there is none."""

    attention_norm: str | None = "input_layernorm"
    mlp_norm: str | None = "post_attention_layernorm"
    qkv: tuple[str, ...] = ("q_proj", "k_proj", "v_proj")
    # GPT-NeoX lays its one matrix out as Q, K, V for each head in turn.
    qkv_by_head: bool = False
    mlp_in: tuple[str, ...] = ("gate_proj", "up_proj")
    mlp_out: str = "down_proj"
    activation: str = "act_fn"
    gated: bool = True
    # Mistral and Phi-3 state one window for all layers; the others state it on each.
    window_in_config: bool = False
    rotary_by_layer_type: bool = False


_UNGATED = partial(BlockLayout, activation="act", gated=False)

# By the `model_type` in a model's config.json.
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
    "smollm3": BlockLayout(),
    "granite": BlockLayout(),
    "granitemoehybrid": BlockLayout(
        mlp_in=("input_linear",), mlp_out="output_linear", activation="activation"
    ),
    "mistral": BlockLayout(window_in_config=True),
    "phi3": BlockLayout(
        qkv=("qkv_proj",), mlp_in=("gate_up_proj",), activation="activation_fn", window_in_config=True
    ),
    "gemma2": BlockLayout(mlp_norm="pre_feedforward_layernorm"),
    "gemma3_text": BlockLayout(mlp_norm="pre_feedforward_layernorm", rotary_by_layer_type=True),
    "olmo2": BlockLayout(attention_norm=None, mlp_norm=None),
}
