"""Traces as files, in and out."""

from collections.abc import Callable, Iterable
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpResponse, HttpResponseBase
from msgspec import Struct
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request

from inference.errors import InvalidInput
from inference.fields import Field, Rule, Schema, refuse_unknown
from traces.api.base import ApiView
from traces.api.openapi import Body, File, operation
from traces.api.responses import json_response
from traces.models import TraceRow
from traces.responses import download
from traces.services import exports
from traces.services.access import heavy
from traces.services.access.lookup import get_trace
from traces.services.imports import import_file
from traces.services.sharing import SHARING_FIELDS

CSV, GZIP = "text/csv", "application/gzip"
TRACE_FILE = {"type": "object", "required": ["schema_version", "metadata", "tokens", "steps"]}


class OneFile(Rule):
    def parse(self, name: str, value: Any) -> Any:
        if len(value) != 1:
            how = f"in the multipart field {name}, as curl -F {name}=@NAME does"
            raise InvalidInput.of(name, f"Send one file {how}; found {len(value)}.")
        return value[0]

    def schema(self) -> Schema:
        return {"type": "string", "format": "binary"}


FILE = Field("file", OneFile("The file to import."))
UPLOAD = Body({"file": FILE, **SHARING_FIELDS}, has_defaults=False, media_type=MultiPartParser.media_type)


class ImportedCopy(Struct, frozen=True):
    id: str
    url: str
    manage_key: str


class ImportResult(Struct, frozen=True):
    """`warnings` say what was left out of the file, or assumed about it."""

    traces: list[ImportedCopy]
    studies: list[ImportedCopy]
    collections: list[ImportedCopy]
    warnings: list[str]


class ImportsView(ApiView):
    parser_classes = [MultiPartParser]

    @operation("import_file", "Files", {201: ImportResult}, errors=[429], body=UPLOAD)
    def post(self, request: Request) -> HttpResponse:
        """Import a trace file, an archive, a server's saved response, or an account's ZIP file.

        The format is detected from the content. A file that is refused leaves nothing behind.
        What a ZIP file holds keeps its visibility, unless `visibility` is narrower.
        """
        try:
            files, fields = request.FILES.getlist("file"), request.POST.dict()
        except SuspiciousOperation as error:
            raise InvalidInput("The form has too many fields or files.") from error
        file = FILE.read({"file": files})
        refuse_unknown({**fields, **request.FILES}, UPLOAD.fields)
        with heavy.importing(file):
            imported = import_file(self.viewer, file.read(), name=file.name or "", sharing=fields)
        traces, studies, collections = (
            [ImportedCopy(one.row.pk, one.row.get_absolute_url(), one.manage_key) for one in added]
            for added in (imported.traces, imported.studies, imported.collections)
        )
        return json_response(ImportResult(traces, studies, collections, imported.warnings), 201)


class ExportView(ApiView):
    def download(
        self, trace_id: str, export: Callable[[TraceRow], Iterable[bytes]], media_type: str, extension: str
    ) -> HttpResponseBase:
        row = get_trace(self.viewer, trace_id)
        exports.require_exportable(row)
        return download(self.request, row, export, media_type, extension)


class TokensCsvView(ExportView):
    @operation("export_tokens", "Files", {200: File(CSV)}, errors=[409])
    def get(self, request: Request, trace_id: str) -> HttpResponseBase:
        """Download the numbers that the page shows, with a row for each token of the prompt and the steps."""
        return self.download(trace_id, exports.tokens_csv, f"{CSV}; charset=utf-8", "tokens.csv")


class TraceJsonView(ExportView):
    @operation("export_json", "Files", {200: TRACE_FILE}, errors=[409])
    def get(self, request: Request, trace_id: str) -> HttpResponseBase:
        """Download a trace in schema 2.0.0.

        An import that lacks what the schema requires gets a 409, which says what that is.
        """
        return self.download(trace_id, exports.trace_json, "application/json", "json")


class TraceCsvView(ExportView):
    @operation("export_csv", "Files", {200: File(CSV)}, errors=[409])
    def get(self, request: Request, trace_id: str) -> HttpResponseBase:
        """Download a trace's candidates as CSV."""
        return self.download(trace_id, exports.trace_csv, f"{CSV}; charset=utf-8", "csv")


class ArchiveView(ExportView):
    @operation("export_archive", "Files", {200: File(GZIP)}, errors=[409])
    def get(self, request: Request, trace_id: str) -> HttpResponseBase:
        """Download all that is kept of a trace, to import into another installation."""
        return self.download(trace_id, exports.archive, GZIP, "archive.json.gz")
