"""Reading a stored trace of any length, for pages and the API. Get the row from `access.lookup` first."""

import itertools
import math
from contextlib import suppress
from dataclasses import dataclass

from django.db import DatabaseError, transaction
from msgspec import Struct
from msgspec.structs import replace

from inference.errors import InvalidInput
from inference.fields import MAX_INDEX, Integer, declare
from inference.format.export import cannot_export
from inference.format.lazy import AnyTrace, part_chunks
from inference.format.parts import PART_TYPES, pack, pack_chunks, unpack
from inference.format.summary import Summary, summarize_logprobs
from inference.format.trace import Info
from inference.questions.parts import PART_QUESTIONS, PartQuestion
from traces import storage
from traces.access.heavy import gate
from traces.errors import Conflict, NotFound
from traces.models import TraceRow
from traces.render.abridging import MOST_NOTES, abridged, clipped_token, fits_a_page, start_that_fits
from traces.render.blocks import Block, blocks_of, blocks_within
from traces.render.facts import caption
from traces.render.page_trace import PageTrace, Window, WindowCutter, place_of, window_at
from traces.trace.describe import info_before_start, warnings_of
from traces.trace.exports import cannot_export_json
from traces.trace.replaying import cannot_branch, cannot_rerun

# As "Next surprise" in `static/js/lib/verdict.js` has it.
SURPRISING = math.log(0.03)


class Outline(Struct, frozen=True):
    """Before the prompt is read, the request stands in for the trace, which has no tokens yet.

    A release that changes it deletes the stored ones in a migration, and each is made anew when it is read.
    """

    # Abridged. Its prompt is whole unless `is_prompt_cut`.
    info: Info
    is_prompt_cut: bool
    # The end of the prompt and the start of the text.
    excerpt: str
    warnings: list[str]
    cannot_export: str | None
    summary: Summary
    prompt_length: int
    token_count: int
    window_starts: list[int]
    # The first surprising step of each window that has one.
    surprises: list[int]
    blocks: list[Block]
    # Of an import with several windows; see `storage.token_offsets`.
    offsets: dict[str, list[int]] = {}

    @property
    def step_count(self) -> int:
        return self.token_count - self.prompt_length

    def window_around(self, token: int | None) -> Window | None:
        """None if one window holds it all. With no such token, the first step's window."""
        if len(self.window_starts) == 1:
            return None
        index = token if token is not None and token < self.token_count else self.prompt_length
        return window_at(self.window_starts, place_of(self.window_starts, index), self.token_count)


def outline_of(row: TraceRow) -> Outline:
    """Only an import can be far longer than a window, and it never changes, so its outline is stored."""
    if not row.is_imported:
        return _outline(row, storage.open_trace(row), cannot_export_json(row))
    if (blob := storage.read_blob(row, "outline")) is None:
        # An earlier release stored it. Those who open it together take turns, so only one reads all of it.
        with gate(row.is_long):
            if (blob := storage.read_blob(row, "outline")) is None:
                blob = packed_outline(row, storage.open_trace(row, "candidates"))
                # It is still shown if the disk is full.
                with suppress(DatabaseError), transaction.atomic():
                    storage.write_parts({row.pk: {"outline": blob}})
    outline: Outline = unpack(blob, Outline)
    return outline


def packed_outline(row: TraceRow, trace: AnyTrace | None) -> bytes:
    """Of an import whose other parts are stored."""
    outline = _outline(row, trace, cannot_export(trace) if trace else None)
    if len(outline.window_starts) > 1:
        outline = replace(outline, offsets=storage.token_offsets(row))
    return pack(outline, Outline)


