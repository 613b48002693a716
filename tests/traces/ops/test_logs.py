import json
import logging
import sys

import pytest

from heatmap_site.logs import JsonFormatter, TextFormatter

SECRET = "zanzibar"


def record(name, message, *args, **attributes):
    return logging.makeLogRecord(
        {"name": name, "levelname": "ERROR", "msg": message, "args": args, **attributes}
    )


def test_a_line_is_one_json_object_with_its_fields():
    entry = json.loads(JsonFormatter().format(record("traces.tasks", "job ended", job=7, outcome="done")))

    del entry["time"]
    assert entry == {
        "level": "error",
        "logger": "traces.tasks",
        "event": "job ended",
        "job": 7,
        "outcome": "done",
    }


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
def test_an_exception_is_logged_by_type_and_place_without_its_text(formatter):
    try:
        try:
            int(SECRET)
        except ValueError as error:
            raise KeyError(SECRET) from error
    except KeyError:
        line = formatter.format(record("traces.tasks", "unforeseen error", exc_info=sys.exc_info()))

    assert all(word in line for word in ("KeyError", "ValueError", "test_logs.py:"))
    assert SECRET not in line


@pytest.mark.parametrize(
    ("entry", "kept"),
    [
        (record("gunicorn.error", "Error handling request %s %s", "GET", f"/?q={SECRET}"), "Error handling"),
        (record("gunicorn.error", f"Invalid request line: 'GET /?q={SECRET}'"), "Invalid request line"),
        (record("django.security.csrf", "Forbidden (%s): %s", SECRET, SECRET, request=SECRET), "Forbidden"),
    ],
)
def test_a_librarys_message_is_logged_without_what_the_visitor_sent(entry, kept):
    line = JsonFormatter().format(entry)

    assert kept in line
    assert SECRET not in line
