"""A study's first cases, filled in and tokenized, before anything runs."""

from msgspec import Struct

from inference.errors import InvalidInput
from inference.fields import Data
from inference.format.trace import Token
from inference.hub.spec import ModelSpec
from inference.plan import plan
from inference.requests import Request
from inference.studies.definition import Filled, light
from inference.studies.encoding import encode_row
from traces.conf import site_limits
from traces.services.access import limits
from traces.services.access.viewers import Viewer
from traces.services.studies.submit import checked_definition, given_cases, local_spec

SHOWN_CASES = 3
SHOWN_CHARACTERS = 10_000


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
    """`cases` are the first few. With no variants in the request, `rows` is empty."""

    columns: list[str]
    case_count: int
    row_count: int
    cases: list[dict[str, str]]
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
        return Preview(cases.columns, len(cases.rows), 0, shown, [], cases.warnings)
    definition = checked_definition(viewer, data, cases)
    rows = [
        _row(case, variant, definition.fill(variant, cells))
        for case, cells in enumerate(first)
        for variant in range(len(definition.variants))
    ]
    row_count = len(cases.rows) * len(definition.variants)
    return Preview(cases.columns, len(cases.rows), row_count, shown, rows, definition.warnings)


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
