"""Tiny random-weight models of each family, with the features that tell the families apart."""

import json
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from inference.catalog import Catalog, CatalogEntry

TEXT = "the cat sat on the mat and the dog sat on the log while the cat and the dog had a nap"
# Wider than either tokenizer, as real output layers often are.
VOCAB_SIZE = 336
BOS, EOS, END_OF_TURN = 0, 1, 2
WINDOW = 5
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}{{ message['role'] }}: {{ message['content'] }}"
    "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)

COMMON = {
    "vocab_size": VOCAB_SIZE,
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "bos_token_id": BOS,
    "eos_token_id": EOS,
    "pad_token_id": None,
}
ATTENTION = {"num_attention_heads": 4, "max_position_embeddings": 128}
GROUPED = ATTENTION | {"num_key_value_heads": 2, "intermediate_size": 48}
SLIDING = {
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
}
GEMMA = GROUPED | SLIDING | {"head_dim": 16, "query_pre_attn_scalar": 5}
GRANITE = {
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.4,
    "attention_multiplier": 0.2,
    "logits_scaling": 2.0,
}
GRANITE_4 = (
    GRANITE
    | {"shared_intermediate_size": 48, "position_embedding_type": "rope"}
    | {"mamba_n_heads": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}
)
ROUTED = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}

FAMILIES = {
    "gpt2": ATTENTION | {"scale_attn_by_inverse_layer_idx": True},
    "llama": GROUPED | {"attention_bias": True, "mlp_bias": True},
    "qwen2": GROUPED | SLIDING | {"use_sliding_window": True},
    "qwen3": GROUPED | {"head_dim": 16},
    "smollm3": GROUPED | {"no_rope_layers": [1, 0, 1]},
    "gpt_neox": ATTENTION | {"intermediate_size": 48},
    "mistral": GROUPED | {"sliding_window": WINDOW},
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA | {"final_logit_softcapping": 4.0},
    "phi3": GROUPED | {"sliding_window": WINDOW, "partial_rotary_factor": 0.5},
    "olmo2": GROUPED,
    "granite": GROUPED | GRANITE,
    "granitemoehybrid": GROUPED | GRANITE_4 | {"layer_types": ["attention"] * 3, "num_local_experts": 0},
}
# These have every view, and decode with their own forward pass.
EXPERTS = {
    "mixtral": GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "qwen3_moe": GROUPED | ROUTED | {"head_dim": 16, "mlp_only_layers": [0]},
    "gpt_oss": GROUPED | SLIDING | {"head_dim": 16, "num_local_experts": 4, "num_experts_per_tok": 2},
}
# In each of these only layer 1 has attention.
HYBRIDS = {
    "granite_mamba": GROUPED
    | GRANITE_4
    | {"model_type": "granitemoehybrid", "layer_types": ["mamba", "attention", "mamba"]}
    | {"num_local_experts": 4, "num_experts_per_tok": 2, "position_embedding_type": "nope"},
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention", "conv"], "block_multiple_of": 16},
    "qwen3_next": GROUPED
    | ROUTED
    | {"head_dim": 16, "layer_types": ["linear_attention", "full_attention", "linear_attention"]}
    | {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "shared_expert_intermediate_size": 16}
    | {"linear_num_key_heads": 2, "linear_num_value_heads": 4},
}
# Families that the project does not list, each odd in its own way.
UNLISTED = {
    "cohere": GROUPED | {"logit_scale": 0.5},
    "mamba": {"state_size": 4},
    "opt": ATTENTION | {"ffn_dim": 48, "word_embed_proj_dim": 16},
    "bloom": {"n_head": 4},
    "gemma4_text": GROUPED
    | {"head_dim": 8, "global_head_dim": 16, "sliding_window": WINDOW, "num_hidden_layers": 4}
    | {"layer_types": ["sliding_attention", "full_attention"] * 2, "num_kv_shared_layers": 2}
    | {"vocab_size_per_layer_input": VOCAB_SIZE, "hidden_size_per_layer_input": 8},
}
EVERY_FAMILY = FAMILIES | EXPERTS | HYBRIDS | UNLISTED
# Also saved in bfloat16, so that the exactness tests cover weights that are held in half precision.
IN_BFLOAT16 = ("gpt2", "llama", "gemma2")


def pool_of(folder, **options):
    """A pool in which the folder's model is `mine`."""
    from inference.loading import ModelPool

    return ModelPool(Catalog.load().with_entry(CatalogEntry("mine", "mine", path=folder)), **options)


def change_weights(folder, change):
    from safetensors.torch import load_file, save_file

    weights = load_file(folder / "model.safetensors")
    change(weights)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def change_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def save_tiny_model(family, folder, *, saved_as="float32", **overrides):
    """Write the model to `folder`. Llama and Mistral get a SentencePiece-style tokenizer that adds BOS."""
    import torch
    import transformers

    torch.manual_seed(0)
    settings = {"model_type": family} | COMMON | EVERY_FAMILY.get(family, {}) | overrides
    config = transformers.AutoConfig.for_model(**settings)
    network = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        # Fresh weights are nearly zero and fresh norms do nothing, which would hide most mistakes.
        for parameter in network.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.2)
    network.to(getattr(torch, saved_as)).save_pretrained(folder)
    save_tiny_tokenizer(folder, sentencepiece=family in ("llama", "mistral"))
    return Path(folder)


def save_tiny_tokenizer(folder, *, sentencepiece=False, **config):
    special = ["<s>", "</s>", "<turn>"]
    tokenizer = Tokenizer(models.BPE(byte_fallback=sentencepiece))
    if sentencepiece:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        steps = [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
        tokenizer.decoder = decoders.Sequence(steps)
        letters = sorted(set(TEXT.replace(" ", "▁")))
        merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("a", "t"), ("▁", "c"), ("▁c", "at")]
        entries = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *letters, *map("".join, merges)]
        tokenizer.model = models.BPE(
            {entry: i for i, entry in enumerate(entries)}, merges, byte_fallback=True
        )
        tokenizer.add_special_tokens(special)
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", BOS)]
        )
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=290, special_tokens=special, initial_alphabet=alphabet, show_progress=False
        )
        tokenizer.train_from_iterator([TEXT], trainer)
    tokenizer.save(str(Path(folder) / "tokenizer.json"))
    named = {"bos_token": "<s>", "eos_token": "</s>", "tokenizer_class": "PreTrainedTokenizerFast"}
    (Path(folder) / "tokenizer_config.json").write_text(json.dumps(named | config))
