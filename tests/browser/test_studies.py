"""Making a study in the form, and reading its page."""

import json
import re

import pytest
import torch
from playwright.sync_api import expect
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support.chromium import DESKTOP, PHONE, assert_accessible, drop_file, wait_for_end
from tests.support.stack import owner_headers
from traces.studies.examples import EXAMPLES

ANIMALS = ["The cat sat", "The dog ran", "A cow stood", "My horse ate", "The bird sang", "A <b>fox</b> hid"]
CASES = [(text, label) for text, label in zip(ANIMALS, ["yes", "no"] * 3, strict=True)]
FILE = "Cases for Monday\n\nText;Label\n" + "".join(f"{text};{label}\n" for text, label in CASES)
# The second gives the answer away, so it should be the better one.
PROMPTS = {"plain": "{{text}}. Is it? Answer:", "told": "{{text}}. I say {{label}}. Again I say"}


@pytest.fixture(scope="module")
def margins(gpt2_folder):
    """By variant and case, from plain `transformers`, with the spellings that the form suggests."""
    model, tokenizer = (kind.from_pretrained(gpt2_folder) for kind in (AutoModelForCausalLM, AutoTokenizer))

    def margin(prompt, text, label):
        ids = tokenizer(prompt.replace("{{text}}", text).replace("{{label}}", label), return_tensors="pt")
        with torch.no_grad():
            logits = model(**ids).logits[0, -1]
        yes, no = (
            logits[[tokenizer.encode(s)[0] for s in (f" {w}", f" {w.title()}", w, w.title())]].logsumexp(0)
            for w in ("yes", "no")
        )
        return float(yes - no if label == "yes" else no - yes)

    return {(name, n): margin(PROMPTS[name], *case) for name in PROMPTS for n, case in enumerate(CASES, 1)}


def make_study(site, **fields):
    response = site.post("/api/studies/", fields)
    assert response.status_code == 202, response.text
    made = response.json()
    detail = f"/api/studies/{made['id']}/"
    site.wait_until(
        lambda: site.get(detail, headers=owner_headers(made)).json()["status"] == "done", "a study"
    )
    return made


@pytest.fixture(scope="module")
def names(site):
    """Two cases of the form's example about names, and a third that is too long."""
    example = EXAMPLES["names"]
    cases = "\n".join([*example.cases.splitlines()[:3], f"Ann,Bob,{'big ' * 1100}shop,pen"])
    return make_study(site, title=example.title, cases=cases, **example.definition)


def listed(page):
    """Each row of the table, as its case's number and its variant."""
    page.wait_for_selector(".study-views .slot[aria-busy=false]")
    numbers, variants = (page.locator(one).all_text_contents() for one in (".case-number", "td.is-variant"))
    return list(zip(variants, (int(one.replace(",", "")) for one in numbers), strict=True))


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_drop_a_file_write_two_variants_read_which_is_better_and_open_the_worst_row(
    new_page, margins, device
):
    page = new_page(**device)
    page.goto("/studies/new/")
    drop_file(page, "cases.csv", FILE)
    expect(page.locator("#cases")).to_contain_text("6 cases, 2 columns")
    for number, (name, prompt) in enumerate(PROMPTS.items(), 1):
        if number > 1:
            page.get_by_role("button", name="Add a variant").click()
        card = page.get_by_role("group", name=f"Variant {number}")
        card.get_by_label("Name").fill(name)
        card.get_by_label("Prompt", exact=True).fill(prompt)
    expect(page.locator(".filled").last).to_contain_text("The␣cat␣sat.␣I␣say␣yes.")
    assert_accessible(page)
    page.get_by_role("button", name="Run the study").dblclick()

    page.wait_for_selector("#finding")
    page.wait_for_selector("#progress", state="detached")
    right = {name: sum(margins[name, n] > 0 for n in range(1, 7)) for name in PROMPTS}
    assert right["told"] == 6 > right["plain"] > 0
    expect(page.locator("#finding h2")).to_contain_text(
        f"“told” leads “plain”, 100% right against {right['plain'] / 6:.1%}"
    )
    assert len(page.request.get("/api/studies/?mine=true").json()["results"]) == 1
    expect(page.locator(".study-rows tbody tr")).to_have_count(12)
    worst_first = sorted(margins, key=margins.get)
    for order in (worst_first[::-1], worst_first):
        page.get_by_role("button", name="Margin").click()
        assert listed(page) == order
    name, number = worst_first[0]
    expect(page.locator("td.is-margin").first).to_have_text(f"{margins[name, number]:.2f}".replace("-", "−"))
    assert_accessible(page)

    expect(page.get_by_role("heading", level=1)).to_have_text("Is it? (6 cases)")
    expect(page.locator("#wordings > *")).to_have_text(
        ["plain", "text. Is it? Answer:", "told", "text. I say label. Again I say"]
    )
    expect(page.get_by_text("McNemar")).to_be_hidden()
    page.get_by_text("How this was worked out").click()
    expect(page.get_by_text("McNemar")).to_be_visible()
    # The second prompt holds the expected label.
    warning = page.locator("#caveats .notice").last
    expect(warning).to_be_visible(visible=device is DESKTOP)
    if device is PHONE:
        page.locator("#caveats summary").tap()
        expect(warning).to_be_visible()

    page.get_by_role("button", name=f"Open case {number} under {name}").click()
    wait_for_end(page)
    text, label = CASES[number - 1]
    expect(page.locator("#text")).to_have_text(re.compile(re.escape(f"{text}. Is it? Answer: {label}"), re.I))
    expect(page.locator("#study-origin")).to_contain_text("the sum over its 4 spellings")
    page.locator("#study-origin").get_by_role("link", name="Is it?").click()
    assert listed(page) == [(name, n) for n in range(1, 7)]


