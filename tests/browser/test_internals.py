"""The Layers, Attention, Activations and Trajectories views, against the API's numbers."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible
from tests.support.needs import shared_file
from tests.support.stack import Stack
from tests.support.views import cells, grid, label, open_view, read, readout, shown

SELECTED = "#text [aria-current]"


def test_layers_shows_each_layers_guess_and_where_the_token_first_leads(page, site, mary):
    lens = read(site, mary, "parts/lens")
    ranks = lens["selected_rank"][15 - lens["first_token"]]
    open_view(page, f"{mary['url']}?view=layers")
    expect(page.locator(".finding")).to_have_text(
        f"␣Mary becomes the first choice at layer {ranks.index(1)}."
    )

    for key in ("ArrowLeft", "ArrowUp", "ArrowUp"):
        grid(page, "Each layer").press(key)
    reading = 14 - lens["first_token"]
    guess = label(lens["vocabulary"][str(lens["top_ids"][reading][9][0])]["token"])
    expect(readout(page, "Each layer")).to_contain_text(
        f"“{guess}”, at {lens['top_probs'][reading][9][0]:.1%}"
    )
    expect(page.locator("#views")).to_contain_text(f"Layer 9: rank {lens['selected_rank'][reading][9]:,}")
    expect(page.locator(SELECTED)).to_have_text(" to")

    page.reload()
    expect(readout(page, "Each layer")).to_contain_text("Layer 9, for “␣to”")


def test_attention_draws_a_heads_weights_on_the_text_and_as_a_matrix(page, site, mary):
    stored = read(site, mary, "parts/attention")
    matrix = read(site, mary, "attention", layer=9, head=9)["matrix"]
    open_view(page, f"{mary['url']}?view=attention&layer=9")
    strongest = page.locator(".attended tbody tr").first
    expect(strongest).to_contain_text(f"{stored['top_weights'][14][9][0]:.1%}")
    expect(page.locator("#views")).to_contain_text(
        f"Layer 9: angle {stored['qk_alignment_angle'][14][9]:.3f}"
    )

    page.get_by_label("Head", exact=True).select_option("9")
    expect(strongest.locator("th, td")).to_have_text(["␣Mary", "4", f"{matrix[14][4]:.1%}"])
    expect(page.locator("#text [data-token='4']")).to_have_class(re.compile("tone-7"))

    for key in ("ArrowUp", "ArrowLeft", "ArrowLeft", "ArrowLeft", "ArrowLeft"):
        grid(page, "Attention matrix").press(key)
    expect(readout(page, "Attention matrix")).to_contain_text(f"(position 0) with {matrix[13][0]:.1%}")
    expect(page.locator(SELECTED)).to_have_text(" to")


def test_leaving_the_first_token_out_of_the_scale_brings_out_the_rest(page, site, mary):
    row = read(site, mary, "attention", layer=9, head=9)["matrix"][13]
    key = max(range(1, 14), key=row.__getitem__)
    levels = [
        sum(share > edge for edge in (0.01, 0.03, 0.07, 0.15, 0.3, 0.5, 0.75))
        for share in (row[key], row[key] / (1 - row[0]))
    ]
    assert levels[0] < levels[1]
    open_view(page, f"{mary['url']}?view=attention&layer=9&head=9&token=14")
    expect(page.locator(f"#text [data-token='{key}']")).to_have_class(re.compile(f"tone-{levels[0]}"))
    page.get_by_label("Leave the first token out").check()
    expect(page.locator(f"#text [data-token='{key}']")).to_have_class(re.compile(f"tone-{levels[1]}"))
    expect(page.locator("#text [data-token='0']")).to_have_class(re.compile("unknown"))


def test_sorting_heads_by_previous_token_score_puts_4_11_first(page, site, cat):
    scores = read(site, cat, "parts/attention")["head_scores"]
    open_view(page, f"{cat['url']}?view=attention&score=sink")
    page.get_by_label("Sort, highest first").check()
    first = grid(page, "Heads").locator(".grid-text").first
    _, layer, head = max((s, i, j) for i, heads in enumerate(scores["sink"]) for j, s in enumerate(heads))
    expect(first).to_have_text(f"{layer}.{head}")

    page.get_by_label("Score", exact=True).select_option(label="Previous-token")
    expect(first).to_have_text("4.11")
    first.click()
    expect(readout(page, "Heads")).to_contain_text(
        f"4.11: previous-token {scores['previous_token'][4][11]:.3f}"
    )
    expect(page.get_by_role("heading", name="Matrix of head 4.11")).to_be_visible()


def test_activations_shows_each_statistic_and_the_top_dimensions(page, site, cat):
    stored = read(site, cat, "parts/activations")
    open_view(page, f"{cat['url']}?view=activations&layer=5")
    page.get_by_label("Submodule").select_option("mlp_out")
    page.get_by_label("Statistic").select_option("mean_abs")
    grid(page, "Activations").press("ArrowRight")

    def at_cursor(field):
        return stored[field][6 - stored["first_token"]][5][stored["submodules"].index("mlp_out")]

    expect(page.locator(SELECTED)).to_have_attribute("data-token", "6")
    expect(readout(page, "Activations")).to_contain_text(f"Mean size {at_cursor('mean_abs'):.3f}")
    expect(cells(page, "mlp_out").first).to_have_text(shown(at_cursor("l2_norm")))
    expect(cells(page, at_cursor("top_indices")[0])).to_have_text(shown(at_cursor("top_values")[0], sign="+"))


def test_trajectories_shows_the_chosen_tokens_paths_and_their_variance(page, site, mary):
    open_view(page, f"{mary['url']}?view=trajectories&paths=2,14")
    page.get_by_role("button", name=re.compile("Remove 14")).click()
    page.get_by_role("button", name="Keep ␣Mary").click()
    page.click("#text [data-token='4']")
    page.get_by_label("Normalise").check()
    paths = read(site, mary, "trajectories", positions="2,4,15", normalize="true")
    plot = grid(page, "Trajectories")
    expect(plot).to_contain_text(f"PC1, {paths['pca_explained_variance'][0]:.1%} of the variance")
    expect(plot.locator(".path-label")).to_have_text(["2 ␣John", "4 ␣Mary", "15 ␣Mary"])

    plot.press("ArrowUp")
    plot.press("ArrowLeft")
    point = paths["trajectories"]["2"][10]
    expect(cells(page.locator("#views"), "␣John")).to_have_text([shown(point["x"]), shown(point["y"])])
    expect(page.locator(SELECTED)).to_have_attribute("data-token", "2")


def test_a_ninth_path_says_which_one_it_hides_and_loses_none(page, mary):
    page.goto(f"{mary['url']}?view=trajectories&paths=1,2,3,4,5,6,7,8")
    expect(page.locator("#views .notice")).to_contain_text("leaves out 8 ␣shops")
    expect(page.get_by_role("button", name="Keep ␣Mary")).to_be_disabled()
    page.get_by_role("button", name=re.compile("Remove 1 ")).click()
    expect(page.get_by_role("button", name=re.compile("Remove 8 "))).to_be_visible()
    expect(page.locator("#views .notice")).to_have_count(0)


@pytest.mark.parametrize("view", ["layers", "attention", "activations", "trajectories", "parts"])
def test_each_view_is_accessible_and_fits_a_phone(new_page, mary, view):
    page = new_page(**PHONE, color_scheme="dark")
    open_view(page, f"{mary['url']}?view={view}&layer=9&head=9&off=9.6")
    assert_accessible(page)


def test_a_tap_on_a_cell_selects_its_token_and_layer(new_page, mary):
    page = new_page(**PHONE)
    open_view(page, f"{mary['url']}?view=layers")
    grid(page, "Each layer").locator(".grid-text", has_text="␣girls").tap()
    expect(readout(page, "Each layer")).to_contain_text("Layer 10, for “␣bag”")
    expect(page.locator(SELECTED)).to_have_text(" bag")


def test_the_first_token_has_a_path_but_no_prediction(page, mary):
    open_view(page, f"{mary['url']}?view=trajectories&token=0&layer=99&head=-1&paths=x,900")
    expect(page.locator(".path-label")).to_have_text(["0 <|endoftext|>"])
    for view in ("Layers", "Attention", "Activations", "Parts"):
        page.get_by_role("tab", name=view).click()
        expect(page.locator("#views")).to_contain_text("it has no prediction")


def test_only_probed_layers_are_shown_even_by_a_probe_that_was_off(page, site):
    trace = site.make_trace(prompt="One two", max_new_tokens=1, layers=[3, 8], probes=["attention"])
    entropy = read(site, trace, "parts/attention")["entropy"][1]
    open_view(page, f"{trace['url']}?view=attention&layer=3&score=induction")
    expect(page.get_by_label("Layer", exact=True).locator("option")).to_have_text(["3", "8"])
    expect(page.locator("#views")).to_contain_text("no token in this text repeats")
    page.get_by_role("slider", name="Entropy, nats, by layer").press("ArrowRight")
    expect(page.locator("#views")).to_contain_text(f"Layer 8: entropy {entropy[1]:.3f}")
    page.get_by_role("tab", name="Layers").click()
    expect(page.locator("#views")).to_contain_text("of those that were read")


def test_an_import_shows_the_readings_that_it_has_and_no_others(page, site):
    with shared_file("samples/token_heatmap_all_probes.json").open("rb") as file:
        (trace,) = site.post("/api/imports/", files={"file": file}).json()["traces"]
    stored = read(site, trace, "parts/attention")
    open_view(page, f"{trace['url']}?view=attention")
    expect(page.locator("#views")).to_contain_text(f"Layer 29: entropy {stored['entropy'][0][-1]:.3f}")
    expect(page.get_by_label("Head", exact=True)).to_have_count(0)
    page.click("#text [data-token='1']")
    for view in ("Attention", "Layers", "Activations"):
        page.get_by_role("tab", name=view).click()
        expect(page.locator("#views")).to_contain_text("holds no reading for this token")


@pytest.mark.system
def test_with_no_worker_stored_views_work_and_the_rest_wait_for_one(page, site, tmp_path):
    made = site.make_trace(prompt="The cat sat on the", temperature=0, max_new_tokens=2)
    archive = site.get(f"/api/traces/{made['id']}/archive.json.gz").content
    lone = Stack(tmp_path, HEATMAP_TUNED="off")
    try:
        lone.start("--no-worker")
        (trace,) = lone.post("/api/imports/", files={"file": archive}).json()["traces"]
        open_view(page, f"{lone.url}{trace['url']}?view=layers")
        expect(page.locator(".finding")).to_contain_text("␣floor becomes the first choice")
        page.get_by_role("tab", name="Attention").click()
        page.get_by_label("Head", exact=True).select_option("3")
        expect(page.locator("#views .placeholder")).to_contain_text("No worker")
        expect(page.locator("#views .placeholder")).to_be_in_viewport()
        expect(page.locator("#text .token[class*=tone-]")).to_have_count(0)
        for view in ("Sampler", "Trajectories", "Parts"):
            page.get_by_role("tab", name=view).click()
            expect(page.locator("#views .placeholder").first).to_contain_text("No worker")

        lone.spawn("worker")
        expect(page.locator(".finding")).to_contain_text("␣floor had a chance of", timeout=180_000)
        page.close()
    finally:
        lone.close()


def test_the_offline_file_shows_the_stored_views_and_the_answers_that_were_kept(
    new_page, site, cat, tmp_path
):
    matrix = read(site, cat, "attention", layer=4, head=11)["matrix"]
    total = read(site, cat, "attribution", token=5)["total"]
    lens, activations = read(site, cat, "parts/lens"), read(site, cat, "parts/activations")
    file = tmp_path / "trace.html"
    file.write_bytes(site.get(f"{cat['url']}offline.html").content)
    page = new_page(offline=True)
    open_view(page, f"{file.as_uri()}?view=attention&layer=4&head=11")
    assert matrix[4][3] > 0.9
    expect(readout(page, "Attention matrix")).to_contain_text("(position 4) looks at “␣on” (position 3)")
    expected = {
        "Layers": f"Entropy {lens['entropy'][4][4]:.3f}",
        "Activations": f"L2 norm {activations['l2_norm'][4][4][1]:.3f}",
        "Parts": f"{total:.3f} logits",
    }
    for view, text in expected.items():
        page.get_by_role("tab", name=view).click()
        expect(page.locator("#views")).to_contain_text(text)
    expect(page.get_by_label("Pick several")).to_have_count(0)
    expect(page.get_by_role("tab", name=re.compile("Sampler|Patching|Steering|Look inside"))).to_have_count(0)
    expect(page.get_by_label("Token to pin")).to_be_hidden()
