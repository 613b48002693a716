"""The form: a new trace, or an old one's settings run again."""

import json
import re
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect

from inference.derive import BRANCH_FIELDS
from inference.errors import HeatmapError, InvalidInput
from inference.fields import only, without
from inference.params import FIELDS, MAX_NEW_TOKENS, Params, params_as_request
from inference.servers.supported_params import ADAPTED_FIELDS, protocol_of
from traces import storage
from traces.access import lookup
from traces.access.sharing import SHARING_FIELDS
from traces.access.viewers import Viewer, viewer_of
from traces.conf import site_catalog
from traces.errors import Conflict
from traces.models import TraceRow, Visibility
from traces.render.facts import default_title
from traces.trace import derive, queue, submit
from traces.trace.forms import TraceForm, further_errors, linked_values
from traces.trace.replaying import cannot_rerun
from traces.web.sharing_form import form_page


@dataclass(frozen=True)
class Source:
    """The trace that is being run again."""

    row: TraceRow
    params: Params
    is_branch: bool
    cannot_rerun: str | None

    @property
    def initial(self) -> dict[str, Any]:
        visibility = Visibility.PRIVATE if lookup.is_closed(self.row) else Visibility.UNLISTED
        # A scored text, or a branch of one, may be longer than can be asked for. Left blank, it stays so.
        length = self.params.max_new_tokens if self.params.max_new_tokens <= MAX_NEW_TOKENS else None
        # A title that was made from the prompt is left blank, so that it follows a change of the prompt.
        title = None if self.row.title == default_title(self.params) else self.row.title
        return {**vars(self.params), "max_new_tokens": length, "visibility": visibility, "title": title}


class NewTracePage:
    """One request for the form. `traces.collections.pages` extends it with the exercise link."""

    def __init__(self, request: HttpRequest) -> None:
        self.request, self.viewer = request, viewer_of(request)
        self.source = _source(self.viewer, request.GET["from"]) if "from" in request.GET else None

    def respond(self) -> HttpResponse:
        request, viewer = self.request, self.viewer
        if request.method != "POST":
            return self.render(TraceForm(viewer, initial=self.initial() | linked_values(request.GET)), {})
        form, refusal = TraceForm(viewer, _with_visibility(request.POST, self.source)), None
        if form.is_valid() and (pasted := form.report):
            return self.render(TraceForm(viewer, initial=form.filled_from(pasted)), {"pasted": pasted})
        # The gallery's tabs and "More settings" post here only to bring its prompt and model along.
        if request.POST.get("settings") in ("chat", "score"):
            return self.render(TraceForm(viewer, initial=_brought_along(request.POST)), {})
        if "settings" in request.POST:
            return self.render(form, {})
        try:
            if form.is_valid() and (row := self.run(self._values(form))):
                queue.wait_for_first_step(row)
                return redirect(row)
        except HeatmapError as error:
            refusal = error
        known = {*form.errors, *(refusal.fields if isinstance(refusal, InvalidInput) else ())}
        if known and "pasted" not in known:
            for further in further_errors(viewer, self._values(form), known):
                form.add_refusal(further)
        return self.render(form, {}, refusal)

    def initial(self) -> dict[str, Any]:
        return self.source.initial if self.source else {}

    def run(self, values: dict[str, Any]) -> TraceRow | None:
        """Queue the trace, or the first of a batch. With None, the form is shown again."""
        viewer, source, samples = self.viewer, self.source, values.pop("samples", 1)
        if source is not None and source.is_branch and _has_same_start(values, source.params):
            if samples != 1:
                raise InvalidInput.of("samples", "A branch is run again one sample at a time.")
            overrides = dict.fromkeys(name for name in BRANCH_FIELDS if FIELDS[name].is_nullable) | values
            return derive.rerun(viewer, source.row, only(overrides, [*BRANCH_FIELDS, *SHARING_FIELDS])).row
        if samples == 1:
            return submit.submit(viewer, values).row
        return submit.submit_batch(viewer, {**values, "samples": samples})[0].row

    def render(
        self, form: TraceForm, context: dict[str, Any], refusal: HeatmapError | None = None
    ) -> HttpResponse:
        catalog = site_catalog()
        context |= {
            "source": self.source,
            "viewer": self.viewer,
            "models": catalog.entries.values(),
            "chat_models": json.dumps({alias: catalog.chat_model_for(alias) for alias in catalog.entries}),
        }
        return form_page(self.request, "traces/new.html", form, context, refusal)

    def _values(self, form: TraceForm) -> dict[str, Any]:
        values = form.values()
        if self.source is not None:
            params = self.source.params
            values = without(values, _of_the_old_model(values, params)) | _untouched_texts(values, params)
        return _asked(values)


