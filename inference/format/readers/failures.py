"""What a file says where a request failed. Servers and batches each put it somewhere else."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from inference.format.readers.lenient import decoder
from inference.format.readers.limits import quote
from inference.format.readers.records import Record, Skip

KEYS = {"error", "error_str", "status_code", "stop_reason", "custom_id", "processed_time"}
_FAILED_STATUS = re.compile(rb'"?[45]\d\d"?')
# An address, a credential by its usual start, or a run of characters that is too long to be a word.
_SECRET = re.compile(
    r"\b(?:https?://|sk-|gsk_|hf_|AIza|Bearer\s)\S*|\b\d{1,3}(?:\.\d{1,3}){3}\S*|[A-Za-z0-9]{24,}"
)


@dataclass(frozen=True)
class Failure(Skip):
    """It is kept as a trace after all if the file says which call it was."""

    message: str = ""


def stated_error(record: Record) -> Skip | None:
    """The error that an object names."""
    names = ["error", "error_str"]
    names += ["message"] * record.holds("object", b'"error"') + ["status"] * (
        "processed_time" in record.fields
    )
    for name in names:
        if (record.holds(name, b"{") or record.holds(name, b'"')) and (error := _parsed(record, name)):
            return _failure(record, message_of(error))
    if "stop_reason" in record.fields and record.holds("content", b"["):
        return Skip(f"{record.place}: this is an Anthropic message, and that API gives no logprobs.")
    return None


def implied_error(record: Record) -> Skip | None:
    """The failure of an object that holds neither a response nor an error."""
    if _FAILED_STATUS.fullmatch(status := bytes(record.fields.get("status_code", b""))):
        body = _parsed(record, "body") if "body" in record.fields else None
        return _failure(record, message_of(body) if body else f"HTTP {status.decode()}")
    if "custom_id" in record.fields:
        return Skip(
            f"{record.place}: this line of a batch holds no response. Import the batch's output file."
        )
    return None


def without_secrets(text: str) -> str:
    return _SECRET.sub("…", text)


def _parsed(record: Record, name: str) -> Any:
    """An error is short. A long value is not parsed, since that could take far more memory than its text."""
    json = record.fields[name]
    try:
        return decoder(Any).decode(json) if len(json) < 100_000 else "too long to show"
    except msgspec.ValidationError:
        return "unreadable"


def message_of(error: Any) -> str:
    """Only a message is taken: an error's other fields may hold the request's headers."""
    while isinstance(error, dict | list):
        if isinstance(error, list):
            error = next(iter(error), None)
            continue
        error = next(
            (error[key] for key in ("message", "error", "detail", "code", "type") if error.get(key)), None
        )
    return str(error) if isinstance(error, str | int) else "with no message"


def _failure(record: Record, message: str) -> Failure:
    said = f"answered with an error, {quote(without_secrets(message), 200)}."
    return Failure(f"{record.place}: the server {said}", message=f"The server {said}")
