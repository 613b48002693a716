import json
import math
import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible, trace_id
from tests.support.needs import ROOT

GUIDE = (ROOT / "docs/guides/record-your-app.md").read_text()


def test_an_engineer_gets_a_key_makes_a_call_and_finds_its_doubtful_field(page, site, capsys):
    page.goto("/")
    page.get_by_role("link", name="Calls").click()
    page.get_by_role("button", name="Get a key").dblclick()
    key = page.locator("#new-token").inner_text()
    expect(page.locator("#calls")).to_contain_text("Your first call will appear here.")

    (snippet,) = re.findall(r"```python\n(.*?)\n```", GUIDE, re.DOTALL)
    snippet = snippet.replace("http://127.0.0.1:8000", site.url).replace("YOUR_KEY", key)
    assert len(snippet.splitlines()) == 5
    assert page.locator("#python-snippet").inner_text() == snippet
    exec(snippet, {})
    answer = json.loads(capsys.readouterr().out)

    row = page.locator("#calls tbody tr")
    expect(row).to_contain_text("Finished")
    expect(row).to_contain_text("The parcel came late")
    expect(page.locator("#new-token")).to_have_text(key)
    share, named = row.locator(".least-likely :is(b, code)").all_inner_texts()
    assert_accessible(page)

    row.locator(".least-likely").click()
    expect(page.get_by_role("tab", name="Fields")).to_have_attribute("aria-selected", "true")
    fields = page.request.get(f"/api/traces/{trace_id(page)}/fields/").json()["fields"]
    assert {field["path"]: field["value"] for field in fields} == answer
    doubtful = min(fields, key=lambda field: field["logprob"])
    assert named == f"{doubtful['path']}: {doubtful['text']}"
    assert float(share.strip("<>%")) == pytest.approx(100 * math.exp(doubtful["logprob"]), abs=0.11)
    expect(page.get_by_role("tabpanel").locator("tbody tr").first).to_contain_text(doubtful["path"])
    expect(page.locator("main")).not_to_contain_text("Imported")

    page.go_back()
    page.set_viewport_size(PHONE["viewport"])
    row.get_by_role("checkbox").check()
    assert_accessible(page)
    page.get_by_role("link", name="Make a study").click()
    expect(page.locator("#size")).to_have_text("1 case × 1 variant = 1 row")

    page.go_back()
    page.get_by_label("Choose all on this page").check()
    page.get_by_role("button", name="Delete…").click()
    expect(page.get_by_role("heading", name="Delete 1 call?")).to_be_visible()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_text("Deleted 1 call.")).to_be_visible()
    expect(row).to_have_count(0)
    page.goto("/account/")
    expect(page.get_by_role("button", name="Revoke")).to_have_count(1)