def _brought_along(posted: QueryDict) -> dict[str, Any]:
    """In a chat the prompt is the first message, and a model that cannot chat gives way to one that can."""
    catalog, mode, prompt = site_catalog(), posted["settings"], posted.get("prompt", "").replace("\r\n", "\n")
    model = posted["model"] if posted.get("model") in catalog.entries else catalog.default
    values: dict[str, Any] = {"mode": mode, "prompt": prompt, "model": model}
    if mode == "chat":
        messages = [{"role": "user", "content": prompt}] if prompt else None
        values |= {"messages": messages, "model": catalog.chat_model_for(str(model))}
    return values


def _with_visibility(posted: QueryDict, source: Source | None) -> QueryDict:
    """A form that names no visibility must not open a private trace's copy."""
    data = posted.copy()
    if source is not None and not data.get("visibility"):
        data["visibility"] = source.initial["visibility"]
    return data


def _source(viewer: Viewer, trace_id: str) -> Source:
    row = lookup.get_trace(viewer, trace_id)
    trace, request = storage.load_trace(row), storage.load_request(row)
    params = request.params if request else trace and trace.info.params
    if not params:
        raise Conflict("This trace came from another tool, so there are no settings to run again.")
    has_forced = trace is not None and any(token.forced for token in trace.steps) and not params.is_scoring
    is_branch = bool(request.prefix or request.reported) if request else has_forced
    return Source(row, params, is_branch, cannot_rerun(trace.info) if trace else None)


def _asked(values: dict[str, Any]) -> dict[str, Any]:
    """The form sends every field, and one that was left at its default should adapt to a model's server."""
    if not site_catalog().is_behind_server(values.get("model")):
        return values
    return {n: v for n, v in values.items() if n not in ADAPTED_FIELDS or not _is_default(n, v)}


def _of_the_old_model(values: dict[str, Any], params: Params) -> list[str]:
    """The untouched fields that suited the old model, and that the new one should choose anew.

    A setting that shaped the text, such as an ablation or top-k, is never among them: it is refused by name.
    """
    catalog, model = site_catalog(), values.get("model")
    if model == params.model or model not in catalog.entries:
        return []
    entry, names = catalog.get(model), []
    if entry.server is not None or catalog.is_behind_server(params.model):
        names += [*ADAPTED_FIELDS, "layers", "lens_final_norm", "add_bos"]
    takes_plain_text = entry.server is None or protocol_of(entry).continues
    if (entry.is_base and params.use_chat_template) or not takes_plain_text:
        names.append("use_chat_template")
    recorded = params_as_request(params)
    return [name for name in names if values.get(name) == recorded[name]]


def _is_default(name: str, value: Any) -> bool:
    return bool((tuple(value) if isinstance(value, list) else value) == FIELDS[name].default)


def _untouched_texts(values: dict[str, Any], params: Params) -> dict[str, str]:
    """A text box cannot hold a CR or a NUL, so a text that was not edited is taken from its source."""
    return {
        name: text
        for name, text in vars(params).items()
        if isinstance(text, str) and values.get(name) == re.sub("\r\n?", "\n", text).replace("\0", "\ufffd")
    }


def _has_same_start(values: dict[str, Any], params: Params) -> bool:
    asked = params_as_request(params)
    return all(values.get(name) == asked[name] for name in FIELDS if name not in BRANCH_FIELDS)
