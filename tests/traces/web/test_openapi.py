import re

import pytest
from django.core.management import call_command

from inference.params import FIELDS
from tests.support.needs import ROOT
from tests.support.openapi import API_OPERATIONS, DOCUMENT, body_schema, described
from tests.support.urls import route_templates


def test_the_schema_is_valid_openapi(tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yaml")
    assert "openapi: 3.1.0" in (tmp_path / "schema.yaml").read_text()


def test_every_api_route_is_in_the_schema():
    routes = {re.sub(r"<(\w+)>", r"{\1}", path) for path in route_templates() if path.startswith("/api/")}
    assert routes - set(DOCUMENT["paths"]) == {"/api/schema/", "/api/docs/"}


def test_the_request_schema_has_each_parameters_own_bounds_and_default():
    properties = body_schema("POST", "/api/traces/")["properties"]
    assert set(properties) == {*FIELDS, "title", "description", "visibility"}
    assert {"exclusiveMinimum": 0, "maximum": 1, "default": 0.95}.items() <= properties["top_p"].items()


@pytest.mark.parametrize(("method", "path"), API_OPERATIONS)
def test_the_manual_has_every_route_with_its_parameters(method, path):
    manual = (ROOT / "docs/api.md").read_text()
    name = path.replace("{trace_id}", "{id}").replace("/api/traces/{id}/", "…/")
    row = next((line for line in manual.splitlines() if line.startswith(f"| `{method} {name}`")), None)
    assert row is not None
    for parameter in described(method, path)["parameters"]:
        assert parameter["in"] == "path" or f"`{parameter['name']}`" in row
    for field in body_schema(method, path).get("properties", {}):
        assert f"`{field}`" in row or f"\n| `{field}` |" in manual


def test_the_manuals_field_table_lists_exactly_the_fields_that_a_trace_takes():
    table = re.search(r"## Fields\n(.*?)\n## ", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1]
    listed = re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)
    assert sorted(listed) == sorted([*FIELDS, "title", "description", "visibility"])


@pytest.mark.parametrize("field", FIELDS.values(), ids=FIELDS)
def test_the_manual_gives_each_fields_real_default_and_range(field):
    (row,) = re.findall(rf"^\| `{field.name}` \|.*", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    if field.rule.minimum is not None:
        assert field.rule.bounds in row
        assert field.default is None or f"| {field.default:g} |" in row
    if isinstance(field.default, bool):
        assert f"| `{str(field.default).lower()}` |" in row
