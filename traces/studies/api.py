"""`/api/studies/`: making a study, reading its rows and means, and managing it."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpResponse, HttpResponseBase
from django.utils.cache import add_never_cache_headers
from msgspec import Struct
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.utils.urls import replace_query_param

from inference.errors import InvalidInput
from inference.fields import Data, Field, Index, Text, by_name, refuse_unknown
from inference.studies.divergence import StudyDivergence, StudyDivergenceQuery
from inference.studies.means import MeanAttributionQuery, MeanPatching, MeanPatchingQuery, MeanShares
from inference.studies.neuron import StudyNeuron, StudyNeuronQuery
from traces.access.viewers import Viewer
from traces.jobs.answers import Ready
from traces.models import Status, Study
from traces.studies import divergence, manage, means, neuron, opening
from traces.studies.describe import StudyDetail, detail_of, get_study
from traces.studies.preview import Preview, preview
from traces.studies.results import ListedRow, RowsQuery, list_rows, rows_csv
from traces.studies.submit import STUDY_INPUT, submit
from traces.trace.api.files import CSV
from traces.trace.api.making import Accepted
from traces.trace.api.questions import Waiting, waiting_response
from traces.trace.questions import Pending
from traces.web.api import ApiView
from traces.web.json_responses import json_response, page_links, stored_json_response
from traces.web.lists import Listed, ListQuery, list_page
from traces.web.openapi import Body, File, operation
from traces.web.parsers import JsonParser, OneFile, parse_body
from traces.web.responses import streamed

EXAMPLE = {
    "cases": [{"text": "The lid came cracked.", "label": "yes"}, {"text": "Thank you!", "label": "no"}],
    "variants": [{"name": "plain", "prompt": "Message: {{text}}\nComplaint?"}],
    "labels": {"yes": [" yes"], "no": [" no"]},
    "expected": "{{label}}",
}
UPLOAD = Body(
    by_name(
        Field("file", OneFile("The cases: CSV, TSV, xlsx, JSON or JSON Lines.")),
        Field("study", Text("The other fields, as a JSON object."), "{}"),
    ),
    media_type=MultiPartParser.media_type,
)
STUDY_BODY = Body(STUDY_INPUT, EXAMPLE, alternative=UPLOAD)
PREVIEW_BODY = Body(
    STUDY_INPUT | {"variants": Field("variants", STUDY_INPUT["variants"].rule, None)},
    EXAMPLE,
    alternative=UPLOAD,
)
CHANGE_BODY = Body(manage.STUDY_CHANGE_INPUT, {"title": "Is it a complaint?"}, has_defaults=False)
ROW_PATH = (Field("case", Index("The case's index.")), Field("variant", Index("The variant's index.")))


class RowPage(Struct, frozen=True):
    """`count` is of all the rows so far that the filters keep."""

    count: int
    next: str | None
    results: list[ListedRow]


class OpenedRow(Struct, frozen=True):
    """`manage_key` is null if you opened this row before, or own the study, whose key then serves."""

    id: str
    url: str
    status: Status
    manage_key: str | None


class StudyInputView(ApiView):
    parser_classes = [JsonParser, MultiPartParser]

    def study_input(self) -> tuple[Data, bytes | None]:
        """The fields, and the file of cases if one was sent."""
        request = self.request
        if not request.content_type.startswith(MultiPartParser.media_type):
            return self.body, None
        try:
            files, fields = request.FILES, request.POST.dict()
        except SuspiciousOperation as error:
            raise InvalidInput("The form has too many fields or files.") from error
        refuse_unknown({**fields, **files}, UPLOAD.fields)
        file = UPLOAD.fields["file"].read({"file": files.getlist("file")}).read() if "file" in files else None
        # `curl -F study=@study.json` sends it as a file.
        sent = files.getlist("study")
        return parse_body(sent[-1].read() if sent else fields.get("study", "").encode()), file


class ListedStudy(Listed, frozen=True):
    status: Status
    models: list[str]
    created_at: datetime
    case_count: int
    row_count: int


class StudyPage(Struct, frozen=True):
    results: list[ListedStudy]
    next: str | None
    previous: str | None


class StudiesView(StudyInputView):
    @operation("list_studies", "Studies", {200: StudyPage}, query=ListQuery)
    def get(self, request: Request) -> HttpResponse:
        """List and search the public studies, the newest first."""
        page = list_page(Study, self.viewer, self.query)
        links = page_links(request, page.number, page.has_next)
        return json_response(
            StudyPage([ListedStudy.of(study, models=study.model_labels) for study in page.rows], *links)
        )

    @operation("make_study", "Studies", {202: Accepted}, errors=[404, 429], body=STUDY_BODY)
    def post(self, request: Request) -> HttpResponse:
        """Make a study: every case under every variant.

        With `labels`, each row has their exact log-probabilities. Without, each row is generated.
        """
        created = submit(self.viewer, *self.study_input())
        study = created.row
        return json_response(
            Accepted(study.pk, study.get_absolute_url(), Status(study.status), created.manage_key), 202
        )


class PreviewView(StudyInputView):
    @operation("preview_study", "Studies", {200: Preview}, errors=[404, 429], body=PREVIEW_BODY)
    def post(self, request: Request) -> HttpResponse:
        """Check a study without running it, and read its first cases filled in, with their tokens."""
        return json_response(preview(self.viewer, *self.study_input()))


class UncachedView(ApiView):
    """A study changes as it runs, and may be made private."""

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        add_never_cache_headers(response)
        return super().finalize_response(request, response, *args, **kwargs)


class StudyView(UncachedView):
    @operation("read_study", "Studies", {200: StudyDetail})
    def get(self, request: Request, study_id: str) -> HttpResponse:
        """Read a study's state, its definition, and what its rows so far show."""
        return json_response(detail_of(self.viewer, get_study(self.viewer, study_id)))

    @operation("change_study", "Studies", {200: StudyDetail}, body=CHANGE_BODY)
    def patch(self, request: Request, study_id: str) -> HttpResponse:
        """Change the title, the description or the visibility of your study."""
        return json_response(detail_of(self.viewer, manage.change(self.viewer, study_id, self.body)))

    @operation("delete_study", "Studies", {204: None}, errors=[403])
    def delete(self, request: Request, study_id: str) -> HttpResponse:
        """Delete your study. The traces that its rows were opened as stay."""
        manage.delete(self.viewer, study_id)
        return HttpResponse(status=204)


