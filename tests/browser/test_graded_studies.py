"""Grading a table of sums in the form, and asking whether its probabilities can be trusted."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import DESKTOP, PHONE, assert_accessible

SUMS = [(3, 3), (2, 2), (2, 4), (10, 10), (4, 4), (347, 185), (64, 48)]
TABLE = "a\tb\tsum\n" + "".join(f"{a}\t{b}\t{a + b}\n" for a, b in SUMS)
PROMPT = "3 + 3 = 6\n4 + 4 = 8\n2 + 3 = 5\n{{a}} + {{b}} ="


def percent(share):
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_grade_a_table_of_sums_and_choose_a_threshold(new_page, errors, device, tmp_path):
    page = new_page(**device)
    page.goto("/studies/new/")
    page.get_by_label("Or paste cells").fill(TABLE)
    page.get_by_label("Prompt", exact=True).fill(PROMPT)
    page.get_by_role("button", name="Grade written answers").click()
    page.get_by_text("Settings", exact=True).click()
    page.get_by_label("New tokens").fill("2")
    expect(page.get_by_label("The right answer is in")).to_have_value("{{sum}}")
    expect(page.get_by_label("The answer is")).to_have_value("number")
    page.get_by_label("The answer is").select_option("regex")
    page.get_by_label("Regular expression").fill("(1")
    page.get_by_role("button", name="Run the study").click()
    expect(page.locator("#task-grade")).to_contain_text("a pattern that cannot be used: missing )")
    page.get_by_label("The answer is").select_option("number")
    page.reload()
    # The preview of the bad pattern was refused too, and may have come late.
    errors[:] = [error for error in errors if "400" not in error]
    expect(page.locator("#preview")).to_contain_text("Right answer: 6")
    assert_accessible(page)
    page.get_by_role("button", name="Run the study").click()

    page.wait_for_selector("#finding")
    page.wait_for_selector("#progress", state="detached")
    api = f"/api/studies/{page.url.split('/')[-2]}/"
    rows = page.request.get(f"{api}rows/").json()["results"]
    written = [int(re.findall(r"\d+", row["text"])[-1]) for row in rows]
    graded = [
        (row["probability"], number == sum(pair))
        for row, number, pair in zip(rows, written, SUMS, strict=True)
    ]
    right = sum(is_right for _, is_right in graded)
    assert 0 < right < len(SUMS)
    expect(page.locator("#finding h2")).to_contain_text(f"gets {right} of 7 cases right")
    worst = sorted(range(7), key=lambda case: graded[case][0] * (1 if graded[case][1] else -1))
    answers = [f"{'✓' if graded[case][1] else '✕'}{written[case]}" for case in worst]
    expect(page.locator("td.is-answer")).to_have_text(answers)
    assert_accessible(page)

    page.get_by_role("tab", name="Reliability").click()
    above = int(100 * sorted(graded)[3][0])
    page.get_by_role("slider").fill(str(above + 1))
    page.get_by_role("slider").press("ArrowLeft")
    kept = [is_right for probability, is_right in graded if probability > above / 100]
    said = (
        f"Above {above}%, it answers {percent(len(kept) / 7)} of the cases and gets "
        f"{percent(sum(kept) / len(kept))} of those right"
    )
    page.reload()
    expect(page.locator("#tab-panel .finding")).to_contain_text(said)
    expect(page.locator("#tab-panel circle")).to_have_count(len({int(10 * one) for one, _ in graded}))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert_accessible(page)
    if device is PHONE:
        return

    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Figure as SVG").click()
    figure = re.sub("<[^>]+>", "", download.value.path().read_text())
    assert f"Above {above}%" in figure and "Share that is right" in figure
    (tmp_path / "study.html").write_bytes(page.request.get(f"{page.url.split('?')[0]}offline.html").body())
    page.goto((tmp_path / "study.html").as_uri())
    expect(page.locator("td.is-answer")).to_have_text(answers)
