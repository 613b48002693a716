"""Someone who uses the API, through Django's test client."""

import json

from django.test import Client

from traces.access.viewers import BROWSER_COOKIE
from traces.models.secret import new_secret

# Small enough that the real model is done in a moment.
QUICK = {"prompt": "The cat sat on the", "max_new_tokens": 4, "probes": []}


class Visitor:
    """Like curl: no cookies, unless made with `browser`."""

    def __init__(self, address="192.0.2.1", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.client = Client(enforce_csrf_checks=True, headers=named, REMOTE_ADDR=address)

    @classmethod
    def browser(cls, address="192.0.2.1"):
        visitor = cls(address, Sec_Fetch_Site="same-origin")
        visitor.client.cookies[BROWSER_COOKIE] = new_secret()
        return visitor

    @classmethod
    def holding(cls, *traces):
        return cls(X_Manage_Key=", ".join(trace["manage_key"] for trace in traces))

    def send(self, method, path, body=None, **options):
        """`body` is sent as JSON, or as it is if it is already text or bytes."""
        data = body if isinstance(body, str | bytes) else "" if body is None else json.dumps(body)
        return self.client.generic(method, path, data, **{"content_type": "application/json", **options})

    def get(self, path, **query):
        return self.client.get(path, query)

    def post(self, path, body=None, **options):
        return self.send("POST", path, body, **options)

    def read(self, path, **query):
        response = self.get(path, **query)
        assert response.status_code == 200, response.content
        return response.json()

    def queue(self, path, body):
        response = self.post(path, body)
        assert response.status_code == 202, response.content
        return response.json()

    def submit(self, **fields):
        return self.queue("/api/traces/", QUICK | fields)

    def detail(self, trace):
        return self.read(route(trace))

    def steps(self, trace):
        return self.read(route(trace, "steps/"))["steps"]

    def token_ids(self, trace):
        return [step["token_id"] for step in self.steps(trace)]

    def computed(self, path, run_jobs, **query):
        """Ask for something that needs the worker, let it work, and ask again."""
        first = self.get(path, **query)
        assert first.status_code == 202, first.content
        run_jobs()
        return self.get(path, **query)


def route(trace, tail=""):
    return f"/api/traces/{trace['id']}/{tail}"


def refusal(response, status):
    """The error in a response, after checking its status and that it has the one shape of all errors."""
    assert response.status_code == status, response.content
    assert response["Content-Type"] == "application/json"
    error = response.json()["error"]
    assert set(error) == {"code", "message", "fields"}
    assert ("Retry-After" in response) == (status in (429, 503))
    return error
