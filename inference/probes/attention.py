"""Attention: summaries by position and by head, and the rows of one head's matrix."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from inference.format.trace import Attention, HeadScores
from inference.network.attention import AttentionState, query_blocks
from inference.network.replay import LayerState
from inference.probes.lists import as_lists, stacked
from inference.probes.replayer import Replayer
from inference.questions import AttentionQuestion, HeadMatrix
from inference.questions.parts import AttentionSummaryQuestion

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


class HeadSums(NamedTuple):
    """Sums over rows, without that of position 0, each [heads]."""

    previous_token: Tensor
    sink: Tensor
    entropy: Tensor
    induction: Tensor


class AttentionReader:
    """A hybrid model's layers without attention are passed over."""

    def __init__(self, replayer: Replayer, question: AttentionSummaryQuestion, rows: slice) -> None:
        model = replayer.model
        self._architecture, self._question, self._rows = model.architecture, question, rows
        self._ids = torch.tensor(question.sequence.ids, device=model.device)
        self._layers: list[AttentionRows] = []
        self._heads: list[HeadSums] = []

    def read(self, state: LayerState) -> None:
        if (seen := state.attention) is not None:
            rows, sums = [], []
            for block in query_blocks(0, seen.query.shape[1]):
                weights = seen.weights(*block)
                entropy = row_entropy(weights)
                rows.append(summarize_rows(seen, weights, entropy))
                sums.append(sum_head_scores(weights, entropy, self._ids[: weights.shape[2]]))
            columns = (torch.cat(column)[self._rows] for column in zip(*rows, strict=True))
            self._layers.append(AttentionRows(*columns))
            self._heads.append(HeadSums(*(column.sum(dim=0) for column in stacked(sums, dim=0).values())))

    def result(self) -> Attention | None:
        if not self._layers:
            return None
        architecture, question = self._architecture, self._question
        lists = {name: as_lists(column) for name, column in stacked(self._layers, dim=1).items()}
        for name in ("top_positions", "top_weights"):
            # Token j was predicted from only j keys.
            for token, row in zip(range(question.start, TOP_POSITIONS), lists[name], strict=False):
                row[:] = [keys[:token] for keys in row]
        return Attention(
            first_token=question.start,
            layers=[layer for layer in question.layers if layer in architecture.attention_layers],
            num_layers=len(architecture.blocks),
            num_attention_heads=architecture.num_heads,
            num_key_value_heads=architecture.num_kv_heads,
            head_dim=architecture.head_dim,
            head_scores=self._head_scores(),
            **lists,
        )

    def _head_scores(self) -> HeadScores | None:
        question = self._question
        ids, positions = question.sequence.ids, question.positions
        if not (rows := len(positions) - (0 in positions)):
            return None
        new_tokens = len(set(ids[: positions.stop])) - len(set(ids[: positions.start]))
        repeats = len(positions) - new_tokens
        sums = HeadSums(**stacked(self._heads, dim=0))
        return HeadScores(
            previous_token=as_lists((sums.previous_token / rows).clamp(max=1)),
            sink=as_lists((sums.sink / rows).clamp(max=1)),
            entropy=as_lists(sums.entropy / rows),
            induction=as_lists((sums.induction / repeats).clamp(max=1)) if repeats else None,
            tokens=None if question.scores_whole_text else (question.start, question.end),
        )


def head_matrix(replayer: Replayer, question: AttentionQuestion) -> HeadMatrix:
    rows, width = question.rows, len(question.sequence.ids)

    def take(state: Any) -> Tensor:
        blocks = (state.attention.weights(*block)[question.head] for block in query_blocks(0, len(rows)))
        return torch.cat([functional.pad(one, (0, width - one.shape[1])) for one in blocks]).clamp(max=1)

    replayer.model.require_heads(question.layer, "layer")
    (matrix,) = replayer.collect(take, [question.layer], up_to=rows[-1], start=rows[0])
    return HeadMatrix(replayer.labels(), as_lists(matrix), question.start)


def row_entropy(weights: Tensor) -> Tensor:
    """In nats: [heads, queries, keys] -> [heads, queries]."""
    logs = weights.clamp(min=torch.finfo(weights.dtype).tiny).log_()
    return logs.mul_(weights).sum(dim=-1).neg_().clamp_(min=0)


def summarize_rows(seen: AttentionState, weights: Tensor, entropy: Tensor) -> AttentionRows:
    """For a block of queries. weights: [heads, queries, keys up to the last]; entropy: [heads, queries].

    Keys that a row cannot see fill its top positions last, with a weight of -1.
    """
    heads, queries, end = weights.shape
    start = end - queries
    key, value = (part[:, start:end].float() for part in (seen.key, seen.value))
    earlier_keys = seen.key.shape[1] - seen.query.shape[1]
    query = seen.query[:, start - earlier_keys : end - earlier_keys].float()
    mean = weights.mean(dim=0).clamp_(max=1)
    unseen = torch.ones_like(mean, dtype=torch.bool).triu_(start + 1)
    kept = min(TOP_POSITIONS, seen.key.shape[1])
    ranked = functional.pad(mean.masked_fill(unseen, -1), (0, max(0, kept - end)), value=-1)
    top_weights, top_positions = ranked.topk(kept)
    key_heads = torch.arange(heads, device=key.device) // (heads // len(key))
    most_attended = seen.key[key_heads[:, None], weights.argmax(dim=-1)].float()
    return AttentionRows(
        entropy=entropy.mean(dim=0),
        self_weight=mean.diagonal(start).clone(),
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
    a, b = (functional.normalize(vectors, dim=-1) for vectors in (a, b))
    return torch.rad2deg(2 * torch.atan2((a - b).norm(dim=-1), (a + b).norm(dim=-1)))


def sum_head_scores(weights: Tensor, entropy: Tensor, ids: Tensor) -> HeadSums:
    """For the last of these ids as queries. weights: [heads, queries, ids]; entropy: [heads, queries]."""
    start = len(ids) - weights.shape[1]
    after_first = slice(1 if start == 0 else 0, None)
    # 1 where the key follows an earlier occurrence of the query's token.
    targets = (ids[start:, None] == ids[None, :]).tril_(start - 1).roll(1, dims=1).float()
    return HeadSums(
        previous_token=weights.diagonal(start - 1, 1, 2).sum(dim=1),
        sink=weights[:, after_first, 0].sum(dim=1),
        entropy=entropy[:, after_first].sum(dim=1),
        induction=weights.flatten(1) @ targets.flatten(),
    )
