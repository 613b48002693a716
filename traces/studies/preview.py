"""A study's first cases, filled in and tokenized, before anything runs."""

from collections.abc import Iterator
from itertools import chain, product

from msgspec import Struct
from msgspec.structs import replace

from inference.errors import InvalidInput
from inference.fields import Data
from inference.format.trace import Token
from inference.hub.spec import ModelSpec
from inference.plan import plan
from inference.requests import Request
from inference.studies.cases import Cases
from inference.studies.checks import USUAL_BYTES_PER_TOKEN
from inference.studies.definition import Definition, Filled, label_key, without_probes
from inference.studies.encoding import Known, encode_row
from traces.access import limits
from traces.access.viewers import Viewer
from traces.conf import site_limits
from traces.studies.submit import checked_definition, given_cases, local_spec

SHOWN_CASES = 3
SHOWN_CHARACTERS = 10_000
# The form sends the shown cases back to be filled in, so one is cut short only if it has more than this.
CASE_CHARACTERS = 200_000
# The tokens of all rows together, and the characters of one row's spellings.
SHOWN_TOKENS, SPELLING_CHARACTERS = 22_000, 20_000
ABRIDGED_SPELLING = 100
MOST_CHOICES, CHOICE_CHARACTERS = 12, 40


class PreviewRow(Struct, frozen=True):
    """`prompt` is the plain prompt, or the last user message. `labels` has the filled spellings.

    The tokens are null for a model behind a server, and for a row whose `error` says why it will fail.
    A row that `is_abridged` was too large to show whole: it has only the start of each label's first
    spelling, no `label_tokens`, and perhaps no `prompt_tokens`.
    """

    case: int
    variant: int
    prompt: str | None
    labels: dict[str, list[str]]
    expected: str | None
    prompt_tokens: list[Token] | None = None
    label_tokens: dict[str, list[list[Token]]] | None = None
    error: str | None = None
    is_abridged: bool = False


class Preview(Struct, frozen=True):
    """`cases` are the first few. With no variants in the request, `rows` is empty.

    `choices` has the values of each column that has only a few short ones, as a column of labels does.
    """

    columns: list[str]
    case_count: int
    row_count: int
    cases: list[dict[str, str]]
    choices: dict[str, list[str]]
    rows: list[PreviewRow]
    warnings: list[str]


def preview(viewer: Viewer, data: Data, file: bytes | None = None) -> Preview:
    """Refuses what `submit` would, and queues nothing."""
    limits.require_may_run(viewer)
    limits.admit_study_check(viewer)
    cases = given_cases(viewer, data, file)
    first = cases.rows[:SHOWN_CASES]
    shown = [dict(zip(cases.columns, _cut(cells), strict=True)) for cells in first]
    if data.get("variants") is None:
        return Preview(cases.columns, len(cases.rows), 0, shown, _choices(cases), [], cases.warnings)
    definition = checked_definition(viewer, data, cases)
    rows = list(_rows(definition, first))
    row_count = len(cases.rows) * len(definition.variants)
    return Preview(
        cases.columns, len(cases.rows), row_count, shown, _choices(cases), rows, definition.warnings
    )


def _cut(cells: list[str]) -> list[str]:
    if sum(map(len, cells)) <= CASE_CHARACTERS:
        return cells
    return [cell[: min(SHOWN_CHARACTERS, CASE_CHARACTERS // len(cells))] for cell in cells]


def _choices(cases: Cases) -> dict[str, list[str]]:
    choices = {}
    for name, cells in zip(cases.columns, zip(*cases.rows, strict=True), strict=True):
        # Reversed, so that each value keeps its first spelling.
        spelled = {label_key(cell): cell.strip() for cell in reversed(dict.fromkeys(cells))}
        values = [spelled[key] for key in sorted(spelled) if key]
        if 2 <= len(values) <= MOST_CHOICES and max(map(len, values)) <= CHOICE_CHARACTERS:
            choices[name] = values
    return choices


def _rows(definition: Definition, cases: list[list[str]]) -> Iterator[PreviewRow]:
    """By case and then by variant, so the first case is the last to be abridged."""
    room, known = SHOWN_TOKENS, Known()
    for case, variant in product(range(len(cases)), range(len(definition.variants))):
        row = PreviewRow(case, variant, None, {}, definition.expected_of(cases[case]))
        try:
            filled = definition.fill(variant, cases[case], case)
            row = _with_texts(row, filled, has_room=room > 0)
            if room > 0 and (spec := local_spec(str(filled.params.model))) is not None:
                row = _with_tokens(row, filled, spec, known)
        except InvalidInput as error:
            row = replace(row, error=error.message)
        spelled = chain.from_iterable((row.label_tokens or {}).values())
        room -= len(row.prompt_tokens or ()) + sum(map(len, spelled))
        if row.prompt_tokens is None:
            room -= sum(map(len, chain([row.prompt or ""], *row.labels.values()))) // USUAL_BYTES_PER_TOKEN
        yield row


def _with_texts(row: PreviewRow, filled: Filled, *, has_room: bool) -> PreviewRow:
    prompt, labels = filled.params.last_prompt, filled.labels
    is_whole = has_room and sum(map(len, chain(*labels.values()))) <= SPELLING_CHARACTERS
    labels = labels if is_whole else {name: [own[0][:ABRIDGED_SPELLING]] for name, own in labels.items()}
    return replace(row, prompt=prompt and prompt[:SHOWN_CHARACTERS], labels=labels, is_abridged=not is_whole)


def _with_tokens(row: PreviewRow, filled: Filled, spec: ModelSpec, known: Known) -> PreviewRow:
    tokens = spec.encoder.vocabulary.tokens
    if not filled.labels:
        prompt_ids = plan(Request(without_probes(filled.params)), spec, site_limits()).prompt_ids
        return replace(row, prompt_tokens=tokens(prompt_ids), label_tokens={})
    encoded = encode_row(filled, spec, None, site_limits(), known)
    prompt_ids = encoded.plan.prompt_ids
    if row.is_abridged:
        return replace(row, prompt_tokens=tokens(prompt_ids))
    # After the prompt's last token, since a text's first token may lose its space.
    label_tokens = {
        name: [tokens([prompt_ids[-1], *ids])[1:] for ids in listed]
        for name, listed in encoded.spellings.items()
    }
    return replace(row, prompt_tokens=tokens(prompt_ids), label_tokens=label_tokens)
