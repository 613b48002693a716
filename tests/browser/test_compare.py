"""The compare page, against the comparison that the API gives."""

import json
import math
import re
from urllib.parse import parse_qs, urlparse

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible
from tests.support.needs import model_folder, shared_file
from tests.support.reference import Reference
from tests.support.views import answer, cells, grid, label, open_view, readout, shown


def derived(site, trace, route, **body):
    return site.wait_for(site.post(f"/api/traces/{trace['id']}/{route}/", body).json())


def address(a, b):
    return f"/compare/?a={a['id']}&b={b['id']}"


@pytest.fixture(scope="module")
def original(site):
    return site.make_trace(prompt="The cat sat on the", seed=7, max_new_tokens=8)


@pytest.fixture(scope="module")
def branch(site, original):
    return derived(site, original, "branch", step=3, text=" dog")


@pytest.fixture(scope="module")
def ablated(site, original):
    return derived(site, original, "score", ablate=[{"layer": 4, "mlp": True}])


def test_the_first_divergence_is_marked_and_each_pairs_differences_are_shown(page, site, original, branch):
    steps = answer(site, "/api/compare/", a=original["id"], b=branch["id"])["steps"]
    open_view(page, address(original, branch))
    own = steps[3]["a"]
    expect(page.locator("#verdict")).to_contain_text(
        f"The texts part at step 3: “{own['token'].strip()}” ({math.exp(own['logprob']):.1%}) "
        "in the original, and “dog”"
    )
    expect(page.locator("#finding")).to_have_count(0)
    expect(page.locator(".is-divergence[aria-current]")).to_have_text([steps[3]["a"]["text"], " dog"])

    page.get_by_role("group", name="Text B").press("ArrowRight")
    page.get_by_label("Colour by change in").select_option("rank")
    page.reload()
    step = steps[4]
    expect(cells(page, "Token").first).to_have_text(label(step["a"]["token"]))
    expect(cells(page, "Entropy").last).to_have_text(shown(step["entropy_difference"], sign="+"))
    # Two different tokens have no difference. A branch has A's own model, so A's token is as likely under it.
    expect(cells(page.locator("#pair-numbers"), "Log-probability").last).to_have_text("–")
    expect(page.locator("#text-a [aria-current]")).to_have_class(re.compile("unknown"))
    expect(cells(page.locator("#under-b"), "Rank")).to_have_text([str(step["a"]["rank"])] * 2 + ["0"])


def test_the_headline_and_the_list_lead_to_what_changed_most(page, site, original, ablated):
    steps = answer(site, "/api/compare/", a=original["id"], b=ablated["id"])["steps"]
    most, second, *_ = sorted(steps, key=lambda step: -abs(step["logprob_difference"]))
    open_view(page, f"{address(original, ablated)}&colour=logprob")
    expect(page.locator("h1")).to_have_text("Compare: original vs. MLP 4 off")
    expect(page.locator("#verdict")).to_contain_text(f"changed most: at step {most['step_a']} ")
    expect(page.locator("#sides [aria-current]")).to_have_text([most["a"]["text"]] * 2)
    expect(page.locator(".largest a").first).to_contain_text(
        f"→ {math.exp(most['b']['logprob']) * 100:.1f}"[:3]
    )
    page.locator(".largest a").nth(1).click()
    expect(cells(page, "Log-probability").last).to_have_text(shown(second["logprob_difference"], sign="+"))
    colours = "diff-[5-8]" if second["logprob_difference"] > 0 else "diff-[0-3]"
    expect(page.locator("#text-a [aria-current]")).to_have_class(re.compile(colours))

    # A token that moves down the ranking has the colour of one that becomes less likely.
    moved = next(step for step in steps if step["rank_difference"])
    page.locator(f"#text-a [data-token='{5 + moved['step_a']}']").click()
    page.get_by_label("Colour by change in").select_option("rank")
    colours = "diff-[0-3]" if moved["rank_difference"] > 0 else "diff-[5-8]"
    expect(page.locator("#text-a [aria-current]")).to_have_class(re.compile(colours))

    page.get_by_role("button", name="Share").click()
    expect(page.locator("#share-link")).to_have_text(page.url)
    expect(page.locator("#share-embed")).to_contain_text("/compare/embed/?a=")
    expect(page.locator(".is-compare .badge")).to_have_text(ablated["visibility"].capitalize())


