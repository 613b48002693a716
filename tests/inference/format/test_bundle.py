"""A ZIP file of archives, as it is downloaded, zipped again, damaged or too large."""

import io
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.format.readers import read_file
from inference.format.readers.limits import BadFile
from tests.support.needs import ROOT

ARCHIVE = next((ROOT / "tests/stored/1.0.0").glob("**/*archive*.gz")).read_bytes()


def zipped(files, method=ZIP_DEFLATED):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", method) as bundle:
        for name, content in files.items():
            bundle.writestr(name, content)
    return buffer.getvalue()


ONE = zipped({"a.archive.json.gz": ARCHIVE})


def test_a_folder_that_macos_zipped_again_gives_its_archives():
    files = {"mine/a.archive.json.gz": ARCHIVE, "__MACOSX/mine/._a.archive.json.gz": "\0", "mine/notes": "x"}
    assert read_file(zipped(files)).traces == read_file(ARCHIVE).traces


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (ONE[:-30], "cut short"),
        (zipped({"index.jsonl": "{}"}), "holds no trace"),
        (zipped({"a.archive.json.gz": ARCHIVE[:-30]}), "'a.archive.json.gz': The gzip file is damaged"),
        (zipped({"a.archive.json.gz": "{}"}), "is not an archive"),
        (zipped({"a.archive.json.gz": ARCHIVE}, ZIP_BZIP2), "another method"),
        (zipped({"a.archive.json.gz": bytes(2**22)}), "over the limit of 2 MB"),
        (zipped({"sheet1.xml": "<a/>"}), "a workbook"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_bad_zip_file_is_refused_with_its_cause(file, cause):
    with pytest.raises(BadFile, match=cause):
        read_file(file, 2**21)


def test_past_an_imports_limits_the_refusal_says_what_to_do(monkeypatch):
    monkeypatch.setattr("inference.format.readers.bundle_zip.MAX_TRACES", 1)
    with pytest.raises(BadFile, match="smaller groups"):
        read_file(zipped({f"{name}.archive.json.gz": ARCHIVE for name in "ab"}))


@given(place=st.integers(-90, 50), byte=st.integers(0, 255))
def test_a_damaged_header_gives_the_same_trace_or_a_refusal(place, byte):
    file = bytearray(ONE)
    file[place] = byte
    try:
        traces = read_file(bytes(file)).traces
    except BadFile:
        return
    assert traces == read_file(ARCHIVE).traces
