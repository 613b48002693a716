"""Any tokens' exact probability and rank at one position, however unlikely they are."""

from dataclasses import dataclass
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from inference import fields
from inference.compare.cuts import find_cut
from inference.errors import Unsupported, check_index
from inference.format.trace import Hex, Index, ModelShape, Rank, Trace
from inference.questions.base import BaseQuestion, PairQuery, Sequence, explained_position
from inference.requests import Limits


class RankedToken(Struct, frozen=True):
    """On the `model` basis. Two log-probabilities at one position differ as their logits do."""

    token_id: Index
    token: str
    bytes: Hex | None
    logprob: float
    rank: Rank


class Probabilities(Struct, frozen=True):
    """In the order in which they were asked for."""

    tokens: list[RankedToken]


@dataclass(frozen=True)
class TokenUnderOtherQuery(PairQuery):
    """Read the probability and rank of a token of a, under the model, prompt and ablations of b.

    b is given the steps of a up to that token, so it may have sampled any others itself.
    """

    step: int | None = fields.declare(fields.Index("The step of a."), None)
    token: int | None = fields.declare(fields.Index("In place of step: a position in a."), None)
    versus_token_id: int | None = fields.declare(fields.Index("Another token to read there too."), None)


class ProbabilitiesQuestion(BaseQuestion, frozen=True, tag="probabilities"):
    """How likely each of `token_ids` is to follow the whole sequence."""

    answer_type = Probabilities
    # Every model has it.
    capability = "probabilities"
    computed_by = "inference.probes.probabilities:probabilities"
    query_type = TokenUnderOtherQuery
    token_ids: list[int]

    def check(self, shape: ModelShape, limits: Limits) -> None:
        for token_id in self.token_ids:
            check_index("token_id", token_id, shape.vocab_size)

    @classmethod
    def from_query(cls, query: TokenUnderOtherQuery, *traces: Trace) -> Self:
        a, b = traces
        sequence = Sequence.of(b)
        ids = [token.token_id for token in a.tokens if token.token_id is not None]
        if a.info.tokenizer_fingerprint != b.info.tokenizer_fingerprint or len(ids) != len(a.tokens):
            raise Unsupported(
                "The tokenizers differ. Score the text of a under b's model, and compare with that."
            )
        position = explained_position(a, query.step, query.token)
        start_a, start_b, cut = len(a.prompt_tokens), len(b.prompt_tokens), find_cut(a, b)
        in_b = None
        if cut is not None and cut.side == "b":
            start_a, in_b = cut.kept, cut.in_cut(position)
        elif cut is not None:
            start_b, in_b = cut.kept, cut.in_source(position)
        if position >= start_a:
            context = sequence.ids[:start_b] + ids[start_a:position]
        else:
            context = sequence.ids[:in_b] if in_b else ids[:position]
        versus = [] if query.versus_token_id is None else [query.versus_token_id]
        return cls(replace(sequence, ids=context), [ids[position], *versus])
