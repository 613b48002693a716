"""A variant's rows on a model behind a server, which lists only its likeliest tokens. No torch."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import msgspec
import numpy as np

from inference.answer_rule import TOO_SLOW
from inference.catalog import CatalogEntry
from inference.errors import HeatmapError, InvalidInput
from inference.fields import describe_value
from inference.format.rounding import rounded_number
from inference.params import Params
from inference.plan import NO_SAMPLER
from inference.questions.divergence import ListedStep
from inference.requests import Finished, Request
from inference.servers import generation
from inference.servers.connection import ServerFailed
from inference.servers.exchange import exchange
from inference.servers.spellings import MOST_TOKENS, Estimate, Measured, measure
from inference.servers.supported_params import connect, fit, most_candidates, prompt_bytes, protocol_of
from inference.studies.definition import Cells, Definition, Filled, Labels
from inference.studies.grading import graded_row
from inference.studies.rows import Row, failed_row, labelled_row

# What a server may say of one case. Its other failures would meet every row, so they end the study.
CASE_FAULTS = (
    *("server_refused", "server_no_logprobs", "server_bad_answer"),
    *("server_repeat_limit", "server_filtered"),
)
# These may be one case's own too. They are if it meets them this often while the server answers others.
DOUBTFUL_FAULTS, DOUBTFUL_TRIES = ("server_error", "server_cut_short"), 2
# A label's log-probability is given only if the spellings that were not measured can add at most this.
MOST_UNMEASURED = 0.1
# And the predicted label's share among the labels, if they can lower it by at most this.
MOST_UNMEASURED_SHARE = 0.01
# A labelled row keeps this many of the candidates for its answer, for the divergence.
KEPT_CANDIDATES = 20


def served_rows(
    entry: CatalogEntry,
    definition: Definition,
    variant: int,
    cases: Iterable[tuple[int, Cells]],
    *,
    silence_seconds: float = generation.DEFAULT_SILENCE_SECONDS,
    checkpoint: Callable[[], None] = lambda: None,
) -> Iterator[list[Row]]:
    """As `running.run_rows`, with one row at a time."""

    def is_stopped() -> bool:
        checkpoint()
        return False

    def row_of(case: int, filled: Filled) -> Row:
        params = fit(params_to_send(filled, entry), entry, ["probes"])
        if not filled.labels:
            request = Request(params)
            events = generation.run(entry, request, silence_seconds=silence_seconds, is_stopped=is_stopped)
            (trace,) = (event.trace for event in events if isinstance(event, Finished))
            row = graded_row(definition, case, variant, trace, filled.expected)
            return with_listed(row, ListedStep.all_of(trace))
        labels = {name: list(dict.fromkeys(own)) for name, own in filled.labels.items()}
        protocol, texts = connect(entry, silence_seconds), dict.fromkeys(itertools.chain(*labels.values()))
        (measured,) = exchange(protocol.connection, measure(protocol, params, texts), is_stopped)
        top, probability = measured.candidates[0]
        answer = ListedStep(top, math.log(probability), measured.candidates[:KEPT_CANDIDATES])
        return with_listed(_labelled(case, variant, replace(filled, labels=labels), measured), [answer])

    def with_listed(row: Row, steps: list[ListedStep]) -> Row:
        """Only a study with another variant can have a divergence."""
        return msgspec.structs.replace(row, listed=steps) if definition.variants[1:] else row

    def require_an_answer(case: int, filled: Filled) -> None:
        """To a prompt that is no case's, so that it raises only if the server itself is failing."""
        greeting = Params(
            "Hello", max_new_tokens=1, probes=(), use_chat_template=filled.params.use_chat_template
        )
        try:
            row_of(case, replace(filled, params=greeting, labels={}))
        except HeatmapError as error:
            if error.code not in CASE_FAULTS:
                raise

    def row_or_failure(case: int, cells: Cells, tries: int = DOUBTFUL_TRIES) -> Row:
        try:
            return row_of(case, definition.fill(variant, cells, case))
        except HeatmapError as error:
            if isinstance(error, ServerFailed) and error.code in DOUBTFUL_FAULTS and not error.is_unavailable:
                require_an_answer(case, definition.fill(variant, cells, case))
                if tries > 1:
                    return row_or_failure(case, cells, tries - 1)
            elif error.code == TOO_SLOW or not (isinstance(error, InvalidInput) or error.code in CASE_FAULTS):
                raise
            return failed_row(case, variant, error, definition.expected_of(cells))

    for case, cells in cases:
        yield [row_or_failure(case, cells)]


