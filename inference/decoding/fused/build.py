"""Building a model's fused decoder, which is used only if it gives the model's own logits."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from inference.decoding.fused import kernels
from inference.decoding.fused.decoder import FusedDecoder
from inference.decoding.fused.layer import Layer, normalizer
from inference.decoding.fused.projection import Projection
from inference.decoding.fused.wiring import Wiring, wiring_of
from inference.network.adapted import low_rank_updates
from inference.network.architecture import Architecture, weight_of
from inference.network.devices import return_freed_memory
from inference.network.model import CancelCheck, Decoder, Row, never_cancel
from inference.network.norms import Norm
from inference.network.tolerance import agree

logger = logging.getLogger(__name__)

# Packing a matrix uses one core, and holds it three times for a moment.
MOST_PACKERS = 4


@dataclass(frozen=True)
class Fused:
    decoder: Callable[[list[Row], CancelCheck], Decoder]
    name: str
    # What its kernels hold besides the weights.
    copied_bytes: int


def fuse(architecture: Architecture, ids: list[int], expected: Tensor) -> Fused | None:
    """None for an unlisted family, or where the fused logits for `ids` are not the `expected` ones."""
    try:
        return _fuse(architecture, ids, expected)
    except (AttributeError, TypeError, ValueError, RuntimeError):
        logger.warning("The fused decoder does not fit this model; the stock one is used.", exc_info=True)
        return None


def _fuse(architecture: Architecture, ids: list[int], expected: Tensor) -> Fused | None:
    if (wiring := wiring_of(architecture)) is None or not _has_plain_weights(architecture, wiring):
        return None
    layers = []
    for index, one in enumerate(wiring):
        layers.append(Layer(index, one, architecture))
        return_freed_memory()
    projections = [projection for layer in layers for projection in layer.projections]
    decoder = partial(FusedDecoder, architecture, layers, normalizer(Norm.of(architecture.final_norm)))
    # Before the kernels take the weights, so that the stock decoder can still use them as they are.
    if not _matches(decoder, ids, expected, architecture.dtype):
        raise ValueError("Its logits differ from the model's own.")
    winners = ["stock"] * len(kernels.RACED_ROWS)
    if architecture.dtype == torch.float32 and architecture.device.type == "cpu":
        projections.append(Projection([architecture.head], is_read_by_row=True))
        winners = kernels.race([projection.matrix for projection in projections])
        with ThreadPoolExecutor(min(torch.get_num_threads(), MOST_PACKERS)) as packers:
            for _ in packers.map(lambda projection: projection.use(winners), projections):
                return_freed_memory()
        if not _matches(decoder, ids, expected, architecture.dtype):
            raise ValueError("Its kernels change the logits.")
    for projection in projections:
        projection.serve_modules()
    by_rows = ", ".join(f"{rows}: {name}" for rows, name in zip(kernels.RACED_ROWS, winners, strict=True))
    return Fused(decoder, f"tuned (kernel by rows, {by_rows})", sum(one.copied_bytes for one in projections))


def _has_plain_weights(architecture: Architecture, wiring: list[Wiring]) -> bool:
    """False if an adapter does more than add low-rank products, or has widened only some of the weights."""
    groups = ([*one.qkv, one.attention_output, *one.mlp_in, one.mlp_out] for one in wiring)
    linears = [architecture.head, *(linear for group in groups for linear in group)]
    is_uniform = len({weight_of(linear).dtype for linear in linears}) == 1
    return is_uniform and all(low_rank_updates(linear) is not None for linear in linears)


def _matches(decoder: Callable[..., Decoder], ids: list[int], expected: Tensor, dtype: torch.dtype) -> bool:
    """Two rows of different length, since MPS attention before torch 2.12 is wrong for a batched cache."""
    lengths = (len(ids) - 1, len(ids) // 2)
    # Room to spare, so that the keys in use are a slice of the cache, as they are in a real batch.
    trial = decoder([Row(ids[:length], room=2) for length in lengths], never_cancel)
    prefilled = [torch.cat(list(trial.prefill(row))) for row in range(len(lengths))]
    stepped = trial.step({row: ids[length] for row, length in enumerate(lengths)})
    return all(
        agree(torch.cat([prefilled[row], stepped[row, None]]), expected[: length + 1], dtype)
        for row, length in enumerate(lengths)
    )
