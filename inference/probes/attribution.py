"""Direct logit attribution: how far what each part wrote moves the output along one direction.

With its divisor held at the value that it had, a norm is linear. So the direction is carried back through
the final norm, and for a head or a neuron through any norm after its block's part, and then measured against
each part.
"""

from typing import Any

import torch
from torch import Tensor

from inference.network.architecture import Architecture, Block, applied_weights, pulled_back
from inference.network.norms import Norm
from inference.network.replay import LayerState
from inference.probes.lists import as_lists
from inference.probes.replayer import Replayer
from inference.questions import AttributionQuestion, Shares
from inference.questions.neurons import LISTED_NEURONS, NeuronShare, NeuronShares, NeuronSharesQuestion

# A layer's tensors by name at the position that is explained, each float64 [width].
Vectors = dict[str, Tensor]


def shares(replayer: Replayer, question: AttributionQuestion) -> Shares:
    architecture: Any = replayer.model.architecture
    layers = replayer.collect(_last_position, up_to=question.position, start=question.position)
    final = layers[-1]["resid_post"]
    rows, bias = applied_weights(architecture.head)
    direction = _toward_token(architecture, rows, architecture.mean_output_row, question)
    rest = 0.0 if bias is None else _toward_token(architecture, bias, bias.float().mean(), question)
    normed = architecture.final_norm(final[None].to(architecture.device, architecture.dtype))[0]
    total = _exact(normed) @ direction + rest
    reading, norm_bias = _back_through(architecture.final_norm, direction, final)
    rest += norm_bias
    edits = [edit for edit in replayer.edits() if edit.covers(question.position)]
    overwritten = {edit.layer for edit in edits if edit.site == "attn_out" and edit.op == "set"}
    heads, mixers = [reading.new_zeros(architecture.num_heads)] * len(layers), {}
    for layer, (block, vectors) in enumerate(zip(architecture.blocks, layers, strict=True)):
        if block.kind != "attention":
            mixers[layer] = vectors["attn_out"] @ reading
        elif layer not in overwritten:
            heads[layer], biases = _attention_shares(architecture, block, vectors, reading)
            rest += biases
    embedding = layers[0]["resid_pre"] @ reading
    mlps = torch.stack([vectors["mlp_out"] @ reading for vectors in layers])
    parts = embedding + torch.cat(heads).sum() + mlps.sum() + sum(mixers.values())
    edited = None
    if any(edit.site not in ("head", "neuron", "mlp_out") for edit in edits):
        edited = as_lists(total - parts - rest)
    elif architecture.dtype != torch.float32:
        # Half precision rounds the stream at every addition, and no part wrote that.
        rest = total - parts
    return Shares(
        total=as_lists(total),
        embedding=as_lists(embedding),
        heads=[as_lists(layer_heads) for layer_heads in heads],
        mlps=as_lists(mlps),
        rest=as_lists(torch.as_tensor(rest)),
        mixers={layer: as_lists(share) for layer, share in mixers.items()},
        edits=edited,
    )


def neuron_shares(replayer: Replayer, question: NeuronSharesQuestion) -> NeuronShares:
    replayer.model.require("attribution")
    architecture, position = replayer.model.architecture, question.position
    layers = replayer.collect(_last_position, up_to=position, start=position)
    rows, _ = applied_weights(architecture.head)
    direction = _toward_token(architecture, rows, architecture.mean_output_row, question)
    reading, _ = _back_through(architecture.final_norm, direction, layers[-1]["resid_post"])
    asked = range(len(layers)) if question.layer is None else [question.layer]
    edits = [edit for edit in replayer.edits() if edit.covers(position)]
    overwritten = {edit.layer for edit in edits if edit.site == "mlp_out" and edit.op == "set"}
    largest, of_neurons = [], reading.new_zeros(())
    for layer in (layer for layer in asked if layer not in overwritten):
        replayer.check_cancelled()
        split = _split_mlp(architecture, architecture.blocks[layer], layers[layer], reading)
        of_neurons += split.sum()
        indices = split.abs().topk(min(LISTED_NEURONS, len(split))).indices
        columns = map(as_lists, (indices, layers[layer]["neuron"][indices], split[indices]))
        largest += [NeuronShare(layer, *one) for one in zip(*columns, strict=True)]
    listed = sorted(largest, key=lambda one: -abs(one.share))[:LISTED_NEURONS]
    total = torch.stack([layers[layer]["mlp_out"] @ reading for layer in asked]).sum()
    others = of_neurons - sum(one.share for one in listed)
    return NeuronShares(as_lists(total), listed, as_lists(others), as_lists(total - of_neurons))


def through_frozen_norm(direction: Tensor, x: Tensor, gain: Tensor, eps: float, centres: bool) -> Tensor:
    """The vector whose dot product with any summand of the norm's input `x` is its share. All are [width]."""
    pulled = direction * gain
    if centres:
        x, pulled = x - x.mean(), pulled - pulled.mean()
    return pulled / (x.square().mean() + eps).sqrt()


def head_shares(heads: Tensor, projection: Tensor, reading: Tensor, num_heads: int) -> Tensor:
    """heads: [heads × head_dim]; projection: [hidden, heads × head_dim]; reading: [hidden] -> [heads]."""
    return (heads * (reading @ projection)).view(num_heads, -1).sum(dim=1)


def _attention_shares(
    architecture: Architecture, block: Block, vectors: Vectors, reading: Tensor
) -> tuple[Tensor, Tensor]:
    """Each head's share, [heads], and that of the biases on their way to the stream."""
    weight, bias = applied_weights(block.attention_output)
    reading, biases = reading * architecture.residual_scale, reading.new_zeros(())
    if block.after_mixer_norm is not None:
        reading, biases = _back_through(block.after_mixer_norm, reading, vectors["attn_unnormed"])
    if bias is not None:
        biases = biases + _exact(bias) @ reading
    return head_shares(vectors["head"], _exact(weight), reading, architecture.num_heads), biases


def _split_mlp(architecture: Architecture, block: Block, vectors: Vectors, reading: Tensor) -> Tensor:
    """Each neuron's share: [neurons]."""
    reading = reading * architecture.residual_scale
    if block.after_mlp_norm is not None:
        reading, _ = _back_through(block.after_mlp_norm, reading, vectors["mlp_unnormed"])
    return vectors["neuron"] * pulled_back(block.down_projection, reading)


def _back_through(module: Any, direction: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """The direction before a norm whose input was `x`, and the share of the norm's bias."""
    norm = Norm.of(module)
    assert norm is not None, "The checks at load allow attribution only with norms that are known."
    bias = direction.new_zeros(()) if norm.bias is None else _exact(norm.bias) @ direction
    return through_frozen_norm(direction, x, _exact(norm.gain), norm.eps, norm.centres), bias


def _toward_token(
    architecture: Architecture, rows: Tensor, mean: Tensor, question: AttributionQuestion
) -> Any:
    """The token's row of the output layer, less the other token's or the mean row."""
    versus = question.versus_token_id
    other = mean if versus is None else rows[versus]
    return (_exact(rows[question.token_id]) - _exact(other)) * architecture.logit_scale


def _last_position(state: LayerState) -> Vectors:
    return {name: _exact(values[-1]) for name, values in state.tensors.items()}


def _exact(values: Tensor) -> Tensor:
    return values.cpu().double()
