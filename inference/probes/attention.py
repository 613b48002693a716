"""Attention: the stored summaries by position and by head, and one head's whole matrix on demand."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from inference.format.trace import Attention, HeadScores
from inference.network.architecture import Architecture
from inference.network.replay import LayerState
from inference.probes.lists import FIRST_TOKEN, as_lists, stacked
from inference.probes.replayer import Replayer
from inference.questions import AttentionQuestion, HeadMatrix

TOP_POSITIONS = 8


class AttentionRows(NamedTuple):
    """Means over heads. top_positions, top_weights: [tokens, k]; the others: [tokens]."""

    entropy: Tensor
    self_weight: Tensor
    bos_weight: Tensor
    top_positions: Tensor
    top_weights: Tensor
    q_norm: Tensor
    k_norm: Tensor
    v_norm: Tensor
    qk_alignment_angle: Tensor


class HeadRows(NamedTuple):
    """Each [heads]. Induction is NaN for a text with no repeats."""

    previous_token: Tensor
    sink: Tensor
    entropy: Tensor
    induction: Tensor


class AttentionReader:
    """A hybrid model's layers without attention are passed over."""

    def __init__(self, architecture: Architecture, ids: Tensor) -> None:
        self._architecture = architecture
        self._targets = induction_targets(ids)
        self._rows: list[AttentionRows] = []
        self._heads: list[HeadRows] = []

    def read(self, state: LayerState) -> None:
        if (seen := state.attention) is not None:
            entropy = row_entropy(seen.weights)
            self._rows.append(summarize_rows(seen.query, seen.key, seen.value, seen.weights, entropy))
            self._heads.append(score_heads(seen.weights, entropy, self._targets))

    def result(self, layers: list[int]) -> Attention | None:
        if not self._rows:
            return None
        lists = {name: as_lists(column[:-1]) for name, column in stacked(self._rows, dim=1).items()}
        for name in ("top_positions", "top_weights"):
            # Position p has only p + 1 keys.
            for position, row in enumerate(lists[name][:TOP_POSITIONS]):
                row[:] = [keys[: position + 1] for keys in row]
        scores = stacked(self._heads, dim=0)
        induction = scores.pop("induction")
        head_scores = HeadScores(
            induction=as_lists(induction) if self._targets.any() else None,
            **{name: as_lists(column) for name, column in scores.items()},
        )
        architecture = self._architecture
        return Attention(
            first_token=FIRST_TOKEN,
            layers=[layer for layer in layers if layer in architecture.attention_layers],
            num_layers=len(architecture.blocks),
            num_attention_heads=architecture.num_heads,
            num_key_value_heads=architecture.num_kv_heads,
            head_dim=architecture.head_dim,
            head_scores=head_scores,
            **lists,
        )


def head_matrix(replayer: Replayer, question: AttentionQuestion) -> HeadMatrix:
    def take(state: Any) -> Tensor:
        return state.attention.weights[question.head].clamp(max=1)

    replayer.model.require_heads(question.layer, "layer")
    (matrix,) = replayer.collect(take, [question.layer])
    return HeadMatrix(replayer.labels(), as_lists(matrix))


def row_entropy(weights: Tensor) -> Tensor:
    """In nats: [heads, queries, keys] -> [heads, queries]."""
    logs = weights.clamp(min=torch.finfo(weights.dtype).tiny).log_()
    return logs.mul_(weights).sum(dim=-1).neg_().clamp_(min=0)


def summarize_rows(
    query: Tensor, key: Tensor, value: Tensor, weights: Tensor, entropy: Tensor
) -> AttentionRows:
    """query: [heads, tokens, dim]; key, value: [key-value heads, tokens, dim]; entropy: [heads, tokens].

    Keys that a row cannot see fill its top positions last, with a weight of -1.
    """
    query, key, value = query.float(), key.float(), value.float()
    mean = weights.mean(dim=0).clamp_(max=1)
    unseen = torch.ones_like(mean, dtype=torch.bool).triu_(1)
    top_weights, top_positions = mean.masked_fill(unseen, -1).topk(min(TOP_POSITIONS, len(mean)))
    key_by_head = key.repeat_interleave(len(query) // len(key), dim=0)
    most_attended = key_by_head.gather(1, weights.argmax(dim=-1, keepdim=True).expand_as(query))
    return AttentionRows(
        entropy=entropy.mean(dim=0),
        self_weight=mean.diagonal().clone(),
        bos_weight=mean[:, 0].clone(),
        top_positions=top_positions,
        top_weights=top_weights,
        q_norm=query.norm(dim=-1).mean(dim=0),
        k_norm=key.norm(dim=-1).mean(dim=0),
        v_norm=value.norm(dim=-1).mean(dim=0),
        qk_alignment_angle=angle(query, most_attended).mean(dim=0).clamp(max=180),
    )


def angle(a: Tensor, b: Tensor) -> Tensor:
    """Degrees between vectors along the last axis. Unlike acos, this stays exact near 0 and 180."""
    a, b = (torch.nn.functional.normalize(vectors, dim=-1) for vectors in (a, b))
    return torch.rad2deg(2 * torch.atan2((a - b).norm(dim=-1), (a + b).norm(dim=-1)))


def induction_targets(ids: Tensor) -> Tensor:
    """[tokens] -> [queries, keys]: 1 where the key follows an earlier occurrence of the query's token."""
    earlier_occurrences = (ids[:, None] == ids[None, :]).tril_(-1)
    return earlier_occurrences.roll(1, dims=1).float()


def score_heads(weights: Tensor, entropy: Tensor, targets: Tensor) -> HeadRows:
    """Means over the rows after the first. weights: [heads, tokens, tokens]; entropy: [heads, tokens]."""
    rows_with_repeat = targets.amax(dim=1).sum()
    return HeadRows(
        previous_token=weights.diagonal(-1, 1, 2).mean(dim=1).clamp(max=1),
        sink=weights[:, 1:, 0].mean(dim=1).clamp(max=1),
        entropy=entropy[:, 1:].mean(dim=1),
        induction=(weights.flatten(1) @ targets.flatten() / rows_with_repeat).clamp(max=1),
    )
