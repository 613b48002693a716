"""Sampling many continuations of one text, each with its own seed.

Samples that have drawn the same tokens so far share one row of the batch, and part when their draws do.
Only the text is kept: no candidates, and no numbers.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice

import torch

from inference.decoding.constraint import Constraint
from inference.decoding.distribution import Floats, Ranking, Softmax
from inference.decoding.ending import finish_reason
from inference.decoding.sampling import Sampler
from inference.format.trace import Token
from inference.hub.spec import ModelSpec
from inference.hub.vocabulary import RunningText
from inference.network.model import CancelCheck, LoadedModel, Row
from inference.params import Params

# A character has at most four bytes, so earlier tokens have no bearing on how the next is spelled.
CHARACTER_TOKENS = 4


class Continuation:
    """One sample as it grows. Its `steps` start with the kept ones."""

    def __init__(
        self, spec: ModelSpec, params: Params, ids: list[int], prompt_length: int, seed: int
    ) -> None:
        self.seed, self.ids = seed, ids[:prompt_length]
        self.steps: list[Token] = []
        self.is_over = False
        self._params, self._end_ids, self._generated = params, spec.end_ids, ""
        self._constraint = Constraint(spec, params.response_format) if params.response_format else None
        vocabulary = spec.encoder.vocabulary
        self._text = RunningText(vocabulary)
        spelled = (token_id for token_id in reversed(self.ids) if not vocabulary.is_special(token_id))
        for token_id in reversed(list(islice(spelled, CHARACTER_TOKENS))):
            self._text.append(token_id)
        for token_id in ids[prompt_length:]:
            self.add(token_id)

    @property
    def text(self) -> str:
        """As a trace's `text`."""
        return self._text.plain[self._text.offsets[-len(self.steps)] :]

    def sampler(self, logits: Floats) -> Sampler:
        """For the next step. It holds for any sample with the same tokens."""
        legal = self._constraint.legal() if self._constraint else None
        return Sampler(Softmax(Ranking(logits)), self._params, self.ids, len(self.steps), legal)

    def add(self, token_id: int) -> None:
        token, earlier = self._text.append(token_id), len(self._generated)
        self.ids.append(token_id)
        self.steps.append(token)
        if self._constraint:
            self._constraint.follow(token_id)
        self._generated += token.text
        is_end = token_id in self._end_ids
        self.is_over = bool(finish_reason(self._params, len(self.steps), self._generated, earlier, is_end))


def sample(
    model: LoadedModel,
    row: Row,
    params: Params,
    samples: list[Continuation],
    check_cancelled: CancelCheck,
    on_step: Callable[[], None],
) -> None:
    """Draw until each of `samples` is over. They all hold the row's ids, and nothing more."""
    if samples[0].is_over:
        return
    decoder = model.decoder([row], check_cancelled)
    logits = torch.cat(list(decoder.prefill(0, start=len(row.ids) - 1)))
    step = decoder.fork(len(samples), params.max_new_tokens - len(samples[0].steps))
    rows = [samples]
    while True:
        parts: dict[tuple[int, int], list[Continuation]] = defaultdict(list)
        for parent, (alike, own_logits) in enumerate(zip(rows, logits.cpu().numpy(), strict=True)):
            sampler = alike[0].sampler(own_logits)
            for one in alike:
                one.add(token_id := sampler.draw(one.seed, len(one.steps)))
                if not one.is_over:
                    parts[parent, token_id].append(one)
        if not parts:
            return
        on_step()
        # A row that keeps its place keeps its keys and values where they are, so new ones go last.
        firsts = {parent: (parent, token_id) for parent, token_id in parts}
        order = list(dict.fromkeys([*firsts.values(), *parts]))
        rows = [parts[part] for part in order]
        logits = step([parent for parent, _ in order], [token_id for _, token_id in order])
