"""A `response_format` while one sequence is decoded: which tokens are legal at each step."""

import threading
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import cached
from llguidance import LLMatcher, LLTokenizer

from inference.decoding.distribution import Mask
from inference.errors import InferenceFailed, InvalidInput
from inference.format.dictation import Dictation
from inference.hub.spec import ModelSpec
from inference.params.grammar import LIMITS, grammar_of
from inference.params.response_format import schema_of


class Constraint:
    """It ends at a given token that is illegal, such as a branch's, since no JSON can follow that."""

    def __init__(self, spec: ModelSpec, response_format: Mapping[str, Any]) -> None:
        grammar = grammar_of(schema_of(response_format))
        self._spec = spec
        self._matcher = LLMatcher(_tokenizer(spec), grammar, log_level=0, limits=LIMITS)
        self._dictation = Dictation(grammar)
        self._steps = 0
        self.broken_at: int | None = None

    def legal(self) -> Mask | None:
        """For each token id, whether it may come next. None once the schema is broken."""
        if self.broken_at is not None:
            return None
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        legal = np.unpackbits(bits, count=self._spec.shape.vocab_size, bitorder="little").view(bool)
        if self._matcher.is_error() or not legal.any():
            cause = self._matcher.get_error().partition("\n")[0][:200] or "no token is legal"
            raise InferenceFailed(
                f"The schema in response_format could not be followed at step {self._steps}: {cause}. "
                "Simplify its patterns or its anyOf.",
                code="schema_too_complex",
            )
        return legal

    def follow(self, token_id: int) -> bool:
        """Take the next step, and say whether the schema dictated it."""
        step, self._steps = self._steps, self._steps + 1
        if self.broken_at is not None:
            return False
        if token_id in self._spec.end_ids and self._matcher.is_accepting():
            return self._dictation.follow(b"")
        if self._spec.encoder.vocabulary.is_special(token_id) or not self._matcher.consume_token(token_id):
            self.broken_at = step
            return False
        return self._dictation.follow(self._spec.encoder.vocabulary.bytes_of(token_id, opens_text=False))

    @property
    def warnings(self) -> list[str]:
        if self.broken_at is None:
            return []
        return [f"The token at step {self.broken_at} breaks the schema, which does not apply after it."]


@cached(WeakKeyDictionary(), key=lambda spec: spec.encoder, lock=threading.Lock())
def _tokenizer(spec: ModelSpec) -> LLTokenizer:
    """It may have more entries than the model has logits."""
    size = max(spec.shape.vocab_size, spec.encoder.vocabulary.size)
    try:
        return LLTokenizer(spec.encoder.as_json(), n_vocab=size, eos_token=sorted(spec.end_ids))
    except ValueError as error:
        message = f"response_format cannot be used with the tokenizer of {spec.ref.alias}: {str(error)[:200]}"
        raise InvalidInput.of("response_format", message) from error
