"""Mean attribution and mean patching: the question that each case asks, and which cases cannot. No torch."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, cast, get_args

from msgspec import Struct, UnsetType

from inference.errors import InvalidInput, Unsupported, check_index
from inference.fields import Choice, Index, declare
from inference.format.model_size import size_factor
from inference.hub.spec import ModelSpec
from inference.questions import AttributionQuestion, Patching, PatchingQuestion, Sequence, Shares
from inference.questions.patching import PatchedSite
from inference.questions.receivers import INPUT, TO, Receivers
from inference.requests import Limits
from inference.studies.definition import Cells, Definition
from inference.studies.encoding import encode_row
from inference.studies.left_out import CANNOT_RUN, PAST_LIMIT, CaseTally, LeftOut

NEEDS = "Mean attribution and patching explain why one label scores higher than another, so they need"
# More reasons for which a case is left out.
SEVERAL_TOKENS = "a label is not one token"
NO_EXPECTED = "they name no expected label"
OUT_OF_STEP = "the two prompts have different numbers of tokens"
OTHER_LENGTH = "their prompts are not of the commonest length"


class MeanShares(Shares, frozen=True, kw_only=True):
    """The mean over `cases` cases of each part's share in the margin. `heads` is [layer][head]."""

    cases: int
    left_out: list[LeftOut]


class MeanPatching(Patching, frozen=True):
    """The mean margin over `cases` cases: on each variant, and in `values` with one thing patched.

    For a map by position, `tokens` has the clean variant's token at each, or null where the cases differ.
    """

    cases: int
    left_out: list[LeftOut]
    tokens: list[str | None]


@dataclass(frozen=True)
class MeanAttributionQuery:
    route: ClassVar[str] = "attribution"
    answer_type: ClassVar[Any] = MeanShares
    variant: int = declare(Index("The variant's index."), 0)

    @property
    def variants(self) -> dict[str, int]:
        return {"variant": self.variant}


@dataclass(frozen=True)
class MeanPatchingQuery:
    route: ClassVar[str] = "patching"
    answer_type: ClassVar[Any] = MeanPatching
    clean: int = declare(Index("The variant that is copied from."), 0)
    corrupted: int = declare(Index("The variant that is copied into."), 1)
    site: str = declare(
        Choice(
            "What is copied: a head at all positions, or any other at one.", choices=get_args(PatchedSite)
        ),
        "resid_pre",
    )
    to: str | None = declare(TO, None)
    input: str | None = declare(INPUT, None)

    @property
    def receivers(self) -> Receivers | UnsetType:
        return Receivers.from_query(self.to, self.input)

    @property
    def variants(self) -> dict[str, int]:
        return {"clean": self.clean, "corrupted": self.corrupted}


MeanQuery = MeanAttributionQuery | MeanPatchingQuery


class Mean(Struct, frozen=True):
    """Questions of one kind and on one model, whose answers are averaged."""

    is_sweep: ClassVar[bool] = True
    questions: list[AttributionQuestion | PatchingQuestion]
    left_out: list[LeftOut]
    tokens: list[str | None] = []

    @property
    def answer_type(self) -> Any:
        return MeanShares if isinstance(self.questions[0], AttributionQuestion) else MeanPatching

    @property
    def sequences(self) -> tuple[Sequence, ...]:
        return self.questions[0].sequences


def cannot_average(definition: Definition) -> str | None:
    """Why no variant of this study has a mean attribution or patching, as far as no tokenizer is needed."""
    if len(definition.labels) != 2:
        return f"{NEEDS} two labels; this study has {len(definition.labels) or 'none'}."
    if several := next((name for name, texts in definition.labels.items() if texts[1:]), None):
        found = f"{several!r} has {len(definition.labels[several])}"
        return f"{NEEDS} one spelling for each label; {found}. Run the study again with just one for each."
    return f"{NEEDS} to know each case's expected label." if definition.expected is None else None


