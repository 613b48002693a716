"""All of the site's styles in one answer, since a page cannot be drawn until the last of them is there."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.templatetags.static import static
from django.utils.cache import patch_cache_control
from django.views.decorators.http import require_safe

from traces.rendering.assets import styles


@require_safe
def stylesheet(request: HttpRequest) -> HttpResponse:
    css = styles().replace("../fonts/", static("fonts/"))
    response = HttpResponse(css, content_type="text/css; charset=utf-8")
    patch_cache_control(response, public=True, max_age=settings.WHITENOISE_MAX_AGE)
    return response
