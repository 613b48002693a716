"""The form for a new trace. Its fields, defaults, bounds and help come from `inference.params`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from inference.errors import HeatmapError, InvalidInput
from inference.fields import Data, Field, only, without
from inference.params import FIELDS, MAX_BATCH
from inference.servers.supported_params import protocol_of
from traces.access.downloads import with_size
from traces.access.viewers import Viewer
from traces.conf import site_catalog
from traces.trace import submit
from traces.trace.pasted import Pasted, read_pasted
from traces.web.form_fields import (
    AblationsField,
    IndicesField,
    JsonField,
    LinesField,
    NumberField,
    ProbesField,
    SwitchField,
    TextField,
)
from traces.web.sharing_form import SharingForm

# For each group of parameters: the fold's title, its hint, and the fields that the form adds to it.
FOLDS = {
    "sampling": (
        "Sampling",
        "Length, how adventurous, how many versions, a JSON schema",
        ["samples"],
    ),
    "text": ("Exact tokens", "Give tokens by their numbers, or test a text against the sampler", []),
    "prompting": ("Template", "How the prompt is wrapped: system prompt, tools, start token", []),
    "internals": ("Internals", "What to record inside the model, and what to switch off", []),
    "candidates": ("Candidates", "How many alternatives to keep", []),
    "sharing": ("Title", "By default, the start of the prompt", ["title"]),
}
ALWAYS_SHOWN = ("prompt", "messages", "continuation", "model")
SHOWN_LAST = ("seed", "samples", "stop", "logit_bias", "response_format", "tools", "chat_template_kwargs")
MODES = {"text": "Continue a text", "chat": "Chat", "score": "Score an answer", "paste": "Paste a request"}
# In Chat mode the messages say all of this.
TEXT_ONLY = ("prompt", "system_prompt", "use_chat_template", "prompt_token_ids")
UNUSED_IN_MODE = {
    "text": ("messages", "continuation"),
    "chat": TEXT_ONLY,
    "score": ("messages",),
    "paste": tuple(FIELDS),
}
SCORED = ("continuation", "continuation_token_ids")
# A pasted request replaces the fields of these groups, and leaves the rest as they were.
REQUEST_GROUPS = ("text", "sampling", "prompting")
PLACEHOLDERS = {
    "prompt": "Type the start of a text, such as “The cat sat on the”",
    "continuation": "Type an answer to measure, such as “ mat.”",
    "messages": '[{"role": "user", "content": "Hello"}]',
    "tools": '[{"type": "function", "function": {"name": "weather", "parameters": {}}}]',
    "chat_template_kwargs": '{"enable_thinking": false}',
    "logit_bias": '{"198": -100}',
    "response_format": '{"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}',
    "stop": "One on each line. Write a line break as \\n.",
    "seed": "Random",
    "layers": "All, or such as 0, 4-7",
    "ablate": "Such as h9.9, m3",
    "continuation_token_ids": "Such as 4314, 11",
}
# Past this, a browser's number field rounds.
LARGEST_EXACT = 2**53
CODE_BOX = {"rows": 2, "class": "is-code", "spellcheck": "false", "autocapitalize": "off"}
# In place of a bad value, where the default could put another field at fault.
STAND_INS = {"max_new_tokens": 1, "max_k": FIELDS["max_k"].rule.maximum}
PROMPT_FIELDS = {"prompt", "messages", "prompt_token_ids"}


@dataclass(frozen=True)
class Fold:
    title: str
    hint: str
    fields: list[forms.BoundField]
    is_open: bool


class TraceForm(SharingForm):
    text_only = TEXT_ONLY
    unfolded: tuple[str, ...] = ALWAYS_SHOWN
    mode = TextField(required=False, widget=forms.RadioSelect(choices=list(MODES.items())))
    pasted = TextField(
        label="Request",
        required=False,
        widget=forms.Textarea(
            {**CODE_BOX, "placeholder": '{"model": "…", "messages": [ … ], "max_tokens": 64}'}
        ),
    )
    samples = NumberField(
        required=False,
        initial=1,
        help_text="Run the prompt this many times, to see how the text varies.",
        widget=forms.NumberInput({"min": 1, "max": MAX_BATCH}),
    )

    def __init__(self, viewer: Viewer, data: QueryDict | None = None, **kwargs: Any) -> None:
        super().__init__(viewer, data, **kwargs)
        self.fields = {name: _form_field(field) for name, field in FIELDS.items()} | self.fields
        self.fields["model"].initial = site_catalog().default
        self.fields["mode"].initial = mode_of(data or self.initial)
        self.report: Pasted | None = None
        if data is not None:
            self.data = self._with_defaults(data)
            # What another mode holds is kept on the page, but neither checked nor sent.
            for name in UNUSED_IN_MODE.get(data.get("mode", ""), ()):
                self.fields[name].clean = lambda value: None  # type: ignore[method-assign]

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("mode") == "paste":
            try:
                text, chosen = self.cleaned_data.get("pasted") or "", self.cleaned_data.get("model")
                self.report = read_pasted(text, site_catalog(), chosen)
            except ValidationError as error:
                self.add_error("pasted", error)
        if self.data.get("mode") == "score" and not any(map(self.data.get, SCORED)):
            self.add_error("continuation", "Type the answer to score, or choose Continue a text.")
        return self.cleaned_data

    def values(self) -> dict[str, Any]:
        values = without(super().values(), ("mode", "pasted"))
        if self.data.get("mode") == "chat":
            # The page starts with one empty block, which it does not send.
            return {"messages": [], "use_chat_template": True} | values
        return values

    def filled_from(self, pasted: Pasted) -> dict[str, Any]:
        """The initial values of a form that has the pasted request, and all else as it is here."""
        replaced = [name for name, field in FIELDS.items() if field.rule.group in REQUEST_GROUPS]
        kept = {name: self[name].value() for name in self.fields if name == "model" or name not in replaced}
        values = kept | {"samples": 1} | pasted.values | {"mode": mode_of(pasted.values)}
        catalog = site_catalog()
        is_chat = values["mode"] == "chat" or pasted.values.get("use_chat_template")
        if is_chat and "model" not in pasted.values and values["model"] in catalog.entries:
            values["model"] = catalog.chat_model_for(values["model"])
        return values

    def leave_out(self, *names: str) -> None:
        self.fields = without(self.fields, names)

    def folds(self) -> list[Fold]:
        """A fold starts open if anything in it is at fault or not at its default."""
        folds = []
        for group, (title, hint, added) in FOLDS.items():
            names = [name for name, field in FIELDS.items() if field.rule.group == group] + added
            fields = [self[name] for name in names if name in self.fields and name not in self.unfolded]
            fields.sort(key=lambda field: field.name in SHOWN_LAST)
            folds.append(Fold(title, hint, fields, any(f.errors or _is_changed(f) for f in fields)))
        return [fold for fold in folds if fold.fields]

    def _with_defaults(self, data: QueryDict) -> QueryDict:
        """The gallery's box sends only a prompt and a model, and the rest must not show as blank."""
        filled = data.copy()
        for name, field in self.fields.items():
            if name not in data and field.initial is not None:
                default = field.prepare_value(field.initial)
                filled.setlist(name, list(default) if isinstance(default, tuple) else [str(default)])
        return filled


