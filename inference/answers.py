"""Answers to `inference.questions`, each from one replay."""

import io
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from inference import questions as q
from inference.errors import Unsupported
from inference.format.trace import SUBMODULES
from inference.loading import ModelPool
from inference.network.architecture import weight_of
from inference.network.memory import out_of_memory_explained
from inference.network.model import CancelCheck, LoadedModel, never_cancel
from inference.network.replay import LayerState, replay
from inference.plan import check_sequence
from inference.probes import activations, attribution, trajectories
from inference.probes.stored import as_lists, lens_logits, submodule_vectors
from inference.requests import DEFAULT_LIMITS, Limits

T = TypeVar("T")
SIDECAR_VERSION = "2.0.0"


@torch.inference_mode()
def answer(
    question: q.Question,
    pool: ModelPool,
    limits: Limits = DEFAULT_LIMITS,
    *,
    checkpoint: CancelCheck = never_cancel,
) -> Any:
    """A value of `question.answer_type`."""
    with out_of_memory_explained():
        source = _Source(pool, question.sequence, limits, checkpoint)
        question.check(source.model.spec.shape, limits)
        match question:
            case q.AttentionQuestion():
                return _head_matrix(source, question)
            case q.TrajectoriesQuestion():
                return _paths(source, question)
            case q.SidecarQuestion():
                return _sidecar(source, question)
            case q.AttributionQuestion():
                return _shares(source, question)
            case q.PredictionsQuestion():
                return _predictions(source, question)
            case q.ActivationDiffQuestion():
                a = _vectors_at(source, question, side=0)
                # The two models may not fit in memory together.
                del source
                b = _vectors_at(_Source(pool, question.other, limits, checkpoint), question, side=1)
                return _activation_diff(a, b, question)


class _Source:
    """A sequence under its model."""

    def __init__(
        self, pool: ModelPool, sequence: q.Sequence, limits: Limits, check_cancelled: CancelCheck
    ) -> None:
        self.model: LoadedModel = pool.get(sequence.model, sequence.revision)
        check_sequence(sequence, self.model.spec.shape, limits)
        self._sequence, self._check_cancelled = sequence, check_cancelled

    def labels(self) -> list[str]:
        return [piece.token for piece in self.model.spec.encoder.vocabulary.pieces(self._sequence.ids)]

    def collect(
        self,
        need: str,
        take: Callable[[LayerState], T],
        layers: Collection[int] = (),
        up_to: int | None = None,
    ) -> list[T]:
        """`take` of each layer (all by default), reading the ids up to and including position `up_to`."""
        if need in self.model.unavailable:
            raise Unsupported(self.model.unavailable[need])
        shape, taken = self.model.architecture, []
        ids = self._sequence.ids if up_to is None else self._sequence.ids[: up_to + 1]
        layers = layers or range(len(shape.blocks))
        replay(
            shape,
            ids,
            layers,
            lambda state: taken.append(take(state)),
            self._sequence.ablate,
            self._check_cancelled,
        )
        return taken


def _head_matrix(source: _Source, question: q.AttentionQuestion) -> q.HeadMatrix:
    (matrix,) = source.collect("attention", lambda s: s.attention.weights[question.head], [question.layer])
    return q.HeadMatrix(source.labels(), as_lists(matrix.clamp(max=1)))


def _paths(source: _Source, question: q.TrajectoriesQuestion) -> q.Paths:
    positions, labels = question.positions, source.labels()
    per_layer = source.collect("trajectories", lambda s: s.resid_post[positions], up_to=max(positions))
    states = torch.stack(per_layer, dim=1).float().cpu()
    coordinates, explained = trajectories.project(
        torch.nn.functional.normalize(states, dim=-1) if question.normalize else states
    )
    return q.Paths(
        tokens=[q.PathToken(position, labels[position]) for position in positions],
        trajectories={
            str(position): [q.PathPoint(layer, x, y) for layer, (x, y) in enumerate(path)]
            for position, path in zip(positions, as_lists(coordinates), strict=True)
        },
        pca_explained_variance=as_lists(explained),
    )


