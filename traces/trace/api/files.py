"""A trace as files."""

from collections.abc import Callable, Iterable

from django.http import HttpResponseBase
from rest_framework.request import Request

from traces.access.lookup import get_trace
from traces.models import TraceRow
from traces.trace import exports
from traces.web.api import ApiView
from traces.web.openapi import File, operation

CSV, GZIP = "text/csv", "application/gzip"
TRACE_FILE = {"type": "object", "required": ["schema_version", "metadata", "tokens", "steps"]}


class ExportView(ApiView):
    def download(
        self, trace_id: str, export: Callable[[TraceRow], Iterable[bytes]], media_type: str, extension: str
    ) -> HttpResponseBase:
        row = get_trace(self.viewer, trace_id)
        exports.require_exportable(row)
        return exports.download(self.request, row, export, media_type, extension)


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
