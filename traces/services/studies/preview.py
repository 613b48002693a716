"""A study's first cases, filled in and tokenized, before anything runs."""

from msgspec import Struct

from inference.errors import InvalidInput
from inference.fields import Data
from inference.format.trace import Token
from inference.hub.spec import ModelSpec
from inference.plan import plan
from inference.requests import Request
from inference.studies.cases import Cases
from inference.studies.definition import Filled, label_key, light
from inference.studies.encoding import encode_row
from traces.conf import site_limits
from traces.services.access import limits
from traces.services.access.viewers import Viewer
from traces.services.studies.submit import checked_definition, given_cases, local_spec

SHOWN_CASES = 3
SHOWN_CHARACTERS = 10_000
MOST_CHOICES, CHOICE_CHARACTERS = 12, 40


class PreviewRow(Struct, frozen=True):
    """`prompt` is the plain prompt, or the last user message. `labels` has the filled spellings.

    The tokens are null for a model behind a server, and for a row whose `error` says why it will fail.
    """

    case: int
    variant: int
    prompt: str | None
    labels: dict[str, list[str]]
    expected: str | None
    prompt_tokens: list[Token] | None = None
    label_tokens: dict[str, list[list[Token]]] | None = None
    error: str | None = None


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
    cases = given_cases(viewer, data, file)
    first = cases.rows[:SHOWN_CASES]
    shown = [
        {name: cell[:SHOWN_CHARACTERS] for name, cell in zip(cases.columns, row, strict=True)}
        for row in first
    ]
    if data.get("variants") is None:
        return Preview(cases.columns, len(cases.rows), 0, shown, _choices(cases), [], cases.warnings)
    definition = checked_definition(viewer, data, cases)
    rows = [
        _row(case, variant, definition.fill(variant, cells, case))
        for case, cells in enumerate(first)
        for variant in range(len(definition.variants))
    ]
    row_count = len(cases.rows) * len(definition.variants)
    return Preview(
        cases.columns, len(cases.rows), row_count, shown, _choices(cases), rows, definition.warnings
    )


def _choices(cases: Cases) -> dict[str, list[str]]:
    choices = {}
    for name, cells in zip(cases.columns, zip(*cases.rows, strict=True), strict=True):
        # Reversed, so that each value keeps its first spelling.
        spelled = {label_key(cell): cell.strip() for cell in reversed(dict.fromkeys(cells))}
        values = [spelled[key] for key in sorted(spelled) if key]
        if 2 <= len(values) <= MOST_CHOICES and max(map(len, values)) <= CHOICE_CHARACTERS:
            choices[name] = values
    return choices


def _row(case: int, variant: int, filled: Filled) -> PreviewRow:
    prompt = filled.params.last_prompt
    known = (case, variant, prompt and prompt[:SHOWN_CHARACTERS], filled.labels, filled.expected)
    if (spec := local_spec(str(filled.params.model))) is None:
        return PreviewRow(*known)
    try:
        return PreviewRow(*known, *_tokens(filled, spec))
    except InvalidInput as error:
        return PreviewRow(*known, error=error.message)


def _tokens(filled: Filled, spec: ModelSpec) -> tuple[list[Token], dict[str, list[list[Token]]]]:
    tokens = spec.encoder.vocabulary.tokens
    if not filled.labels:
        return tokens(plan(Request(light(filled.params)), spec, site_limits()).prompt_ids), {}
    encoded = encode_row(filled, spec, None, site_limits())
    prompt_ids = encoded.plan.prompt_ids
    # After the prompt's last token, since a text's first token may lose its space.
    return tokens(prompt_ids), {
        name: [tokens([prompt_ids[-1], *ids])[1:] for ids in listed]
        for name, listed in encoded.spellings.items()
    }
