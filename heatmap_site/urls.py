from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from traces.calls.endpoint import ChatCompletionsView
from traces.ops.api import HealthView

urlpatterns = [
    # The site's own form also offers to revoke API tokens.
    path("admin/password_change/", RedirectView.as_view(pattern_name="accounts:password")),
    path("admin/", admin.site.urls),
    path("health", HealthView.as_view(), name="health"),
    path("account/", include("traces.accounts.urls")),
    path("api/", include("traces.api_urls")),
    path("v1/chat/completions", ChatCompletionsView.as_view(), name="chat-completions"),
    path("", include("traces.compat.urls")),
    path("", include("traces.urls")),
]
