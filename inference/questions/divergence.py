"""How far B's whole distribution is from A's, at each step of A's text."""

from dataclasses import dataclass
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from inference.compare.alignment import lent_first_token
from inference.compare.context import conversation_of, extras_of
from inference.compare.cuts import find_cut
from inference.errors import Unsupported
from inference.format.trace import ChatExtras, Choice, Hex, Index, ModelShape, Piece, Token, Trace
from inference.params.conversation import Message
from inference.questions.base import BaseQuestion, PairQuery, Sequence, check_size
from inference.requests import Limits

# How many of each side's likeliest tokens are given for a step.
TOP_CANDIDATES = 5
TWO_TOKENIZERS = (
    "A and B have different tokenizers, so their distributions cannot be compared token by token. "
    "Use the comparison by spans instead: score the text of A with B's model, and compare the two traces."
)
NEEDS_LOCAL_B = (
    "B must be a local model, since its whole distribution is needed. "
    "A model that is behind a server, or an imported trace, can be A."
)
_AFTER_TEMPERATURE = (
    "A's probabilities were taken after its temperature was applied, so they are not its model's own. "
    "Run it again with a temperature of 1."
)
_NO_CANDIDATES = "A gives no probabilities for its steps, so there is nothing to compare with."


class StepDivergence(Struct, frozen=True):
    """`kl` is KL(A ‖ B) in nats. Both are null for a step at which a server or a file gave no numbers."""

    step: Index
    kl: float | None
    same_top: bool | None


class ComparedToken(Struct, frozen=True):
    """A token's probability on each side. `a` is null if A lists only its likeliest tokens, and not this."""

    token_id: Index
    token: str
    bytes: Hex | None
    a: float | None
    b: float


class PromptPart(Struct, frozen=True):
    """A stretch of text that both prompts have, or only A's, or only the one that B's template gives."""

    text: str
    only_in: Literal["a", "b"] | None


class Cause(Struct, frozen=True):
    """`kl` is how much of the mean divergence goes away when B is given A's template, or A's start token."""

    kind: Literal["template", "start_token"]
    kl: float
    # False if it accounts for too little to matter.
    is_notable: bool
    message: str


class PromptDifference(Struct, frozen=True):
    """A's prompt against B's own for the same conversation, and the mean divergence with B under each."""

    diff: list[PromptPart]
    mean_kl_under_a: float
    mean_kl_under_b: float
    causes: list[Cause]


class Divergence(Struct, frozen=True):
    """`same_top` is the share of the steps at which both have the same likeliest token.

    With `is_lower_bound`, A gave only its likeliest candidates, and the true divergences are at least these.
    `candidates` has, for each of `steps`, its own token and each side's likeliest. `prompts` is null unless
    the two wrap one conversation differently.
    """

    steps: list[StepDivergence]
    mean_kl: float
    same_top: float | None
    is_lower_bound: bool
    candidates: list[list[ComparedToken]]
    prompts: PromptDifference | None


class ListedStep(Struct, frozen=True):
    """What a server or a file says of one step. Tokens are known by their spelling, and not by their ids."""

    token: Piece
    logprob: float | None
    candidates: list[tuple[Piece, float]]

    @classmethod
    def all_of(cls, trace: Trace) -> "list[ListedStep]":
        """Probabilities from after a temperature are left out, since they are not the model's."""
        choices = (trace.candidates or [])[len(trace.prompt_tokens) :] or [Choice()] * len(trace.steps)
        is_own, found = not _is_after_temperature(trace), []
        for step, choice in zip(trace.steps, choices, strict=True):
            candidates = []
            if is_own and (listed := choice.model or choice.reported or choice.raw):
                pieces = (Piece(token, listed.bytes.get(place)) for place, token in enumerate(listed.tokens))
                candidates = list(zip(pieces, listed.probs, strict=True))
            found.append(cls(Piece(step.token, step.bytes), step.logprob if is_own else None, candidates))
        return found


class PromptOfA(Struct, frozen=True):
    """What A was asked, and what its model read, as far as that is known."""

    messages: tuple[Message, ...]
    extras: ChatExtras
    is_chat: bool
    tokens: list[Token]
    rendered: str | None
    is_served: bool
    # Whether B was asked the very same, so that any difference in its prompt is in the wrapping.
    is_same_in_b: bool


