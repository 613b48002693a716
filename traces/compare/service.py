"""What the compare page shows: findings about the whole, and one window of the two texts."""

import itertools
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from inference.compare import Comparison, aligned_steps, listings, overview
from inference.compare.alignment import Alignment, Pair
from inference.compare.changes import Change
from inference.compare.cuts import Letter
from inference.compare.findings import findings_of
from inference.compare.prompts import align_prompts
from inference.format.parts import pack_chunks, struct_chunks
from traces.access.lookup import open_ended
from traces.compare.findings import Headline, ListedChange, Wording, named_position
from traces.compare.names import Name, names_of
from traces.compare.words import Mark, changed_words
from traces.models import TraceRow
from traces.render.abridging import clipped
from traces.render.page_trace import PageTrace, Window, place_of, window_at
from traces.trace.read import Outline, outline_of, page_trace

SPAN_TEXT_LENGTH = 40


class PairedSteps(Struct, frozen=True):
    """An `AlignedStep`, less what the page has from the tokens themselves."""

    step_a: int
    step_b: int
    same_token: bool
    lens_difference: list[float] | None
    first_leads_a: int | None
    first_leads_b: int | None


class ComparePage(Struct, frozen=True):
    """`Page` in `static/js/pages/compare/pairs.js`. `steps` and `spans` are those of the window."""

    a: PageTrace
    b: PageTrace
    # Without its long lists.
    comparison: Comparison
    steps: list[PairedSteps]
    # Those that the two do not spell with the same ids. The steps of a prompt's are negative.
    spans: list[Change]
    # The positions of the tokens that pair up before the compared steps, and whether their ids are the same.
    prompt_pairs: list[tuple[int, int]]
    shares_prompt: bool
    # Whether both have one model, prompt and edits.
    are_alike: bool
    # The position of A's token under study, and whether its probability under B is still to be asked for.
    studied: int | None
    asks_studied: bool
    # The step of A that changed most.
    most_changed: int | None
    # How many steps of the activation diff come before the window.
    diff_start: int
    # The position of A's token that the headline names.
    opens_on: int
    names: dict[Letter, Name]
    # The words of each prompt that the other lacks or has changed, and the side that was run without them.
    marks: dict[Letter, list[Mark]]
    deleted_from: Letter | None


@dataclass(frozen=True)
class Compared:
    page: ComparePage
    headline: Headline
    largest: list[ListedChange]


def compare_page(
    a: TraceRow,
    b: TraceRow,
    token_a: int | None,
    token_b: int | None,
    studied: int | None = None,
    studied_count: int | None = None,
    *,
    names_view: bool = False,
) -> Compared:
    """The window is that of A's token, or else of B's, or else of the one that the headline names."""
    outline_a, outline_b = outline_of(a), outline_of(b)
    alignment = align(a, b)
    comparison, prompts = overview(alignment), align_prompts(alignment)
    findings = findings_of(alignment, prompts, studied, studied_count or 1)
    changes, studied = findings.changes, studied if findings.studied else None
    opens_on = named_position(alignment, findings, names_view=names_view)
    changed = changed_words(alignment) if alignment.cut is None and not findings.are_alike else None
    wording = Wording(alignment, findings, names_of(alignment, findings, changed, _branch(a, b)))
    marks: dict[Letter, list[Mark]] = {"a": changed[0], "b": changed[1]} if changed else {"a": [], "b": []}
    if (cut := alignment.cut) is not None and findings.deleted is not None:
        marks["a" if cut.side == "b" else "b"] = [Mark(cut.start, cut.end, "")]
    if token_a is None or token_a >= outline_a.token_count:
        is_in_b = token_b is not None and token_b < outline_b.token_count
        token_a = None if is_in_b else opens_on
    window_a, window_b = _windows(alignment, outline_a, outline_b, token_a, token_b)
    steps_a, steps_b = _steps_in(window_a, outline_a), _steps_in(window_b, outline_b)
    by_id = alignment.mode == "token_id"
    diffed = () if comparison.activations_unavailable else alignment.matched()
    earlier = itertools.takewhile(lambda pair: pair[0] < steps_a.start, diffed)
    shown_a, shown_b = _positions_in(window_a, outline_a), _positions_in(window_b, outline_b)
    shares_prompt = prompts is not None and prompts.alignment.mode == "token_id"
    spans = [
        change
        for change in (prompts.changes() if prompts and not shares_prompt else ())
        if outline_a.prompt_length + change.steps_a[0] in shown_a
    ]
    spans += [] if by_id else _spans(alignment, steps_a, steps_b)
    page = ComparePage(
        a=page_trace(a, outline_a, window_a),
        b=page_trace(b, outline_b, window_b),
        comparison=comparison,
        steps=[
            PairedSteps(s.step_a, s.step_b, s.same_token, s.lens_difference, s.first_leads_a, s.first_leads_b)
            for s in aligned_steps(alignment, steps_a)
        ],
        spans=[replace(span, text=clipped(span.text, SPAN_TEXT_LENGTH)) for span in spans],
        prompt_pairs=[
            (i, j) for i, j in (prompts.pairs() if prompts else ()) if i in shown_a and j in shown_b
        ],
        shares_prompt=shares_prompt,
        are_alike=findings.are_alike,
        studied=studied,
        asks_studied=bool(findings.studied and findings.studied.is_askable and not findings.are_alike),
        most_changed=changes.largest[0].steps_a[0] if changes.largest else None,
        diff_start=sum(not by_id or alignment.a.ids[i] == alignment.b.ids[j] for i, j in earlier),
        opens_on=opens_on,
        names={"a": wording.names[0], "b": wording.names[1]},
        marks=marks,
        deleted_from=findings.deleted[0] if findings.deleted else None,
    )
    return Compared(page, wording.headline(comparison.unseen), wording.largest())