def test_the_form_warns_of_a_missing_space_and_loses_nothing_to_a_refusal_or_a_reload(page, errors):
    page.goto("/studies/new/")
    page.get_by_role("button", name="Run the study").click()
    expect(page.locator("#refusal")).to_contain_text("Choose a file")
    drop_file(page, "cases.csv", FILE + "A hen flew;maybe\n")
    expect(page.locator("#refusal")).to_be_empty()
    page.get_by_label("Prompt", exact=True).fill("{{Text}} Answer:")
    page.get_by_role("button", name="Remove label 1").click()
    for place in (1, 2):
        page.get_by_label(f"Spelling {place} of label 1").fill("")
    expect(page.locator("#preview-notices")).to_contain_text("lacks a leading space")
    page.get_by_label("Spelling 1 of label 1").press_sequentially(" no")
    expect(page.locator("#preview-notices")).to_be_empty()

    page.get_by_role("button", name="Run the study").click()
    expect(page.locator("#refusal")).to_contain_text(re.compile("10 expects .maybe."))
    assert "400" in errors.pop()
    page.reload()
    expect(page.locator("#cases")).to_contain_text("7 cases")
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("{{Text}} Answer:")
    expect(page.get_by_label("Spelling 1 of label 1")).to_have_value("␣no")
    page.get_by_label("Model", exact=True).select_option("smollm2-135m-instruct")
    expect(page.locator(".filled")).to_contain_text("<|im_start|>")


def test_the_form_spells_true_as_a_model_does_and_warns_of_the_answer_in_the_prompt(page):
    page.goto("/studies/new/")
    drop_file(page, "cases.csv", "text,label\nOwls hoot.,TRUE\nCows fly.,FALSE\n")
    expect(page.get_by_label("Spelling 3 of label 2")).to_have_value("␣True")
    page.get_by_label("Prompt", exact=True).fill("{{text}} {{label}} True or false:")
    expect(page.locator("#preview-notices")).to_contain_text("holds the expected label")


def test_the_only_column_with_a_few_values_is_taken_for_the_label(page):
    page.goto("/studies/new/")
    drop_file(page, "cases.csv", "review,mood\nLovely.,glad\nAwful.,cross\nFine.,glad\n")
    expect(page.get_by_label("The right label is in")).to_have_value("{{mood}}")
    expect(page.get_by_label("Name of label 1")).to_have_value("cross")


def test_the_form_takes_each_cases_conversation_from_a_column(page):
    page.goto("/studies/new/")
    cases = [{"input": [{"role": "user", "content": f"Do {who} hoot?"}]} for who in ("owls", "cows")]
    drop_file(page, "cases.jsonl", "\n".join(map(json.dumps, cases)))
    page.get_by_role("button", name="{{input}}").click()
    expect(page.locator("#preview-notices")).to_contain_text("conversation's JSON")
    page.get_by_role("button", name="From a column").click()
    page.get_by_role("button", name="{{input}}").click()
    expect(page.locator(".filled")).to_contain_text(re.compile("user.Do␣owls␣hoot"))
    expect(page.locator("#preview-notices")).to_be_empty()
    assert_accessible(page)


def test_options_show_their_text_and_the_accuracy_per_byte(page, site):
    question = "She cut the paper with"
    cases = [
        {"doc": {"q": question, "options": ["it", "a pair of sharp scissors", ""]}, "gold": "B"},
        {"doc": {"q": question, "options": ["a knife", "a knife", "a cow"]}, "gold": "A"},
    ]
    labels = {name: [f" {{{{doc.options[{place}]}}}}"] for place, name in enumerate("ABC")}
    study = make_study(
        site, cases=cases, variants=[{"prompt": "{{doc.q}}"}], labels=labels, expected="{{gold}}"
    )
    page.goto(study["url"])
    expect(page.locator("#finding h2")).to_contain_text(
        "0 of 2 cases right: 0%. That counts 1 failed row as not right."
    )
    expect(page.locator("#scores")).to_contain_text(re.compile("Accuracy allowing for length.*50.0%"))
    expect(page.locator(".case-text").first).to_have_text(question)
    expect(page.locator("td.is-expected")).to_contain_text("a pair of sharp scissors")
    expect(page.locator("td.is-predicted")).to_contain_text("itAllowing for length: ✓B")
    assert_accessible(page)