class CancelView(ApiView):
    @operation("cancel_study", "Studies", {200: StudyDetail}, errors=[403, 409])
    def post(self, request: Request, study_id: str) -> HttpResponse:
        """Stop your study, and keep the rows made so far."""
        return json_response(detail_of(self.viewer, manage.cancel(self.viewer, study_id)))


class ResumeView(ApiView):
    @operation("resume_study", "Studies", {200: StudyDetail}, errors=[403, 409, 429])
    def post(self, request: Request, study_id: str) -> HttpResponse:
        """Run the rows that your failed or cancelled study still lacks."""
        return json_response(detail_of(self.viewer, manage.resume(self.viewer, study_id)))


class RowsView(UncachedView):
    @operation("read_rows", "Studies", {200: RowPage}, query=RowsQuery)
    def get(self, request: Request, study_id: str) -> HttpResponse:
        """Read a study's rows, also while it runs."""
        listing = list_rows(self.viewer, get_study(self.viewer, study_id), self.query)
        end = self.query.offset + len(listing.rows)
        following = (
            replace_query_param(request.build_absolute_uri(), "offset", end) if end < listing.count else None
        )
        return json_response(RowPage(listing.count, following, listing.rows))


class RowsCsvView(UncachedView):
    @operation("export_rows", "Studies", {200: File(CSV)})
    def get(self, request: Request, study_id: str) -> HttpResponseBase:
        """Download the rows so far, with their cases' columns. Only the owner gets the unused ones."""
        study = get_study(self.viewer, study_id)
        lines = partial(rows_csv, self.viewer, study)
        return streamed(request, [study], lines, f"{CSV}; charset=utf-8", f"study-{study.pk}.csv")


class RowTraceView(ApiView):
    @operation(
        "open_row",
        "Studies",
        {202: OpenedRow},
        errors=[409, 429],
        body=Body(opening.OPEN_INPUT, {"label": "yes"}),
        path=ROW_PATH,
    )
    def post(self, request: Request, study_id: str, case: int, variant: int) -> HttpResponse:
        """Open a row as a whole trace.

        With labels, it scores the likeliest spelling of one of them. It is private if the study is.
        """
        opened = opening.open_row(self.viewer, get_study(self.viewer, study_id), case, variant, self.body)
        trace = opened.row
        return json_response(
            OpenedRow(trace.pk, trace.get_absolute_url(), Status(trace.status), opened.manage_key), 202
        )


class StudyQuestionView(UncachedView):
    def answer(self, ask: Callable[[Viewer, Study, Any], Ready | Pending], study_id: str) -> HttpResponseBase:
        outcome = ask(self.viewer, get_study(self.viewer, study_id), self.query)
        if isinstance(outcome, Pending):
            return waiting_response(outcome)
        return stored_json_response(self.request, outcome.blob)


class MeanAttributionView(StudyQuestionView):
    @operation(
        "read_mean_attribution",
        "Studies",
        {200: MeanShares, 202: Waiting},
        errors=[409, 429],
        query=MeanAttributionQuery,
    )
    def get(self, request: Request, study_id: str) -> HttpResponseBase:
        """Read the mean over the cases of each head's and MLP's share in the margin.

        It needs two labels of one token each, and `expected`.
        """
        return self.answer(means.ask, study_id)


class MeanPatchingView(StudyQuestionView):
    @operation(
        "read_mean_patching",
        "Studies",
        {200: MeanPatching, 202: Waiting},
        errors=[409, 429],
        query=MeanPatchingQuery,
    )
    def get(self, request: Request, study_id: str) -> HttpResponseBase:
        """Read the mean over the cases of what copying each activation between variants does to the margin.

        It needs two labels of one token each, `expected`, and two variants on one model.
        """
        return self.answer(means.ask, study_id)


class DivergenceView(StudyQuestionView):
    @operation(
        "read_study_divergence",
        "Studies",
        {200: StudyDivergence, 202: Waiting},
        errors=[409, 429],
        query=StudyDivergenceQuery,
    )
    def get(self, request: Request, study_id: str) -> HttpResponseBase:
        """Read how far the distribution of variant b is from that of a, over the texts of a.

        With labels, it is measured at each case's answer. It waits for the study to end, and b must be local.
        """
        return self.answer(divergence.ask, study_id)


class NeuronView(StudyQuestionView):
    @operation(
        "read_study_neuron",
        "Studies",
        {200: StudyNeuron, 202: Waiting},
        errors=[409, 429],
        query=StudyNeuronQuery,
    )
    def get(self, request: Request, study_id: str) -> HttpResponseBase:
        """Find the cases, and the tokens in them, at which a neuron is highest and lowest.

        With labels, it reads the prompts. It waits for the study to end, and the model must be local.
        """
        return self.answer(neuron.ask, study_id)
