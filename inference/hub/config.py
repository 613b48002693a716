"""A model's config.json: the sizes of its text model, and how long a text it reads correctly."""

import functools
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inference.format.trace import ModelShape
from inference.hub.files import ModelFiles
from inference.hub.repository import CONFIG, unavailable

# The names that families give each size. The first is the standard one.
LAYERS = ("num_hidden_layers", "n_layer", "num_layers", "n_layers")
HEADS = ("num_attention_heads", "n_head", "num_heads", "n_heads")
WIDTH = ("hidden_size", "n_embd", "d_model", "n_embed")
VOCABULARY = ("vocab_size",)
CONTEXT = ("max_position_embeddings", "n_positions", "max_seq_len")
# The families in which `intermediate_size` is each MLP's width. Others scale it, or differ by layer.
PLAIN_MLPS = (
    *("llama", "mistral", "qwen2", "qwen3", "smollm3", "granite"),
    *("gpt_neox", "phi3", "gemma2", "gemma3_text", "olmo2"),
)
# A model with no position table, such as a state-space one, is held only by the site's limit.
UNLIMITED_CONTEXT = 2**20

_PRINT_TEXT_CONFIG = """
import sys
sys.modules["torch"] = None
from transformers import AutoConfig
config = AutoConfig.from_pretrained(sys.argv[1], trust_remote_code=False, local_files_only=True)
print(config.get_text_config().to_json_string(use_diff=False))
"""


def read_text_config(files: ModelFiles) -> dict[str, Any]:
    config = files.model.read_json(CONFIG)
    text_config = config.get("text_config") or {}
    # A nested config is saved without what equals its class's defaults, as Gemma 3 4B's is.
    sizes = (LAYERS, HEADS, WIDTH, VOCABULARY, CONTEXT)
    if text_config and any(_stated(text_config, names) is None for names in sizes):
        defaults = _with_class_defaults(files.folder, files.revision)
        text_config |= {names[0]: size for names in sizes if (size := _stated(defaults, names))}
    return config | text_config


def shape_from(files: ModelFiles) -> ModelShape:
    config = read_text_config(files)

    def required(names: tuple[str, ...]) -> int:
        if (size := _stated(config, names)) is None:
            raise unavailable(files.entry, f"its config.json does not state {names[0]}")
        return size

    return ModelShape(
        family=str(config.get("model_type", "unknown")),
        num_layers=required(LAYERS),
        num_heads=_stated(config, HEADS) or 0,
        hidden_dim=required(WIDTH),
        vocab_size=required(VOCABULARY),
        context=min([_stated(config, CONTEXT) or UNLIMITED_CONTEXT, *_longrope_switches(config)]),
        mlp_dim=_mlp_width(config, required(WIDTH)),
    )


def _mlp_width(config: dict[str, Any], hidden: int) -> int | None:
    if config.get("model_type") == "gpt2":
        return _stated(config, ("n_inner",)) or 4 * hidden
    return _stated(config, ("intermediate_size",)) if config.get("model_type") in PLAIN_MLPS else None


def _stated(config: dict[str, Any], names: tuple[str, ...]) -> int | None:
    return next((config[name] for name in names if isinstance(config.get(name), int)), None)


def _longrope_switches(config: dict[str, Any]) -> Iterator[int]:
    """The lengths past which LongRoPE changes the frequencies of every position, the earlier ones too.

    A token's numbers would then depend on how much text follows it, so the context ends there.
    """
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    # There may be one set of parameters for each type of layer.
    for parameters in (rope, *rope.values()):
        if isinstance(parameters, dict) and "long_factor" in parameters:
            lengths = (_stated(one, ("original_max_position_embeddings",)) for one in (config, parameters))
            yield from filter(None, lengths)


@functools.lru_cache(maxsize=64)
def _with_class_defaults(folder: Path, revision: str) -> dict[str, Any]:
    """Asked of `transformers` in another process, which keeps it out of the web's. Empty if it cannot say."""
    command = [sys.executable, "-P", "-c", _PRINT_TEXT_CONFIG, str(folder)]
    result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    return dict(json.loads(result.stdout)) if result.returncode == 0 else {}
