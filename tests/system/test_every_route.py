"""Walks the whole URL table, so that a route that is added later is held to the same rules."""

import re
import secrets

import pytest
import requests

from tests.support.studies import ONE_TOKEN_LABELS
from tests.support.urls import route_templates
from tests.system.cluster import only_embedded

# Who may do what does not depend on the database. The schema's tests walk the API on both.
pytestmark = only_embedded

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
SECRET_TITLE = "Quokka plans"
# A route with a path parameter that is not listed here fails the walk until someone adds it.
TRACE_PARAMETERS = ("trace_id", "object_id")
OTHER_PARAMETERS = {
    "name": "steps",
    "step": "0",
    "study_id": "none",
    "case": "0",
    "variant": "0",
    "collection_id": "none",
    "item_id": "none",
    "key": "none",
    "token_id": "1",
    "id": "1",
    "content_type_id": "1",
    "app_label": "traces",
    "url": "nothing/",
}
SOUND_QUERIES = {
    "attention/": "layer=0&head=0",
    "trajectories/": "positions=1",
    "attribution/": "step=0",
    "attribution/neurons/": "step=0",
    "neuron/": "layer=0&index=0",
    "influence/": "step=0",
    "outcomes/": "samples=1",
}
CHANGES = {"title": "Defaced", "visibility": "public"}
# Signing out comes last, or the rest of an account's walk would be an anonymous one.
ROUTES = sorted(route_templates(), key=lambda template: template.endswith(("/sign-out/", "/logout/")))
TRACE_ROUTES = [template for template in ROUTES if "<trace_id>" in template]


def addresses(template, trace_id, other_id):
    """Every way in which a request to this route could name the trace."""
    values = dict.fromkeys(TRACE_PARAMETERS, trace_id) | OTHER_PARAMETERS
    path = re.sub(r"<(\w+)>", lambda match: values[match[1]], template)
    if "<trace_id>" in template:
        return [f"{path}?{next((q for tail, q in SOUND_QUERIES.items() if path.endswith(tail)), '')}"]
    if template.startswith("/admin/"):
        return [path]
    pairs = [f"a={trace_id}&b={other_id}", f"a={other_id}&b={trace_id}"]
    return [f"{path}?{query}" for query in ("", "mine=true", "q=plans", f"from={trace_id}", *pairs)]


class Browser(requests.Session):
    """Has a cookie, a valid CSRF token, and the key to one trace."""

    def __init__(self, site, trace):
        super().__init__()
        self.url = site.url
        self.headers["X-Manage-Key"] = trace["manage_key"]
        self.get(f"{self.url}/new/")

    def ask(self, method, address, fields=CHANGES):
        is_form = method == "POST" and not address.startswith("/api/")
        body = {} if method in ("GET", "HEAD") else {"data" if is_form else "json": fields}
        headers = {"X-CSRFToken": self.cookies["csrftoken"]}
        return self.request(method, self.url + address, headers=headers, allow_redirects=False, **body)

    def sign_up(self):
        password = secrets.token_hex()
        fields = {
            "username": f"stranger-{secrets.token_hex(4)}",
            "password1": password,
            "password2": password,
        }
        assert self.ask("POST", "/account/sign-up/", fields).status_code == 302


def snapshot(site, trace):
    return [
        site.sql(f"SELECT * FROM traces_tracerow WHERE id = '{trace['id']}'"),
        site.sql(f"SELECT * FROM traces_part WHERE trace_id = '{trace['id']}' ORDER BY name"),
    ]


@pytest.fixture(params=["anonymous", "another account"])
def stranger(request, cluster):
    with Browser(cluster, cluster.small_trace()) as browser:
        if request.param == "another account":
            browser.sign_up()
        yield browser


@pytest.mark.parametrize("closing", ["visibility = 'private'", "is_hidden = true"])
def test_to_a_stranger_a_closed_trace_does_not_exist_on_any_route(cluster, stranger, closing):
    trace = cluster.small_trace(title=SECRET_TITLE, visibility="public")
    branch = {"step": 0, "text": " mat", "title": "A branch", "visibility": "public"}
    child = cluster.wait_for(cluster.post(f"/api/traces/{trace['id']}/branch/", branch).json())
    cluster.sql(f"UPDATE traces_tracerow SET {closing} WHERE id = '{trace['id']}'")
    before = snapshot(cluster, trace)

    for template in TRACE_ROUTES:
        (address,) = addresses(template, child["id"], None)
        content = stranger.ask("GET", address).content
        assert trace["id"].encode() not in content and SECRET_TITLE.encode() not in content, address
    for template in ROUTES:
        for address in addresses(template, trace["id"], child["id"]):
            for method in METHODS if "<" in template or trace["id"] in address else ["GET"]:
                response = stranger.ask(method, address)
                assert response.status_code < 500, (method, address)
                assert SECRET_TITLE.encode() not in response.content, (method, address)
                if trace["id"] in address:
                    absent = stranger.ask(method, address.replace(trace["id"], "x" * len(trace["id"])))
                    assert response.status_code == absent.status_code, (method, address)
                if template in TRACE_ROUTES:
                    assert response.status_code in (404, 405), (method, address)
                else:
                    assert trace["id"] in address or trace["id"].encode() not in response.content, address

    assert snapshot(cluster, trace) == before
    assert cluster.sql(f"SELECT id FROM traces_answer WHERE trace_id = '{trace['id']}'") == []
    assert cluster.sql(f"SELECT id FROM traces_tracerow WHERE parent_id = '{trace['id']}'") == [
        (child["id"],)
    ]


