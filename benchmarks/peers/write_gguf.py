"""A GPT-2 or Llama folder as a float32 GGUF file, for llama.cpp and Ollama: FOLDER FILE.

A Llama with SmolLM2's tokenizer gives the same numbers as in `transformers`. Any other file is for timing.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
from safetensors.torch import load_file
from torch import Tensor

Config = dict[str, Any]


def write_gguf(folder: Path, file: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    family = config["model_type"]
    writer = gguf.GGUFWriter(file, family)
    layers = _add_shape(writer, config)
    if family == "llama":
        _add_tokenizer(writer, folder, config)
    else:
        writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], layers)
    for name, tensor in load_file(folder / "model.safetensors").items():
        # GPT-2's file holds its causal masks.
        if not name.endswith(".attn.bias"):
            known_as = names.get_name(
                f"transformer.{name}" if family == "gpt2" else name, (".weight", ".bias")
            )
            writer.add_tensor(known_as, _in_gguf_order(name, tensor, config).float().contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: Config) -> int:
    """Returns the number of layers."""
    if config["model_type"] == "gpt2":
        layers, width, heads, context = (
            config[key] for key in ("n_layer", "n_embd", "n_head", "n_positions")
        )
        writer.add_feed_forward_length(4 * width)
        writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    else:
        keys = ("num_hidden_layers", "hidden_size", "num_attention_heads", "max_position_embeddings")
        layers, width, heads, context = (config[key] for key in keys)
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_head_count_kv(config["num_key_value_heads"])
        writer.add_rope_freq_base(config["rope_theta"])
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_head_count(heads)
    writer.add_context_length(context)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    return layers


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Config) -> None:
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if index in special else gguf.TokenType.NORMAL for index in range(len(ids))]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := json.loads((folder / "tokenizer_config.json").read_text()).get("chat_template"):
        writer.add_chat_template(template)


def _in_gguf_order(name: str, tensor: Tensor, config: Config) -> Tensor:
    """GPT-2's matrices are stored transposed. llama.cpp rotates a head's rows in pairs, not in two halves."""
    if ".q_proj." in name or ".k_proj." in name:
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        return tensor.unflatten(0, (-1, 2, half)).transpose(1, 2).flatten(0, 2)
    return tensor.t() if ".c_" in name else tensor


if __name__ == "__main__":
    write_gguf(Path(sys.argv[1]), Path(sys.argv[2]))
