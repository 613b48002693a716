import pytest
from django.db import OperationalError, connection
from hypothesis import given
from hypothesis import strategies as st

from inference.params import FIELDS
from tests.support.visitor import QUICK, Visitor, refusal, route
from traces.models import TraceRow


@pytest.mark.parametrize(
    ("field", "value", "found"),
    [
        ("temperature", "1e999", "inf"),
        ("temperature", "NaN", "nan"),
        ("temperature", '"0.5"', "'0.5'"),
        ("temperature", "5.1", "between 0 and 5; found 5.1"),
        ("max_new_tokens", "true", "true"),
        ("max_new_tokens", "4097", "between 1 and 4096; found 4097"),
        ("seed", "9" * 5000, "seed must be"),
        ("seed", str(2**63), str(2**63)),
        ("prompt", '""', "empty"),
        ("prompt", "12", "12"),
        ("prompt", r'"a\ud83d"', "U+D83D"),
        ("title", r'"\udc00"', "U+DC00"),
        ("title", f'"{"x" * 201}"', "200 characters; found 201"),
        ("visibility", '"secret"', "public, unlisted, private; found 'secret'"),
        ("visibility", "[]", "[]"),
        ("model", '"openai-community/gpt2"', "gpt2, distilgpt2"),
        ("model", r'"\u0000"', r"\x00"),
        ("layers", "[12]", "between 0 and 11; found 12"),
        ("ablate", '[{"layer": 0, "head": 12}]', "between 0 and 11; found 12"),
        ("continuation_token_ids", "[50257]", "between 0 and 50256"),
        ("temprature", "1", "temperature"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_value_is_refused_by_name_with_what_was_found(api, field, value, found):
    error = refusal(api.post("/api/traces/", f'{{"prompt": "a", "{field}": {value}}}'), 400)
    assert list(error["fields"]) == [field]
    assert field in error["message"] and found in error["message"]


def test_every_bad_field_is_reported_at_once(api):
    error = refusal(api.post("/api/traces/", {"prompt": "a", "top_p": 0, "seed": -1, "visibility": "x"}), 400)
    assert set(error["fields"]) == {"top_p", "seed", "visibility"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('["prompt"]', "must be a JSON object; found a list"),
        ("null", "must be a JSON object; found null"),
        ('{"prompt": "a",}', "line 1, column"),
        (b'{"prompt": "\xff"}', "UTF-8"),
        ("[" * 200_000, "nested too deeply"),
        ('{"prompt": ' + "[" * 500 + "]" * 500 + "}", "nested too deeply"),
        ("", "prompt is required"),
    ],
    ids=range(7),
)
def test_a_body_that_is_no_json_object_is_refused_with_the_cause(api, body, cause):
    assert cause in refusal(api.post("/api/traces/", body), 400)["message"]


def test_a_result_past_the_size_limit_is_refused_before_it_runs_and_says_what_to_lower(api, settings):
    settings.HEATMAP_MAX_NUMBERS = 10_000
    error = refusal(api.post("/api/traces/", {"prompt": "a"}), 400)
    assert error["code"] == "result_too_large" and "Lower max_new_tokens" in error["message"]


def test_a_form_encoded_body_is_told_the_content_type_to_use(api):
    response = api.post("/api/traces/", "prompt=a", content_type="application/x-www-form-urlencoded")
    assert "application/json" in refusal(response, 415)["message"]


def test_a_body_over_the_limit_gets_a_json_413_also_as_an_upload(api):
    body = '{"prompt": "' + "a" * 2**20 + '"}'
    assert "1,048,576 bytes" in refusal(api.post("/api/traces/", body), 413)["message"]
    refusal(api.post("/api/traces/", body, content_type="multipart/form-data; boundary=x"), 413)


def test_a_page_refuses_a_body_over_the_limit_with_a_page(api):
    response = api.post("/new/", "prompt=" + "a" * 2**20, content_type="application/x-www-form-urlencoded")
    assert response.status_code == 413
    assert "1,048,576 bytes" in response.text and "<html" in response.text


def test_a_chunked_body_is_refused_rather_than_read_as_empty(api):
    refusal(api.post("/api/traces/", QUICK, headers={"Transfer-Encoding": "chunked"}), 411)


@pytest.mark.parametrize(
    "path", ["/api/", "/api/nothing/", "/api/traces/unknown/", "/api/traces/a%00b/steps/"]
)
def test_what_does_not_exist_is_a_json_404(api, path):
    assert refusal(api.get(path), 404)["code"] == "not_found"


def test_a_wrong_method_is_a_json_405_that_lists_the_right_ones(api):
    response = api.send("PUT", "/api/traces/", QUICK)
    assert "GET, POST" in refusal(response, 405)["message"]
    assert "POST" in response["Allow"]


def test_a_post_without_the_last_slash_is_not_turned_into_a_get(api):
    assert "slash" in refusal(api.post("/api/traces", QUICK), 404)["message"]


def test_errors_stay_json_whatever_the_accept_header_asks_for(db):
    refusal(Visitor(Accept="text/html").get("/api/traces/unknown/"), 404)


def test_an_unknown_host_is_a_json_400(db):
    refusal(Visitor(Host="elsewhere.example").get("/api/traces/"), 400)


@pytest.mark.parametrize(
    ("query", "field"),
    [("after=x", "after"), ("after=-2", "after"), ("after=1.5", "after"), ("aftr=1", "aftr")],
)
def test_a_bad_query_parameter_is_named(api, store, query, field):
    assert list(refusal(api.get(route(store(), f"steps/?{query}")), 400)["fields"]) == [field]


def test_nul_is_stored_and_found_in_prompts_and_titles(api, run_jobs):
    trace = api.submit(prompt="a\0b", title="c\0d", visibility="public")
    run_jobs()
    assert api.detail(trace)["prompt"] == "a\0b"
    assert Visitor.holding(trace).send("PATCH", route(trace), {"title": "e\0f"}).status_code == 200
    for words in ("a\0b", "e\0f"):
        assert [row["id"] for row in api.read("/api/traces/", q=words)["results"]] == [trace["id"]]
    assert api.read("/api/traces/", model="\0")["results"] == []


def test_a_database_that_fails_gives_a_503_and_stores_nothing(api):
    def fail_on_parts(execute, sql, *rest):
        if sql.startswith('INSERT INTO "traces_part"'):
            raise OperationalError("disk I/O error")
        return execute(sql, *rest)

    with connection.execute_wrapper(fail_on_parts):
        refusal(api.post("/api/traces/", QUICK), 503)
    assert not TraceRow.objects.exists()


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(codec=None)),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["layer", "head", "mlp"]), inner)
    ),
    max_leaves=5,
)


def test_any_json_in_any_field_is_accepted_or_refused_by_name(api, settings):
    settings.HEATMAP_RATE_LIMIT, settings.HEATMAP_MAX_UNFINISHED_PER_CLIENT = None, 500

    @given(st.sampled_from([*FIELDS, "title", "visibility"]), ANY_JSON)
    def check(field, value):
        response = api.post("/api/traces/", QUICK | {field: value})
        assert response.status_code == 202 or refusal(response, 400)["fields"]

    check()
