"""Activation patching: which parts, copied from a clean run into a corrupted one, restore a token."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal, Self, get_args

from msgspec import UNSET, Struct, UnsetType, structs

from inference import fields
from inference.errors import InvalidInput, check_index
from inference.format.trace import ModelShape, Trace
from inference.questions.base import BaseQuestion, PairQuery, Sequence, check_sweep, explained_position
from inference.questions.receivers import INPUT, TO, Receivers
from inference.requests import Limits

PatchedSite = Literal["resid_pre", "attn_out", "mlp_out", "head"]


class Patching(Struct, frozen=True):
    """The measure in nats on each run, and in `values` on the corrupted run with one thing patched.

    `values` is [layer][position], or [layer][head] for the site `head`. A layer with no heads has none.
    In path patching, a head that lies before no receiver has the value `corrupted`.
    """

    clean: float
    corrupted: float
    values: list[list[float]]


@dataclass(frozen=True)
class ContrastQuery(PairQuery):
    """The start of any query that copies from trace a into trace b, and measures a token of a."""

    step: int | None = fields.declare(fields.Index("The step of a to explain."), None)
    token: int | None = fields.declare(fields.Index("In place of step: a position."), None)
    versus_token_id: int | None = fields.declare(
        fields.Index("Measure the token's log-probability less this one's."), None
    )


@dataclass(frozen=True)
class PatchingQuery(ContrastQuery):
    """Read what copying each activation from trace a, the clean one, does to trace b.

    The measure is the log-probability of a's token. The prompts need the same model and token count. With
    `to` it is path patching: only the receivers see each head's change. While this runs, its 202 gives
    `progress`.
    """

    site: str = fields.declare(
        fields.Choice(
            "What is copied: a head at all positions, or any other at one.", choices=get_args(PatchedSite)
        ),
        "resid_pre",
    )
    to: str | None = fields.declare(TO, None)
    input: str | None = fields.declare(INPUT, None)


class ContrastQuestion(BaseQuestion, frozen=True):
    """Copy from `sequence` into `corrupted`, and measure the token at position `token` of `sequence`."""

    is_sweep = True
    corrupted: Sequence
    token: int
    versus_token_id: int | None = None

    @property
    def sequences(self) -> tuple[Sequence, ...]:
        return self.sequence, self.corrupted

    @property
    def first_difference(self) -> int:
        """The first position at which the two runs can differ, or `token` if there is none."""
        clean, corrupted = self.sequences
        if (clean.ablate, clean.edits) != (corrupted.ablate, corrupted.edits):
            return 0
        return next((p for p in range(self.token) if clean.ids[p] != corrupted.ids[p]), self.token)

    def check(self, shape: ModelShape, limits: Limits) -> None:
        clean, corrupted = self.sequences
        _require_one_model(clean, corrupted)
        if not 1 <= self.token <= (last := min(len(clean.ids) - 1, len(corrupted.ids))):
            raise fields.must_be("token", f"between 1 and {last}, as both traces must reach it", self.token)
        if self.versus_token_id is not None:
            check_index("versus_token_id", self.versus_token_id, shape.vocab_size)

    @classmethod
    def of_pair(cls, query: ContrastQuery, a: Trace, b: Trace) -> Self:
        """With the defaults for a subclass's own fields."""
        clean, corrupted = Sequence.of(a), Sequence.of(b)
        _require_one_model(clean, corrupted)
        token = explained_position(a, query.step, query.token)
        if len(a.prompt_tokens) != len(b.prompt_tokens):
            raise _out_of_step(a, b)
        return cls(clean, corrupted, token, query.versus_token_id)


class PatchingQuestion(ContrastQuestion, frozen=True, tag="patching"):
    answer_type = Patching
    capability = "logit_lens"
    computed_by = "inference.probes.patching:patching"
    query_type = PatchingQuery
    site: PatchedSite = "resid_pre"
    to: Receivers | UnsetType = UNSET

    def check(self, shape: ModelShape, limits: Limits) -> None:
        super().check(shape, limits)
        fields.expect("site", self.site, self.site in get_args(PatchedSite), "a site that can be patched")
        if self.to:
            self.to.check(self.site, shape)
        choice = "Choose earlier receivers" if self.to else "Patch heads"
        advice = f"{choice}, explain an earlier token, or let the prompts first differ closer to it."
        check_sweep("site", self.tokens_swept(shape), shape, limits, advice)

    def tokens_swept(self, shape: ModelShape) -> int:
        reach = self.token - self.first_difference
        if self.to and self.to.heads:
            # Each cell takes two passes.
            return 2 * len(self.to.sending_layers(shape.num_layers)) * shape.num_heads * reach
        return shape.num_layers * (
            shape.num_heads * reach if self.site == "head" else reach * (reach + 1) // 2
        )

    @classmethod
    def from_query(cls, query: PatchingQuery, *traces: Trace) -> Self:
        pair, to = cls.of_pair(query, *traces), Receivers.from_query(query.to, query.input)
        return structs.replace(pair, site=query.site, to=to)


def _require_one_model(clean: Sequence, corrupted: Sequence) -> None:
    if (clean.model, clean.revision) != (corrupted.model, corrupted.revision):
        other = "two revisions of it" if clean.model == corrupted.model else corrupted.model
        message = f"Patching needs both traces on one model; these are on {clean.model} and {other}."
        raise InvalidInput.of("b", message, code="different_models")


def _out_of_step(a: Trace, b: Trace) -> InvalidInput:
    """Names the first stretch that the two prompts spell with different numbers of tokens."""
    x, y = ([token.token for token in trace.prompt_tokens] for trace in (a, b))
    _, i, i_end, j, j_end = next(
        change
        for change in SequenceMatcher(None, x, y, autojunk=False).get_opcodes()
        if change[2] - change[1] != change[4] - change[3]
    )

    def spelled(tokens: list[str]) -> str:
        return " ".join(map(fields.describe_value, tokens[:8])) + (" …" if tokens[8:] else "") or "nothing"

    return InvalidInput.of(
        "b",
        f"Patching needs prompts of one length, and these have {len(x)} and {len(y)} tokens. They fall out "
        f"of step at position {i}, where a has {spelled(x[i:i_end])} and b has {spelled(y[j:j_end])}.",
        code="different_lengths",
    )