def model_to_ask(definition: Definition, query: MeanQuery) -> str:
    """The alias of the query's variants' model. Refuses a query that the study cannot answer."""
    for field, variant in query.variants.items():
        check_index(field, variant, len(definition.variants))
    if reason := cannot_average(definition):
        raise Unsupported(reason)
    if len(set(query.variants.values())) < len(query.variants):
        raise InvalidInput.of("corrupted", "clean and corrupted must be two different variants.")
    first, *others = dict.fromkeys(definition.variants[v].params.model or "" for v in query.variants.values())
    if others:
        message = f"Patching needs both variants on one model; these are on {first} and {others[0]}."
        raise InvalidInput.of("corrupted", message, code="different_models")
    return first


def mean_of(
    definition: Definition, cases: Iterable[Cells], query: MeanQuery, spec: ModelSpec, limits: Limits
) -> Mean:
    """The cases are taken in order, for as long as the limit on a sweep's tokens allows."""
    if isinstance(query, MeanPatchingQuery) and (receivers := query.receivers):
        receivers.check(query.site, spec.shape)
    asked: dict[int, AttributionQuestion | PatchingQuestion] = {}
    reasons: dict[int, str] = {}
    read, most = 0, limits.max_sweep_tokens // size_factor(spec.shape)
    for case, cells in enumerate(cases):
        found = _question(definition, case, cells, query, spec, limits) if read <= most else PAST_LIMIT
        if isinstance(found, str):
            reasons[case] = found
            read += sum(map(len, cells)) // 4
        else:
            asked[case] = found
            read += len(found.sequence.ids)
    is_by_position = isinstance(query, MeanPatchingQuery) and query.site != "head"
    if is_by_position and asked:
        ((usual, _),) = Counter(len(one.sequence.ids) for one in asked.values()).most_common(1)
        reasons |= {case: OTHER_LENGTH for case, one in asked.items() if len(one.sequence.ids) != usual}
    room = most
    for case, one in asked.items():
        cost = len(one.sequence.ids) + (
            one.tokens_swept(spec.shape) if isinstance(one, PatchingQuestion) else 0
        )
        if case not in reasons and (room := room - cost) < 0:
            reasons[case] = PAST_LIMIT
    tally = CaseTally()
    for case in sorted(reasons):
        tally.leave_out(case, reasons[case])
    if not (questions := [one for case, one in asked.items() if case not in reasons]):
        raise tally.no_cases_error()
    tokens = _shared_tokens(questions, spec) if is_by_position else []
    return Mean(questions, tally.list_left_out(), tokens)


def _question(
    definition: Definition, case: int, cells: Cells, query: MeanQuery, spec: ModelSpec, limits: Limits
) -> AttributionQuestion | PatchingQuestion | str:
    """The case's question, or else why it has none."""
    sequences, expected = [], definition.expected_of(cells)
    if expected is None:
        return NO_EXPECTED
    for variant in query.variants.values():
        revision = definition.variants[variant].revision
        try:
            encoded = encode_row(definition.fill(variant, cells, case), spec, revision, limits)
        except InvalidInput:
            return CANNOT_RUN
        (right,), (wrong,) = (
            encoded.spellings[name] for name in sorted(definition.labels, key=expected.__ne__)
        )
        if right[1:] or wrong[1:]:
            return SEVERAL_TOKENS
        plan = encoded.plan
        ids = [*plan.prompt_ids, *right]
        sequences.append(Sequence(str(spec.ref.alias), ids, revision, plan.params.ablate, plan.edits))
    last = len(sequences[0].ids) - 1
    if isinstance(query, MeanAttributionQuery):
        return AttributionQuestion(sequences[0], last - 1, right[0], wrong[0])
    if len(sequences[1].ids) != last + 1:
        return OUT_OF_STEP
    site = cast(PatchedSite, query.site)
    return PatchingQuestion(sequences[0], sequences[1], last, wrong[0], site, query.receivers)


def _shared_tokens(
    questions: list[AttributionQuestion | PatchingQuestion], spec: ModelSpec
) -> list[str | None]:
    by_position = zip(*(question.sequence.ids[:-1] for question in questions), strict=True)
    return [
        spec.encoder.vocabulary.piece(ids[0]).token if len(set(ids)) == 1 else None for ids in by_position
    ]
