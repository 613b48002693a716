"""Fields that only convert. What they cannot convert goes on as it is, for a service to word the fault."""

import json
import math
import re
from typing import Any

import msgspec
from django import forms
from django.core.exceptions import ValidationError

from inference.errors import InvalidInput
from inference.format.ablation import read_ablations, spell_ablations
from inference.params import PROBES, Params, params_as_request
from traces.web.parsers import read_json

PROBE_LABELS = {"logit_lens": "Logit lens", "attention": "Attention", "activations": "Activations"}
# A range is a few bytes to send, so the list that it stands for needs a limit of its own.
MAX_EXPANDED = 10_000
ESCAPE = re.compile(r"\\(?:[nrtbf\\]|u00[0-9a-fA-F]{2})")
NEEDS_ESCAPE = re.compile(r"[\x00-\x1f\\]")


class TextField(forms.Field):
    """Exact text. Django's own field would trim it and refuse a NUL."""

    def to_python(self, value: Any) -> Any:
        # Browsers send each line break as CRLF, whatever was typed.
        return value.replace("\r\n", "\n") if value else None


class NumberField(forms.Field):
    def to_python(self, value: Any) -> Any:
        text = (value or "").strip()
        if re.fullmatch(r"[+-]?[0-9]{1,100}", text):
            return int(text)
        try:
            return number if math.isfinite(number := float(text)) else text
        except ValueError:
            return text or None


class SwitchField(forms.Field):
    """On, off, or left to the model."""

    def to_python(self, value: Any) -> Any:
        return {"true": True, "false": False, "": None}.get(value, value)

    def prepare_value(self, value: Any) -> Any:
        return str(value).lower() if isinstance(value, bool) else value


class ProbesField(forms.Field):
    widget = forms.CheckboxSelectMultiple(choices=[(probe, PROBE_LABELS[probe]) for probe in PROBES])

    def to_python(self, value: Any) -> Any:
        ticked = [probe for probe in value or () if probe]
        # The form opens with all of them ticked, so that stands for leaving the field out.
        return ticked if value and set(ticked) != set(PROBES) else None


class IndicesField(forms.Field):
    """Such as "0, 4-7"."""

    def to_python(self, value: Any) -> Any:
        indices: list[int | str] = []
        for word in re.findall(r"[^\s,\[\]]+", value or ""):
            span = re.fullmatch(r"([0-9]{1,3})-([0-9]{1,3})", word)
            if span and len(indices) < MAX_EXPANDED:
                indices += range(int(span[1]), int(span[2]) + 1) or [word]
            else:
                indices.append(int(word) if re.fullmatch(r"[0-9]{1,18}", word) else word)
        return indices or None

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value


class LinesField(forms.Field):
    """One exact string on each line. A line break or a tab within one is written as in JSON."""

    def to_python(self, value: Any) -> Any:
        lines = filter(None, re.split(r"\r?\n", value or ""))
        return [ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), line) for line in lines] or None

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        return "\n".join(NEEDS_ESCAPE.sub(lambda letter: json.dumps(letter[0])[1:-1], line) for line in value)


class JsonField(forms.Field):
    def to_python(self, value: Any) -> Any:
        if not (value or "").strip():
            return None
        try:
            return read_json(value, "This is not JSON", "This JSON is nested too deeply.")
        except InvalidInput as error:
            raise ValidationError(error.message) from None

    def prepare_value(self, value: Any) -> Any:
        if value is None or isinstance(value, str):
            return value
        indent = 2 if isinstance(value, list | tuple) else None
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=indent) if value else ""


class AblationsField(forms.Field):
    """Such as "h9.9, m3@14"."""

    def to_python(self, value: Any) -> Any:
        if not (value or "").strip():
            return None
        ablations = read_ablations(value)
        if ablations is None:
            raise ValidationError("Write heads as h9.9 and MLPs as m3, with commas between them.")
        return params_as_request(Params(ablate=ablations))["ablate"]

    def prepare_value(self, value: Any) -> Any:
        return spell_ablations(value) if isinstance(value, tuple) else value
