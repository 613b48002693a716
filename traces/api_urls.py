from django.urls import include, path
from django.views.generic import TemplateView

from traces.collections import api as collections
from traces.compare import api as compare
from traces.imports import api as imports
from traces.ops import api as ops
from traces.studies import api as studies
from traces.trace.api import fields, files, making, questions, trace

app_name = "api"

one_trace = [
    path("", trace.TraceView.as_view(), name="trace"),
    path("steps/", trace.StepsView.as_view(), name="steps"),
    path("parts/<str:name>/", trace.PartView.as_view(), name="part"),
    path("fields/", fields.FieldsView.as_view(), name="fields"),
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
    path("", collections.CollectionView.as_view(), name="collection"),
    path("items/", collections.ItemsView.as_view(), name="items"),
    path("items/<str:item_id>/", collections.ItemView.as_view(), name="item"),
    path("invitation/", collections.InvitationView.as_view(), name="invitation"),
    path("owner-link/", collections.OwnerLinkView.as_view(), name="collection-owner-link"),
]

one_study = [
    path("", studies.StudyView.as_view(), name="study"),
    path("cancel/", studies.CancelView.as_view(), name="cancel-study"),
    path("resume/", studies.ResumeView.as_view(), name="resume-study"),
    path("rows/", studies.RowsView.as_view(), name="study-rows"),
    path("rows.csv", studies.RowsCsvView.as_view(), name="study-csv"),
    path("rows/<int:case>/<int:variant>/trace/", studies.RowTraceView.as_view(), name="study-trace"),
    path("attribution/", studies.MeanAttributionView.as_view(), name="study-attribution"),
    path("patching/", studies.MeanPatchingView.as_view(), name="study-patching"),
    path("divergence/", studies.DivergenceView.as_view(), name="study-divergence"),
    path("neuron/", studies.NeuronView.as_view(), name="study-neuron"),
]

urlpatterns = [
    path("traces/<str:trace_id>/", include(one_trace)),
    path("traces/", making.TracesView.as_view(), name="traces"),
    path("collections/<str:collection_id>/", include(one_collection)),
    path("collections/", collections.CollectionsView.as_view(), name="collections"),
    path("exercises/<str:key>/", collections.ExerciseView.as_view(), name="exercise"),
    path("batches/", making.BatchesView.as_view(), name="batches"),
    path("studies/", studies.StudiesView.as_view(), name="studies"),
    path("studies/preview/", studies.PreviewView.as_view(), name="preview-study"),
    path("studies/<str:study_id>/", include(one_study)),
    path("imports/", imports.ImportsView.as_view(), name="imports"),
    path("compare/", compare.CompareView.as_view(), name="compare"),
    *questions.question_routes(),
    path("models/", ops.ModelsView.as_view(), name="models"),
    path("tokenize/", ops.TokenizeView.as_view(), name="tokenize"),
    path("schema/", ops.SchemaView.as_view(), name="schema"),
    path("docs/", TemplateView.as_view(template_name="api/docs.html"), name="docs"),
]
