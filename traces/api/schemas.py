"""JSON Schemas of request bodies. A model parameter's comes from its rule in `inference.params`."""

from collections.abc import Iterable

from inference.derive import BRANCH_FIELDS, SCORE_FIELDS
from inference.params import FIELDS, MAX_BATCH, MAX_INDEX, PROBES, ParamField
from traces.api.openapi import Schema
from traces.models import Visibility
from traces.models.trace import TITLE_LENGTH
from traces.services.preview import PREVIEW_FIELDS

INDEX: Schema = {"type": "integer", "minimum": 0, "maximum": MAX_INDEX}
TEXT: Schema = {"type": "string", "minLength": 1}


def object_schema(
    properties: dict[str, Schema], required: Iterable[str] = (), example: Schema | None = None
) -> Schema:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | {"required": list(required)} | ({"examples": [example]} if example else {})


_ABLATION = {
    "oneOf": [
        object_schema({"layer": INDEX, "head": INDEX, "from_position": INDEX}, ["layer", "head"]),
        object_schema({"layer": INDEX, "mlp": {"const": True}, "from_position": INDEX}, ["layer", "mlp"]),
    ]
}
_KINDS: dict[str, Schema] = {
    "text": {"type": "string"},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "probes": {"type": "array", "items": {"enum": list(PROBES)}},
    "indices": {"type": "array", "items": INDEX, "minItems": 1},
    "ablations": {"type": "array", "items": _ABLATION},
}


def parameter_schema(field: ParamField, with_default: bool) -> Schema:
    rule = field.rule
    schema = {**_KINDS[rule.kind], "description": rule.help}
    if rule.minimum is not None:
        schema |= {
            "exclusiveMinimum" if rule.above_minimum else "minimum": rule.minimum,
            "maximum": rule.maximum,
        }
    if field.default in (None, ()):
        schema["type"] = [schema["type"], "null"]
    elif with_default:
        schema["default"] = field.default
    return schema


def _parameters(names: Iterable[str], *, with_defaults: bool = False) -> dict[str, Schema]:
    """Without defaults, for a route where a field that is left out keeps the source trace's value."""
    return {name: parameter_schema(FIELDS[name], with_defaults) for name in names}


SHARING: dict[str, Schema] = {
    "title": {
        "type": ["string", "null"],
        "maxLength": TITLE_LENGTH,
        "description": "Left out, from the prompt.",
    },
    "visibility": {
        "type": "string",
        "enum": Visibility.values,
        "description": "Who sees it: everyone, in the gallery; those with the link; or only the owner.",
    },
}
_TRACE = _parameters(FIELDS, with_defaults=True) | SHARING
_PROMPTS = {"type": "array", "items": TEXT, "minItems": 1, "maxItems": MAX_BATCH}
_SAMPLES = {"type": "integer", "minimum": 1, "maximum": MAX_BATCH}

TRACE_BODY = object_schema(_TRACE, example={"prompt": "The cat sat on the", "max_new_tokens": 8})
BATCH_BODY = object_schema(
    {
        "prompts": {**_PROMPTS, "description": "One trace for each, in place of prompt."},
        "samples": {**_SAMPLES, "description": "This many traces of the one prompt."},
        **_TRACE,
    },
    example={"prompt": "The cat sat on the", "samples": 2, "max_new_tokens": 8},
)
CHANGE_BODY = object_schema(
    {**SHARING, "title": {**TEXT, "maxLength": TITLE_LENGTH}}, example={"title": "Where the cat sat"}
)
BRANCH_BODY = object_schema(
    {
        "step": {**INDEX, "description": "The step to replace. Those before it are kept."},
        "token_id": {**INDEX, "description": "The token to put there."},
        "text": {**TEXT, "description": "Text to put there, in place of token_id."},
        **_parameters(BRANCH_FIELDS),
        **SHARING,
    },
    required=["step"],
    example={"step": 0, "text": " sofa"},
)
RERUN_BODY = object_schema(
    _parameters(BRANCH_FIELDS) | SHARING, example={"ablate": [{"layer": 1, "head": 0}]}
)
SCORE_BODY = object_schema(_parameters(SCORE_FIELDS) | SHARING, example={"prompt": "The dog slept on the"})
TOKENIZE_BODY = object_schema(
    _parameters(PREVIEW_FIELDS), ["prompt"], example={"prompt": "The cat sat on the"}
)
