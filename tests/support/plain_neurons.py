"""A circuit by plain hooks and plain autograd on whole passes. It shares no code with `inference`."""

from contextlib import ExitStack

import torch

from tests.support.plain_edits import down_projection
from tests.support.reference import PATHS


class PlainPair:
    """The ids `a` and `b` under a `transformers` model. The neurons in `off` are zero in b, everywhere."""

    def __init__(self, network, a, b, token_id, versus=None, off=()):
        self._network, self._tokens, self._off = network, (token_id, versus), off
        blocks = network.get_submodule(PATHS[network.config.model_type][0])
        self._downs = [down_projection(block) for block in blocks]
        with torch.no_grad():
            self._a, self._b = network.get_input_embeddings()(torch.tensor([a, b]))
            clean, self.in_a = self._run(self._a)
            corrupted, self.in_b = self._run(self._b, off)
        self.clean, self.corrupted = float(clean), float(corrupted)

    @torch.no_grad()
    def with_copied(self, neurons):
        """The measure on b with these (layer, position, index) copied from a."""
        return float(self._run(self._b, self._off, neurons)[0])

    def scores(self):
        """[layer, position, index]"""
        total = 0
        for share in (torch.arange(8) + 0.5) / 8:
            point = (self._b + share * (self._a - self._b)).requires_grad_()
            value, neurons = self._run(point, self._off)
            total += torch.cat(torch.autograd.grad(value, neurons))
        return (torch.cat(self.in_a) - torch.cat(self.in_b)) * total / 8

    def _run(self, embeddings, off=(), copied=()):
        seen = []

        def visit(module, inputs):
            values = inputs[0].clone()
            for layer, index in off:
                if layer == len(seen):
                    values[0, :, index] = 0
            for layer, position, index in copied:
                if layer == len(seen):
                    values[0, position, index] = self.in_a[layer][0, position, index]
            seen.append(values)
            return values

        with ExitStack() as hooks:
            for down in self._downs:
                hooks.enter_context(down.register_forward_pre_hook(visit))
            logits = self._network(inputs_embeds=embeddings[None], use_cache=False).logits
        logprobs, (token_id, versus) = logits[0, -1].double().log_softmax(-1), self._tokens
        return logprobs[token_id] - (0 if versus is None else logprobs[versus]), seen
