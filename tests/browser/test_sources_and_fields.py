"""Finding what an answer's sentences rest on, and a JSON answer's doubtful field."""

import math
import re
from xml.etree import ElementTree

from playwright.sync_api import expect

from tests.support import documents
from tests.support.chromium import PHONE, assert_accessible, trace_id, wait_for_end
from tests.support.views import cells, choose_view, grid, open_export, read, shown

SMOL = "smollm2-135m-instruct"
SOURCES = ["span 2, “The Halvard", "span 3, “The town library", "span 4, “The ferry", "No span stands out"]


def saved_texts(page):
    open_export(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="The open view as SVG").click()
    return "".join(ElementTree.parse(download.value.path()).getroot().itertext())


def test_three_documents_are_pasted_and_each_sentence_finds_its_source(new_page, site, tmp_path):
    page = new_page(**PHONE)
    page.goto("/new/?mode=score")
    page.get_by_label("Model", exact=True).select_option(SMOL)
    page.get_by_label("Prompt", exact=True).fill(documents.PROMPT)
    page.get_by_label("Text to score").fill("".join(documents.SENTENCES))
    page.get_by_role("button", name="Run", exact=True).click()
    wait_for_end(page)
    choose_view(page, "Sources")
    headline, named = page.locator(".cause-finding"), page.locator(".cause-finding b")
    expect(headline).to_contain_text("But span 2 works against “1957”.", timeout=120_000)
    assert_accessible(page)
    for sentence, source in zip(documents.SENTENCES, SOURCES, strict=True):
        grid(page, "Sentences").get_by_text(sentence.strip()[:12]).last.tap()
        expect(headline).to_contain_text(sentence.strip())
        expect(named).to_have_text([re.compile(f"^{source}")])

    trace = {"id": trace_id(page)}
    library = read(site, trace, "sources", by="paragraph")["sentences"][1]
    page.locator(f"#text [data-token='{library['start']}']").tap()
    expect(page.locator("#text .is-prompt", has_text="closed")).to_have_class(re.compile(r"\btone-[67]\b"))
    expect(page.locator("#text .is-prompt", has_text="railway")).to_have_class(re.compile(r"\btone-[01]\b"))
    for label in ("Narrow it from", "Up to"):
        page.get_by_label(label, exact=True).select_option(label="“48,000”")
    number = [token for token in library["tokens"] if re.fullmatch(r"[ \d,]+", token["text"])]
    sums = [shown(sum(token[name][2] for token in number), 1, "+") for name in ("alone", "effects")]
    desktop = new_page()
    desktop.goto(page.url)
    for seen in (page, desktop):
        expect(seen.locator(".cause-finding")).to_contain_text(f"“48,000” rests most on {SOURCES[1]}")
        expect(seen.locator(".source-table tbody tr").first.locator("td")).to_have_text([*sums, "Split"])
    assert sums[0] in saved_texts(desktop)

    (tmp_path / "offline.html").write_bytes(site.get(f"/t/{trace['id']}/offline.html").content)
    desktop.goto(f"{(tmp_path / 'offline.html').as_uri()}?view=sources")
    for _ in range(3):
        grid(desktop, "Sentences").press("ArrowDown")
    expect(desktop.locator(".cause-finding b")).to_have_text(SOURCES[3])


def test_a_span_is_judged_against_the_others(page):
    page.goto("/")
    judge = """async (cases) => {
      const { standingOut } = await import("/static/js/pages/trace/sources/standing.js");
      return cases.map(([total, alone, effects]) => standingOut({ total, alone, effects }));
    }"""
    cases = {
        "two say the same, and an unrelated one lifts it too": ((-2, [13, 6, 13], [0, 0, -1]), [0, 2]),
        "every span lifts it alike": ((-9, [6, 5.5, 7], [0, 1, 0]), []),
        "the others harm it": ((-2, [-1, -9, -9], [1, 0, 0]), []),
        "it stays very unlikely": ((-48, [4, 2, 9, 2], [2, -2, 2, -2]), []),
        "one span is needed with the rest": ((-4, [1, 1, 0], [0, 8, 0]), [1]),
        "there is one span": ((-4, [20], [20]), [0]),
    }
    found = page.evaluate(judge, [list(numbers) for numbers, _ in cases.values()])
    assert dict(zip(cases, found, strict=True)) == {name: spans for name, (_, spans) in cases.items()}


def test_the_least_likely_field_comes_first_and_a_boolean_shows_its_options(new_page, site, tmp_path):
    reply = '```json\n{"city": "Paris", "is_capital": true, "river": "Volga"}\n```'
    trace = site.make_trace(model=SMOL, prompt="Describe Paris in JSON.", continuation=reply, probes=[])
    fields = {field["path"]: field for field in read(site, trace, "fields")["fields"]}
    page = new_page(**PHONE)
    page.goto(trace["url"])
    choose_view(page, "Fields")
    expect(page.locator(".cause-finding")).to_contain_text("The least likely field is river: “Volga”")
    assert "".join(page.locator("#text .is-marked").all_text_contents()) == "Volga"
    expect(cells(page, "city").nth(1)).to_have_text(f"{math.exp(fields['city']['logprob']):.1%}")
    page.get_by_role("button", name="is_capital").tap()
    expect(page.locator("#text [aria-current]")).to_have_text(" true")
    true, _ = read(site, trace, "options", path="is_capital")["options"]
    expect(cells(page, "true").first).to_have_text(f"{true['share']:.1%}")
    assert_accessible(page)
    assert "Among" in saved_texts(page)

    (tmp_path / "offline.html").write_bytes(site.get(f"/t/{trace['id']}/offline.html").content)
    page.goto(f"{(tmp_path / 'offline.html').as_uri()}?{page.url.split('?')[1]}")
    expect(cells(page, "true").first).to_have_text(f"{true['share']:.1%}")
