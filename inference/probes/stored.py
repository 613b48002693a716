"""The probes that a trace stores, all read from one replay of its finished ids."""

from collections.abc import Sequence
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from inference.errors import InferenceFailed
from inference.format.rounding import rounded
from inference.format.trace import SUBMODULES, Activations, Attention, HeadScores, Lens, Trace
from inference.network.model import CancelCheck, LoadedModel
from inference.network.replay import LayerState, replay
from inference.plan import Plan
from inference.probes import activations, attention, lens

# Rows enough for an efficient product, while their logits stay a few tens of megabytes.
LENS_LOGITS = 2**23 - 2**19
# Token 0 has no prediction. Row p of every reading describes token p + 1.
FIRST_TOKEN = 1


def read_internals(
    model: LoadedModel, trace: Trace, ids: list[int], plan: Plan, check_cancelled: CancelCheck
) -> Trace:
    """The trace with each probe that was asked for and that this model allows."""
    wanted = [probe for probe in plan.params.probes if probe not in model.unavailable]
    if not wanted:
        return trace
    tokens = torch.tensor(ids, device=model.device)
    readers: dict[str, LensReader | AttentionReader | ActivationReader] = {}
    if "logit_lens" in wanted:
        readers["lens"] = LensReader(model, tokens, plan.params.lens_final_norm, check_cancelled)
    if "attention" in wanted:
        readers["attention"] = AttentionReader(model, tokens)
    if "activations" in wanted:
        readers["activations"] = ActivationReader(model)

    def read(state: LayerState) -> None:
        for reader in readers.values():
            reader.read(state)

    replay(model.architecture, ids, plan.layers, read, plan.params.ablate, check_cancelled)
    return replace(trace, **{name: reader.result(plan.layers) for name, reader in readers.items()})


def lens_logits(model: LoadedModel, residual: Tensor, *, final_norm: bool = True) -> Tensor:
    """[rows, hidden] -> float32 [rows, vocabulary], as the model would give them from this stream."""
    norm = model.architecture.final_norm
    return model.architecture.logits(norm(residual) if final_norm and norm is not None else residual)


def submodule_vectors(state: LayerState) -> Tensor:
    """Float32 [tokens, submodules, hidden]."""
    return torch.stack([getattr(state, name) for name in SUBMODULES], dim=1).float()


def as_lists(values: Tensor) -> Any:
    values = values.cpu()
    if not values.is_floating_point():
        return values.tolist()
    if not values.isfinite().all():
        raise InferenceFailed("The model's internals hold numbers that are not finite. Run it in float32.")
    return rounded(values.numpy())


def _stacked(per_layer: Sequence[Any], dim: int) -> dict[str, Tensor]:
    """Named tuples of tensors, one for each layer, as one tensor for each name."""
    columns = zip(*per_layer, strict=True)
    return {
        name: torch.stack(column, dim) for name, column in zip(per_layer[0]._fields, columns, strict=True)
    }


class LensReader:
    """Gathers rows across layers into chunks of one size, as a short text alone would waste the product."""

    def __init__(
        self, model: LoadedModel, tokens: Tensor, final_norm: bool, check_cancelled: CancelCheck
    ) -> None:
        self._model, self._final_norm, self._check_cancelled = model, final_norm, check_cancelled
        self._selected = tokens[FIRST_TOKEN:]
        self._chunk = max(32, LENS_LOGITS // model.spec.shape.vocab_size // 16 * 16)
        self._waiting: list[Tensor] = []
        self._rows_done = 0
        self._chunks: list[lens.LensRows] = []

    def read(self, state: LayerState) -> None:
        *full, rest = torch.cat([*self._waiting, state.resid_post[:-1]]).split(self._chunk)
        self._waiting = [rest]
        for rows in full:
            self._reduce(rows)

    def _reduce(self, rows: Tensor) -> None:
        self._check_cancelled()
        places = torch.arange(self._rows_done, self._rows_done + len(rows), device=rows.device)
        logits = lens_logits(self._model, rows, final_norm=self._final_norm)
        self._chunks.append(lens.read_logits(logits, self._selected[places % len(self._selected)]))
        self._rows_done += len(rows)

    def result(self, layers: list[int]) -> Lens:
        self._reduce(self._waiting.pop())
        columns = {
            name: torch.cat(column).unflatten(0, (len(layers), -1)).transpose(0, 1)
            for name, column in zip(lens.LensRows._fields, zip(*self._chunks, strict=True), strict=True)
        }
        seen = columns["top_ids"].unique().tolist()
        vocabulary = dict(zip(seen, self._model.spec.encoder.vocabulary.pieces(seen), strict=True))
        lists = {name: as_lists(column) for name, column in columns.items()}
        return Lens(FIRST_TOKEN, layers, self._final_norm, vocabulary=vocabulary, **lists)


class AttentionReader:
    def __init__(self, model: LoadedModel, tokens: Tensor) -> None:
        self._model = model
        self._targets = attention.induction_targets(tokens)
        self._rows: list[attention.AttentionRows] = []
        self._heads: list[attention.HeadRows] = []

    def read(self, state: LayerState) -> None:
        seen = state.attention
        entropy = attention.row_entropy(seen.weights)
        self._rows.append(attention.summarize_rows(seen.query, seen.key, seen.value, seen.weights, entropy))
        self._heads.append(attention.score_heads(seen.weights, entropy, self._targets))

    def result(self, layers: list[int]) -> Attention:
        lists = {name: as_lists(column[:-1]) for name, column in _stacked(self._rows, dim=1).items()}
        for name in ("top_positions", "top_weights"):
            # Position p has only p + 1 keys.
            for position, row in enumerate(lists[name][: attention.TOP_POSITIONS]):
                row[:] = [keys[: position + 1] for keys in row]
        scores = _stacked(self._heads, dim=0)
        induction = scores.pop("induction")
        head_scores = HeadScores(
            induction=as_lists(induction) if self._targets.any() else None,
            **{name: as_lists(column) for name, column in scores.items()},
        )
        shape = self._model.architecture
        sizes = (len(shape.blocks), shape.num_heads, shape.num_kv_heads, shape.head_dim)
        return Attention(FIRST_TOKEN, layers, *sizes, head_scores=head_scores, **lists)


class ActivationReader:
    def __init__(self, model: LoadedModel) -> None:
        self._shape = model.spec.shape
        self._rows: list[activations.ActivationRows] = []

    def read(self, state: LayerState) -> None:
        self._rows.append(activations.summarize_vectors(submodule_vectors(state)[:-1]))

    def result(self, layers: list[int]) -> Activations:
        lists = {name: as_lists(column) for name, column in _stacked(self._rows, dim=1).items()}
        sizes = (self._shape.num_layers, self._shape.hidden_dim)
        return Activations(FIRST_TOKEN, layers, list(SUBMODULES), *sizes, **lists)
