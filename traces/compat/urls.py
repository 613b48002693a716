"""A route added here also needs its place in `EXPLORER_PATHS` or `TOKEN_TRAIL_PATHS`, in the settings."""

from django.urls import path

from traces.compat import explorer, trail

app_name = "compat"

urlpatterns = [
    path("tokenize", explorer.TokenizeView.as_view(), name="tokenize"),
    path("trace", explorer.TraceView.as_view(), name="trace"),
    path("attention", explorer.AttentionView.as_view(), name="attention"),
    path("predict", explorer.PredictView.as_view(), name="predict"),
    path("v1/traces", trail.TracesView.as_view(), name="traces"),
    path("v1/models", trail.ModelsView.as_view(), name="models"),
]
