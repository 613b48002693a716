"""Exact log-probabilities of many rows' labels, in batches over one cached opening.

A spelling's tokens are read at the end of the prompt and after each of its own but the last. So spellings
of one token need only the prompt, and one pass serves all those that begin alike.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from inference.network.edits import TensorEdit
from inference.network.model import CancelCheck, LoadedModel, Row
from inference.network.replay import CachedPrefix, LayerState, replay
from inference.probes.lens import lens_logits
from inference.probes.sweep import BATCH_CACHE_BYTES, BATCH_TOKENS, LOGITS_ROWS
from inference.studies.encoding import Ids, Spellings

# A pass costs about as much as this many more tokens in another, so a shorter prompt is just read again.
PASS_TOKENS = 48


@dataclass
class Scored:
    """One case's prompt and spellings, and what has been read of them so far."""

    case: int
    prompt_ids: list[int]
    spellings: Spellings
    top_token_id: int = 0
    # The log-probability of each stretch's last token, where a stretch is the start of a spelling.
    read: dict[Ids, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # The tokens that are wanted after the prompt and each stem.
        self.following: dict[Ids, set[int]] = {}
        for ids in itertools.chain(*self.spellings.values()):
            for length in range(len(ids)):
                self.following.setdefault(ids[:length], set()).add(ids[length])
        # One pass for each stem that no other continues.
        self.stems = sorted(self.following.keys() - {stem[:-1] for stem in self.following if stem})

    @property
    def longest(self) -> int:
        return len(self.prompt_ids) + max(map(len, self.stems))

    def logprobs(self) -> dict[str, float]:
        """Of each label: the log of its spellings' summed probabilities."""
        return {
            name: float(np.logaddexp.reduce(list(map(self._whole, own))))
            for name, own in self.spellings.items()
        }

    def likeliest_spellings(self) -> dict[str, str]:
        return {name: own[max(own, key=self._whole)] for name, own in self.spellings.items()}

    def _whole(self, ids: Ids) -> float:
        return math.fsum(self.read[ids[: length + 1]] for length in range(len(ids)))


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
        """The cases with all read, a batch at a time. Those of like length go together."""
        # A prompt's last token is never cached, since the first prediction is read there.
        prefix = self._cached(_shared_opening([case.prompt_ids[:-1] for case in cases]), None)
        skipped = len(prefix) if prefix else 0
        together: list[Scored] = []
        for case in sorted(cases, key=lambda case: case.longest):
            if self._can_cache and (len(case.stems) - 1) * (len(case.prompt_ids) - skipped) > PASS_TOKENS:
                self._read([case], self._cached(case.prompt_ids[:-1], prefix))
                yield [case]
                continue
            if together and not self._fits(
                sum(len(one.stems) for one in (*together, case)), case.longest, skipped
            ):
                self._read(together, prefix)
                yield together
                together = []
            together.append(case)
        if together:
            self._read(together, prefix)
            yield together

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

    def _read(self, cases: list[Scored], prefix: CachedPrefix | None) -> None:
        passes = [(case, stem) for case in cases for stem in case.stems]
        longest, skipped = max(case.longest for case in cases), len(prefix) if prefix else 0
        size = max(n for n in range(1, len(passes) + 1) if n == 1 or self._fits(n, longest, skipped))
        for start in range(0, len(passes), size):
            batch = passes[start : start + size]
            places = [(case, stem[:length]) for case, stem in batch for length in range(len(stem) + 1)]
            logprobs = (
                row for logits in self._logits(batch, prefix) for row in logits.log_softmax(dim=1).cpu()
            )
            for (case, stem), row in zip(places, logprobs, strict=True):
                wanted = list(case.following[stem])
                case.read |= zip(((*stem, token) for token in wanted), row[wanted].tolist(), strict=True)
                if not stem:
                    case.top_token_id = int(row.argmax())

    def _logits(self, batch: list[Pass], prefix: CachedPrefix | None) -> Iterator[Tensor]:
        """At each pass's last prompt token and along its stem, in chunks of [positions, vocabulary]."""
        rows = [Row([*case.prompt_ids, *stem], edits=self._edits) for case, stem in batch]
        if not self._can_replay:
            for row, (_, stem) in zip(rows, batch, strict=True):
                whole = torch.cat(list(self._model.decoder([row], self._check_cancelled).prefill(0)))
                yield whole[-len(stem) - 1 :]
            return
        architecture, skipped = self._model.architecture, len(prefix) if prefix else 0
        states: list[LayerState] = []
        replay(architecture, rows, self._layers[-1:], states.append, self._check_cancelled, prefix=prefix)
        stream = states[0]["resid_post"]
        residuals = [
            stream[index, len(case.prompt_ids) - 1 - skipped : len(rows[index].ids) - skipped]
            for index, (case, _) in enumerate(batch)
        ]
        yield from (lens_logits(architecture, chunk) for chunk in torch.cat(residuals).split(LOGITS_ROWS))


def _shared_opening(prompts: list[list[int]]) -> list[int]:
    """One prompt alone has none, since caching it would only add a pass."""
    columns = zip(*prompts, strict=False) if prompts[1:] else iter(())
    return [ids[0] for ids in itertools.takewhile(lambda ids: len(set(ids)) == 1, columns)]
