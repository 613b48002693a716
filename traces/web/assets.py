"""What pages load from the site besides static files: all styles in one answer, and QR codes."""

import io
from dataclasses import dataclass

import segno
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.templatetags.static import static
from django.utils.cache import patch_cache_control
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from inference.errors import InvalidInput
from inference.fields import Text, declare, parse_query
from traces.render.assets import styles


@require_safe
def stylesheet(request: HttpRequest) -> HttpResponse:
    css = styles().replace("../fonts/", static("fonts/"))
    response = HttpResponse(css, content_type="text/css; charset=utf-8")
    patch_cache_control(response, public=True, max_age=settings.WHITENOISE_MAX_AGE)
    return response


@dataclass(frozen=True)
class QrQuery:
    # A denser code is too fine for a phone's camera, and slow to draw.
    path: str = declare(Text(max_length=1000))


@require_safe
@cache_control(private=True, max_age=3600)
def qr_code(request: HttpRequest) -> HttpResponse:
    path = parse_query(QrQuery, request.GET).path
    if not (path.startswith("/") and path.isascii()):
        raise InvalidInput.of("path", "path must be an address on this site, such as /t/ID/.")
    code = segno.make_qr(request.build_absolute_uri("/") + path[1:], error="m")
    picture = io.BytesIO()
    code.save(picture, kind="svg", light="#fff", omitsize=True, xmldecl=False)
    return HttpResponse(picture.getvalue(), content_type="image/svg+xml")
