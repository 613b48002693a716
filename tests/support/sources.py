"""Tiny adapters and GGUF files, each with its reference: what `peft` or `transformers` makes of it."""

import json

import gguf
import torch
import transformers
from safetensors.torch import load_file

from inference.catalog import Catalog
from inference.hub.sources import inspect_source
from inference.loading import ModelPool
from tests.support.tiny_models import BOS, END_OF_TURN, EOS, TEMPLATE


def added(source, base=None, **options):
    """A pool in which the source is `mine`, added as an operator would."""
    entry = inspect_source(str(source), alias="mine", base=base and str(base)).entry
    return ModelPool(Catalog.load().with_entry(entry), **options)


def float_model(folder, dtype=torch.float32, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, attn_implementation="eager", experts_implementation="eager", **options
    )


def trained(base, *, vocab_size=None, **settings):
    """A `PeftModel` whose trainable parameters have all moved, as if it had been trained."""
    import peft

    torch.manual_seed(1)
    network = float_model(base)
    if vocab_size:
        network.resize_token_embeddings(vocab_size, mean_resizing=False)
    defaults = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear", "task_type": "CAUSAL_LM"}
    is_gpt2 = network.config.model_type == "gpt2"
    model = peft.get_peft_model(network, peft.LoraConfig(fan_in_fan_out=is_gpt2, **defaults | settings))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter) * 0.1)
    return model.eval()


def save_adapter(base, folder, **settings):
    """Write an adapter for the model in `base`. Returns the `PeftModel` that it was saved from."""
    model = trained(base, **settings)
    model.save_pretrained(folder)
    return model


def save_plain(network, folder):
    """A folder of ordinary weights, for `Reference`."""
    plain = transformers.AutoModelForCausalLM.from_config(network.config, dtype=torch.float64)
    plain.load_state_dict(network.state_dict())
    plain.save_pretrained(folder)
    return folder


def change_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def save_gguf(folder, file, *, kind=gguf.GGMLQuantizationType.F32, extra=lambda writer: None):
    """A tiny Llama with a byte-level tokenizer, as llama.cpp's converter writes one."""
    config = json.loads((folder / "config.json").read_text())
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    half = config["hidden_size"] // heads // 2
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    bpe = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_types([3 if i <= END_OF_TURN else 1 for i in range(len(bpe["vocab"]))])
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(EOS)
    writer.add_chat_template(TEMPLATE)
    extra(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(folder / "model.safetensors").items():
        if ".q_proj." in name or ".k_proj." in name:
            tensor = tensor.unflatten(0, (-1, 2, half)).transpose(1, 2).flatten(0, 2)
        stored_as = kind if tensor.dim() == 2 else gguf.GGMLQuantizationType.F32
        values = gguf.quantize(tensor.contiguous().numpy(), stored_as)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), values, raw_dtype=stored_as)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file
