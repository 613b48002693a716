"""Exact log-probabilities of many rows' labels, in batches over one cached opening.

A spelling's tokens are read at the end of the prompt and after each of its own but the last. So spellings
of one token need only the prompt, and one pass serves all those that begin alike. A case's spellings are
held as a trie, so its memory grows only with their tokens.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from inference.format.prefixes import shared_length
from inference.network.edits import TensorEdit
from inference.network.model import CancelCheck, LoadedModel, Row
from inference.network.prefix import CachedPrefix
from inference.network.replay import LayerState, replay
from inference.probes.lens import lens_logits
from inference.probes.sweep import BATCH_CACHE_BYTES, BATCH_TOKENS, LOGITS_ROWS
from inference.studies.encoding import Ids, Spellings

# A pass costs about as much as this many more tokens in another, so a shorter prompt is just read again.
PASS_TOKENS = 48
# Cases of like length share a batch, but only among neighbours that fill this many batches.
SORTED_BATCHES = 2


class Node:
    """The start of a spelling. `logprob` is that of its last token, once it is read."""

    __slots__ = ("following", "logprob")

    def __init__(self) -> None:
        self.following: dict[int, Node] = {}
        self.logprob = math.nan


class Scored:
    """One case's prompt and spellings, and what has been read of them so far."""

    def __init__(self, case: int, prompt_ids: list[int], spellings: Spellings) -> None:
        self.case, self.prompt_ids, self.spellings = case, prompt_ids, spellings
        self.top_token_id = 0
        # One pass for each stem that no other continues. Sorted, a stem stands right before such a one.
        stems = sorted({ids[:-1] for ids in itertools.chain(*spellings.values())})
        ends = [one for one, other in itertools.pairwise(stems) if other[: len(one)] != one] + stems[-1:]
        self.unread = deque(sorted(ends, key=len))

    @cached_property
    def root(self) -> Node:
        root = Node()
        for ids in itertools.chain(*self.spellings.values()):
            node = root
            for token in ids:
                node = node.following.setdefault(token, Node())
        return root

    def along(self, ids: Ids) -> Iterator[Node]:
        """The root, and the node after each token."""
        return itertools.accumulate(ids, lambda node, token: node.following[token], initial=self.root)

    def logprobs(self) -> dict[str, float]:
        """Of each label: the log of its spellings' summed probabilities."""
        return {
            name: float(np.logaddexp.reduce(list(map(self._whole, own))))
            for name, own in self.spellings.items()
        }

    def likeliest_spellings(self) -> dict[str, str]:
        return {name: own[max(own, key=self._whole)] for name, own in self.spellings.items()}

    def _whole(self, ids: Ids) -> float:
        return math.fsum(node.logprob for node in itertools.islice(self.along(ids), 1, None))


# A case, and the stem that follows its prompt.
Pass = tuple[Scored, Ids]


