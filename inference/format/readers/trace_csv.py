"""Trace CSV, ours and Token-Heatmap's. Its rows and columns may come in any order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

from inference.format.archive import Saved
from inference.format.readers.alignment import running_texts
from inference.format.readers.consistency import check_trace
from inference.format.readers.epsilon import best_logprob, best_prob
from inference.format.readers.limits import MAX_TOKENS, BadFile, check_count, quote
from inference.format.readers.sheet import Sheet, column_name, find_sheets, read_number, read_whole_number
from inference.format.readers.spelling import piece_of
from inference.format.table import COLUMNS, SOURCES, lacks_guard, read_token
from inference.format.trace import Choice, Distribution, Info, ModelRef, Token, Trace

_REQUIRED = ("step", "source", "token", "prob", "selected_token", "selected_logprob")
_MAX_ROWS = 1_500_000
_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|VALUE!|REF!|ERROR!|DIV/0!)|Err:5[0-9][0-9]")


class Candidate(NamedTuple):
    rank: int
    token_id: int | None
    cell: str
    prob: float
    logprob: float | None


class Selected(NamedTuple):
    token_id: int | None
    cell: str
    prob: float | None
    logprob: float | None
    rank: int | None
    entropy: float | None
    k_used: int | None


@dataclass(slots=True)
class Group:
    """The rows of one step and source. Each repeats `cells`, which were read as `selected`."""

    line: int
    cells: list[str]
    selected: Selected
    candidates: dict[int, Candidate] = field(default_factory=dict)


def find_sheet(text: bytes) -> Sheet | None:
    """The table under a line that has three of the columns' names, if there is one."""
    sheets = find_sheets(text, lambda cells: len(set(map(column_name, cells)).intersection(COLUMNS)))
    return next((sheet for sheet in sheets if sheet.header.matches >= 3), None)


def read(sheet: Sheet) -> Saved:
    by_step = _group_rows(sheet)
    if not by_step:
        raise BadFile(f"There are no rows under the header on line {sheet.header.number}.")
    if (gap := next((step for step in range(len(by_step)) if step not in by_step), None)) is not None:
        raise BadFile(f"The rows of step {gap} are missing. Was the sheet filtered when it was saved?")
    steps = [by_step[step] for step in range(len(by_step))]
    groups = [group for step in steps for group in step.values()]
    cells = {row.cell for group in groups for row in group.candidates.values()}
    cells |= {group.selected.cell for group in groups}
    # With no line feed left by itself anywhere, a line-ending conversion reached into the tokens too.
    was_converted = any("\r\n" in cell for cell in cells) and not re.search(rb"(?<!\r)\n", sheet.text)
    written = {cell: cell.replace("\r\n", "\n") if was_converted else cell for cell in cells}
    is_guarded = not any(map(lacks_guard, written.values()))
    spelled = {cell: read_token(text, is_guarded=is_guarded) for cell, text in written.items()}
    is_raw = all("raw" in step for step in steps)
    leading = [
        next(step[source] for source in ("raw", "reported", "processed") if source in step) for step in steps
    ]
    texts = running_texts([spelled[group.selected.cell] for group in leading])
    if is_raw:
        choices = [_choice(step, spelled) for step in steps]
    else:
        choices = [Choice(reported=_distribution(group, spelled)) for group in leading]
    info = Info(
        model=ModelRef(),
        basis="raw" if is_raw else "reported",
        source="trace CSV",
        text="".join(texts),
        warnings=list(_warnings(sheet, groups, cells, was_converted)),
    )
    tokens = [_token(group, text, spelled) for group, text in zip(leading, texts, strict=True)]
    trace = Trace(info, [], tokens, choices)
    check_trace(trace)
    return Saved(trace)


def _group_rows(sheet: Sheet) -> dict[int, dict[str, Group]]:
    by_step: dict[int, dict[str, Group]] = {}
    for count, (line, row) in enumerate(_rows(sheet), start=1):
        step, source = read_whole_number(row[0], f"Line {line}, step"), row[1].lower()
        if step is None or source not in SOURCES:
            raise BadFile(_describe_bad_row(line, row))
        check_count(count, _MAX_ROWS, "rows")
        check_count(step, MAX_TOKENS, "tokens")
        sources, cells = by_step.setdefault(step, {}), row[7:]
        if (group := sources.get(source)) is None:
            group = Group(line, cells, _selected(cells, line))
            _check_same(group.selected[:2], [(g.line, g.selected[:2]) for g in sources.values()], line)
            sources[source] = group
        elif cells != group.cells:
            _check_same(_selected(cells, line), [(group.line, group.selected)], line)
        candidate = _candidate(row, line, len(group.candidates) + 1)
        if candidate and group.candidates.setdefault(candidate.rank, candidate) != candidate:
            raise BadFile(f"Line {line}: step {step} already has another candidate of rank {candidate.rank}.")
    return by_step