def _branch(a: TraceRow, b: TraceRow) -> Letter | None:
    """The side that is a branch of the other, or of a text that began as the other."""

    def has_left(one: TraceRow, other: TraceRow) -> bool:
        is_first = other.family == one.family and not other.relation and not other.batch
        return one.relation == "branch" and (one.parent_id == other.pk or is_first)

    return "b" if has_left(b, a) else "a" if has_left(a, b) else None


def _windows(
    alignment: Alignment, a: Outline, b: Outline, token_a: int | None, token_b: int | None
) -> tuple[Window | None, Window | None]:
    """Both texts are cut wherever either has a cut of its own, so that paired tokens stay together."""
    if len(a.window_starts) == len(b.window_starts) == 1:
        return None, None
    cuts_a, cuts_b = set(a.window_starts[1:]), set(b.window_starts[1:])
    prompts: itertools.zip_longest[Pair] = itertools.zip_longest(
        range(a.prompt_length), range(b.prompt_length)
    )
    starts_a, starts_b, seen_a, seen_b = [0], [0], 0, 0
    for i, j in itertools.chain(prompts, alignment.pairs()):
        if (i is not None and seen_a in cuts_a) or (j is not None and seen_b in cuts_b):
            starts_a.append(seen_a)
            starts_b.append(seen_b)
        seen_a, seen_b = seen_a + (i is not None), seen_b + (j is not None)
    place = place_of(starts_b, token_b or 0) if token_a is None else place_of(starts_a, token_a)
    return window_at(starts_a, place, a.token_count), window_at(starts_b, place, b.token_count)


def _positions_in(window: Window | None, outline: Outline) -> range:
    return range(outline.token_count) if window is None else range(window.start, window.end)


def _steps_in(window: Window | None, outline: Outline) -> range:
    if window is None:
        return range(outline.step_count)
    return range(max(0, window.start - outline.prompt_length), max(0, window.end - outline.prompt_length))


def _spans(alignment: Alignment, steps_a: range, steps_b: range) -> list[Change]:
    """Those with a step in the window, on either side."""
    begun = itertools.takewhile(
        lambda one: one.a.start < steps_a.stop or one.b.start < steps_b.stop, alignment.stretches()
    )
    shown = (one for one in begun if one.a.stop > steps_a.start or one.b.stop > steps_b.start)
    return [Change.over(alignment, one) for one in shown]


def packed_comparison(a: TraceRow, b: TraceRow, within: range) -> bytes:
    """A `Comparison` as gzipped JSON, whose lists hold these step numbers."""
    alignment = align(a, b)
    return pack_chunks(struct_chunks(overview(alignment), listings(alignment, within)))


def align(a: TraceRow, b: TraceRow) -> Alignment:
    return Alignment(open_ended(a, "lens"), open_ended(b, "lens"))
