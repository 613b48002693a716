"""What holds for all seven routes: CORS, no cookies, no redirects, no HTML, and their place in the schema."""

import runpy

import jsonschema
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from tests.support.needs import ROOT
from traces.compat import urls

EXPLORER = ["/tokenize", "/trace", "/attention", "/predict"]
METHODS = dict.fromkeys([*EXPLORER, "/v1/traces"], "POST") | {"/v1/models": "GET", "/health": "GET"}
ORIGIN = "https://front.example"
ALLOWED = "Access-Control-Allow-Origin"

pytestmark = pytest.mark.django_db


@pytest.fixture
def configure(monkeypatch, settings):
    """Take the CORS and HTTPS settings that these environment variables give."""

    def configure(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for name, value in runpy.run_path(ROOT / "heatmap_site/settings.py").items():
            if name.startswith(("CORS_", "SECURE_")):
                setattr(settings, name, value)

    return configure


def preflight(client, path, origin=ORIGIN):
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "content-type"}
    return client.options(path, headers={"Origin": origin, **asked})


def is_contracts_error(path, response):
    error = response.json()["error"]
    return isinstance(error, str) if path.rstrip("/") in EXPLORER else list(error) == ["code", "message"]


def test_no_route_is_left_out_of_these_tests():
    assert {f"/{route.pattern}" for route in urls.urlpatterns} | {"/health"} == set(METHODS)


@pytest.mark.parametrize("path", METHODS)
def test_any_origin_may_call_and_may_read_errors_and_no_cookie_is_set(client, path):
    asked = preflight(client, path)
    assert (asked.status_code, asked[ALLOWED]) == (200, "*")
    assert METHODS[path] in asked["Access-Control-Allow-Methods"]
    assert "content-type" in asked["Access-Control-Allow-Headers"]

    for method in ("GET", "POST", "PUT", "DELETE"):
        response = client.generic(method, path, headers={"Origin": ORIGIN, "Accept": "text/html"})

        assert (response[ALLOWED], response["Access-Control-Expose-Headers"]) == ("*", "Retry-After")
        assert response["Content-Type"] == "application/json"
        assert not response.cookies
        if method != METHODS[path]:
            assert (response.status_code, METHODS[path] in response["Allow"]) == (405, True)
            assert is_contracts_error(path, response)


@pytest.mark.parametrize("path", ["/", "/new/", "/api/traces/", "/api/tokenize/", "/traces", "/status/"])
def test_no_other_route_is_open_to_other_origins(client, path):
    assert ALLOWED not in preflight(client, path)
    assert ALLOWED not in client.get(path, headers={"Origin": ORIGIN})


def test_the_operator_can_narrow_the_origins(client, post, configure):
    configure(HEATMAP_CORS_ORIGINS="http://localhost:5173, https://Front.example/")

    def unasked(origin):
        return post("/tokenize", {"text": "a"}, "text/plain", origin=origin, sec_fetch_site="cross-site")

    assert preflight(client, "/attention")[ALLOWED] == unasked(ORIGIN)[ALLOWED] == ORIGIN
    assert ALLOWED not in preflight(client, "/attention", "https://stranger.example")
    assert (unasked(ORIGIN).status_code, unasked("https://stranger.example").status_code) == (200, 403)
    assert post("/tokenize", {"text": "a"}).status_code == 200


@pytest.mark.parametrize("origin", ["front.example", "https://front.example/app", "https://*.example", "*"])
def test_an_origin_that_no_browser_would_send_stops_the_start(configure, origin):
    with pytest.raises(ImproperlyConfigured, match="HEATMAP_CORS_ORIGINS must be"):
        configure(HEATMAP_CORS_ORIGINS=f"{ORIGIN},{origin}")


def test_the_operator_can_shut_out_every_origin(client, configure):
    configure(HEATMAP_CORS_ORIGINS="off")

    assert ALLOWED not in preflight(client, "/attention")


def test_a_site_that_insists_on_https_redirects_its_pages_but_not_these_routes(client, configure):
    configure(HEATMAP_HTTPS="on")

    assert [path for path in ("/new/", *METHODS) if client.get(path).status_code == 301] == ["/new/"]


@pytest.mark.parametrize("path", [*(f"{path}/" for path in METHODS), "/v1/completions"])
def test_a_near_miss_is_a_json_404_and_never_a_redirect(client, path):
    for method in ("GET", "POST"):
        response = client.generic(method, path, headers={"Origin": ORIGIN})

        assert (response.status_code, response[ALLOWED]) == (404, "*")
        assert is_contracts_error(path, response)


@pytest.mark.parametrize(
    "content_type", ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data"]
)
def test_a_signed_in_browser_needs_no_csrf_token_and_any_content_type_will_do(
    django_user_model, content_type
):
    client = Client(enforce_csrf_checks=True)
    client.force_login(django_user_model.objects.create_user("teacher"))

    response = client.generic("POST", "/tokenize", '{"text": "a"}', content_type, headers={"Origin": ORIGIN})

    assert (response.status_code, len(response.cookies)) == (200, 0)


def test_the_schemas_examples_work_and_answers_and_errors_are_as_it_says(client, post, background_worker):
    document = client.get("/api/schema/").json()

    def check(described, response):
        schema = described["responses"][str(response.status_code)]["content"]["application/json"]["schema"]
        jsonschema.validate(response.json(), schema | {"components": document["components"]})
        return response.status_code

    for path, method in METHODS.items():
        described = document["paths"][path][method.lower()]
        if method == "GET":
            assert check(described, client.get(path)) == 200
        else:
            (example,) = described["requestBody"]["content"]["application/json"]["schema"]["examples"]
            assert check(described, post(path, example)) == 200
            assert check(described, post(path, {})) == (400 if path in EXPLORER else 422)
