from django.urls import include, path
from django.views.generic import TemplateView

from traces.collections import api as collections_api
from traces.compare import api as compare_api
from traces.gallery import api as gallery_api
from traces.imports import api as imports_api
from traces.ops import api as ops_api
from traces.studies import api as studies_api
from traces.trace.api import files, making, questions, trace

app_name = "api"

one_trace = [
    path("", trace.TraceView.as_view(), name="trace"),
    path("steps/", trace.StepsView.as_view(), name="steps"),
    path("parts/<str:name>/", trace.PartView.as_view(), name="part"),
    path("family/", trace.FamilyView.as_view(), name="family"),
    path("tokens.csv", files.TokensCsvView.as_view(), name="tokens-csv"),
    path("trace.json", files.TraceJsonView.as_view(), name="trace-json"),
    path("trace.csv", files.TraceCsvView.as_view(), name="trace-csv"),
    path("archive.json.gz", files.ArchiveView.as_view(), name="trace-archive"),
    path("cancel/", trace.CancelView.as_view(), name="cancel"),
    path("branch/", making.BranchView.as_view(), name="branch"),
    path("rerun/", making.RerunView.as_view(), name="rerun"),
    path("without/", making.WithoutView.as_view(), name="without"),
    path("patch/", making.PatchView.as_view(), name="patch"),
    path("continue/", making.ContinueView.as_view(), name="continue"),
    path("score/", making.ScoreView.as_view(), name="score"),
]

one_collection = [
    path("", collections_api.CollectionView.as_view(), name="collection"),
    path("items/", collections_api.ItemsView.as_view(), name="items"),
    path("items/<str:item_id>/", collections_api.ItemView.as_view(), name="item"),
    path("invitation/", collections_api.InvitationView.as_view(), name="invitation"),
]

one_study = [
    path("", studies_api.StudyView.as_view(), name="study"),
    path("cancel/", studies_api.CancelView.as_view(), name="cancel-study"),
    path("resume/", studies_api.ResumeView.as_view(), name="resume-study"),
    path("rows/", studies_api.RowsView.as_view(), name="study-rows"),
    path("rows.csv", studies_api.RowsCsvView.as_view(), name="study-csv"),
    path("rows/<int:case>/<int:variant>/trace/", studies_api.RowTraceView.as_view(), name="study-trace"),
    path("attribution/", studies_api.MeanAttributionView.as_view(), name="study-attribution"),
    path("patching/", studies_api.MeanPatchingView.as_view(), name="study-patching"),
]

urlpatterns = [
    path("traces/<str:trace_id>/", include(one_trace)),
    path("traces/", gallery_api.TracesView.as_view(), name="traces"),
    path("collections/<str:collection_id>/", include(one_collection)),
    path("collections/", collections_api.CollectionsView.as_view(), name="collections"),
    path("exercises/<str:key>/", collections_api.ExerciseView.as_view(), name="exercise"),
    path("batches/", making.BatchesView.as_view(), name="batches"),
    path("studies/", studies_api.StudiesView.as_view(), name="studies"),
    path("studies/preview/", studies_api.PreviewView.as_view(), name="preview-study"),
    path("studies/<str:study_id>/", include(one_study)),
    path("imports/", imports_api.ImportsView.as_view(), name="imports"),
    path("compare/", compare_api.CompareView.as_view(), name="compare"),
    *questions.question_routes(),
    path("models/", ops_api.ModelsView.as_view(), name="models"),
    path("tokenize/", ops_api.TokenizeView.as_view(), name="tokenize"),
    path("schema/", ops_api.SchemaView.as_view(), name="schema"),
    path("docs/", TemplateView.as_view(template_name="api/docs.html"), name="docs"),
]