def test_an_ablation_that_changes_the_token_shows_that_tokens_fall(page, site):
    off = [{"layer": 0, "mlp": True, "from_position": 4}]
    a = site.make_trace(prompt="The cat sat on the", temperature=0, max_new_tokens=2, probes=[])
    b = derived(site, a, "rerun", ablate=off)
    first = answer(site, "/api/compare/", a=a["id"], b=b["id"])["steps"][0]
    own, rival = first["a"]["token_id"], first["b"]["token_id"]
    folder, ids = model_folder("gpt2"), [464, 3797, 3332, 319, 262]
    before, after = (Reference(folder, ids, ablate=parts).logits[-1].log_softmax(0) for parts in ((), off))
    open_view(page, address(a, b))
    expect(cells(page.locator("#under-b"), "Log-probability").nth(1)).to_contain_text(shown(after[own])[:-1])
    leads = [shown(float(logprobs[own] - logprobs[rival]), 2, "+") for logprobs in (before, after)]
    expect(page.locator("#finding")).to_contain_text(f"goes from {leads[0]} to {leads[1]}.")


def test_the_dialog_keeps_plain_text_and_a_word_is_compared_whole(page, site, errors):
    a = site.make_trace(
        prompt="The bridge was finished in",
        continuation=" 1937",
        model="smollm2-135m-instruct",
        use_chat_template=False,
        probes=[],
    )
    page.goto(a["url"])
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#score-model")).to_have_value("smollm2-135m-instruct")
    expect(page.locator("#score-prompting option:checked")).to_have_text("As here: plain text")
    page.locator("#score-model").select_option("gpt2")
    page.get_by_label("Prompting").select_option("chat")
    page.get_by_role("button", name="Score and compare").click()
    expect(page.locator("#score-form [role=alert]")).to_contain_text("gpt2 has no chat template")
    assert "400" in errors.pop()
    page.get_by_label("Prompting").select_option("")
    page.get_by_role("button", name="Score and compare").click()
    expect(page.locator("#verdict")).to_contain_text("“1937” changed most")
    (span,) = answer(site, "/api/compare/", a=a["id"], b=parse_qs(urlparse(page.url).query)["b"][0])["spans"]
    page.locator("#text-a .token").last.click()
    expect(cells(page, "Log-probability").last).to_have_text(shown(span["logprob_difference"], sign="+"))
    expect(page.locator("#text-a .token[class*=diff-]:not(.is-prompt)")).to_have_count(5)
    expect(page.locator("#text-a .is-prompt[class*=diff-]")).to_have_count(4)


def test_a_pin_stays_the_same_word_across_a_swap_and_from_b(page, site):
    a = site.make_trace(prompt="The capital of Poland is", continuation=" Warsaw", probes=[])

    def assert_pinned_on_both_sides():
        for _ in range(2):
            row = page.locator("#pair tr", has=page.locator(".hint", has_text="rank"))
            expect(row).to_contain_text("␣Warsaw", timeout=120_000)
            with page.expect_navigation():
                page.get_by_role("link", name="Swap A and B").click()

    page.goto(f"{a['url']}?pin={a['steps'][0]['token_id']}&token=4")
    page.get_by_role("button", name="Compare").click()
    page.locator("#score-model").select_option("smollm2-135m-instruct")
    page.get_by_role("button", name="Score and compare").click()
    expect(page.locator("#verdict")).to_contain_text("“is” at prompt token 4", timeout=120_000)
    assert_pinned_on_both_sides()

    b = site.wait_for({"id": parse_qs(urlparse(page.url).query)["b"][0]})
    page.goto(f"{b['url']}?pin={b['steps'][0]['token_id']}")
    page.get_by_role("link", name="Compare with the original").click()
    assert_pinned_on_both_sides()