def row_size(filled: Filled, entry: CatalogEntry) -> tuple[int, int]:
    """The bytes of text that a row's requests give the server to read, and the tokens that they ask for.

    A server that continues a text may be asked about each spelling, and reads the prompt before each.
    """
    params = params_to_send(filled, entry)
    spellings = set(itertools.chain(*filled.labels.values())) if protocol_of(entry).continues else set()
    further = min(len(spellings), MOST_TOKENS)
    sent = prompt_bytes(params) * (1 + further) + sum(len(text.encode()) for text in spellings)
    return sent, params.max_new_tokens + further


def params_to_send(filled: Filled, entry: CatalogEntry) -> Params:
    """With labels: one token, and as many alternatives to it as the server gives."""
    if not filled.labels:
        return filled.params
    most = most_candidates(entry)
    unsampled = replace(filled.params, **NO_SAMPLER, response_format=None)
    return replace(unsampled, temperature=0, max_new_tokens=1, stop=(), min_k=most, max_k=most)


def _labelled(case: int, variant: int, filled: Filled, measured: Measured) -> Row:
    """A label is predicted only if it wins whatever the spellings that were not measured hold."""
    labels, expected, found = filled.labels, filled.expected, measured.spellings
    _refuse_overlap(labels, found)
    least = {name: _total(found[text] for text in own if found[text].tokens) for name, own in labels.items()}
    most = {name: _total(found[text] for text in own) for name, own in labels.items()}
    best = max(least, key=least.__getitem__)
    is_decided = least[best] > -math.inf and all(most[name] <= least[best] for name in labels if name != best)
    logprobs = {name: least[name] if most[name] - least[name] <= MOST_UNMEASURED else None for name in labels}
    spellings = {
        name: max(own, key=lambda text: (bool(found[text].tokens), found[text].logprob))
        for name, own in labels.items()
    }
    row = labelled_row(
        case,
        variant,
        logprobs,
        expected,
        measured.top_token,
        spellings,
        is_decided=is_decided,
        absent=filled.absent,
    )
    # A margin needs the likeliest of the other labels, which may be one that has no number.
    rival = max((name for name in labels if name != expected), key=most.__getitem__, default=None)
    share = _share(best, least, most) if is_decided else None
    return msgspec.structs.replace(
        row,
        probability=share,
        predicted=best if is_decided else None,
        correct=best == expected if is_decided and expected is not None else None,
        margin=row.margin if rival is not None and logprobs[rival] is not None else None,
        coverage=rounded_number(min(1, sum(map(math.exp, least.values())))) or None,
    )


def _share(best: str, least: dict[str, float], most: dict[str, float]) -> float | None:
    """Among the labels as far as they were measured. A sure answer's rivals are often not listed."""
    measured, lowest = (
        1 / (1 + sum(math.exp(totals[name] - least[best]) for name in totals if name != best))
        for totals in (least, most)
    )
    return rounded_number(measured) if measured - lowest <= MOST_UNMEASURED_SHARE else None


def _total(estimates: Iterable[Estimate]) -> float:
    return float(np.logaddexp.reduce([estimate.logprob for estimate in estimates]))


def _refuse_overlap(labels: Labels, found: dict[str, Estimate]) -> None:
    """As for a local model: a spelling's probability holds that of any other that its tokens begin."""
    spelled = sorted(
        (tokens, text) for own in labels.values() for text in own if (tokens := found[text].tokens)
    )
    for (tokens, text), (longer, other) in itertools.pairwise(spelled):
        if longer[: len(tokens)] == tokens:
            message = (
                f"Two labels are both spelled {describe_value(text)}, so it would be counted twice."
                if text == other
                else f"The tokens of {describe_value(text)} begin those of {describe_value(other)}, which "
                "would then be counted twice. End each spelling with a full stop or a line break."
            )
            raise InvalidInput.of("labels", message, code="overlapping_labels")
