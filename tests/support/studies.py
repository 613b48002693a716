"""Small studies, and the routes to them."""

from inference.hub.spec import read_spec
from inference.requests import DEFAULT_LIMITS
from inference.studies.cases import cases_from_records
from inference.studies.checks import check_study
from inference.studies.parsing import parse_definition
from inference.studies.rows import Row

COMPLAINTS = {
    "cases": [
        {"text": "The lid came cracked.", "label": "yes"},
        {"text": "Thank you, it is lovely and it came a whole day early!", "label": "no"},
        {"text": "Awful.", "label": "Yes "},
    ],
    "variants": [
        {"name": "plain", "prompt": "Message: {{text}}\nComplaint?"},
        {"name": "asked", "prompt": "Q: Is “{{text}}” a complaint, yes or no?\nA:"},
    ],
    "labels": {"yes": [" yes", " Yes"], "no": [" no", " No"]},
    "expected": "{{label}}",
}
# One that has a mean attribution and a mean patching.
ONE_TOKEN_LABELS = {
    "cases": COMPLAINTS["cases"][:1],
    "variants": [{"prompt": "{{text}} Bad?"}, {"prompt": "{{text}} Good?"}],
    "labels": {"yes": [" yes"], "no": [" no"]},
    "expected": "{{label}}",
}


def route(study, tail=""):
    return f"/api/studies/{study['id']}/{tail}"


def make_study(visitor, **fields):
    return visitor.queue("/api/studies/", COMPLAINTS | fields)


def add_rows(study):
    """End a queued study with empty rows, where no number matters."""
    from traces.models import Study
    from traces.studies.queue import end_study, store_rows

    stored = Study.objects.get(pk=study["id"])
    store_rows(stored, (Row(c, v) for c in range(stored.case_count) for v in range(stored.variant_count)))
    end_study(stored.pk, "done")
    return study


def rows_of(visitor, study, **query):
    return visitor.read(route(study, "rows/"), **query)["results"]


def define(catalog, data, limits=DEFAULT_LIMITS):
    """A checked definition and its cases' cells, with no site."""
    cases = cases_from_records(data["cases"])
    parsed = parse_definition(data, cases, catalog)
    return check_study(parsed, cases, lambda alias: read_spec(catalog.get(alias)), limits), cases.rows
