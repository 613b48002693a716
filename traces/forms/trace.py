"""The form for a new trace. Its fields, defaults, bounds and help come from `inference.params`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import QueryDict

from inference.fields import Field
from inference.params import FIELDS, MAX_BATCH
from traces.conf import site_catalog
from traces.forms.fields import (
    AblationsField,
    IndicesField,
    JsonField,
    NumberField,
    ProbesField,
    SwitchField,
    TextField,
)
from traces.forms.sharing import SharingForm
from traces.services.access.viewers import Viewer

# For each group of parameters: the fold's title, its hint, and the fields that the form adds to it.
FOLDS = {
    "sampling": ("Sampling", "Length, temperature, seed, several samples", ["samples"]),
    "text": ("Score a text", "Measure an expected answer, or any pasted text", []),
    "prompting": ("Chat", "Template, system prompt, start token", []),
    "internals": ("Internals", "Probes, layers, ablations", []),
    "candidates": ("Candidates", "How many alternatives to keep", []),
    "sharing": ("Title", "By default, the start of the prompt", ["title"]),
}
ALWAYS_SHOWN = ("prompt", "model")
PLACEHOLDERS = {
    "prompt": "The cat sat on the",
    "seed": "Random",
    "layers": "All, or such as 0, 4-7",
    "ablate": "Such as h9.9, m3",
    "continuation_token_ids": "Such as 4314, 11",
}
# Past this, a browser's number field rounds.
LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class Fold:
    title: str
    hint: str
    fields: list[forms.BoundField]
    is_open: bool


class TraceForm(SharingForm):
    samples = NumberField(
        required=False,
        initial=1,
        help_text="Sample the prompt this many times, each with the next seed.",
        widget=forms.NumberInput({"min": 1, "max": MAX_BATCH}),
    )

    def __init__(self, viewer: Viewer, data: QueryDict | None = None, **kwargs: Any) -> None:
        super().__init__(viewer, data, **kwargs)
        self.fields = {name: _form_field(field) for name, field in FIELDS.items()} | self.fields
        self.fields["model"].initial = site_catalog().default
        if data is not None:
            self.data = self._with_defaults(data)

    def folds(self) -> list[Fold]:
        """A fold starts open if anything in it is at fault or not at its default."""
        folds = []
        for group, (title, hint, added) in FOLDS.items():
            names = [n for n, field in FIELDS.items() if field.rule.group == group and n not in ALWAYS_SHOWN]
            fields = [self[name] for name in names + added]
            folds.append(Fold(title, hint, fields, any(f.errors or _is_changed(f) for f in fields)))
        return folds

    def _with_defaults(self, data: QueryDict) -> QueryDict:
        """The gallery's box sends only a prompt and a model, and the rest must not show as blank."""
        filled = data.copy()
        for name, field in self.fields.items():
            if name not in data and field.initial is not None:
                default = field.prepare_value(field.initial)
                filled.setlist(name, list(default) if isinstance(default, tuple) else [str(default)])
        return filled


def _is_changed(bound: forms.BoundField) -> bool:
    default = bound.field.prepare_value(bound.field.initial)
    return _spelled(bound.value()) != _spelled(default)


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return "".join(value)
    return "" if value is None else str(value)


def _form_field(param: Field) -> forms.Field:
    rule = param.rule
    options = {"label": rule.label, "help_text": rule.help, "initial": param.default, "required": False}
    attributes = {"placeholder": PLACEHOLDERS[param.name]} if param.name in PLACEHOLDERS else {}
    if param.name in ALWAYS_SHOWN:
        del options["help_text"]
    match rule.kind:
        case "text" if param.name == "model":
            return TextField(widget=forms.Select(choices=[(a, a) for a in site_catalog().entries]), **options)
        case "text":
            return TextField(widget=forms.Textarea({"rows": 3, "dir": "auto", **attributes}), **options)
        case "integer" | "number":
            return NumberField(widget=_number_widget(param, attributes), **options)
        case "boolean":
            choices = [("", "Automatic")] * (param.default is None) + [("true", "On"), ("false", "Off")]
            return SwitchField(widget=forms.Select(choices=choices), **options)
        case "json" | "strings":
            return JsonField(widget=forms.Textarea({"rows": 2, **attributes}), **options)
        case "probes":
            return ProbesField(**options)
        case "indices":
            return IndicesField(widget=forms.TextInput(attributes), **options)
        case "ablations":
            return AblationsField(widget=forms.TextInput(attributes), **options)
    raise NotImplementedError(f"The form has no widget for a field of kind {rule.kind}.")


def _number_widget(param: Field, attributes: Mapping[str, str]) -> forms.Widget:
    rule = param.rule
    if (rule.maximum or 0) > LARGEST_EXACT:
        return forms.TextInput({"inputmode": "numeric", **attributes})
    step = 1 if rule.kind == "integer" else "any"
    return forms.NumberInput({"min": rule.minimum, "max": rule.maximum, "step": step, **attributes})
