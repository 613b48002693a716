"""Chosen calls as the start of a study: a case for each, and a variant with the newest one's settings."""

from collections.abc import Sequence
from typing import Any

import msgspec

from inference.errors import InvalidInput
from inference.params import MAX_NEW_TOKENS, Params
from traces.calls.summary import Exchange
from traces.models import TraceRow
from traces.web.limits import max_cases_bytes

MAX_CASES = 500
# Each is read to find the answers' text.
MAX_TOKENS = 500_000
# A study reserves room for each row's longest answer, so it does not get a call's open end.
LEAST_NEW_TOKENS = 256
SETTINGS = (
    *("temperature", "top_p", "sample_top_k", "min_p", "repetition_penalty", "presence_penalty"),
    *("frequency_penalty", "logit_bias", "stop", "tools", "chat_template_kwargs", "response_format"),
)


def study_of(rows: Sequence[TraceRow]) -> tuple[dict[str, Any], list[str]]:
    """What the form starts with, and what its user should know of that. `rows` have the newest first."""
    if not 1 <= len(rows) <= MAX_CASES:
        raise InvalidInput(f"Choose from 1 to {MAX_CASES} calls for a study. The filters narrow the list.")
    lines: list[bytes] = []
    variants, size, tokens = [], 0, 0
    for row in rows:
        exchange = Exchange.of(row)
        tokens += len(exchange.trace.tokens) if exchange.trace else 0
        if tokens > MAX_TOKENS:
            raise InvalidInput(f"These calls hold more than {MAX_TOKENS:,} tokens. Choose fewer.")
        if not exchange.messages:
            continue
        case = {"messages": exchange.messages, "recorded_answer": exchange.answer, "call": row.pk}
        lines.append(msgspec.json.encode(case))
        variants.append(_variant(row, exchange))
        if (size := size + len(lines[-1]) + 1) > max_cases_bytes():
            raise InvalidInput("These calls hold more text than a study's cases may. Choose fewer.")
    if not lines:
        raise InvalidInput("None of these calls has a conversation that a study could run.")
    notes = ["Each case has a call’s conversation in “messages”, and its answer in “recorded_answer”."]
    if len(lines) < len(rows):
        notes.append(f"Calls with no readable conversation are left out: {len(rows) - len(lines)} of them.")
    if any(variant != variants[0] for variant in variants):
        notes.append("The calls differ in model or settings. The variant has those of the newest.")
    length = min(max(LEAST_NEW_TOKENS, 2 * max(row.step_count for row in rows)), MAX_NEW_TOKENS)
    variant = variants[0] | {"messages": "{{messages}}", "max_new_tokens": length}
    return {"pasted": b"\n".join(reversed(lines)).decode(), "variants": [variant], "labels": None}, notes


def _variant(row: TraceRow, exchange: Exchange) -> dict[str, Any]:
    stated = {name: getattr(exchange.settings, name) for name in SETTINGS}
    defaults = {name: getattr(Params(), name) for name in SETTINGS}
    given = {name: value for name, value in stated.items() if value not in (None, defaults[name])}
    return {"model": row.model_label, **msgspec.to_builtins(given, str_keys=True)}
