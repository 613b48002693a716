"""Generated requests get no 500, and no answer outside the OpenAPI schema.

The API is tried on both stacks, and the rest on PostgreSQL, which refuses more values than SQLite does.
"""

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

from tests.support.openapi import API_OPERATIONS, OPERATIONS, body_schema, described
from tests.support.stack import owner_headers
from tests.support.studies import ONE_TOKEN_LABELS
from tests.system.cluster import MODEL, only_scaled

CONFORMANCE = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
ANSWERED_QUERIES = {
    "attention/": {"layer": 1, "head": 2},
    "trajectories/": {"positions": "1,2"},
    **{path: {"layer": 1, "index": 2} for path in ("neuron/", "/api/studies/{study_id}/neuron/")},
    "attribution/neurons/": {"step": 0},
    "/api/circuit/": {"step": 0, "size": 2},
    "options/": {"path": "ok"},
    "outcomes/": {"samples": 1},
    "pins/": {"token_ids": "1,2"},
    "pins/lens/": {"token_ids": "1,2", "step": 0},
    **{
        path: {"step": 0}
        for path in ("attribution/", "influence/", "logits/", "/api/compare/token/", "/api/patching/")
    },
}
YES_OR_NO = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}},
    "required": ["ok"],
    "additionalProperties": False,
}
# These need a prompt of several paragraphs, or an answer in JSON.
ABOUT_AN_ANSWER = ("/fields/", "/options/", "/sources/")


@pytest.fixture
def schema(cluster):
    return schemathesis.openapi.from_url(f"{cluster.url}/api/schema/")


@pytest.fixture
def trace(cluster):
    return cluster.small_trace(max_new_tokens=6, visibility="public")


@pytest.fixture
def collection(cluster, trace):
    """Its routes' path parameters, and its manage key."""
    made = cluster.post("/api/collections/", {"title": "A story", "items": [{"url": trace["url"]}]}).json()
    headers = {"X-Manage-Key": made["manage_key"]}
    key = cluster.post(f"/api/collections/{made['id']}/invitation/", {}, headers=headers).json()["key"]
    return {"collection_id": made["id"], "item_id": made["items"][0]["id"], "key": key}, made["manage_key"]


@pytest.fixture
def study(cluster):
    """Likewise."""
    made = cluster.post("/api/studies/", ONE_TOKEN_LABELS).json()
    return {"study_id": made["id"], "case": 0, "variant": 0}, made["manage_key"]


def withdraw(site, response):
    """Delete the traces or the study that a request queued, which could keep the worker busy for minutes."""
    if response.status_code == 202:
        body = response.json()
        if body.get("url", "").startswith("/s/"):
            site.request("DELETE", f"/api/studies/{body['id']}/", headers=owner_headers(body))
            return
        for trace in body.get("traces", [body] if body.get("manage_key") else []):
            site.delete(trace)


def fuzz(site, operation, prepare):
    """Requests that fit the schema and requests that do not. Returns the statuses that came back."""
    statuses = set()

    @settings(max_examples=15)
    @given(st.one_of([operation.as_strategy(mode) for mode in GenerationMode]), st.integers(0, 3))
    def check(case, lot):
        # Random ids and tokens would be turned away at the door, so most requests get real ones.
        if lot < 3:
            case.headers.pop("Authorization", None)
            prepare(case)
        response = case.call()
        assert response.status_code != 500, response.content
        case.validate_response(response, checks=CONFORMANCE)
        statuses.add(response.status_code)
        withdraw(site, response)

    check()
    return statuses


def test_the_routes_of_the_api(cluster, schema, trace, collection, study, subtests):
    named = collection[0] | study[0]

    def prepare(case):
        case.headers["X-Manage-Key"] = f"{trace['manage_key']}, {collection[1]}, {study[1]}"
        for name in named.keys() & (case.path_parameters or {}).keys():
            case.path_parameters[name] = named[name]
        for values, name in ((case.path_parameters, "trace_id"), (case.query, "a"), (case.query, "b")):
            if values and name in values:
                values[name] = trace["id"]

    # Deletions come last, and a thing's own after those of its parts.
    for method, path in sorted(API_OPERATIONS, key=lambda one: (one[0] == "DELETE", -len(one[1]))):
        with subtests.test(f"{method} {path}"):
            assert fuzz(cluster, schema[path][method], prepare) - {401, 404}


@only_scaled
def test_the_routes_that_answer_at_once(cluster, schema, subtests):
    def prepare(case):
        if isinstance(case.body, dict):
            case.body["model"] = MODEL

    for method, path in sorted(set(OPERATIONS) - set(API_OPERATIONS)):
        with subtests.test(f"{method} {path}"):
            assert fuzz(cluster, schema[path][method], prepare)


@only_scaled
def test_the_examples_are_accepted_and_finished_answers_fit_the_schema(
    cluster, schema, trace, collection, study, subtests
):
    """What random requests seldom reach: answers that only a worker can give."""
    known = {"trace_id": trace["id"], "step": 0, "name": "lens", "a": trace["id"], "b": trace["id"]}
    known |= collection[0] | study[0]
    in_json = cluster.small_trace(
        prompt="It rains.\n\nIt is cold.\n\nIs that fine?",
        max_new_tokens=100,
        response_format={"type": "json_schema", "json_schema": {"name": "fine", "schema": YES_OR_NO}},
    )
    for method, path in API_OPERATIONS:
        known["trace_id"] = (in_json if path.endswith(ABOUT_AN_ANSWER) else trace)["id"]
        if method != "GET" and "examples" not in body_schema(method, path):
            continue
        wanted = [parameter for parameter in described(method, path)["parameters"] if parameter["required"]]
        given_in = {
            where: {p["name"]: known[p["name"]] for p in wanted if p["in"] == where and p["name"] in known}
            for where in ("path", "query")
        }
        body = {} if method == "GET" else {"body": body_schema(method, path)["examples"][0]}
        if body:
            body["media_type"] = "application/json"
        if "source" in body.get("body", {}):
            body["body"] = body["body"] | {"source": trace["id"]}
        case = schema[path][method].Case(
            path_parameters=given_in["path"],
            query=given_in["query"] | ANSWERED_QUERIES.get(path.rpartition("{trace_id}/")[2], {}),
            headers={"X-Manage-Key": f"{trace['manage_key']}, {collection[1]}, {study[1]}"},
            **body,
        )
        if path.endswith("/items/"):
            case.body = case.body | {"url": case.body["url"].replace("ID", trace["id"])}
        if method == "GET":
            cluster.wait_until(lambda case=case: case.call().status_code != 202, f"an answer to {path}")
        with subtests.test(f"{method} {path}"):
            response = case.call()
            assert response.status_code in ((200,) if method == "GET" else (200, 201, 202)), response.content
            case.validate_response(response, checks=CONFORMANCE)
            withdraw(cluster, response)