def _rows(sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells in the order of `COLUMNS`; empty for a column that the file lacks."""
    columns, place = list(map(column_name, sheet.header.cells)), f"Line {sheet.header.number}"
    if lacking := [name for name in _REQUIRED if name not in columns]:
        raise BadFile(f"{place}: the header lacks these columns: {', '.join(lacking)}.")
    if repeated := [name for name in COLUMNS if columns.count(name) > 1]:
        raise BadFile(f"{place}: the header has more than one column named {repeated[0]}.")
    places = [columns.index(name) if name in columns else -1 for name in COLUMNS]
    pick, needed, step = itemgetter(*places), max(places) + 1, places[0]
    for line, cells in sheet.rows():
        if len(cells) < needed or any(cells[len(columns) :]):
            raise BadFile(
                f"Line {line} has {len(cells)} cells, and the header has {len(columns)}. "
                "The row is cut short or is not part of the table, or a token that holds "
                f"{sheet.delimiter!r} or a carriage return needs quotes around it."
            )
        if cells[step].isdigit() or column_name(cells[step]) != "step":
            yield line, list(pick([*cells, ""]))


def _describe_bad_row(line: int, row: list[str]) -> str:
    if row[1].strip().lower() in SOURCES and row[1] != row[1].strip():
        return (
            f"Line {line}: the cells are padded with spaces, which cannot be told from a token's own spaces."
        )
    if not row[0].strip():
        return f"Line {line}: step is empty."
    return f"Line {line}: source must be one of {', '.join(SOURCES)}; found {quote(row[1])}."


def _check_same(value: object, earlier: list[tuple[int, object]], line: int) -> None:
    for other_line, other in earlier:
        if other != value:
            raise BadFile(
                f"Lines {other_line} and {line} are of one step, but differ about its selected token."
            )


def _selected(cells: list[str], line: int) -> Selected:
    token_id, cell, prob, logprob, rank, entropy, k_used = cells
    return Selected(
        read_whole_number(token_id, f"Line {line}, selected_token_id"),
        cell,
        read_number(prob, f"Line {line}, selected_prob", 0, 1.01),
        read_number(logprob, f"Line {line}, selected_logprob", -1e4, 0.01),
        read_whole_number(rank, f"Line {line}, selected_rank", 1),
        read_number(entropy, f"Line {line}, entropy", -0.01, 100),
        read_whole_number(k_used, f"Line {line}, k_used"),
    )


def _candidate(row: list[str], line: int, next_rank: int) -> Candidate | None:
    """None for the one row of a step that has no candidates."""
    rank, token_id, cell, prob_cell, logprob = row[2:7]
    prob = read_number(prob_cell, f"Line {line}, prob", 0, 1.01)
    if prob is None:
        if rank.strip() or cell:
            raise BadFile(f"Line {line}: the candidate {quote(cell)} has no prob.")
        return None
    return Candidate(
        read_whole_number(rank, f"Line {line}, rank", 1) or next_rank,
        read_whole_number(token_id, f"Line {line}, token_id"),
        cell,
        prob,
        read_number(logprob, f"Line {line}, logprob", -1e4, 0.01),
    )


def _token(group: Group, text: str, spelled: dict[str, bytes]) -> Token:
    selected, top = group.selected, group.candidates.get(1)
    piece = piece_of(spelled[selected.cell])
    return Token(
        token_id=selected.token_id,
        token=piece.token,
        text=text,
        logprob=best_logprob(selected.prob, selected.logprob),
        rank=selected.rank,
        entropy=selected.entropy and max(selected.entropy, 0.0),
        top_logprob=best_logprob(top.prob, top.logprob) if top else None,
        bytes=piece.bytes,
    )


def _choice(step: dict[str, Group], spelled: dict[str, bytes]) -> Choice:
    listed = {source: _distribution(group, spelled) for source, group in step.items()}
    return Choice(raw=listed["raw"], processed=listed.get("processed"))


def _distribution(group: Group, spelled: dict[str, bytes]) -> Distribution:
    selected, candidates = group.selected, sorted(group.candidates.values())
    pieces = [piece_of(spelled[candidate.cell]) for candidate in candidates]
    return Distribution(
        token_ids=[candidate.token_id for candidate in candidates],
        tokens=[piece.token for piece in pieces],
        probs=[best_prob(candidate.prob, candidate.logprob) for candidate in candidates],
        entropy=selected.entropy and max(selected.entropy, 0.0),
        selected_prob=None if selected.prob is None else best_prob(selected.prob, selected.logprob),
        selected_rank=selected.rank,
        bytes={place: piece.bytes for place, piece in enumerate(pieces) if piece.bytes},
    )


def _warnings(sheet: Sheet, groups: list[Group], cells: set[str], was_converted: bool) -> Iterator[str]:
    if extra := [name[:40] for name in map(column_name, sheet.header.cells) if name and name not in COLUMNS]:
        yield f"These columns were left out: {', '.join(extra[:20])}."
    if short := next((g for g in groups if g.selected.k_used not in (None, len(g.candidates))), None):
        yield (
            f"Some candidates are missing: line {short.line} says that its step has {short.selected.k_used}, "
            f"and the file has {len(short.candidates)}."
        )
    if changed := next(filter(_contradicts_itself, groups), None):
        yield f"The step on line {changed.line} has two texts for one token id. Was one of them edited?"
    if spoiled := sorted(filter(_SPREADSHEET_ERROR.fullmatch, cells)):
        yield f"A spreadsheet took some tokens for formulas, and left {spoiled[0]} in their place."
    if was_converted:
        yield "Every line break in the file is CRLF, so those inside tokens were read as LF."


def _contradicts_itself(group: Group) -> bool:
    token_id, cell = group.selected[:2]
    return token_id is not None and any(
        other.token_id == token_id and other.cell != cell for other in group.candidates.values()
    )