def mode_of(values: Mapping[str, Any]) -> str:
    return "chat" if values.get("messages") else "score" if any(map(values.get, SCORED)) else "text"


def linked_values(query: QueryDict) -> dict[str, Any]:
    """The fields that a link fills in. Never the visibility, so that no link can publish for anyone."""
    values: dict[str, Any] = only(query.dict(), [*FIELDS, "title", "samples"])
    if "probes" in values:
        values["probes"] = ",".join(query.getlist("probes")).split(",")
    if (mode := query.get("mode")) in MODES:
        values["mode"] = mode
    if (mode == "chat" or values.get("messages")) and "model" not in values:
        values["model"] = site_catalog().chat_model_for(site_catalog().default)
    return values


def further_errors(viewer: Viewer, data: Data, known: set[str]) -> list[InvalidInput]:
    """The errors outside the `known` fields: each bad field is set aside, and the rest checked again."""
    found, bad = [], set(known)
    # Any other refusal, such as a limit, ends the search.
    with suppress(HeatmapError):
        # What is sound depends on the model.
        while "model" not in bad:
            try:
                submit.check(viewer, _without_errors(data, bad))
                break
            except InvalidInput as error:
                if not (new := without(error.fields, bad)):
                    break
                found.append(InvalidInput("", fields=new, mentions=error.mentions))
                bad |= new.keys()
    return found


def _without_errors(data: Data, bad: set[str]) -> dict[str, Any]:
    rest = without(data, bad) | {name: value for name, value in STAND_INS.items() if name in bad}
    has_lost_text = any(name in FIELDS and FIELDS[name].rule.group == "text" for name in bad)
    return rest | {"prompt": "-"} if has_lost_text and not PROMPT_FIELDS & rest.keys() else rest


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
    if param.name in ("prompt", "model"):
        del options["help_text"]
    match rule.kind:
        case "text" if param.name == "model":
            return TextField(widget=forms.Select(choices=_model_choices()), **options)
        case "text":
            return TextField(widget=forms.Textarea({"rows": 3, "dir": "auto", **attributes}), **options)
        case "integer" | "number":
            return NumberField(widget=_number_widget(param, attributes), **options)
        case "boolean":
            choices = [("", "Automatic")] * (param.default is None) + [("true", "On"), ("false", "Off")]
            return SwitchField(widget=forms.Select(choices=choices), **options)
        case "json":
            return JsonField(widget=forms.Textarea({**CODE_BOX, **attributes}), **options)
        case "strings":
            return LinesField(widget=forms.Textarea({**CODE_BOX, **attributes}), **options)
        case "probes":
            return ProbesField(**options)
        case "indices":
            return IndicesField(widget=forms.TextInput(attributes), **options)
        case "ablations":
            return AblationsField(widget=forms.TextInput(attributes), **options)
    raise NotImplementedError(f"The form has no widget for a field of kind {rule.kind}.")


def _model_choices() -> list[Any]:
    """The page knows a server's model by its group, and then says where the text goes."""
    catalog = site_catalog()
    served = [(a, f"{a} ({protocol_of(catalog.get(a)).label} server)") for a in catalog.server_aliases]
    return [("Behind a server", served)] * bool(served) + [
        (alias, with_size(catalog.get(alias))) for alias in catalog.local_aliases
    ]


def _number_widget(param: Field, attributes: Mapping[str, str]) -> forms.Widget:
    rule = param.rule
    if (rule.maximum or 0) > LARGEST_EXACT:
        return forms.TextInput({"inputmode": "numeric", **attributes})
    step = 1 if rule.kind == "integer" else "any"
    return forms.NumberInput({"min": rule.minimum, "max": rule.maximum, "step": step, **attributes})
