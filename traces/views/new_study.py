"""The form for a study. Its script sends it to the API, so this only says what it starts from."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from inference.params import FIELDS
from inference.studies.parsing import MAX_VARIANTS
from traces.conf import site_catalog
from traces.forms.sharing import SharingForm
from traces.forms.study_examples import EXAMPLES
from traces.forms.trace import PLACEHOLDERS
from traces.models import Visibility
from traces.rendering.titles import default_title
from traces.services.access.lookup import is_closed
from traces.services.access.viewers import viewer_of
from traces.services.studies.describe import definition_of, get_study
from traces.services.studies.submit import max_cases_bytes

# A variant's other fields are typed as JSON.
BOXED_FIELDS = (
    "max_new_tokens",
    "temperature",
    "top_p",
    "sample_top_k",
    "min_p",
    "repetition_penalty",
    "seed",
    "use_chat_template",
    "add_bos",
    "stop",
    "system_prompt",
)


@require_safe
def new_study(request: HttpRequest) -> HttpResponse:
    viewer = viewer_of(request)
    source = get_study(viewer, request.GET["from"]) if "from" in request.GET else None
    start: dict[str, Any] = {"variants": [{}]}
    initial = {}
    if source is not None:
        definition = definition_of(source)
        start = definition.as_request() | {"cases_from": source.pk}
        visibility = Visibility.PRIVATE if is_closed(source) else Visibility.UNLISTED
        # A title that was taken from the old prompt is taken from the new one.
        is_named = source.title != default_title(definition.variants[0].params)
        initial = {"title": source.title if is_named else "", "visibility": visibility}
    elif example := EXAMPLES.get(request.GET.get("example", "")):
        start, initial = example.definition | {"pasted": example.cases}, {"title": example.title}
    page = {
        "start": start,
        "models": _models(),
        "settings": [_setting(name) for name in BOXED_FIELDS],
        "max_bytes": max_cases_bytes(),
        "max_variants": MAX_VARIANTS,
    }
    context = {
        "viewer": viewer,
        "source": source,
        "examples": EXAMPLES,
        "form": SharingForm(viewer, initial=initial),
        "page": page,
    }
    return render(request, "studies/new.html", context)


def _models() -> list[dict[str, object]]:
    catalog = site_catalog()
    return [
        {
            "alias": alias,
            "forChat": catalog.chat_model_for(alias),
            "isBehindServer": catalog.is_behind_server(alias),
        }
        for alias in sorted(catalog.entries, key=lambda alias: alias != catalog.default)
    ]


def _setting(name: str) -> dict[str, object]:
    field = FIELDS[name]
    return {
        "name": name,
        "kind": field.rule.kind,
        "label": field.rule.label,
        "help": field.rule.help,
        "placeholder": PLACEHOLDERS.get(name, str(field.default)),
        "isSampling": field.rule.group == "sampling",
    }