def _sidecar(source: _Source, question: q.SidecarQuestion) -> bytes:
    def take(state: LayerState) -> dict[str, Tensor]:
        seen = state.attention
        named = {
            "attention_weights": seen.weights,
            "q_last": seen.query,
            "k_last": seen.key,
            "v_last": seen.value,
        }
        return {
            f"layer_{state.layer}_{name}": values[:, -1].float().clone() for name, values in named.items()
        }

    shape = source.model.architecture
    arrays: dict[str, Any] = {
        "schema_version": SIDECAR_VERSION,
        "step": question.step,
        "num_attention_heads": shape.num_heads,
        "num_key_value_heads": shape.num_kv_heads,
        "head_dim": shape.head_dim,
        "captured_layers": question.layers,
    }
    for layer in source.collect("attention", take, question.layers, up_to=question.position):
        arrays |= {name: values.cpu().numpy() for name, values in layer.items()}
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def _shares(source: _Source, question: q.AttributionQuestion) -> q.Shares:
    def take(state: LayerState) -> list[Tensor]:
        return [x[-1].clone() for x in (state.resid_pre, state.heads, state.mlp_out, state.resid_post)]

    def exact(values: Tensor | None) -> Any:
        return 0.0 if values is None else values.cpu().double()

    def toward_token(rows: Tensor) -> Tensor:
        """The token's row of the output layer, less the other token's or the mean row."""
        versus = (
            rows.mean(dim=0, dtype=torch.float32)
            if question.versus_token_id is None
            else rows[question.versus_token_id]
        )
        return (exact(rows[question.token_id]) - exact(versus)) * shape.logit_scale

    shape: Any = source.model.architecture
    inputs, heads, mlps, outputs = zip(
        *source.collect("attribution", take, up_to=question.position), strict=True
    )
    norm = shape.norm(shape.final_norm)
    direction = toward_token(weight_of(shape.head))
    head_bias = 0.0 if shape.head.bias is None else toward_token(shape.head.bias)
    reading = attribution.through_frozen_norm(
        direction, exact(outputs[-1]), exact(norm.gain), norm.eps, norm.centres
    )
    written = reading * shape.residual_scale
    projections = [block.attention_output for block in shape.blocks]
    biases = sum((exact(projection.bias) * written).sum() for projection in projections)
    head_shares = [
        attribution.head_shares(exact(layer_heads), exact(weight_of(projection)), written, shape.num_heads)
        for layer_heads, projection in zip(heads, projections, strict=True)
    ]
    total = exact(shape.final_norm(outputs[-1][None])[0]) @ direction + head_bias
    parts = (exact(inputs[0]) @ reading, torch.stack(head_shares), exact(torch.stack(mlps)) @ written)
    rest = biases + (exact(norm.bias) * direction).sum() + head_bias
    if source.model.dtype != torch.float32:
        # Half precision rounds the stream at every addition, and no part wrote that.
        rest = total - sum(part.sum() for part in parts)
    return q.Shares(*map(as_lists, (total, *parts, rest)))


def _predictions(source: _Source, question: q.PredictionsQuestion) -> q.Predictions:
    residuals = source.collect("logit_lens", lambda s: s.resid_post[-1].clone(), up_to=question.position)
    probs, ids = lens_logits(source.model, torch.stack(residuals)).softmax(dim=-1).topk(question.top_k)
    piece = source.model.spec.encoder.vocabulary.piece
    return q.Predictions(
        [
            q.LayerPrediction(layer, [q.PredictedToken(piece(i).token, p) for i, p in zip(*top, strict=True)])
            for layer, top in enumerate(zip(ids.tolist(), as_lists(probs.clamp(max=1)), strict=True))
        ]
    )


def _vectors_at(source: _Source, question: q.ActivationDiffQuestion, side: int) -> list[Tensor]:
    """For each layer, [aligned steps, submodules, hidden]."""
    positions = [pair[side] for pair in question.positions]
    return source.collect(
        "activations", lambda s: submodule_vectors(s)[positions], question.layers, max(positions)
    )


def _activation_diff(
    a: list[Tensor], b: list[Tensor], question: q.ActivationDiffQuestion
) -> q.ActivationDiff:
    per_layer = [activations.compare_vectors(x, y) for x, y in zip(a, b, strict=True)]
    # Each column becomes [step][layer × submodule].
    columns = [as_lists(torch.cat(column, dim=1)) for column in zip(*per_layer, strict=True)]
    names = [(layer, submodule) for layer in question.layers for submodule in SUBMODULES]
    steps = []
    for step, *numbers in zip(question.outline.steps, *columns, strict=True):
        delta = [
            q.LayerDelta(layer, submodule, l2, cosine, list(map(q.ChangedNeuron, indices, deltas)))
            for (layer, submodule), l2, cosine, indices, deltas in zip(names, *numbers, strict=True)
        ]
        steps.append(replace(step, delta=delta))
    return replace(question.outline, steps=steps)
