from django.urls import path

from traces.collections import pages as collections_pages
from traces.compare import pages as compare_pages
from traces.gallery import pages as gallery_pages
from traces.imports import pages as imports_pages
from traces.studies import pages as studies_pages
from traces.trace.pages import new, trace
from traces.web import assets

urlpatterns = [
    path("", gallery_pages.gallery, name="gallery"),
    path("new/", new.new, name="new"),
    path("import/", imports_pages.import_page, name="import"),
    path("compare/", compare_pages.compare, name="compare"),
    path("compare/embed/", compare_pages.embed, name="compare-embed"),
    path("c/<str:collection_id>/", collections_pages.collection, name="collection"),
    path("c/<str:collection_id>/card.png", collections_pages.link_preview, name="collection-preview"),
    path("site.css", assets.stylesheet, name="stylesheet"),
    path("qr.svg", assets.qr_code, name="qr-code"),
    path("t/<str:trace_id>/", trace.trace_page, name="trace"),
    path("t/<str:trace_id>/embed/", trace.embed, name="embed"),
    path("t/<str:trace_id>/card.png", trace.link_preview, name="link-preview"),
    path("t/<str:trace_id>/offline.html", trace.offline, name="offline"),
    path("studies/new/", studies_pages.new_study, name="new-study"),
    path("s/<str:study_id>/", studies_pages.study_page, name="study"),
    path("s/<str:study_id>/embed/", studies_pages.embed, name="study-embed"),
    path("s/<str:study_id>/card.png", studies_pages.link_preview, name="study-preview"),
    path("s/<str:study_id>/offline.html", studies_pages.offline, name="study-offline"),
]
