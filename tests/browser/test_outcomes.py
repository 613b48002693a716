"""The Outcomes view: sampling an unstable answer, and reaching the token that decided it."""

from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible, wait_for_end
from tests.support.views import choose_view, open_export, read

RULE = r"of (\w+).*"
# Runs the search on made-up shares of the answer "a" by step, and gives the change and the steps asked for.
SEARCH = """async ([counts]) => {
  const { search } = await import("heatmap/pages/trace/outcomes/search.js");
  const group = (key, n) => ({ key, answer: key, count: n, interval: [n / 32 - 0.15, n / 32 + 0.15] });
  const point = (step) => ({ step, groups: [group("a", counts[step]), group("b", 32 - counts[step])] });
  const start = { key: "a", answer: "a", steps: [point(0)], suggested_steps: [counts.length - 1] };
  const tokens = counts.map(() => ({ logprob: -1 }));
  const { change } = await search(start, tokens, false, async (steps) => ({ steps: steps.map(point) }));
  return change && [change.from.step, change.to.step];
}"""


def test_on_a_phone_an_unstable_answer_leads_to_its_deciding_token(new_page, site, tmp_path):
    prompt = "The capital of Australia is the city"
    trace = site.make_trace(prompt=prompt, temperature=0, max_new_tokens=3, probes=[])
    page = new_page(**PHONE)
    page.goto(f"{trace['url']}?samples=16")
    choose_view(page, "Outcomes")
    expect(page.locator(".outcomes")).to_contain_text("say the same in other words count apart")
    page.get_by_label("The answer is").select_option("regex")
    page.get_by_label("Regular expression").fill(RULE)
    page.get_by_role("button", name="Apply").tap()

    found = read(site, trace, "outcomes", answer=f"regex:{RULE}", samples=16)
    city, groups = found["answer"], found["steps"][0]["groups"]
    assert city == trace["steps"][1]["text"].strip() and groups[0]["count"] < 12
    stability, decision = page.locator(".cause-finding").first, page.locator(".cause-finding").nth(1)
    expect(stability).to_contain_text(f"{groups[0]['answer'] or 'No answer'} {groups[0]['count']} of 16, ")
    page.locator(".outcome summary").first.tap()
    expect(page.locator(".outcome blockquote:visible")).to_have_text(groups[0]["example"])

    page.get_by_role("button", name="Find the deciding token").tap()
    (before,) = read(site, trace, "outcomes", answer=f"regex:{RULE}", samples=16, steps=1)["steps"]
    share = sum(group["count"] for group in before["groups"] if group["answer"] == city) / 16
    verdict = f"After ␣{city}, {city} goes from {int(share * 100 + 0.5)}% to 100%."
    expect(decision).to_have_text(verdict)
    expect(page.locator("#text .is-marked[aria-current]")).to_have_text(city)
    assert_accessible(page)

    other = new_page(color_scheme="dark")
    other.goto(page.url)
    expect(other.locator(".cause-finding").nth(1)).to_have_text(verdict)
    open_export(other)
    with other.expect_download() as download:
        other.locator("[data-figure=view][value=svg]").click()
    figure = download.value.path().read_text()
    assert f"{groups[0]['count']} of 16" in figure and "shares along the text" in figure

    (tmp_path / "trace.html").write_bytes(site.get(f"{trace['url']}offline.html").content)
    other.goto(f"{(tmp_path / 'trace.html').as_uri()}?{page.url.partition('?')[2]}")
    expect(other.locator(".cause-finding").nth(1)).to_have_text(verdict)

    page.get_by_role("button", name="Open as a trace").first.tap()
    page.wait_for_url(lambda url: trace["id"] not in url)
    wait_for_end(page)
    assert site.wait_for({"id": page.url.split("/")[4]})["text"] == groups[0]["example"]


def test_a_step_is_claimed_only_where_the_intervals_support_it(page, cat):
    page.goto(cat["url"])
    assert page.evaluate(SEARCH, [[4] * 137 + [28] * 163]) == [136, 137]
    assert page.evaluate(SEARCH, [[14] * 20 + [20] * 20]) is None
    start, end = page.evaluate(SEARCH, [list(range(2, 31))])
    assert end - start > 9


def test_replies_that_begin_alike_are_told_apart_in_the_charts_key(page, cat):
    page.goto(cat["url"])
    name = "async (all) => (await import('heatmap/pages/trace/outcomes/decision.js')).namesApart(all)"
    answers = [f"The capital of Australia is {end}" for end in ("Canberra", "Sydney", "Sydney I think")]
    names = page.evaluate(name, [*answers, "Perth", None])
    assert names == ["…Canberra", "…Sydney", "…I think", "Perth", "No answer"]
