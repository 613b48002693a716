"""The logit lens: each layer's residual stream, read through the output layer as if it were the last."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from inference.format.trace import Lens
from inference.network.architecture import Architecture
from inference.network.replay import LayerState
from inference.probes.lists import as_lists
from inference.probes.probabilities import read_pins
from inference.probes.replayer import Replayer
from inference.questions import LayerPrediction, PredictedToken, Predictions, PredictionsQuestion
from inference.questions.parts import LensQuestion
from inference.questions.pins import PinnedLensQuestion, PinsByLayer

TOP_K = 8
# Rows enough for an efficient product, while their logits stay a few tens of megabytes.
CHUNK_LOGITS = 2**23 - 2**19
# The top k of a row lie in the k groups with the largest maxima, so only those are searched.
GROUP = 128
# On a CPU, this many logits stay in the cache through all the passes over them.
CACHED_LOGITS = 2**18
LN_2 = math.log(2)


class LensRows(NamedTuple):
    """top_ids, top_probs: [rows, k]; the others: [rows]."""

    top_ids: Tensor
    top_probs: Tensor
    entropy: Tensor
    selected_rank: Tensor
    selected_prob: Tensor


class LensReader:
    """Gathers rows across layers into chunks of one size, as a short text alone would waste the product."""

    def __init__(self, replayer: Replayer, question: LensQuestion, rows: slice) -> None:
        model = replayer.model
        self._model, self._check_cancelled = model, replayer.check_cancelled
        self._question, self._rows = question, rows
        self._selected = torch.tensor(
            question.sequence.ids[question.start : question.end], device=model.device
        )
        self._chunk = max(32, CHUNK_LOGITS // model.spec.shape.vocab_size // 16 * 16)
        self._waiting: list[Tensor] = []
        self._rows_done = 0
        self._most_rows = len(question.layers) * len(self._selected)
        # Allocated once: small results that stay between the chunks' logits keep the heap from reusing those.
        self._columns: list[Tensor] = []

    def read(self, state: LayerState) -> None:
        *full, rest = torch.cat([*self._waiting, state["resid_post"][self._rows]]).split(self._chunk)
        self._waiting = [rest]
        for rows in full:
            self._reduce(rows)

    def result(self) -> Lens:
        question = self._question
        self._reduce(self._waiting.pop())
        columns = {
            name: column[: self._rows_done].unflatten(0, (len(question.layers), -1)).transpose(0, 1)
            for name, column in zip(LensRows._fields, self._columns, strict=True)
        }
        seen = columns["top_ids"].unique().tolist()
        vocabulary = dict(zip(seen, self._model.spec.encoder.vocabulary.pieces(seen), strict=True))
        lists = {name: as_lists(column) for name, column in columns.items()}
        return Lens(question.start, question.layers, question.final_norm, vocabulary=vocabulary, **lists)

    def _reduce(self, rows: Tensor) -> None:
        self._check_cancelled()
        places = torch.arange(self._rows_done, self._rows_done + len(rows), device=rows.device)
        logits = lens_logits(self._model.architecture, rows, final_norm=self._question.final_norm)
        reduced = read_logits(logits, self._selected[places % len(self._selected)])
        self._columns = self._columns or [one.new_empty(self._most_rows, *one.shape[1:]) for one in reduced]
        for column, values in zip(self._columns, reduced, strict=True):
            column[places] = values
        self._rows_done += len(rows)


def predictions(replayer: Replayer, question: PredictionsQuestion) -> Predictions:
    model = replayer.model
    probs, ids = _logits_by_layer(replayer, question.position).softmax(dim=-1).topk(question.top_k)
    piece = model.spec.encoder.vocabulary.piece
    return Predictions(
        [
            LayerPrediction(layer, [PredictedToken(piece(i).token, p) for i, p in zip(*top, strict=True)])
            for layer, top in enumerate(zip(ids.tolist(), as_lists(probs.clamp(max=1)), strict=True))
        ]
    )


def pins(replayer: Replayer, question: PinnedLensQuestion) -> PinsByLayer:
    logits = _logits_by_layer(replayer, question.position, final_norm=question.final_norm)
    return PinsByLayer(read_pins(replayer, question.token_ids, iter([logits])))


def _logits_by_layer(replayer: Replayer, position: int, *, final_norm: bool = True) -> Tensor:
    """[layers, vocabulary], for the token that follows `position`."""
    residuals = replayer.collect(
        lambda state: state["resid_post"][-1].clone(), up_to=position, start=position
    )
    return lens_logits(replayer.model.architecture, torch.stack(residuals), final_norm=final_norm)


def lens_logits(architecture: Architecture, residual: Tensor, *, final_norm: bool = True) -> Tensor:
    """[rows, hidden] -> float32 [rows, vocabulary], as the model would give them from this stream."""
    norm = architecture.final_norm
    return architecture.logits(norm(residual) if final_norm and norm is not None else residual)


def read_logits(logits: Tensor, selected: Tensor, k: int = TOP_K) -> LensRows:
    """Reduce float32 logits [rows, vocabulary], which are overwritten. `selected` is [rows] of ids."""
    top_logits, top_ids = top_k(logits, min(k, logits.shape[1]))
    best, selected_logits = top_logits[:, :1], logits.gather(1, selected[:, None])
    likelier, total, weighted = logits.new_empty(3, len(logits))
    size = max(2, CACHED_LOGITS // logits.shape[1]) if logits.is_cpu else len(logits)
    buffer = torch.empty_like(logits[:size])
    columns = (logits, best, selected_logits, likelier, total, weighted)
    for rows, row_best, row_selected, *sums in zip(*(column.split(size) for column in columns), strict=True):
        scratch = buffer[: len(rows)]
        torch.sum(torch.gt(rows, row_selected, out=scratch), dim=1, out=sums[0])
        # In base 2, since torch's `exp` is four times slower than its `exp2` on some processors.
        rows.sub_(row_best).mul_(1 / LN_2)
        torch.sum(torch.exp2(rows, out=scratch), dim=1, out=sums[1])
        torch.sum(scratch.mul_(rows), dim=1, out=sums[2])
    return LensRows(
        top_ids=top_ids,
        top_probs=((top_logits - best).exp() / total[:, None]).clamp(max=1),
        entropy=(total.log() - LN_2 * weighted / total).clamp(min=0),
        selected_rank=likelier.long() + 1,
        selected_prob=((selected_logits - best)[:, 0].exp() / total).clamp(max=1),
    )


def top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The same as `logits.topk(k)` on [rows, vocabulary], in one quick pass."""
    rows, width = logits.shape
    groups = width // GROUP
    if groups <= k:
        return logits.topk(k)
    best_groups = (
        logits[:, : groups * GROUP].view(rows, groups, GROUP).amax(dim=2).topk(k, sorted=False).indices
    )
    members = best_groups[:, :, None] * GROUP + torch.arange(GROUP, device=logits.device)
    ungrouped = torch.arange(groups * GROUP, width, device=logits.device).expand(rows, -1)
    ids = torch.cat([members.flatten(1), ungrouped], dim=1)
    values, places = logits.gather(1, ids).topk(k)
    return values, ids.gather(1, places)
