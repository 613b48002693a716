"""A study's form and page, and what else shows it: the embed, the link's picture and the offline file."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from csp.decorators import csp_replace
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.http import require_safe

from inference.params import FIELDS
from inference.studies.parsing import MAX_VARIANTS
from traces.access.downloads import with_size
from traces.access.lookup import is_closed
from traces.access.viewers import Viewer, viewer_of
from traces.conf import site_catalog
from traces.errors import Conflict
from traces.models import Study, Visibility
from traces.render.facts import default_title
from traces.render.study_page import study_context, study_facts, study_offline_chunks
from traces.render.study_wording import default_study_title
from traces.studies.columns import unused_columns
from traces.studies.describe import definition_of, detail_of, get_study, shown_to, summary_of
from traces.studies.examples import EXAMPLES
from traces.studies.link_preview import study_preview_png
from traces.studies.results import all_rows, cases_of
from traces.trace.forms import PLACEHOLDERS
from traces.web.limits import max_cases_bytes
from traces.web.responses import HTML, revalidated, streamed
from traces.web.sharing_form import EditForm, SharingForm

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
    "response_format",
    "system_prompt",
)


@require_safe
def study_page(request: HttpRequest, study_id: str) -> HttpResponse:
    viewer = viewer_of(request)
    study = get_study(viewer, study_id)
    context = _viewer_context(viewer, study)
    context |= {
        "api": f"/api/studies/{study.pk}/",
        "address": request.build_absolute_uri(study.get_absolute_url()),
        "description": study.description or context["finding"].headline,
        "is_owner": viewer.owns(study),
        "unused_columns": unused_columns(shown_to(viewer, study).definition),
        "sharing": EditForm.of(viewer, study),
    }
    return render(request, "studies/study.html", context)


@require_safe
@xframe_options_exempt
@csp_replace({"frame-ancestors": None})  # type: ignore[arg-type]  # Its stub allows no URL arguments.
def embed(request: HttpRequest, study_id: str) -> HttpResponse:
    viewer = viewer_of(request)
    return render(request, "studies/embed.html", _viewer_context(viewer, get_study(viewer, study_id)))


@require_safe
def link_preview(request: HttpRequest, study_id: str) -> HttpResponseBase:
    study = get_study(viewer_of(request), study_id)

    def picture() -> HttpResponse:
        summary = summary_of(study)
        facts = study_facts(summary, study.case_count)
        png = study_preview_png(study.title, facts, summary, is_running=not study.is_finished)
        return HttpResponse(png, content_type="image/png")

    return revalidated(request, [study], picture, study.rows_done)


@require_safe
def offline(request: HttpRequest, study_id: str) -> HttpResponseBase:
    viewer = viewer_of(request)
    study = get_study(viewer, study_id)

    def file() -> HttpResponseBase:
        chunks = partial(offline_page, viewer, study)
        return streamed(request, [study], chunks, HTML, f"study-{study.pk}.html")

    return revalidated(request, [study], file, (study.rows_done, viewer.owns(study)))


def _viewer_context(viewer: Viewer, study: Study) -> dict[str, Any]:
    detail = detail_of(viewer, study)
    context = study_context(
        study.title,
        shown_to(viewer, study).definition,
        detail,
        study.case_count,
        study_id=study.pk,
        is_running=not study.is_finished,
        cannot_average=detail.cannot_average,
    )
    return context | {"row": study, "note": study.description, "detail": detail}


def offline_page(viewer: Viewer, study: Study) -> Iterator[bytes]:
    if not study.is_finished:
        raise Conflict(
            f"This study is still {study.status}. Wait until it has finished.", code="not_finished"
        )
    shown = shown_to(viewer, study)
    cases, rows = map(shown.cells, cases_of(study)), (row for _, row in all_rows(study))
    return study_offline_chunks(
        study.title, shown.definition, summary_of(study), study.case_count, cases, rows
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
        first = definition.variants[0].params
        is_named = source.title not in (
            default_study_title(definition, source.case_count),
            default_title(first),
        )
        initial = {"title": source.title if is_named else "", "visibility": visibility}
    elif example := EXAMPLES.get(request.GET.get("example", "")):
        start, initial = example.definition | {"pasted": example.cases}, {"title": example.title}
    return study_form(request, start, initial, source)


def study_form(
    request: HttpRequest, start: dict[str, Any], initial: dict[str, Any], source: Study | None = None
) -> HttpResponse:
    """`start` is a study's definition with its cases, and `initial` its title and visibility."""
    viewer = viewer_of(request)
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
            "label": with_size(catalog.get(alias)),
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
