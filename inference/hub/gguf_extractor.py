"""A program that writes a GGUF file's configuration and tokenizer to a folder: FILE FOLDER.

`transformers` reads them. What it passes over, and llama.cpp does not, is added here: how RoPE is scaled,
which biases there are, how digits are split, and the tokens that end a turn.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import transformers
from tokenizers import Tokenizer, pre_tokenizers

# As in `gguf_file`. This program imports nothing from the project.
REFUSED = 3
# llama.cpp's names for ways to split a text that `transformers` takes for GPT-2's: wrongly, and rightly.
SPLITS_DIGITS = ("smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b")
SPLITS_AS_GPT2 = (None, "default", "gpt-2", "phi-2", "mpt", "olmo", "jais", "exaone4")
END_TOKENS = ("eos", "eot", "eom")
NAMED_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token")


class Refused(Exception):
    """Its message completes "The model cannot be loaded: "."""


class GgufFile:
    def __init__(self, path: Path) -> None:
        try:
            self._reader = gguf.GGUFReader(path)
        except (ValueError, IndexError, KeyError, OverflowError) as error:
            raise Refused(
                "its GGUF file is damaged or incomplete, or is of a newer kind than gguf reads"
            ) from error
        self.tensors = {tensor.name: tensor for tensor in self._reader.tensors}
        self.architecture = str(self.stated("general.architecture"))[:40]
        self.location = {"pretrained_model_name_or_path": str(path.parent), "gguf_file": path.name}

    def stated(self, key: str) -> Any:
        field = self._reader.get_field(key)
        return None if field is None else field.contents()

    def setting(self, key: str) -> Any:
        return self.stated(f"{self.architecture}.{key}")


def extract(path: Path, folder: Path) -> None:
    file = GgufFile(path)
    _require_whole_causal_model(file)
    config, (tokenizer, named) = _config(file), _tokenizer(file)
    end_ids = [file.stated(f"tokenizer.ggml.{name}_token_id") for name in END_TOKENS]
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in {
        "config.json": config,
        "generation_config.json": {"eos_token_id": [one for one in end_ids if one is not None]},
        "tokenizer_config.json": named | {"chat_template": _templates(file)},
    }.items():
        (folder / name).write_text(json.dumps(content), encoding="utf-8")


def _require_whole_causal_model(file: GgufFile) -> None:
    if file.stated("general.type") == "adapter":
        raise Refused("its GGUF file holds an adapter. Give the folder in which PEFT saved that adapter")
    if (parts := file.stated("split.count") or 1) > 1:
        raise Refused(f"its GGUF file is one of {parts} parts. Join them with llama-gguf-split --merge")
    is_encoder = file.setting("attention.causal") is False or any(
        name.startswith("enc.") for name in file.tensors
    )
    if is_encoder or "token_embd.weight" not in file.tensors:
        raise Refused(f"it is not a causal language model: its GGUF file holds a {file.architecture} model")
    if file.stated("tokenizer.ggml.model") in (None, "none", "no_vocab"):
        raise Refused("its GGUF file has no tokenizer")


def _config(file: GgufFile) -> dict[str, Any]:
    try:
        read = transformers.AutoConfig.from_pretrained(**file.location, trust_remote_code=False)
    except ValueError as error:
        raise Refused(
            f"transformers cannot read GGUF files of the architecture {file.architecture}"
        ) from error
    config: dict[str, Any] = json.loads(read.to_json_string(use_diff=False))
    config.pop("_name_or_path", None)
    for key, tensor in (("attention_bias", "blk.0.attn_q.bias"), ("mlp_bias", "blk.0.ffn_up.bias")):
        if key in config and tensor in file.tensors:
            config[key] = True
    if "head_dim" in config and config["model_type"] == "qwen3":
        config["head_dim"] = file.setting("attention.key_length") or config["head_dim"]
    return config | _rope_scaling(file, config)


def _rope_scaling(file: GgufFile, config: dict[str, Any]) -> dict[str, Any]:
    if "rope_factors_long.weight" in file.tensors:
        raise Refused("its GGUF file uses LongRoPE, which transformers does not read from one")
    rope, kind = config.get("rope_parameters") or {}, file.setting("rope.scaling.type")
    if "rope_freqs.weight" in file.tensors and rope.get("rope_type") == "default":
        # Llama 3.1 and later.
        return {"rope_frequency_divisors": file.tensors["rope_freqs.weight"].data.tolist()}
    if kind not in ("linear", "yarn") or not rope or not (factor := file.setting("rope.scaling.factor")):
        return {}
    scaling = {"rope_type": kind, "factor": factor}
    if kind == "yarn":
        scaling["original_max_position_embeddings"] = file.setting("rope.scaling.original_context_length")
    # Gemma 3 scales only the layers that see the whole text.
    if "full_attention" in rope:
        return {"rope_parameters": rope | {"full_attention": rope["full_attention"] | scaling}}
    return {"rope_parameters": rope | scaling}


def _tokenizer(file: GgufFile) -> tuple[Tokenizer, dict[str, str | None]]:
    read = transformers.PreTrainedTokenizerFast.from_pretrained(**file.location)
    tokenizer, split = read.backend_tokenizer, file.stated("tokenizer.ggml.pre")
    if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel) and split not in SPLITS_AS_GPT2:
        if split not in SPLITS_DIGITS:
            raise Refused(
                f"its tokenizer splits text in a way ({split[:40]}) that transformers does not know"
            )
        digits = pre_tokenizers.Digits(individual_digits=True)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([digits, tokenizer.pre_tokenizer])
    return tokenizer, {name: getattr(read, name) for name in NAMED_TOKENS}


def _templates(file: GgufFile) -> dict[str, str | None]:
    key = "tokenizer.chat_template"
    return {"default": file.stated(key), "tool_use": file.stated(f"{key}.tool_use")}


if __name__ == "__main__":
    try:
        extract(Path(sys.argv[1]), Path(sys.argv[2]))
    except Refused as refusal:
        print(" ".join(str(refusal).split()))
        sys.exit(REFUSED)