def test_the_same_walk_reaches_every_route_for_the_owner(cluster):
    """Otherwise the stranger's 404s could come from a wrong address, not from a closed door."""
    trace = cluster.small_trace(visibility="private")
    with Browser(cluster, trace) as owner:
        for template in TRACE_ROUTES:
            (address,) = addresses(template, trace["id"], None)
            statuses = {owner.ask(method, address, {}).status_code for method in ("GET", "POST")}
            assert statuses - {404, 405} and max(statuses) < 500, address


@pytest.mark.parametrize("is_queued", [False, True])
def test_no_route_lets_a_stranger_change_a_trace_that_they_can_read(cluster, stranger, is_queued):
    # No worker here serves distilgpt2.
    trace = cluster.submit(prompt="Hello", model="distilgpt2") if is_queued else cluster.small_trace()
    before = snapshot(cluster, trace)
    for template in ROUTES:
        for address in addresses(template, trace["id"], trace["id"]):
            for method in METHODS if trace["id"] in address.partition("?")[0] else []:
                assert stranger.ask(method, address).status_code < 500, (method, address)
                assert snapshot(cluster, trace) == before, (method, address)


def open_collection(site, trace, **fields):
    """A collection that holds the trace and is open to contributions, and its routes' parameters."""
    body = {"title": "A story", "visibility": "public", "items": [{"url": trace["url"]}], **fields}
    made = site.post("/api/collections/", body).json()
    headers = {"X-Manage-Key": made["manage_key"]}
    key = site.post(f"/api/collections/{made['id']}/invitation/", {}, headers=headers).json()["key"]
    return (
        made,
        key,
        {"collection_id": made["id"], "object_id": made["id"], "item_id": made["items"][0]["id"]},
    )


def collection_addresses(values):
    """Of every route that can name a collection, and then of those with no parameter."""
    for template in ROUTES:
        if "<collection_id>" in template or "/collection/" in template or "<" not in template:
            path = re.sub(r"<(\w+)>", lambda match: values[match[1]], template)
            yield from [path] if "<" in template else [f"{path}?{q}" for q in ("", "mine=true", "q=plans")]


@pytest.mark.parametrize("closing", [None, "visibility = 'private'", "is_hidden = true"])
def test_no_route_lets_a_stranger_change_a_collection_or_see_a_closed_one(cluster, stranger, closing):
    trace = cluster.small_trace(visibility="public")
    made, key, values = open_collection(cluster, trace, title=SECRET_TITLE if closing else "Open")
    if closing:
        cluster.sql(f"UPDATE traces_collection SET {closing} WHERE id = '{made['id']}'")
    tables = ("traces_collection", "traces_collectionitem")
    before = [cluster.sql(f"SELECT * FROM {table} ORDER BY id") for table in tables]
    statuses = set()

    for address in collection_addresses(values):
        for method in METHODS if made["id"] in address else ["GET"]:
            response = stranger.ask(method, address)
            assert response.status_code < 500, (method, address)
            assert key.encode() not in response.content and SECRET_TITLE.encode() not in response.content, (
                address
            )
            if made["id"] in address and not address.startswith("/admin/"):
                statuses.add(response.status_code)

    assert statuses == ({404, 405} if closing else {200, 403, 405})
    assert [cluster.sql(f"SELECT * FROM {table} ORDER BY id") for table in tables] == before


STUDY_ROUTES = [template for template in ROUTES if "<study_id>" in template]


def study_address(template, study):
    values = OTHER_PARAMETERS | {"study_id": study["id"], "object_id": study["id"]}
    return re.sub(r"<(\w+)>", lambda match: values[match[1]], template)


