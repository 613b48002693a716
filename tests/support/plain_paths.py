"""Path patching as Wang et al. state it, in whole float64 passes. It shares no code with `inference`."""

import sys
from unittest import mock

from tests.support.plain_edits import edited_logits
from tests.support.reference import plain_model


def attention_pass(folder, ids, edits=(), outputs=None, inputs=None):
    """The last logits, and each head's `q`, `k`, `v` and `out`, by name, layer and head.

    `outputs` and `inputs` hold tensors under the same keys, which are used in place of the pass's own.
    """
    modeling, seen = sys.modules[type(plain_model(folder)).__module__], {}
    eager = modeling.eager_attention_forward

    def head_by_head(module, query, key, value, *args, **options):
        layer, heads = module.layer_idx, query.shape[1]
        output, weights = eager(module, query, key, value, *args, **options)
        output = output.clone()
        for head in range(heads):
            given = {"q": query, "k": key, "v": value}
            for name, tensor in given.items():
                place = head // (heads // tensor.shape[1])
                seen[name, layer, head] = tensor[0, place].clone()
                if (name, layer, head) in (inputs or {}):
                    # The whole group sees this change, but only this head's output is taken.
                    changed = tensor.clone()
                    changed[0, place] = inputs[name, layer, head]
                    again, _ = eager(module, *(given | {name: changed}).values(), *args, **options)
                    output[0, :, head] = again[0, :, head]
            output[0, :, head] = (outputs or {}).get(("out", layer, head), output[0, :, head])
            seen["out", layer, head] = output[0, :, head].clone()
        return output, weights

    with mock.patch.object(modeling, "eager_attention_forward", head_by_head):
        return edited_logits(folder, ids, edits)[-1], seen


def path_values(folder, a, b, token, versus, senders, receivers=(), name=None, edits=()):
    """The measure of `token` after the ids `b`, for each (layer, head) of `senders`."""
    clean, corrupted = (attention_pass(folder, ids, edits)[1] for ids in (a, b))
    values = []
    for sender in senders:
        frozen = corrupted | {("out", *sender): clean["out", *sender]}
        logits, seen = attention_pass(folder, b, edits, outputs=frozen)
        if receivers:
            received = {(name, *receiver): seen[name, *receiver] for receiver in receivers}
            logits, _ = attention_pass(folder, b, edits, inputs=received)
        logprobs = logits.log_softmax(-1)
        values.append(float(logprobs[token] - (0 if versus is None else logprobs[versus])))
    return values