def page_trace(row: TraceRow, outline: Outline, window: Window | None) -> PageTrace:
    start, end = (window.start, window.end) if window else (0, outline.token_count)
    length = outline.prompt_length
    spans = {"prompt_tokens": (start, min(end, length)), "steps": (max(0, start - length), end - length)}
    tokens = itertools.chain.from_iterable(
        storage.load_tokens(row, name, *span) for name, span in spans.items()
    )
    onward = [index for index in outline.surprises if index >= end] or outline.surprises
    return PageTrace(
        id=row.pk,
        title=row.title,
        caption=caption(outline.info),
        status=row.status,
        info=outline.info if outline.token_count else None,
        tokens=list(map(clipped_token, tokens)),
        prompt_length=length,
        parts=storage.part_names(row),
        cannot_rerun=cannot_rerun(outline.info),
        cannot_branch=cannot_branch(outline.info),
        window=window,
        next_surprise=onward[0] if window and onward else None,
        blocks=blocks_within(outline.blocks, start, end),
        branch_step=row.parent_step if row.relation == "branch" else None,
    )


def _outline(row: TraceRow, trace: AnyTrace | None, export_refusal: str | None) -> Outline:
    info = trace.info if trace else info_before_start(row, storage.load_request(row))
    prompt, prompt_length = info.prompt or "", len(trace.prompt_tokens) if trace else 0
    cutter, logprobs, surprises = WindowCutter(), [], list[int]()
    for index, token in enumerate(itertools.chain(trace.prompt_tokens, trace.steps) if trace else ()):
        cutter.add(clipped_token(token))
        logprobs.append(token.logprob)
        is_surprise = index >= prompt_length and (token.logprob or 0) < SURPRISING and not token.dictated
        if is_surprise and (not surprises or surprises[-1] < cutter.starts[-1]):
            surprises.append(index)
    warnings = warnings_of(info)
    more = [f"And {len(warnings) - MOST_NOTES:,} more warnings."] if warnings[MOST_NOTES:] else []
    brief = abridged(replace(info, text_offsets=None, timing=None, warnings=[]))
    return Outline(
        info=replace(brief, prompt=info.prompt and start_that_fits(prompt)),
        is_prompt_cut=not fits_a_page(prompt),
        excerpt=(prompt[-80:] + info.text[:120]).strip(),
        warnings=abridged(warnings) + more,
        cannot_export=export_refusal,
        summary=summarize_logprobs(logprobs[prompt_length:]),
        prompt_length=prompt_length,
        token_count=cutter.count,
        window_starts=cutter.starts,
        surprises=surprises,
        blocks=blocks_of(info.turns, prompt_length),
    )


@dataclass(frozen=True, kw_only=True)
class RangeQuery:
    """Optional bounds on the long lists of an answer."""

    start: int = declare(Integer("Leave out what is numbered below this.", minimum=0, maximum=MAX_INDEX), 0)
    end: int = declare(
        Integer("Leave out what is numbered this or above.", minimum=0, maximum=MAX_INDEX), MAX_INDEX
    )

    @property
    def within(self) -> range:
        return range(self.start, self.end)


def question_for_part(row: TraceRow, name: str) -> type[PartQuestion] | None:
    """The question that gives a part which the trace does not store, if its model could give it."""
    kind = PART_QUESTIONS.get(name)
    if kind is None or not row.is_finished or name in (stored := storage.part_names(row)):
        return None
    if "steps" not in stored or (info := storage.load_part(row, "info")) is None:
        return None
    is_local = info.model.alias is not None and info.server is None
    return kind if is_local and kind.capability not in info.unavailable else None


def stored_part(row: TraceRow, name: str) -> bytes:
    """One part as gzipped JSON."""
    if name not in PART_TYPES:
        raise NotFound(f"There is no such part. The parts are: {', '.join(PART_TYPES)}.")
    if (blob := storage.read_blob(row, name)) is not None:
        return blob
    if not row.is_finished:
        raise Conflict(f"This trace is still {row.status}, and has no {name} yet.", code="not_finished")
    raise NotFound(f"This trace has no {name}.")


def part_between(row: TraceRow, name: str, within: range) -> bytes:
    """As `stored_part`, for some of a list's items, or for a probe's readings of some tokens."""
    blob = stored_part(row, name)
    if within == range(MAX_INDEX):
        return blob
    if name == "info":
        raise InvalidInput.of("start", "info is not by token, so it takes no start or end.")
    return pack_chunks(part_chunks(blob, name, within.start, within.stop))