@pytest.mark.parametrize("stranger", ["anonymous"], indirect=True)
@pytest.mark.parametrize("closing", [None, "visibility = 'private'", "is_hidden = true"])
def test_no_route_lets_a_stranger_change_a_study_or_see_a_closed_one_or_its_rows(cluster, stranger, closing):
    title = SECRET_TITLE if closing else "Open"
    study = cluster.post("/api/studies/", ONE_TOKEN_LABELS | {"title": title, "visibility": "public"}).json()
    where = f"FROM traces_study WHERE id = '{study['id']}'"
    cluster.wait_until(lambda: cluster.sql(f"SELECT status {where}") == [("done",)], "the study to end")
    if closing:
        cluster.sql(f"UPDATE traces_study SET {closing} WHERE id = '{study['id']}'")
    before = cluster.sql(f"SELECT * {where}")
    paths = [study_address(t, study) for t in ROUTES if t in STUDY_ROUTES or "/traces/study/" in t]
    if closing:
        with Browser(cluster, study) as owner:
            trace = owner.ask("POST", f"/api/studies/{study['id']}/rows/0/0/trace/", {}).json()
            # Otherwise the stranger's 404s could come from a wrong address.
            for path in (trace["url"], *(study_address(template, study) for template in STUDY_ROUTES)):
                assert {owner.ask(method, path, {}).status_code for method in ("GET", "POST")} - {404, 405}, (
                    path
                )
        paths += [addresses(template, trace["id"], None)[0] for template in TRACE_ROUTES]
        assert stranger.ask("POST", "/api/studies/preview/", {"cases_from": study["id"]}).status_code == 404

    for path in paths:
        for method in METHODS:
            response = stranger.ask(method, path)
            assert response.status_code < 500, (method, path)
            if closing and not path.startswith("/admin/"):
                assert response.status_code in (404, 405), (method, path)
    for template in (one for one in ROUTES if "<" not in one):
        for query in ("mine=true&q=plans", f"from={study['id']}"):
            assert SECRET_TITLE.encode() not in stranger.ask("GET", f"{template}?{query}").content, template
    assert cluster.sql(f"SELECT * {where}") == before


def everything_read(browser, paths):
    """The bodies of all the answers, joined."""
    responses = [browser.ask("GET", path) for path in paths]
    assert max(response.status_code for response in responses) < 500
    return b"\n".join(response.content for response in responses)


def site_addresses(*queries):
    """Of the routes that have no parameter."""
    return [f"{template}?{query}" for template in ROUTES if "<" not in template for query in queries]


def test_no_route_gives_a_stranger_the_columns_that_a_study_does_not_use(cluster, stranger):
    column, cell = "quokka_email", "wombat@example.org"
    cases = [case | {column: cell} for case in ONE_TOKEN_LABELS["cases"]]
    body = ONE_TOKEN_LABELS | {"cases": cases, "visibility": "public"}
    study = cluster.post("/api/studies/", body).json()
    status = f"SELECT status FROM traces_study WHERE id = '{study['id']}'"
    cluster.wait_until(lambda: cluster.sql(status) == [("done",)], "the study to end")
    again = {name: value for name, value in body.items() if name != "cases"} | {"cases_from": study["id"]}
    copy = stranger.ask("POST", "/api/studies/", again).json()
    trace = stranger.ask("POST", f"/api/studies/{study['id']}/rows/0/0/trace/", {}).json()
    cluster.wait_for(trace)
    paths = [study_address(template, one) for template in STUDY_ROUTES for one in (study, copy)]
    paths += [addresses(template, trace["id"], None)[0] for template in TRACE_ROUTES]
    paths += site_addresses("", f"from={study['id']}")
    search = f"/api/studies/{study['id']}/rows/?q=wombat"

    seen = stranger.ask("POST", "/api/studies/preview/", again).content + everything_read(stranger, paths)
    assert b"The lid came cracked." in seen and column.encode() not in seen and cell.encode() not in seen
    assert stranger.ask("GET", search).json()["count"] == 0
    assert stranger.ask("GET", "/api/studies/?q=wombat").json()["results"] == []
    with Browser(cluster, study) as owner:
        assert cell.encode() in everything_read(owner, [study_address(t, study) for t in STUDY_ROUTES])
        assert owner.ask("GET", search).json()["count"] == 2


@pytest.mark.parametrize("closing", ["visibility = 'private'", "is_hidden = true"])
def test_no_route_gives_a_stranger_the_caption_of_an_item_that_is_withheld(cluster, stranger, closing):
    trace, caption = cluster.small_trace(visibility="public"), b"It names a numbat"
    items = [{"url": trace["url"], "caption": caption.decode()}]
    made, key, values = open_collection(cluster, trace, items=items)
    paths = [*collection_addresses(values), f"/api/exercises/{key}/", *site_addresses(f"exercise={key}")]
    assert caption in stranger.ask("GET", made["url"]).content
    cluster.sql(f"UPDATE traces_tracerow SET {closing} WHERE id = '{trace['id']}'")

    assert caption not in everything_read(stranger, paths)
    assert made["id"] not in stranger.ask("GET", "/?q=numbat").text
    with Browser(cluster, made) as owner:
        assert caption in owner.ask("GET", made["url"]).content
