"""TransformerLens patching each of GPT-2's heads, once for each line of input: CLEAN_IDS CORRUPTED_IDS."""

import json
import sys
import time

import torch
from transformer_lens import patching
from transformer_lens.model_bridge import TransformerBridge

MARY, JOHN = 5335, 1757


@torch.inference_mode()
def main(clean: list[int], corrupted: list[int]) -> None:
    model = TransformerBridge.boot_transformers("openai-community/gpt2", dtype=torch.float32)
    clean_tokens, corrupted_tokens = (
        torch.tensor([ids], device=model.cfg.device) for ids in (clean, corrupted)
    )
    for _ in sys.stdin:
        started = time.perf_counter()
        _, cache = model.run_with_cache(clean_tokens)
        patching.get_act_patch_attn_head_out_all_pos(
            model, corrupted_tokens, cache, lambda logits: logits[0, -1, MARY] - logits[0, -1, JOHN]
        ).tolist()
        print("seconds", time.perf_counter() - started, flush=True)


if __name__ == "__main__":
    main(*map(json.loads, sys.argv[1:]))
