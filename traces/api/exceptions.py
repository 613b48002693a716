"""The API's one exception handler."""

from typing import Any

from django.http import HttpResponse
from rest_framework.exceptions import APIException, MethodNotAllowed, UnsupportedMediaType

from inference.errors import HeatmapError, InvalidInput
from inference.fields import describe_value
from traces.api.parsers import JsonParser
from traces.forms.labels import labelled
from traces.services.errors import WrongMediaType


def exception_handler(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    """Answer the site's errors and DRF's alike, in the view's error format. Any other is raised again."""
    view, request = context["view"], context["request"]
    match error:
        # The site's own pages show the message beside their forms.
        case HeatmapError() if request.headers.get("X-Heatmap-Page"):
            return view.refuse(labelled(error))
        case HeatmapError():
            return view.refuse(error)
        case MethodNotAllowed():
            message = f"This route takes {', '.join(view.allowed_methods)}; found {request.method}."
            return view.refuse(HeatmapError(message, code="method_not_allowed"), 405)
        case UnsupportedMediaType() if issubclass(view.parser_classes[0], JsonParser):
            sent = request._request.content_type
            found = describe_value(sent) if sent else "none"
            return view.refuse(WrongMediaType(f"Content-Type must be application/json; found {found}."))
        case UnsupportedMediaType():
            return view.refuse(WrongMediaType(str(error.detail)))
        case APIException():
            return view.refuse(InvalidInput(str(error.detail)))
    return None
