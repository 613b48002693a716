"""A trace as CSV: `tokens.csv` has a row for each token, and `trace.csv` one for each candidate."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator

from inference.format.export import floored_log
from inference.format.lazy import AnyTrace, from_index
from inference.format.trace import Choice, Distribution, Info, Token

COLUMNS = (
    *("step", "source", "rank", "token_id", "token", "prob", "logprob"),
    *("selected_token_id", "selected_token", "selected_prob", "selected_logprob", "selected_rank"),
    *("entropy", "k_used"),
)
TOKEN_COLUMNS = ("position", "step", "token_id", "token", "probability", "logprob", "rank", "entropy")
SCHEMA_COLUMNS = ("allowed", "dictated")
SOURCES = ("raw", "processed", "reported")

# What a spreadsheet would run as a formula, and text that would pass for the spelling of bytes.
_NEEDS_GUARD = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r]|bytes:\\x)")
_BYTES = re.compile(r"bytes:((?:\\x[0-9a-f]{2})+)")

Cell = str | float | None


def csv_chunks(trace: AnyTrace) -> Iterator[bytes]:
    """The file, a step at a time. What is unknown is left empty."""
    yield f"{','.join(COLUMNS)}\n".encode()
    listed = from_index(trace.candidates or [], len(trace.prompt_tokens))
    choices = itertools.chain(listed, itertools.repeat(Choice()))
    for step, (token, choice) in enumerate(zip(trace.steps, choices, strict=False)):
        yield csv_lines(_rows(step, token, choice))


def token_columns(info: Info) -> tuple[str, ...]:
    """A trace that was made under a schema has two more."""
    settings = info.params or info.reported
    return TOKEN_COLUMNS + SCHEMA_COLUMNS * bool(settings and settings.response_format)


def tokens_csv_chunks(trace: AnyTrace) -> Iterator[bytes]:
    """The numbers that the page shows, on the trace's own basis. A prompt token has no step."""
    columns = token_columns(trace.info)
    yield f"{','.join(columns)}\n".encode()
    rows = token_rows(
        trace.prompt_tokens, trace.steps, lambda one: write_token(one.token, one.bytes), columns
    )
    while lines := csv_lines(itertools.islice(rows, 1000)):
        yield lines


def token_rows(
    prompt_tokens: Iterable[Token],
    steps: Iterable[Token],
    spell: Callable[[Token], str],
    columns: tuple[str, ...] = TOKEN_COLUMNS,
) -> Iterator[tuple[Cell, ...]]:
    """A row for each token. `columns` are those of `token_columns`."""
    numbered = itertools.chain(zip(itertools.repeat(None), prompt_tokens), enumerate(steps))
    for position, (step, token) in enumerate(numbered):
        probability = None if token.logprob is None else float(f"{math.exp(token.logprob):.7g}")
        numbers = probability, token.logprob, token.rank, token.entropy, token.allowed, int(token.dictated)
        yield (position, step, token.token_id, spell(token), *numbers)[: len(columns)]


def write_token(token: str, hex_bytes: str | None) -> str:
    """A token as a cell that no spreadsheet runs, and that `read_token` gives back exactly."""
    if hex_bytes is not None:
        return "bytes:" + re.sub("..", r"\\x\g<0>", hex_bytes)
    return f"'{token}" if _NEEDS_GUARD.match(token) else token


def read_token(cell: str, *, is_guarded: bool) -> bytes:
    if spelled := _BYTES.fullmatch(cell):
        return bytes.fromhex(spelled[1].replace("\\x", ""))
    return (cell[1:] if is_guarded and cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell).encode()


def lacks_guard(cell: str) -> bool:
    """True of a cell that `write_token` cannot have made. In such a file, an apostrophe is just that."""
    return not cell.startswith("'") and bool(_NEEDS_GUARD.match(cell)) and not _BYTES.fullmatch(cell)


def csv_lines(rows: Iterable[tuple[Cell, ...]]) -> bytes:
    text = io.StringIO()
    # Left to itself, `csv` does not quote a token that is a bare carriage return.
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode()


def _rows(step: int, token: Token, choice: Choice) -> Iterator[tuple[Cell, ...]]:
    listed = {source: found for source in SOURCES if (found := getattr(choice, source)) is not None}
    for source, distribution in (listed or {"reported": Distribution([], [], [])}).items():
        prob = distribution.selected_prob
        logprob = token.logprob if source == "reported" or prob is None else floored_log(prob)
        selected = (token.token_id, write_token(token.token, token.bytes), prob, logprob)
        summary = (distribution.selected_rank, distribution.entropy, len(distribution.probs))
        for candidate in _candidates(distribution) or [(None,) * 5]:
            yield step, source, *candidate, *selected, *summary


def _candidates(distribution: Distribution) -> list[tuple[Cell, ...]]:
    rows = zip(distribution.token_ids, distribution.tokens, distribution.probs, strict=True)
    return [
        (place + 1, token_id, write_token(token, distribution.bytes.get(place)), prob, floored_log(prob))
        for place, (token_id, token, prob) in enumerate(rows)
    ]
