"""What every question has: the token ids that it is about, and the hooks that the site calls."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from msgspec import Struct

from inference.errors import InvalidInput, Unsupported, check_index
from inference.fields import Text, declare, fields_of, refuse_unknown
from inference.format.model_size import size_factor
from inference.format.trace import ModelShape, Trace
from inference.params import Ablation
from inference.params.edits import Edit
from inference.requests import Limits

_IMPORTED = "This trace was imported, so it cannot be replayed. Score its text first."


class Sequence(Struct, frozen=True):
    """Token ids under a model, given by its alias. With `revision`, any other one is refused."""

    model: str
    ids: list[int]
    revision: str | None = None
    ablate: tuple[Ablation, ...] = ()
    # With their texts as token ids.
    edits: tuple[Edit, ...] = ()

    @classmethod
    def of(cls, trace: Trace) -> "Sequence":
        model = trace.info.model
        ids = [token.token_id for token in trace.tokens if token.token_id is not None]
        if model.alias is None or len(ids) != len(trace.tokens):
            raise Unsupported(_IMPORTED)
        return cls(model.alias, ids, model.revision, trace.info.ablate, trace.info.edits)


class Dimensions(NamedTuple):
    """Nested lists in an answer, and the lengths that they must have, outermost first."""

    label: str
    lists: Any
    lengths: tuple[int, ...]


@dataclass(frozen=True)
class PairQuery:
    """The start of any query about two traces."""

    a: str = declare(Text("A trace's id.", may_be_empty=False))
    b: str = declare(Text("A trace's id.", may_be_empty=False))


class BaseQuestion(Struct, frozen=True, tag_field="ask"):
    """A request for an on-demand probe.

    A kept answer is found by a hash of its encoded question, defaults included. So adding, removing or
    reordering a field of a released question takes a migration that hashes the stored questions again. A new
    field whose default is `msgspec.UNSET` takes none, since it is not encoded until it is given.
    """

    answer_type: ClassVar[Any]
    # The model's capability that it needs, as `Info.unavailable` names them.
    capability: ClassVar[str]
    # "module:function". It is a name and not an import, since probes load torch.
    computed_by: ClassVar[str]
    # The route's parameters: a dataclass of declared fields, whose docstring is the summary in OpenAPI.
    query_type: ClassVar[Any]
    # A sweep is many passes. It reports its progress, lets other jobs in, and ends if nobody waits for it.
    is_sweep: ClassVar[bool] = False
    # Whether its answer has fields that an earlier release did not keep. `completed` fills them in.
    has_new_fields: ClassVar[bool] = False
    sequence: Sequence

    @classmethod
    def about(cls, *traces: Trace, **query: Any) -> Self:
        """The question that its route would ask of these traces, given the route's parameters."""
        return cls.from_query(cls.read_query(query), *traces)

    @classmethod
    def read_query(cls, query: dict[str, Any]) -> Any:
        """The route's parameters, given as Python values, as a `query_type`."""
        declared = fields_of(cls.query_type)
        refuse_unknown(query, declared)
        # A route names its two traces by id, which a caller that holds them need not give.
        query = {"a": "a", "b": "b"} | query
        return cls.query_type(**{name: field.read(query) for name, field in declared.items()})

    @property
    def sequences(self) -> tuple[Sequence, ...]:
        """All that it replays. A worker must serve the model of each."""
        return (self.sequence,)

    def check(self, shape: ModelShape, limits: Limits) -> None:
        """Raise `InvalidInput` for an index out of range or an answer past the size limit."""
        raise NotImplementedError

    @classmethod
    def from_query(cls, query: Any, *traces: Any) -> Self:
        """The question that a `query_type` asks of a trace, or of two. Needed if it has a route."""
        raise NotImplementedError

    def to_query(self) -> Any:
        """The query as the page sends it, which keys the answer in an offline file. Needed if exported."""
        raise NotImplementedError

    def completed(self, answer: Any, trace: Trace) -> Any:
        """A kept answer with the new fields that the trace alone gives. Needed if it `has_new_fields`."""
        raise NotImplementedError

    def dimensions(self, answer: Any, shape: ModelShape) -> Iterator[Dimensions]:
        """The sizes that an imported answer must have. It may raise `InvalidInput`. Needed if exported."""
        raise NotImplementedError


def shape_of(trace: Trace) -> ModelShape:
    if trace.info.shape is None:
        raise Unsupported(_IMPORTED)
    return trace.info.shape


def position_of(trace: Trace, step: int) -> int:
    """A step's position, counted through the prompt and on into the steps."""
    check_index("step", step, len(trace.steps))
    return len(trace.prompt_tokens) + step


def explained_position(trace: Trace, step: int | None, token: int | None) -> int:
    """The position of a predicted token, which a query gives either as `step` or as `token`."""
    if step is not None and token is None:
        token = position_of(trace, step)
    elif step is not None or token is None:
        raise InvalidInput.of("step", "Give either step or token.")
    if not 1 <= token < len(trace.tokens):
        valid = f"between 1 and {len(trace.tokens) - 1}, as nothing predicts the first token"
        raise InvalidInput.of("token", f"token must be {valid}; found {token}.")
    return token


def check_size(field: str, numbers: int, limits: Limits, advice: str, *mentions: str) -> None:
    if numbers > limits.max_numbers:
        message = (
            f"The result would take {numbers:,} numbers, and the limit is {limits.max_numbers:,}. {advice}"
        )
        raise InvalidInput.of(field, message, code="result_too_large", mentions=mentions)


def check_sweep(field: str, tokens: int, shape: ModelShape, limits: Limits, advice: str) -> None:
    if tokens > (most := limits.max_sweep_tokens // size_factor(shape)):
        limit = f"{most:,}{' on a model of this size' * (size_factor(shape) > 1)}"
        message = f"This sweep would read {tokens:,} tokens, and the limit is {limit}. {advice}"
        raise InvalidInput.of(field, message, code="sweep_too_large")
