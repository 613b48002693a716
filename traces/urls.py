from django.urls import path

from traces.calls import pages as calls
from traces.catalog import pages as catalog
from traces.collections import owner_link
from traces.collections import pages as collections
from traces.compare import pages as compare
from traces.gallery import pages as gallery
from traces.imports import pages as imports
from traces.ops import operator_link
from traces.ops import pages as ops
from traces.studies import pages as studies
from traces.trace.pages import trace
from traces.web import assets

urlpatterns = [
    path("", gallery.gallery, name="gallery"),
    path("new/", collections.new_trace, name="new"),
    path("import/", imports.import_page, name="import"),
    path("calls/", calls.calls, name="calls"),
    path("calls/delete/", calls.delete, name="delete-calls"),
    path("calls/study/", calls.new_study, name="study-calls"),
    path("compare/", compare.compare, name="compare"),
    path("compare/embed/", compare.embed, name="compare-embed"),
    path("c/owner-link/", owner_link.page, name="collection-owner-link"),
    path("c/<str:collection_id>/", collections.collection, name="collection"),
    path("c/<str:collection_id>/card.png", collections.link_preview, name="collection-preview"),
    path("models/", catalog.models_page, name="models"),
    path("models/cards/", catalog.model_cards, name="model-cards"),
    path("models/add/", catalog.add_model, name="add-model"),
    path("models/remove/", catalog.remove_model, name="remove-model"),
    path("operator/", operator_link.sign_in, name="operator-link"),
    path("status/", ops.status, name="status"),
    path("metrics", ops.metrics, name="metrics"),
    path("site.css", assets.stylesheet, name="stylesheet"),
    path("qr.svg", assets.qr_code, name="qr-code"),
    path("t/<str:trace_id>/", trace.trace_page, name="trace"),
    path("t/<str:trace_id>/embed/", trace.embed, name="embed"),
    path("t/<str:trace_id>/card.png", trace.link_preview, name="link-preview"),
    path("t/<str:trace_id>/offline.html", trace.offline, name="offline"),
    path("t/<str:trace_id>/served-file/", catalog.look_inside, name="served-file"),
    path("studies/new/", studies.new_study, name="new-study"),
    path("s/<str:study_id>/", studies.study_page, name="study"),
    path("s/<str:study_id>/embed/", studies.embed, name="study-embed"),
    path("s/<str:study_id>/card.png", studies.link_preview, name="study-preview"),
    path("s/<str:study_id>/offline.html", studies.offline, name="study-offline"),
]