class LabelScorer:
    """For cases under the same edits."""

    def __init__(
        self, model: LoadedModel, edits: tuple[TensorEdit, ...], check_cancelled: CancelCheck
    ) -> None:
        self._model, self._edits, self._check_cancelled = model, edits, check_cancelled
        self._layers = range(len(model.architecture.blocks))
        self._can_replay = "logit_lens" not in model.unavailable
        self._can_cache = self._can_replay and model.capabilities.can_resume

    def score(self, cases: Sequence[Scored]) -> Iterator[list[Scored]]:
        """The cases with all read, a few at a time and in their order, so that short ones are not first.

        In the middle of a case that takes many batches it yields an empty list, where a caller may stop.
        """
        # A prompt's last token is never cached, since the first prediction is read there.
        prefix = self._cached(_shared_opening([case.prompt_ids[:-1] for case in cases]), None)
        skipped, room = len(prefix) if prefix else 0, SORTED_BATCHES * BATCH_TOKENS
        together: list[Scored] = []
        tokens = 0
        for case in cases:
            own = len(case.prompt_ids) - skipped
            size = sum(own + len(stem) for stem in case.unread)
            is_alone = size > room or (self._can_cache and (len(case.unread) - 1) * own > PASS_TOKENS)
            if together and (is_alone or tokens + size > room):
                yield self._read_together(together, prefix)
                together, tokens = [], 0
            if is_alone:
                yield from self._read_alone(case, prefix)
            else:
                together.append(case)
                tokens += size
        if together:
            yield self._read_together(together, prefix)

    def logits_along(self, texts: list[tuple[list[int], Ids]]) -> Iterator[Tensor]:
        """After each prompt and each of the ids that follow it, in chunks of [positions, vocabulary]."""
        prefix = self._cached(_shared_opening([prompt[:-1] for prompt, _ in texts]), None)
        for batch in self._batches([(Scored(0, prompt, {}), ids) for prompt, ids in texts], prefix):
            yield from self._logits(batch, prefix)

    def _read_together(self, cases: list[Scored], prefix: CachedPrefix | None) -> list[Scored]:
        passes = [(case, stem) for case in cases for stem in case.unread]
        for batch in self._batches(sorted(passes, key=_length), prefix):
            self._read(batch, prefix)
        return cases

    def _read_alone(self, case: Scored, prefix: CachedPrefix | None) -> Iterator[list[Scored]]:
        prefix = self._cached(case.prompt_ids[:-1], prefix) if len(case.unread) > 1 else prefix
        for batch in self._batches([(case, stem) for stem in case.unread], prefix):
            self._read(batch, prefix)
            for _ in batch:
                case.unread.popleft()
            yield [] if case.unread else [case]

    def _batches(self, passes: list[Pass], prefix: CachedPrefix | None) -> Iterator[list[Pass]]:
        """In the order of `passes`. Little is wasted on padding if that is by length."""
        batch: list[Pass] = []
        longest = 0
        for one in passes:
            longest = max(longest, _length(one))
            if batch and not self._fits(len(batch) + 1, longest, len(prefix) if prefix else 0):
                yield batch
                batch, longest = [], _length(one)
            batch.append(one)
        yield batch

    def _fits(self, rows: int, longest: int, skipped: int) -> bool:
        cache_bytes = rows * longest * self._model.architecture.cache_bytes_per_token
        return rows * (longest - skipped) <= BATCH_TOKENS and cache_bytes <= BATCH_CACHE_BYTES

    def _cached(self, ids: list[int], earlier: CachedPrefix | None) -> CachedPrefix | None:
        """The keys and values of `ids`, which begin with those of `earlier`."""
        if not self._can_cache or len(ids) == (len(earlier) if earlier else 0):
            return earlier
        prefix, rows = CachedPrefix(), [Row(ids, edits=self._edits)]
        replay(
            self._model.architecture, rows, self._layers, prefix.add, self._check_cancelled, prefix=earlier
        )
        return prefix

    def _read(self, batch: list[Pass], prefix: CachedPrefix | None) -> None:
        places = [(case, node) for case, stem in batch for node in case.along(stem)]
        logprobs = (row for logits in self._logits(batch, prefix) for row in logits.log_softmax(dim=1).cpu())
        for (case, node), row in zip(places, logprobs, strict=True):
            for child, logprob in zip(node.following.values(), row[[*node.following]].tolist(), strict=True):
                child.logprob = logprob
            if node is case.root:
                case.top_token_id = int(row.argmax())

    def _logits(self, batch: list[Pass], prefix: CachedPrefix | None) -> Iterator[Tensor]:
        """At each pass's last prompt token and along its stem, in chunks of [positions, vocabulary]."""
        rows = [Row([*case.prompt_ids, *stem], edits=self._edits) for case, stem in batch]
        if not self._can_replay:
            for row, (case, _) in zip(rows, batch, strict=True):
                unwanted = len(case.prompt_ids) - 1
                for chunk in self._model.decoder([row], self._check_cancelled).prefill(0):
                    yield chunk[max(0, unwanted) :]
                    unwanted -= len(chunk)
            return
        architecture, skipped = self._model.architecture, len(prefix) if prefix else 0
        states: list[LayerState] = []
        replay(architecture, rows, self._layers[-1:], states.append, self._check_cancelled, prefix=prefix)
        stream = states[0]["resid_post"]
        residuals = [
            stream[index, len(case.prompt_ids) - 1 - skipped : len(rows[index].ids) - skipped]
            for index, (case, _) in enumerate(batch)
        ]
        for chunk in torch.cat(residuals).split(LOGITS_ROWS):
            self._check_cancelled()
            yield lens_logits(architecture, chunk)


def _length(one: Pass) -> int:
    return len(one[0].prompt_ids) + len(one[1])


def _shared_opening(prompts: list[list[int]]) -> list[int]:
    """One prompt alone has none, since caching it would only add a pass."""
    return prompts[0][: shared_length(*prompts)] if prompts[1:] else []
