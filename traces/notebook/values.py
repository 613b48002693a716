"""Between a notebook's Python values and the API's JSON, and out to pandas."""

import json
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from msgspec import UNSET

from inference.errors import InvalidInput
from inference.params import Ablation, Params, params_as_request
from inference.params.edits import Edit


def as_json(value: Any) -> Any:
    """Tuples, ranges, NumPy's and torch's numbers, `Edit` and `Ablation`, as the API spells them."""
    match value:
        case Mapping():
            return {str(as_json(key)): as_json(inner) for key, inner in value.items()}
        case list() | tuple() | range():
            return [as_json(inner) for inner in value]
        case Edit():
            return as_json({name: inner for name, inner in vars(value).items() if _is_set(name, inner)})
        case Ablation():
            return params_as_request(Params(ablate=(value,)))["ablate"][0]
    return value.tolist() if hasattr(value, "tolist") else value


def json_body(fields: Mapping[str, Any]) -> dict[str, Any]:
    """What `Client.call` needs to send these as JSON."""
    return {"content": json_text(fields), "headers": {"Content-Type": "application/json"}}


def json_text(fields: Mapping[str, Any]) -> str:
    try:
        return json.dumps(as_json(fields), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A field holds something that JSON cannot: {error}.") from None


def pandas() -> ModuleType:
    try:
        import pandas
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("to_dataframe needs pandas: pip install pandas", name="pandas") from error
    return pandas


def _is_set(name: str, value: Any) -> bool:
    is_empty = value is None or value is UNSET or (isinstance(value, tuple) and not value)
    return not is_empty and not (name == "from_position" and value == 0)
