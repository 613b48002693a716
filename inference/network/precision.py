"""Two sums that float32 rounds too coarsely in some models, found when the model loads.

Pythia has both: attention scores near 70,000, and logits that all lie near 1,000. Only the differences
between them count, and plain float32 loses enough of those to move a probability by 0.001.
"""

from typing import Any

import torch
from torch import Tensor

from inference.network.architecture import Architecture, applied_weights
from inference.network.attention import keep_scores_in_float64
from inference.network.model import Row
from inference.network.replay import LayerState, replay

# From here on, float32 counts in steps of 6e-5 or more.
COARSE_FROM = 512
# So that no float64 copy of the whole output layer is made.
ROWS_AT_ONCE = 4096


def widen_large_scores(architecture: Architecture, ids: list[int]) -> None:
    """Have each layer whose attention scores for `ids` are large work them out in float64."""

    def read(state: LayerState) -> None:
        if (seen := state.attention) is None:
            return
        grouped = seen.query.reshape(*seen.key.shape[:2], -1, seen.query.shape[-1])
        if (grouped @ seen.key.mT).abs().max() * grouped.shape[-1] ** -0.5 > COARSE_FROM:
            keep_scores_in_float64(architecture.blocks[state.layer].mixer)

    if _can_widen(architecture):
        replay(architecture, [Row(ids)], architecture.attention_layers, read)


def set_logit_offset_apart(architecture: Architecture, expected: Tensor) -> None:
    """If the `expected` logits share a large offset, add it after the output layer's product.

    The offset comes from the input's part along the mean row. Without that part, the sums stay small.
    """
    if not _can_widen(architecture) or not expected.mean(dim=-1).abs().max() > COARSE_FROM:
        return
    head: Any = architecture.head
    product, (weight, _) = head.forward, applied_weights(head)
    direction = torch.nn.functional.normalize(architecture.mean_output_row.double(), dim=0)
    along = torch.cat([rows.double() @ direction for rows in weight.split(ROWS_AT_ONCE)])
    shared, own = along.mean(), (along - along.mean()).float()

    def forward(hidden: Tensor) -> Tensor:
        amount = (hidden.double() @ direction)[..., None]
        logits: Tensor = product((hidden - amount * direction).float())
        return logits.addcmul_(amount.float(), own).add_((amount * shared).float())

    head.forward = forward


def _can_widen(architecture: Architecture) -> bool:
    """Half precision has lost more already, and MPS has no float64."""
    return architecture.dtype == torch.float32 and architecture.device.type != "mps"