def test_only_the_token_that_a_user_put_in_says_so(page, site, original):
    cooler = derived(site, original, "branch", step=3, text=" dog", temperature=0.3)
    scored = derived(site, original, "score", probes=[])
    for trace, step, words in (
        (cooler, 1, "Kept from the trace that this one branched from."),
        (cooler, 3, "Put here by a user"),
        (scored, 1, "Part of the text that was scored."),
    ):
        page.goto(f"{trace['url']}?token={5 + step}")
        expect(page.locator(".verdict")).to_contain_text(words)


def test_the_lens_and_the_activation_diff_show_where_an_ablation_acts(page, site, original, ablated):
    pair = {"a": original["id"], "b": ablated["id"]}
    change = answer(site, "/api/compare/", **pair)["steps"][1]["lens_difference"][11]
    diff = answer(site, "/api/compare/activations.json", **pair)
    open_view(page, f"{address(original, ablated)}&view=layers")
    grid(page, "Lens differences").press("ArrowRight")
    expect(readout(page, "Lens differences")).to_contain_text(f"step 1: {shown(change * 100, 1, '+')} points")

    page.get_by_role("tab", name="Activations").click()
    page.get_by_label("Submodule").select_option("mlp_out")
    for _ in range(7):
        grid(page, "Activation differences").press("ArrowUp")
    (delta,) = (d for d in diff["steps"][1]["delta"] if (d["layer"], d["submodule"]) == (4, "mlp_out"))
    expect(readout(page, "Activation differences")).to_contain_text(f"L2 {delta['l2']:.3f}")
    grid(page, "Activation differences").press("ArrowUp")
    expect(readout(page, "Activation differences")).to_contain_text("L2 0.000, cosine 1.0000")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the diff").click()
    assert json.loads(download.value.path().read_text()) == diff


def test_a_saved_link_opens_on_its_token_and_view_and_back_returns_there(page, original, ablated):
    """Releases 1.0.0 and 1.1.0 wrote these keys."""
    open_view(page, f"{address(original, ablated)}&token=7&view=layers&layer=3&colour=rank")
    for _ in range(2):
        expect(readout(page, "Lens differences")).to_contain_text(re.compile("Layer 3, .* at step 2"))
        expect(page.get_by_label("Colour by change in")).to_have_value("rank")
        page.get_by_role("tab", name="Aligned steps").dblclick()
        expect(page.locator("#pair h2")).to_contain_text("step 2")
        page.go_back()


