"""`/api/imports/`."""

from django.core.exceptions import SuspiciousOperation
from django.http import HttpResponse
from msgspec import Struct, defstruct
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request

from inference.errors import InvalidInput
from inference.fields import Field, refuse_unknown
from traces.access import heavy
from traces.access.kinds import KINDS
from traces.access.sharing import SHARING_FIELDS
from traces.imports.service import import_file
from traces.web.api import ApiView
from traces.web.json_responses import json_response
from traces.web.openapi import Body, operation
from traces.web.parsers import OneFile

FILE = Field("file", OneFile("The file to import."))


UPLOAD = Body({"file": FILE, **SHARING_FIELDS}, has_defaults=False, media_type=MultiPartParser.media_type)


class ImportedCopy(Struct, frozen=True):
    id: str
    url: str
    manage_key: str


ImportResult = defstruct(
    "ImportResult",
    [*((kind.plural, list[ImportedCopy]) for kind in KINDS), ("warnings", list[str])],
    namespace={"__doc__": "`warnings` say what was left out of the file, or assumed about it."},
)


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
        listed = (
            [
                ImportedCopy(copy.row.pk, copy.row.get_absolute_url(), copy.manage_key)
                for copy in imported.copies
                if isinstance(copy.row, kind.model)
            ]
            for kind in KINDS
        )
        return json_response(ImportResult(*listed, imported.warnings), 201)