@dataclass(frozen=True)
class DivergenceQuery(PairQuery):
    """Read how far the distribution of b is from that of a, at each step of a.

    The steps of a are read under the model, prompt and edits of b. If a is behind a server or imported,
    the result is a lower bound from its listed candidates.
    """


class DivergenceQuestion(BaseQuestion, frozen=True, tag="divergence"):
    """`sequence` is B's prompt, and then `count` steps of A from `first_step` on.

    A is given either as `replayed` or as `listed`. Listed steps stand in `sequence` as zeros, since it takes
    B's tokenizer to find their ids.
    """

    answer_type = Divergence
    capability = "probabilities"
    computed_by = "inference.probes.divergence:divergence"
    query_type = DivergenceQuery
    first_step: int
    count: int
    replayed: Sequence | None
    listed: list[ListedStep]
    prompt: PromptOfA | None

    @property
    def sequences(self) -> tuple[Sequence, ...]:
        return (self.sequence,) if self.replayed is None else (self.replayed, self.sequence)

    def check(self, shape: ModelShape, limits: Limits) -> None:
        check_size("a", self.count * 3 * (2 * TOP_CANDIDATES + 2), limits, "Compare a shorter trace.")

    @classmethod
    def from_query(cls, query: DivergenceQuery, *traces: Trace) -> Self:
        a, b = traces
        if not is_replayable(b):
            raise Unsupported(NEEDS_LOCAL_B, code="needs_local_model")
        under_b = Sequence.of(b)
        context, first = under_b.ids[: len(b.prompt_tokens)], 0
        if is_replayable(a):
            if a.info.tokenizer_fingerprint != b.info.tokenizer_fingerprint:
                raise Unsupported(TWO_TOKENIZERS)
        elif _is_after_temperature(a):
            raise Unsupported(_AFTER_TEMPERATURE)
        if (cut := find_cut(a, b)) and cut.side == "b":
            first = cut.kept - len(a.prompt_tokens)
        elif cut:
            context = under_b.ids[: cut.kept]
        elif lent_first_token(b) and not lent_first_token(a) and a.steps[0].token == b.prompt_tokens[0].token:
            # With no start token, B predicts nothing for the text's first token.
            first = 1
        elif lent_first_token(a) and not lent_first_token(b) and a.tokens[0].token == b.steps[0].token:
            context = under_b.ids[: len(context) + 1]
        replayed, listed = (Sequence.of(a), []) if is_replayable(a) else (None, ListedStep.all_of(a)[first:])
        if replayed is None and not any(step.candidates or step.logprob is not None for step in listed):
            raise Unsupported(_NO_CANDIDATES)
        ids = replayed.ids[len(a.prompt_tokens) + first :] if replayed else [0] * len(listed)
        if not ids:
            raise Unsupported("A has no step that B predicts, so there is nothing to compare.")
        is_whole = not first and len(context) == len(b.prompt_tokens)
        prompt = _prompt_of(a, b) if is_whole and cut is None else None
        return cls(replace(under_b, ids=context + ids), first, len(ids), replayed, listed, prompt)


def is_replayable(trace: Trace) -> bool:
    """Whether a local model made it, and so can give its whole distributions."""
    info = trace.info
    return info.server is None and info.model.alias is not None and info.shape is not None


def _is_after_temperature(trace: Trace) -> bool:
    stated = trace.info.params or trace.info.reported
    return trace.info.basis == "raw" and (stated is None or stated.temperature != 1)


def _prompt_of(a: Trace, b: Trace) -> PromptOfA | None:
    info, messages, stated = a.info, conversation_of(a), a.info.params or a.info.reported
    if not (a.prompt_tokens or info.rendered_prompt):
        return None
    extras = extras_of(info) or ChatExtras()
    return PromptOfA(
        messages=messages,
        extras=extras,
        is_chat=bool(info.turns or (stated and (stated.use_chat_template or stated.messages))),
        tokens=[Token(token.token_id, token.token, token.text) for token in a.prompt_tokens],
        rendered=info.rendered_prompt,
        is_served=not is_replayable(a),
        is_same_in_b=bool(messages) and (messages, extras) == (conversation_of(b), extras_of(b.info)),
    )