def test_the_comparison_is_accessible_and_fits_a_phone(new_page, original, branch):
    page = new_page(**PHONE)
    for view in ("steps", "layers", "activations"):
        open_view(page, f"{address(original, branch)}&view={view}")
        assert_accessible(page)
    page.locator("#text-a [data-token='6']").tap()
    expect(page.locator("#pair .verdict")).to_contain_text("It is equally likely on both sides")
    expect(page.locator("#pair .verdict")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Details").tap()
    expect(cells(page, "Probability").first).to_be_in_viewport()


def test_two_chats_are_set_in_role_blocks_with_their_changed_word_marked(page, site):
    def chat(country):
        asked = {"prompt": f"What is the capital of {country}?", "continuation": "Antananarivo", "probes": []}
        body = asked | {
            "model": "smollm2-135m-instruct",
            "visibility": "private" if country == "Peru" else "unlisted",
        }
        return site.wait_for(page.request.post("/api/traces/", data=body, headers=own_page).json())

    page.goto("/new/")
    own_page = {"Sec-Fetch-Site": "same-origin"}
    open_view(page, address(chat("France"), chat("Peru")))
    expect(page.locator(".side-name")).to_have_text(["with “France”", "with “Peru”"])
    expect(page.locator(".is-changed")).to_have_text([" France", " Peru"])
    expect(page.locator("#text-a .turn-role:visible")).to_have_text(["User", "Assistant"])
    expect(page.locator("#text-a .is-special").first).to_be_hidden()
    piece = page.locator("#text-b .token:not(.is-prompt)").nth(1)
    piece.click()
    expect(page.locator("#pair .in-word")).to_have_text("Antananarivo")
    expect(page.locator("#pair .in-word .chip")).to_have_text(piece.inner_text())
    page.get_by_label("Show the template").check()
    expect(page.locator("#text-a .is-special").first).to_be_visible()

    expect(page.locator(".is-compare .badge")).to_have_text("Private")
    page.get_by_role("button", name="Share").click()
    expect(page.locator("#share")).to_contain_text("Trace B is private")


def test_an_import_is_labelled_and_what_it_lacks_stays_unknown(page, site):
    with shared_file("samples/openai_chat_top20.json").open("rb") as file:
        (imported,) = site.post("/api/imports/", files={"file": file}).json()["traces"]
    open_view(page, address(imported, derived(site, imported, "score", model="gpt2")))
    expect(page.get_by_role("region", name="Trace A")).to_contain_text("Imported")
    expect(cells(page, "Entropy").last).to_have_text("unknown")
    page.click("#text-b [data-token='0']")
    expect(cells(page, "Token").last).to_have_text("unpaired")
    for view, reason in (("Layers", "A has no logit lens"), ("Activations", "imported")):
        page.get_by_role("tab", name=view).click()
        expect(page.locator("#views .placeholder")).to_contain_text(reason)


def test_an_imported_chat_shows_its_messages_as_role_blocks(page, site):
    entry = {"token": "Rome", "logprob": -1, "top_logprobs": []}
    response = {"choices": [{"message": {"content": "Rome"}, "logprobs": {"content": [entry]}}]}
    log = {"request": {"messages": [{"role": "user", "content": "Italy?"}]}, "response": response}
    (imported,) = site.post("/api/imports/", files={"file": json.dumps(log)}).json()["traces"]
    open_view(page, address(imported, imported))
    expect(page.locator("#text-a .turn")).to_have_text([re.compile(r"User\s*Italy"), "AssistantRome"])


def test_the_page_waits_for_a_trace_that_is_still_running(page, site, original):
    running = site.submit(prompt="The cat sat on the", temperature=0, max_new_tokens=512, probes=[])
    page.goto(address(original, running))
    expect(page.get_by_role("status")).to_have_text("Generating…")
    site.wait_until(lambda: site.progress(running)["steps"], "the first step")
    site.post(f"/api/traces/{running['id']}/cancel/", headers={"X-Manage-Key": running["manage_key"]})
    expect(page.get_by_role("region", name="Trace B")).to_contain_text("Cancelled part-way")


def test_two_traces_can_be_chosen_from_a_list_or_by_link(page, site, original, branch):
    page.goto(f"/compare/?a={original['id']}")
    assert_accessible(page)
    expect(page.get_by_label("Trace A")).to_have_value(original["id"])
    page.get_by_label("link or id of B").fill(f"{site.url}{branch['url']}?token=3")
    page.get_by_role("button", name="Compare").click()
    expect(page).to_have_url(site.url + address(original, branch))


def test_a_trace_that_is_missing_or_private_is_refused_by_its_letter(site, original):
    private = site.make_trace(prompt="A secret", max_new_tokens=1, probes=[], visibility="private")
    for other in (private, {"id": "nothing%00"}):
        response = site.get(address(original, other))
        assert response.status_code == 404
        assert "Trace B: There is no trace" in response.text
        assert "secret" not in response.text


def test_a_trace_with_no_steps_is_refused_with_the_cause(site, original):
    ahead = site.submit(prompt="One", temperature=0, max_new_tokens=512, probes=[])
    # Two that wait together are run together.
    site.wait_until(lambda: site.progress(ahead)["steps"], "the first trace to begin")
    empty = site.submit(prompt="Two")
    for trace in (empty, ahead):
        site.post(f"/api/traces/{trace['id']}/cancel/", headers={"X-Manage-Key": trace["manage_key"]})
    response = site.get(address(empty, original))
    assert response.status_code == 409
    assert "Trace A has no steps to compare. It is cancelled." in response.text
