"""Setting a loaded model up for the tuned path, if that gives the model's own numbers."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from inference.decoding.fused import kernels
from inference.decoding.fused.decoder import FusedDecoder
from inference.decoding.fused.layer import Layer, normalizer
from inference.decoding.fused.projection import Projection
from inference.network.architecture import Architecture
from inference.network.checks import agree
from inference.network.memory import release_memory
from inference.network.model import CancelCheck, Decoder, Row, never_cancel

logger = logging.getLogger(__name__)

# Enough weights that they come from memory, as they do in decoding, and not from the cache.
RACED_BYTES = 96 * 2**20


@dataclass(frozen=True)
class Tuning:
    decoder: Callable[[list[Row], CancelCheck], Decoder]
    description: str


def tune(architecture: Architecture, ids: list[int], expected: Tensor) -> Tuning | None:
    """The tuned decoder, or None for an unlisted family or one whose logits for `ids` it gets wrong."""
    try:
        return _tune(architecture, ids, expected)
    except (AttributeError, TypeError, ValueError, RuntimeError):
        logger.warning("The tuned path does not fit this model; the stock one is used.", exc_info=True)
        return None


def _tune(architecture: Architecture, ids: list[int], expected: Tensor) -> Tuning | None:
    if (wiring := architecture.wiring()) is None:
        return None
    layers = [Layer(index, one, architecture) for index, one in enumerate(wiring)]
    projections = [*(p for layer in layers for p in layer.projections), Projection([architecture.head])]
    weight = projections[0].matrix.weight
    winners = ["stock"] * len(kernels.RACED_ROWS)
    if weight.is_cpu and weight.dtype == torch.float32:
        matrices = [projection.matrix for projection in projections]
        sizes = itertools.accumulate((matrix.weight.nbytes for matrix in matrices), initial=0)
        winners = kernels.race(
            [m for m, before in zip(matrices, sizes, strict=False) if before < RACED_BYTES]
        )
    # The weights as they were loaded are gone, and make way for the packed ones.
    release_memory()
    for projection in projections:
        projection.use(winners)
    final_norm = normalizer(architecture.norm(architecture.final_norm))
    decoder = partial(FusedDecoder, architecture, layers, final_norm)
    trial = decoder([Row(ids[:-1], room=1)], never_cancel)
    if not agree(torch.cat([*trial.prefill(0), trial.step({0: ids[-1]})]), expected, weight.dtype):
        raise ValueError("Its logits differ from the model's own.")
    for projection in projections:
        projection.serve_modules()
    by_rows = ", ".join(f"{rows}: {name}" for rows, name in zip(kernels.RACED_ROWS, winners, strict=True))
    return Tuning(decoder, f"tuned (kernel by rows, {by_rows})")
