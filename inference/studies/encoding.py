"""A row with labels, as exactly the token ids that are scored. No torch."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from inference.errors import InvalidInput
from inference.fields import describe_value
from inference.hub.spec import ModelSpec
from inference.plan import Plan, check_embedded, plan, token_limit
from inference.requests import Limits, Request
from inference.studies.definition import Filled, Labels, spelled_alike, without_probes
from inference.studies.sizes import MAX_SPELLING_BYTES

Ids = tuple[int, ...]
# Each label's distinct spellings, by its name: their texts, by their ids.
Spellings = dict[str, dict[Ids, str]]
# Spellings that were already encoded, for a caller that meets the same labels again and again.
Known = dict[Hashable, Spellings]

# A filled spelling may be longer than a written one, but this is far past any answer.
MAX_FILLED_SPELLING = 10_000


@dataclass(frozen=True)
class Encoded:
    plan: Plan
    spellings: Spellings

    @property
    def token_count(self) -> int:
        return len(self.plan.prompt_ids) + sum(
            len(ids) for listed in self.spellings.values() for ids in listed
        )


def encode_row(
    filled: Filled, spec: ModelSpec, revision: str | None, limits: Limits, known: Known | None = None
) -> Encoded:
    def planned(label_ids: Ids) -> Plan:
        params = replace(without_probes(filled.params), continuation_token_ids=label_ids)
        return plan(Request(params, revision=revision), spec, limits)

    # The spellings' ids depend on the prompt's, so any one token stands in for them at first.
    first = planned((0,))
    known = {} if known is None else known
    opens_text = all(map(spec.encoder.vocabulary.is_special, first.prompt_ids))
    key = (spec.ref.alias, opens_text, *((name, *texts) for name, texts in filled.labels.items()))
    if (spellings := known.get(key)) is None:
        spellings = known[key] = encode_labels(filled.labels, first.prompt_ids, spec)
    longest = max(itertools.chain(*spellings.values()), key=len)
    fits = len(first.prompt_ids) + len(longest) <= token_limit(spec.shape, limits)
    return Encoded(first if fits else planned(longest), spellings)


def encode_labels(labels: Labels, prompt_ids: Sequence[int], spec: ModelSpec) -> Spellings:
    """Refuses two spellings of which one begins the other: its probability holds the other's."""
    # A study is refused for this when it is made, but one that is resumed may be older than the limit.
    if (size := sum(len(text.encode()) for text in itertools.chain(*labels.values()))) > MAX_SPELLING_BYTES:
        message = f"The labels' spellings hold {size:,} bytes together; the limit is {MAX_SPELLING_BYTES:,}."
        raise InvalidInput.of("labels", message)
    spellings: Spellings = {name: {} for name in labels}
    for name, texts in labels.items():
        for text in texts:
            if len(text) > MAX_FILLED_SPELLING:
                limit = f"{len(text):,} characters; the limit is {MAX_FILLED_SPELLING:,}"
                raise InvalidInput.of("labels", f"A spelling of {name!r} has {limit}.")
            if not (ids := spec.encoder.encode_after(prompt_ids, text)):
                raise InvalidInput.of("labels", f"A spelling of {name!r} is empty, so it has no tokens.")
            check_embedded("labels", ids, spec)
            spellings[name].setdefault(tuple(ids), text)
    spelled = {(ids, name): text for name, own in spellings.items() for ids, text in own.items()}
    # Sorted, a spelling stands right before one that it begins.
    for one, other in itertools.pairwise(sorted(spelled)):
        if other[0][: len(one[0])] == one[0]:
            raise _overlap(one[1], spelled[one], other[1], spelled[other], one[0] == other[0], spec)
    return spellings


def _overlap(
    name: str, text: str, other: str, other_text: str, is_same: bool, spec: ModelSpec
) -> InvalidInput:
    if is_same:
        return spelled_alike(name, other, text)
    message = (
        f"On {spec.ref.alias}, the tokens of {describe_value(text)} begin those of "
        f"{describe_value(other_text)}, which would then be counted twice. "
        "End each spelling with a full stop or a line break."
    )
    return InvalidInput.of("labels", message, code="overlapping_labels")
