"""The Circuit view, and an MLP's neurons in Parts, against the API's numbers."""

from urllib.parse import parse_qs, urlparse

from playwright.sync_api import expect

from tests.support.chromium import assert_accessible
from tests.support.views import answer, cells, choose_view, grid, open_export, read, shown

IS = 318


def test_a_visitor_finds_a_circuit_saves_its_figure_and_switches_ten_neurons_off(page, site):
    keys = site.make_trace(prompt="The keys on the cabinet", continuation=" are", probes=[])
    page.goto(f"{keys['url']}?view=parts&versus={IS}&layer=10&head=mlp")
    largest = read(site, keys, "attribution/neurons", step=0, versus_token_id=IS, layer=10)["neurons"][0]
    expect(cells(page, f"10.{largest['index']}")).to_have_text(shown(largest["share"], sign="+"))

    choose_view(page, "Circuit")
    page.get_by_label("Change a word of the prompt").fill("The key on the cabinet")
    page.get_by_role("button", name="Find the circuit").click()
    finding = page.locator(".cause-finding")
    expect(finding).to_contain_text("1 neuron carries this difference.", timeout=120_000)
    b = parse_qs(urlparse(page.url).query)["corrupted"][0]
    found = answer(site, "/api/circuit/", a=keys["id"], b=b, step=0, versus_token_id=IS)

    def share(value):
        return shown(100 * (value - found["corrupted"]) / (found["clean"] - found["corrupted"]), 1) + "%"

    second = found["neurons"][1]
    row = cells(page, f"{second['layer']}.{second['index']}")
    expect(row).to_have_text(["␣cabinet", share(second["value"]), share(found["curve"][1]["value"])])
    for _ in range(9):
        page.get_by_role("slider", name="Gap closed").press("ArrowRight")
    page.reload()
    expect(finding).to_contain_text("10 neurons carry this difference.")
    expect(finding).to_contain_text(f"{share(found['curve'][9]['value'])} of the gap")
    grid(page, "Neurons by layer").press("Enter")
    in_cell = [one for one in found["neurons"] if (one["layer"], one["position"]) == (0, 1)]
    expect(page.get_by_role("button", name="Neuron 0.")).to_have_count(len(in_cell))
    assert_accessible(page)

    open_export(page)
    with page.expect_download() as download:
        page.locator("button[data-figure=view][value=svg]").click()
    assert "10 neurons carry this difference." in download.value.path().read_text()

    page.keyboard.press("Escape")
    page.get_by_role("button", name="Switch these off").dblclick()
    expect(page.locator("#verdict")).to_contain_text("with 10 neurons off", timeout=120_000)
    off = site.wait_for({"id": parse_qs(urlparse(page.url).query)["b"][0]})
    places = [(edit["layer"], *edit["positions"], edit["index"]) for edit in off["params"]["edits"]]
    assert places == [(one["layer"], one["position"], one["index"]) for one in found["neurons"][:10]]
