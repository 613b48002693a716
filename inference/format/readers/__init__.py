"""Read a file of any known format into traces. The content alone says which format it is.

Nothing here opens a URL or a path, and every refusal is a `BadFile` that names the cause and the place.
"""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from inference.format.archive import Saved
from inference.format.readers import bundle_zip, inspect_log, trace_csv
from inference.format.readers.collect import collect
from inference.format.readers.encoding import to_utf8, unfence, unzip
from inference.format.readers.limits import MAX_BYTES, BadFile, check_size, quote
from inference.format.readers.records import is_json
from inference.format.readers.search import FORMATS, Search

# What people often have instead of JSON, by how it starts.
_ADVICE = {
    re.compile(rb"[\s\[]*+RequestOutput\("): (
        "a printed vLLM output. Save it with json.dump(outputs, file, default=vars)"
    ),
    re.compile(rb"[\s\[]*+(?:\w+\(\s*+)?\w+=|<\w+ .{0,200} JSON:"): (
        "a printed Python object. Save response.model_dump_json() instead"
    ),
    re.compile(rb"[\s\[]*+\{\s*+'"): "printed Python. Save it with json.dump instead",
    re.compile(rb"[\s\[]*+\{\s*+\w+:"): "a printed JavaScript object. Save JSON.stringify(response) instead",
    re.compile(rb"(?:---\s*+)?(?:version: \d+\s*+)?(?:http_)?interactions:"): (
        'a cassette in YAML. Record it as JSON (serializer="json" in VCR.py), or paste the response\'s body'
    ),
}
_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Contents:
    """`warnings` are the file's own, then those of its traces, each once."""

    traces: list[Saved]
    warnings: list[str]


def read_file(data: bytes, max_bytes: int = MAX_BYTES) -> Contents:
    check_size(len(data), max_bytes)
    is_bundle = bundle_zip.recognises(data)
    traces, warnings = (bundle_zip.read(data, max_bytes), []) if is_bundle else _read_text(data, max_bytes)
    warnings = list(dict.fromkeys(warnings + [w for saved in traces for w in saved.trace.info.warnings]))
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"There are {len(warnings) - _MOST_WARNINGS} more warnings."]
    if len(traces) == 1:
        # All that is said of the file is then true of its trace, whose page shows it.
        saved, trace = traces[0], traces[0].trace
        traces = [replace(saved, trace=replace(trace, info=replace(trace.info, warnings=warnings)))]
    return Contents(traces, warnings)


def _read_text(data: bytes, max_bytes: int) -> tuple[list[Saved], list[str]]:
    inspect_log.refuse_packed(data)
    text, warnings = to_utf8(unzip(data, max_bytes))
    text = unfence(text)
    if not text or text.isspace():
        raise BadFile("The file is empty.")
    if not text.lstrip().startswith((b"{", b"[")) and (sheet := trace_csv.find_sheet(text)):
        traces = [trace_csv.read(sheet)]
    elif advice := next((advice for start, advice in _ADVICE.items() if start.match(text)), None):
        raise BadFile(f"The file is {advice}.")
    elif is_json(text):
        traces, skipped = collect(Search().file(text))
        warnings += skipped
    else:
        start = quote(text[:200].decode(errors="ignore").strip(), 40)
        cause = f"The file starts with {start}, and is not JSON or a trace's CSV. It must be {FORMATS}."
        raise BadFile(" ".join([*warnings, cause]))
    return traces, warnings
