"""Every fault of a request at once. Its checks come in stages, and each stops at what it finds."""

from contextlib import suppress
from typing import Any

from inference.errors import HeatmapError, InvalidInput
from inference.fields import Data, without
from inference.params import FIELDS
from traces.services import submit
from traces.services.access.viewers import Viewer

# In place of a bad value, where the default could put another field at fault.
STAND_INS = {"max_new_tokens": 1, "max_k": FIELDS["max_k"].rule.maximum}
PROMPT_FIELDS = {"prompt", "messages", "prompt_token_ids"}


def further_faults(viewer: Viewer, data: Data, known: set[str]) -> dict[str, list[str]]:
    """The faults outside the `known` fields: each bad field is set aside, and the rest checked again."""
    found: dict[str, list[str]] = {}
    # Any other refusal, such as a limit, ends the search.
    with suppress(HeatmapError):
        # What is sound depends on the model.
        while "model" not in (bad := known | found.keys()):
            try:
                submit.check(viewer, _without_faults(data, bad))
                break
            except InvalidInput as error:
                if not (new := without(error.fields, bad)):
                    break
                found |= new
    return found


def _without_faults(data: Data, bad: set[str]) -> dict[str, Any]:
    rest = without(data, bad) | {name: value for name, value in STAND_INS.items() if name in bad}
    has_lost_text = any(name in FIELDS and FIELDS[name].rule.group == "text" for name in bad)
    return rest | {"prompt": "-"} if has_lost_text and not PROMPT_FIELDS & rest.keys() else rest
