"""One neuron: its activation at each position, and the tokens whose logits it moves directly."""

import torch
from torch import Tensor

from inference.network.architecture import Architecture
from inference.network.model import LoadedModel
from inference.network.norms import Norm
from inference.probes.lists import as_lists
from inference.probes.replayer import Replayer
from inference.questions.neurons import LISTED_TOKENS, Neuron, NeuronQuestion, WrittenToken


def neuron(replayer: Replayer, question: NeuronQuestion) -> Neuron:
    model, layer, index = replayer.model, question.layer, question.index
    model.require_neuron(layer, index, "index")
    (activations,) = replayer.collect(lambda state: as_lists(state["neuron"][:, index].float()), [layer])
    if "attribution" in model.unavailable:
        # What the neuron writes does not reach the output layer by a way that is known.
        return Neuron(activations, [], [])
    weights = logit_weights(model.architecture, layer, index)
    return Neuron(activations, _listed(model, weights, largest=True), _listed(model, weights, largest=False))


def logit_weights(architecture: Architecture, layer: int, index: int) -> Tensor:
    """The neuron's column of the down projection, read through the norms' gains and the output layer.

    Float32 [vocabulary], less their mean. Each module is given zero too, whose output is its bias.
    """
    block = architecture.blocks[layer]
    assert block.down_projection is not None
    off_and_on = torch.zeros(2, block.num_neurons, dtype=architecture.dtype, device=architecture.device)
    off_and_on[1, index] = 1
    written = block.down_projection(off_and_on)
    written = (written - written[:1]) * architecture.residual_scale
    for norm in filter(None, map(Norm.of, (block.after_mlp_norm, architecture.final_norm))):
        written = (written - written.mean(dim=1, keepdim=True) if norm.centres else written) * norm.gain
    off, on = architecture.head(written) * architecture.logit_scale
    weights: Tensor = on - off
    return weights - weights.mean()


def _listed(model: LoadedModel, weights: Tensor, *, largest: bool) -> list[WrittenToken]:
    vocabulary = model.spec.encoder.vocabulary
    # An output layer may have spare rows that are no token.
    values, ids = weights[: vocabulary.size].topk(min(LISTED_TOKENS, vocabulary.size), largest=largest)
    pieces = ((token_id, vocabulary.piece(token_id)) for token_id in ids.tolist())
    return [
        WrittenToken(token_id, piece.token, piece.bytes, weight)
        for (token_id, piece), weight in zip(pieces, as_lists(values), strict=True)
    ]
