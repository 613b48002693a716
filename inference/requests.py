"""What goes into the engine and what comes out of it, in types that need no torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from inference.format.trace import ChatExtras, Choice, Deletion, Token, Trace, Turn
from inference.params import Params


class Prefix(Struct, frozen=True):
    """Tokens that a branch takes over by id. `forced` lists the steps that no sampler drew."""

    prompt_ids: list[int]
    step_ids: list[int]
    forced: list[int]


class Reported(Struct, frozen=True):
    """What a branch on a server takes over, as that server reported it. Each step has its candidates."""

    prompt_tokens: list[Token]
    steps: list[Token]
    candidates: list[Choice]


class Request(Struct, frozen=True):
    """One trace to make. With `revision`, any other revision of the model is refused."""

    params: Params
    prefix: Prefix | None = None
    revision: str | None = None
    # In place of `prefix`, for a model behind a server.
    reported: Reported | None = None
    # Where the messages lie in `prompt_token_ids` that were taken from a conversation.
    turns: list[Turn] = []
    # What was deleted from another trace's tokens to give `prompt_token_ids`.
    deletion: Deletion | None = None
    # The rest of the conversation that `turns` are of.
    chat_extras: ChatExtras | None = None
    # Whether `params.probes` was given. If not, a long trace stores none, although the default is all.
    names_probes: bool = False


class Limits(Struct, frozen=True):
    max_tokens: int = 8192
    # The most numbers in one result: a trace with its probes, or one answer on demand.
    max_numbers: int = 10_000_000
    # The most tokens that a sweep reads again, summed over its variations.
    max_sweep_tokens: int = 500_000
    # The most rows in a study, and the most tokens in all of them.
    max_study_rows: int = 20_000
    max_study_tokens: int = 10_000_000


DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class CacheScope:
    """Whose cached prompts a job may use, and who may use what it reads, by names such as an account's."""

    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()


NO_CACHE = CacheScope()


class Sample(Struct, frozen=True):
    """One way in which a trace went on: the text of all its steps, and that text without its reasoning."""

    text: str
    reply: str


@dataclass
class SweepProgress:
    """A sweep's results so far, by cell. Given to the same question again, they are not measured again.

    `on_batch` hears the share that is done, from 0 to 1, and may pause the sweep by raising.
    """

    measured: dict[int, float] = field(default_factory=dict)
    on_batch: Callable[[float], None] = lambda share: None
    # For a mean over questions: how many are answered, and their answers' sum. `measured` is of the next.
    # A circuit keeps the neurons that it chose in `sums`.
    answered: int = 0
    sums: dict[str, Any] = field(default_factory=dict)
    # For Outcomes, in place of `measured`.
    samples: dict[int, Sample] = field(default_factory=dict)
    # Hears the share that is done inside a long batch, where the sweep cannot pause.
    on_step: Callable[[float], None] = lambda share: None


class Started(Struct, frozen=True):
    """The prompt is read and scored. `trace` has its info and prompt tokens, and no steps yet."""

    index: int
    trace: Trace


class Stepped(Struct, frozen=True):
    index: int
    token: Token


class Decoded(Struct, frozen=True):
    """The text is complete: `trace` has all but the probes. Nothing follows if it was `stopped`."""

    index: int
    trace: Trace
    stopped: bool


class Finished(Struct, frozen=True):
    """The probes are in. Of the parts that `Decoded` gave, only `info` has changed."""

    index: int
    trace: Trace


Event = Started | Stepped | Decoded | Finished
