from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.visitor import Visitor, refusal, route

NOTE = "Note the <b>Floor</b>:\nit is ÜBERRASCHEND."
ESCAPED = "Note the &lt;b&gt;Floor&lt;/b&gt;:\nit is ÜBERRASCHEND."


def found(api, query):
    return [each["id"] for each in api.read("/api/traces/", q=query)["results"]]


def test_a_description_is_shown_searched_and_previewed_until_it_is_cleared(api, store):
    trace = store(visibility="public")
    owner, page = Visitor.holding(trace), f"/t/{trace['id']}/"

    assert owner.send("PATCH", route(trace), {"description": NOTE}).json()["description"] == NOTE
    assert owner.send("PATCH", route(trace), {"title": "Renamed"}).json()["description"] == NOTE

    assert f'<meta property="og:description" content="{ESCAPED}">' in api.get(page).text
    assert all(f">{ESCAPED}</p>" in api.get(address).text for address in (page, f"{page}embed/", "/"))
    assert ESCAPED in api.get(f"{page}offline.html").getvalue().decode()
    assert found(api, "überraschend renamed") == [trace["id"]]
    owner.send("PATCH", route(trace), {"description": ""})
    assert (found(api, "überraschend"), found(api, "renamed")) == ([], [trace["id"]])


def test_a_description_is_given_with_the_request_and_has_a_limit(api):
    assert api.detail(api.submit(description=NOTE))["description"] == NOTE
    error = refusal(api.post("/api/traces/", {"prompt": "Hi", "description": "x" * 2001}), 400)
    assert "at most 2000 characters" in error["fields"]["description"][0]


def test_the_archive_carries_the_description_as_it_is_now(api, store):
    trace = store(description="Outdated")
    address = route(trace, "archive.json.gz")
    etag = api.get(address)["ETag"]
    Visitor.holding(trace).send("PATCH", route(trace), {"description": NOTE})

    archive = api.client.get(address, headers={"If-None-Match": etag}).getvalue()
    (copy,) = api.client.post("/api/imports/", {"file": SimpleUploadedFile("a.gz", archive)}).json()["traces"]

    assert api.detail(copy)["description"] == NOTE