def test_an_example_generates_coloured_text_and_runs_again_with_a_change(page):
    page.goto("/studies/new/")
    page.get_by_role("link", name=EXAMPLES["temperatures"].offer).click()
    page.get_by_label("Or paste cells").fill("opening\nThe cat sat on the")
    page.get_by_role("button", name="Remove variant 2").click()
    page.get_by_label("New tokens").fill("2")
    page.get_by_label("Temperature", exact=True).fill("0")
    page.get_by_label("Only me").check()
    page.get_by_role("button", name="Run the study").click()
    expect(page.locator("td.is-text .token")).to_have_text([" floor", ","])

    page.get_by_role("link", name="Run again with changes").click()
    expect(page.get_by_label("Only me")).to_be_checked()
    page.get_by_label("New tokens").fill("1")
    page.get_by_role("button", name="Run the study").click()
    expect(page.locator("td.is-text .token")).to_have_text([" floor"])
    page.get_by_role("button", name="Edit").click()
    page.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.locator(".card")).to_have_count(1)


def test_the_table_fills_while_it_runs_and_cancel_keeps_its_rows(page):
    page.goto("/studies/new/?example=names")
    rows = "".join(f"Ann,Bob,shop {n},pen\n" for n in range(3000))
    drop_file(page, "many.csv", f"giver,receiver,place,thing\n{rows}")
    expect(page.locator("#size")).to_contain_text("6,000 rows")
    page.get_by_role("button", name="Run the study").click()
    expect(page.locator("#finding h2")).to_contain_text("So far")
    expect(page.get_by_role("navigation", name="Pages of rows")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#outcome")).to_contain_text("Cancelled")
    expect(page.locator("#finding h2")).not_to_contain_text("So far")
    first = listed(page)
    page.get_by_role("button", name="Next").click()
    assert len(first) == 50 and listed(page) and not set(first) & set(listed(page))


def test_filters_live_in_the_link_and_the_offline_page_agrees(page, site, names, tmp_path):
    page.goto(names["url"])
    page.get_by_role("link", name="Show the rows").first.click()
    assert listed(page) == [("clean", 3), ("swapped", 3)]
    expect(page.locator("td.is-failure").first).to_contain_text("tokens")
    page.go_back()
    assert len(listed(page)) == 6

    file = tmp_path / "study.html"
    file.write_bytes(site.get(f"{names['url']}offline.html").content)
    expected = {
        "show=right&order=-case": [("clean", 2), ("clean", 1)],
        "show=disagree&q=PARK+tom&order=-margin": [("clean", 2), ("swapped", 2)],
        "predicted=giver&order=case&page=9": [("swapped", 1), ("swapped", 2)],
        "variant=0&order=case&expected=nonsense": [("clean", 1), ("clean", 2), ("clean", 3)],
    }
    for address in (names["url"], file.as_uri()):
        for query, found in expected.items():
            page.goto(f"{address}?{query}")
            expect(page.locator(".case-number")).to_have_count(len(found))
            assert listed(page) == found
    page.goto(f"{names['url']}embed/?show=wrong")
    expect(page.locator("#finding h2")).to_contain_text("66.7% right against 0%")
    expect(page.locator("#open")).to_have_attribute("href", f"{names['url']}?show=wrong")


def test_the_means_are_drawn_and_saved_as_figures(page, site, names):
    def saved():
        page.get_by_text("Export", exact=True).click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Figure as SVG").click()
        page.keyboard.press("Escape")
        return re.sub("<[^>]+>", "", download.value.path().read_text())

    page.goto(names["url"])
    overview = saved()
    assert all(part in overview for part in ("66.7%", "Confusion matrix", "Margins", "{{receiver}}", "gpt2@"))
    page.get_by_role("tab", name="Mean attribution").click()
    expect(page.locator("#tab-panel")).to_contain_text("1 case left out (3)")
    shares = site.get(f"/api/studies/{names['id']}/attribution/").json()
    expect(page.get_by_role("row", name="Head 9.9")).to_contain_text(f"+{shares['heads'][9][9]:.3f}")
    assert "Head 9.9" in saved()
    page.get_by_role("tab", name="Mean patching").click()
    expect(page.locator("#tab-panel .finding")).to_contain_text(re.compile(r"Over 2 cases.*Copying head"))
    page.get_by_role("button", name="What feeds the output?").click()
    expect(page.get_by_role("img", name="Head 9.9 feeds the output")).to_be_visible(timeout=120_000)
    assert "each head’s path to the output" in saved()
    assert_accessible(page)


def test_a_file_with_no_header_is_pointed_out_and_can_be_read_whole(new_page):
    page = new_page(**DESKTOP)
    page.goto("/studies/new/")
    drop_file(page, "cases.tsv", "".join(f"{text}\t{label}\n" for text, label in CASES))
    expect(page.locator("#cases")).to_contain_text("looks like a case")

    page.get_by_label("No header").check()

    expect(page.locator("#cases")).to_contain_text("6 cases, 2 columns")
    page.reload()
    expect(page.locator("#cases th")).to_have_text(["column1", "column2"])
    expect(page.get_by_label("No header")).to_be_checked()
