"""A study's page, and what else shows it: the embed, the link's picture and the offline file."""

from functools import partial
from typing import Any

from csp.decorators import csp_replace
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.http import require_safe

from traces.forms.sharing import EditForm
from traces.models import Study
from traces.rendering.study_link_preview import study_preview_png
from traces.rendering.study_page import study_context, study_facts
from traces.responses import HTML, revalidated, study_download
from traces.services.access.viewers import Viewer, viewer_of
from traces.services.studies.columns import unused_columns
from traces.services.studies.describe import detail_of, get_study, shown_to, summary_of
from traces.services.studies.offline import offline_page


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
        return study_download(request, study, partial(offline_page, viewer, study), HTML, "html")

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
