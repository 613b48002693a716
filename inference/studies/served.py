"""A variant's rows on a model behind a server, which lists only its likeliest first tokens. No torch."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from inference.catalog import CatalogEntry
from inference.errors import HeatmapError, InvalidInput
from inference.format.trace import Trace
from inference.params import Params
from inference.plan import NO_SAMPLER
from inference.requests import Finished, Request
from inference.servers import generation
from inference.servers.fitting import fit, protocol_of
from inference.studies.definition import Cells, Definition, Filled
from inference.studies.rows import Row, failed_row, generated_row, labelled_row

# What a server may say of one case. Its other failures would meet every row, so they end the study.
CASE_FAULTS = ("server_refused", "server_no_logprobs", "server_bad_answer")


def served_rows(
    entry: CatalogEntry,
    definition: Definition,
    variant: int,
    cases: Iterable[tuple[int, Cells]],
    *,
    silence_seconds: float = generation.DEFAULT_SILENCE_SECONDS,
    checkpoint: Callable[[], None] = lambda: None,
) -> Iterator[list[Row]]:
    """As `running.run_rows`, with one request and one row at a time."""

    def is_stopped() -> bool:
        checkpoint()
        return False

    for case, cells in cases:
        filled = definition.fill(variant, cells, case)
        try:
            request = Request(fit(params_to_send(filled, entry), entry, ["probes"]))
            events = generation.run(entry, request, silence_seconds=silence_seconds, is_stopped=is_stopped)
            (trace,) = (event.trace for event in events if isinstance(event, Finished))
        except HeatmapError as error:
            if not isinstance(error, InvalidInput) and error.code not in CASE_FAULTS:
                raise
            yield [failed_row(case, variant, error, filled.expected)]
        else:
            yield [
                _labelled(case, variant, filled, trace)
                if filled.labels
                else generated_row(case, variant, trace)
            ]


def params_to_send(filled: Filled, entry: CatalogEntry) -> Params:
    """With labels: one token, and as many alternatives to it as the server gives."""
    if not filled.labels:
        return filled.params
    most = protocol_of(entry).most_alternatives
    unsampled = replace(filled.params, **NO_SAMPLER)
    return replace(unsampled, temperature=0, max_new_tokens=1, stop=(), min_k=most, max_k=most)


def _labelled(case: int, variant: int, filled: Filled, trace: Trace) -> Row:
    choice = trace.candidates[-1].reported if trace.candidates and trace.steps else None
    listed: dict[str, float] = defaultdict(float)
    for token, prob in zip(choice.tokens, choice.probs, strict=True) if choice else ():
        listed[token] += prob
    known = {name: sum(listed.get(text, 0) for text in set(texts)) for name, texts in filled.labels.items()}
    logprobs = {name: math.log(prob) if prob else None for name, prob in known.items()}
    # A listed token that begins an unlisted label may be the start of the best answer.
    unlisted = [text for name, texts in filled.labels.items() if not known[name] for text in texts]
    could_be = [
        prob for token, prob in listed.items() if token and any(t.startswith(token) for t in unlisted)
    ]
    is_decided = max(could_be, default=0) < max(known.values())
    top_token = max(listed, key=listed.__getitem__, default=None)
    spellings = {name: max(texts, key=lambda t: listed.get(t, 0)) for name, texts in filled.labels.items()}
    return labelled_row(case, variant, logprobs, filled.expected, top_token, spellings, is_decided=is_decided)
