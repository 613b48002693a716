"""An independent computation of every number: plain `transformers`, eager attention, float64.

It shares no code with `inference`, and follows the definitions in docs/numbers.md literally.
"""

import sys
from collections import defaultdict
from contextlib import ExitStack
from unittest import mock

import torch
import transformers

# Blocks, attention, its output projection and the final norm, by family.
PATHS = defaultdict(
    lambda: ("model.layers", "self_attn", "o_proj", "model.norm"),
    gpt2=("transformer.h", "attn", "c_proj", "transformer.ln_f"),
    bloom=("transformer.h", "self_attention", "dense", "transformer.ln_f"),
    gpt_neox=("gpt_neox.layers", "attention", "dense", "gpt_neox.final_layer_norm"),
)


# Of one folder at a time, since a real model takes a gigabyte in float64.
LOADED = {}


def plain_model(folder, dtype=torch.float64):
    if any(other != folder for other, _ in LOADED):
        LOADED.clear()
    if (folder, dtype) not in LOADED:
        LOADED[folder, dtype] = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, attn_implementation="eager", experts_implementation="eager"
        ).eval()
    return LOADED[folder, dtype]


@torch.no_grad()
def plain_logits(network, ids):
    return network(torch.tensor([ids]), use_cache=False).logits[0].double()


class Reference:
    """One forward pass. `seen[name][layer]` is a tensor of the one sequence."""

    @torch.no_grad()
    def __init__(self, folder, ids, *, ablate=(), dtype=torch.float64):
        self.ids = ids
        self.network = network = plain_model(folder, dtype)
        blocks, attention, projection, norm = PATHS[network.config.model_type]
        self.blocks, self.norm = network.get_submodule(blocks), network.get_submodule(norm)
        self.projections = [block.get_submodule(f"{attention}.{projection}") for block in self.blocks]
        self.seen = defaultdict(list)
        modeling = sys.modules[type(network).__module__]
        eager = modeling.eager_attention_forward

        def watched(module, query, key, value, *args, **kwargs):
            output, weights = eager(module, query, key, value, *args, **kwargs)
            output = output.clone()
            for part in ablate:
                if part["layer"] == module.layer_idx and "head" in part:
                    output[0, part.get("from_position", 0) :, part["head"]] = 0
            for name, tensor in {
                "q": query,
                "k": key,
                "v": value,
                "weights": weights,
                "heads": output,
            }.items():
                self.seen[name].append(tensor[0].double())
            return output, weights

        def silence(part):
            def hook(module, inputs, output):
                first(output)[0, part.get("from_position", 0) :] = 0

            return mlp_of(self.blocks[part["layer"]]).register_forward_hook(hook)

        def watch(module, name, side):
            def hook(module, inputs, output):
                self.seen[name].append((inputs[0] if side == "in" else first(output))[0].double())

            return module.register_forward_hook(hook)

        with ExitStack() as stack:
            stack.enter_context(mock.patch.object(modeling, "eager_attention_forward", watched))
            hooks = [silence(part) for part in ablate if part.get("mlp")]
            for block, output in zip(self.blocks, self.projections, strict=True):
                hooks += [watch(block, "resid_pre", "in"), watch(block, "resid_post", "out")]
                hooks += [watch(mlp_of(block), "mlp_out", "out"), watch(output, "o_proj", "out")]
            for hook in hooks:
                stack.enter_context(hook)
            self.logits = network(torch.tensor([ids])).logits[0].double()

    @property
    def uncapped_logits(self):
        cap = getattr(self.network.config, "final_logit_softcapping", None)
        return cap * torch.atanh(self.logits / cap) if cap else self.logits

    def norm_after(self, layer, part):
        """The norm between `o_proj` or `mlp_out` and the residual stream, in a family that has one."""
        block = self.blocks[layer]
        if hasattr(block, "post_feedforward_layernorm"):
            return block.post_attention_layernorm if part == "o_proj" else block.post_feedforward_layernorm
        return None

    @torch.no_grad()
    def lens_logprobs(self, layer, *, final_norm=True):
        """[tokens, vocabulary]"""
        config, residual = self.network.config, self.seen["resid_post"][layer].to(self.network.dtype)
        logits = self.network.get_output_embeddings()(
            self.norm(residual) if final_norm else residual
        ).double()
        logits = logits * getattr(config, "logit_scale", 1) / getattr(config, "logits_scaling", 1)
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = cap * torch.tanh(logits / cap)
        return logits.log_softmax(-1)

    def lens_probs(self, layer):
        return self.lens_logprobs(layer).exp()

    def attention_at(self, layer, position):
        """The inline attention fields, one head at a time."""
        q, k, v, weights = (self.seen[name][layer] for name in ("q", "k", "v", "weights"))
        heads = []
        for head in range(len(q)):
            group, row = head // (len(q) // len(k)), weights[head, position, : position + 1]
            cosine = torch.cosine_similarity(q[head, position], k[group, row.argmax()], dim=0)
            heads.append(
                {
                    "entropy": entropy(row),
                    "self_weight": row[position],
                    "bos_weight": row[0],
                    "q_norm": q[head, position].norm(),
                    "k_norm": k[group, position].norm(),
                    "v_norm": v[group, position].norm(),
                    "qk_alignment_angle": torch.rad2deg(torch.acos(cosine)),
                }
            )
        return {name: sum(float(head[name]) for head in heads) / len(heads) for name in heads[0]}

    def head_scores(self, layer):
        """Each score as [heads]."""
        weights, rows = self.seen["weights"][layer], range(1, len(self.ids))
        followers = {i: [j + 1 for j in range(i) if self.ids[j] == self.ids[i]] for i in rows}
        per_row = {
            "previous_token": [weights[:, i, i - 1] for i in rows],
            "sink": [weights[:, i, 0] for i in rows],
            "entropy": [entropy(weights[:, i]) for i in rows],
            "induction": [weights[:, i, keys].sum(-1) for i, keys in followers.items() if keys],
        }
        return {name: torch.stack(values).mean(0) for name, values in per_row.items()}


def first(output):
    return output[0] if isinstance(output, tuple) else output


def mlp_of(block):
    return next(
        getattr(block, name) for name in ("mlp", "shared_mlp", "feed_forward") if hasattr(block, name)
    )


def entropy(probs):
    return torch.special.entr(probs).sum(-1)


def processed_probs(logits, previous_ids, params, generated_ids=()):
    """The sampler's distribution, by `transformers`' own logits processors and OpenAI's formula."""

    def openai_penalties(input_ids, scores):
        counts = torch.bincount(torch.tensor(generated_ids, dtype=torch.long), minlength=len(logits))
        return scores - counts * params.frequency_penalty - (counts > 0) * params.presence_penalty

    biases = {(token_id,): float(bias) for token_id, bias in (params.logit_bias or {}).items()}
    is_greedy = params.temperature == 0
    top_k = 1 if is_greedy else params.sample_top_k
    processors = transformers.LogitsProcessorList(
        [
            *([transformers.SequenceBiasLogitsProcessor(biases)] if biases else []),
            transformers.RepetitionPenaltyLogitsProcessor(float(params.repetition_penalty)),
            openai_penalties,
            transformers.TemperatureLogitsWarper(1.0 if is_greedy else float(params.temperature)),
            *([transformers.TopKLogitsWarper(top_k)] if top_k else []),
            *([transformers.TopPLogitsWarper(params.top_p)] if params.top_p < 1 else []),
            *([transformers.MinPLogitsWarper(params.min_p)] if params.min_p else []),
        ]
    )
    return processors(torch.tensor([previous_ids]), logits[None].clone())[0].softmax(-1)
