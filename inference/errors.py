"""Failures that a user is meant to read. Each has a stable code and a message that names the cause."""

from collections.abc import Iterable, Mapping


class HeatmapError(Exception):
    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code


class InvalidInput(HeatmapError):
    """The request is at fault. `fields` maps each bad field to its messages.

    `mentions` lists the other fields that the messages name, so that a form can show their labels too.
    """

    code = "invalid_request"

    def __init__(
        self,
        message: str,
        *,
        fields: Mapping[str, list[str]] | None = None,
        code: str | None = None,
        mentions: Iterable[str] = (),
    ) -> None:
        super().__init__(message, code=code)
        self.fields = dict(fields or {})
        self.mentions = tuple(mentions)

    @classmethod
    def of(
        cls, field: str, message: str, *, code: str | None = None, mentions: Iterable[str] = ()
    ) -> "InvalidInput":
        return cls(message, fields={field: [message]}, code=code, mentions=mentions)

    @classmethod
    def of_each(cls, messages: Mapping[str, str], *, mentions: Iterable[str] = ()) -> "InvalidInput":
        fields = {field: [message] for field, message in messages.items()}
        return cls(" ".join(messages.values()), fields=fields, mentions=mentions)


class ModelUnavailable(HeatmapError):
    """The model cannot be downloaded or loaded, or is no longer the revision that was asked for."""

    code = "model_unavailable"


class Unsupported(HeatmapError):
    """This model, or this trace, cannot give what was asked."""

    code = "unsupported"


class InferenceFailed(HeatmapError):
    """The model ran and failed: numbers that are not finite, or `out_of_memory`."""

    code = "inference_failed"


class DeviceLost(InferenceFailed):
    """A fault has left the GPU unusable until the process restarts."""

    code = "device_lost"


def check_index(field: str, value: int, count: int) -> None:
    """Refuse an index outside 0..count-1, with the valid range."""
    if not 0 <= value < count:
        valid = f"between 0 and {count - 1}" if count else "an index into a list that is empty here"
        raise InvalidInput.of(field, f"{field} must be {valid}; found {value}.")
