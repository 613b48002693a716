"""Small studies, and the routes to them."""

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


def route(study, tail=""):
    return f"/api/studies/{study['id']}/{tail}"


def make_study(visitor, **fields):
    return visitor.queue("/api/studies/", COMPLAINTS | fields)


def rows_of(visitor, study, **query):
    return visitor.read(route(study, "rows/"), **query)["results"]
