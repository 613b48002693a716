"""From a circuit to one of its neurons, to where that fires in a study's cases, and to switching it off."""

import re
from urllib.parse import parse_qs, urlparse

import pytest
from playwright.sync_api import expect

from tests.support.chromium import assert_accessible
from tests.support.stack import owner_headers
from tests.support.views import answer, read, shown

IS = 318
TEXTS = [
    "The dog by the gate",
    "The keys on the cabinet",
    "Her letters from the war",
    "A storm is coming tonight",
    "The children in the garden",
]


@pytest.fixture
def study(site):
    definition = {"variants": [{"prompt": "{{text}}"}], "labels": {"are": [" are"], "is": [" is"]}}
    cases = [{"text": text} for text in TEXTS]
    made = site.post(
        "/api/studies/", {"title": "Subjects", "visibility": "public", "cases": cases} | definition
    )
    yield made.json()
    site.request("DELETE", f"/api/studies/{made.json()['id']}/", headers=owner_headers(made.json()))


def test_a_circuits_neuron_is_found_in_a_study_and_switched_off(page, site, study):
    a, b = (
        site.make_trace(prompt=f"The {noun} on the cabinet", continuation=" are", probes=[])
        for noun in ("keys", "key")
    )
    page.goto(f"{a['url']}?view=circuit&versus={IS}&corrupted={b['id']}")
    openers = page.get_by_role("button", name=re.compile(r"^Neuron \d+\.\d+$"))
    expect(openers).to_have_count(10, timeout=120_000)
    name = openers.first.inner_text()
    layer, index = map(int, name.split("."))
    openers.first.click()
    panel = page.get_by_role("region", name="Neuron")
    panel.get_by_text("Where else does it fire?").click()
    panel.get_by_role("link", name="Subjects").click()

    found = answer(site, f"/api/studies/{study['id']}/neuron/", layer=layer, index=index)
    finding, cases = page.locator("#tab-panel .finding"), page.locator(".peak-text")
    for side in ("highest", "lowest"):
        page.get_by_role("button", name=side.capitalize()).click()
        peak = found[side][0]
        expect(finding).to_contain_text(f"neuron {name} is {side}", timeout=120_000)
        expect(finding).to_contain_text(f"case {peak['case'] + 1}: {shown(peak['activation'], 2, '+')}")
        expect(cases).to_have_text([TEXTS[one["case"]] for one in found[side]])
    # The study's second case is the trace's own prompt.
    own = next(one for one in found["highest"] if one["case"] == 1)
    in_trace = read(site, a, "neuron", layer=layer, index=index)["activations"]
    assert own["activations"] == pytest.approx(in_trace[: len(own["activations"])], abs=1e-3)
    assert_accessible(page)

    page.get_by_role("button", name="Open case 2").click()
    expect(panel.get_by_role("heading", name=f"Neuron {name}")).to_be_visible(timeout=120_000)
    panel.get_by_role("button", name="Switch off").click()
    page.wait_for_selector("#verdict", timeout=120_000)
    off = site.wait_for({"id": parse_qs(urlparse(page.url).query)["b"][0]})
    (edit,) = off["params"]["edits"]
    assert (edit["op"], edit["site"], edit["layer"], edit["index"]) == ("zero", "neuron", layer, index)
    assert not any(read(site, off, "neuron", layer=layer, index=index)["activations"])
