"""On-demand probes of stored traces. A worker computes each when it is first asked for; then it is kept."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
from django.db import transaction

from inference.errors import Unsupported
from inference.format.parts import FORMAT_VERSION, pack, unpack
from inference.format.trace import Trace
from inference.questions import (
    ENTRIES,
    BaseQuestion,
    InfluenceQuestion,
    OutcomesQuestion,
    Question,
    SourcesQuestion,
    shape_of,
)
from inference.servers.outcomes import step_requests
from traces.access import limits, servers
from traces.access.heavy import gate
from traces.access.lookup import load_ended
from traces.access.viewers import Viewer
from traces.conf import site_catalog, site_limits
from traces.errors import Conflict
from traces.jobs import answer_cache
from traces.jobs.answer_cache import evict_answers
from traces.jobs.answers import Pending, Ready, models_of
from traces.models import TraceRow
from traces.trace.cache_scopes import scope_of_question
from traces.trace.replaying import cannot_rerun, require_insides, require_replayable
from traces.trace.turns import with_turns

# Most answers take well under the one second that is the shortest Retry-After.
BRIEF_WAIT_SECONDS = 0.6


def ask(
    viewer: Viewer, kind: type[BaseQuestion], query: Any, *rows: TraceRow, may_pay: bool = False
) -> Ready | Pending:
    """The answer to a query about one trace or two, or else the state of the job that computes it.

    A question about two that replays only one sequence does so under the second's model. A server
    is asked only with `may_pay`.
    """
    question, traces = _question(kind, query, rows)
    is_served = ENTRIES[kind].takes_served and traces[0].info.server is not None

    def admit() -> None:
        # Checked only for a new job, so that a kept answer outlives its model.
        for trace in traces[-len(question.sequences) :]:
            require_replayable(trace.info)
        if is_served and isinstance(question, OutcomesQuestion):
            _admit_calls(viewer, rows[0], traces[0], question, may_pay)
        limits.admit_question(viewer, models_of(question))
        transaction.on_commit(lambda: evict_answers(cannot_rerun))

    second = rows[1] if len(rows) > 1 else None
    outcome = answer_cache.ask(
        rows[0],
        question,
        client=viewer.client,
        second=second,
        admit=admit,
        wait=BRIEF_WAIT_SECONDS,
        scope=scope_of_question(viewer, rows),
        is_served=is_served,
    )
    return outcome if isinstance(outcome, Pending) else completed(question, outcome, traces[0])


def _admit_calls(
    viewer: Viewer, row: TraceRow, trace: Trace, question: OutcomesQuestion, may_pay: bool
) -> None:
    requests = step_requests(site_catalog().get(question.sequence.model), trace, question)
    drawn = answer_cache.paid_samples(row, question)
    if not may_pay:
        state = f"Only {len(drawn):,} of these samples were" if drawn else "These samples have not been"
        raise Conflict(
            f"{state} drawn. Each is a call to the model's server, which someone may pay "
            "for, so only a POST to this address starts them.",
            code="not_sampled",
        )
    limits.require_may_run(viewer)
    calls = [requests[cell // question.samples] for cell in range(question.cells) if cell not in drawn]
    # With none left to make, the model's access still applies.
    servers.admit(viewer, calls or requests[:1])


def completed(question: BaseQuestion, kept: Ready, trace: Trace) -> Ready:
    """A kept answer with today's fields, whichever release computed it. What is stored stays as it is."""
    if not question.has_new_fields:
        return kept
    return replace(kept, blob=pack(question.completed(kept.value, trace), kept.kind), version=FORMAT_VERSION)


def abandon(viewer: Viewer, kind: type[BaseQuestion], query: Any, *rows: TraceRow) -> None:
    """Stop a sweep that this viewer started. Anyone else who waits for it starts it anew."""
    second = rows[1] if len(rows) > 1 else None
    answer_cache.abandon(rows[0], _question(kind, query, rows)[0], client=viewer.client, second=second)


def _question(
    kind: type[BaseQuestion], query: Any, rows: Sequence[TraceRow]
) -> tuple[BaseQuestion, list[Trace]]:
    with gate(any(row.is_long for row in rows)):
        takes_listed = ENTRIES[kind].takes_listed
        traces = [_listed_or_replayed(rows[0]) if takes_listed else load_ended(rows[0])]
        traces += map(load_ended, rows[1:])
        if ENTRIES[kind].takes_served and traces[0].info.server is not None:
            served = OutcomesQuestion.from_query(query, *traces)
            served.check(None, site_limits())
            return served, traces
        for trace in () if takes_listed else traces:
            require_insides(trace)
            if reason := trace.info.unavailable.get(kind.capability):
                raise Unsupported(reason)
        read = map(with_turns, traces) if kind.is_sweep else traces
        question = _running_over_spans(rows[0], kind, query) or kind.from_query(query, *read)
    question.check(shape_of(traces[-1]), site_limits())
    return question, traces


def _listed_or_replayed(row: TraceRow) -> Trace:
    """With its candidates, if those are all that is known of its distributions."""
    trace = load_ended(row)
    info = trace.info
    if info.server is None and (info.source is None or cannot_rerun(info) is None):
        return trace
    # An archive states the shape of its model, although this site does not have it.
    unloadable = msgspec.structs.replace(info, shape=None)
    return msgspec.structs.replace(load_ended(row, "candidates"), info=unloadable)


def _running_over_spans(row: TraceRow, kind: type[BaseQuestion], query: object) -> BaseQuestion | None:
    """A poll takes its question from the sweep that it waits for, so the spans are split only once."""
    if kind not in (InfluenceQuestion, SourcesQuestion):
        return None
    running = row.answers.filter(blob=None).values_list("question", "version")
    asked = (unpack(bytes(packed), Question, version or FORMAT_VERSION) for packed, version in running)
    return next((one for one in asked if isinstance(one, kind) and one.to_query() == query), None)
