from django.urls import path

from traces.ops import pages

urlpatterns = [
    path("status/", pages.status, name="status"),
    path("metrics", pages.metrics, name="metrics"),
]
