from django.urls import path

from traces.views import (
    collection,
    compare,
    gallery,
    imports,
    link_preview,
    new,
    new_study,
    offline,
    qr_code,
    study,
    stylesheet,
    trace,
)

urlpatterns = [
    path("", gallery.gallery, name="gallery"),
    path("new/", new.new, name="new"),
    path("import/", imports.import_page, name="import"),
    path("compare/", compare.compare, name="compare"),
    path("compare/embed/", compare.embed, name="compare-embed"),
    path("c/<str:collection_id>/", collection.collection, name="collection"),
    path("c/<str:collection_id>/card.png", collection.link_preview, name="collection-preview"),
    path("site.css", stylesheet.stylesheet, name="stylesheet"),
    path("qr.svg", qr_code.qr_code, name="qr-code"),
    path("t/<str:trace_id>/", trace.trace_page, name="trace"),
    path("t/<str:trace_id>/embed/", trace.embed, name="embed"),
    path("t/<str:trace_id>/card.png", link_preview.link_preview, name="link-preview"),
    path("t/<str:trace_id>/offline.html", offline.offline, name="offline"),
    path("studies/new/", new_study.new_study, name="new-study"),
    path("s/<str:study_id>/", study.study_page, name="study"),
    path("s/<str:study_id>/embed/", study.embed, name="study-embed"),
    path("s/<str:study_id>/card.png", study.link_preview, name="study-preview"),
    path("s/<str:study_id>/offline.html", study.offline, name="study-offline"),
]
