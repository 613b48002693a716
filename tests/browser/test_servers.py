"""The real `serve`, with the real llama.cpp behind one model and a server that hangs behind another."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible, wait_for_end
from tests.support.model_servers import LOCAL_TWIN
from tests.support.stack import Stack, owner_headers
from tests.support.stand_in import KEY, StandIn
from tests.support.views import choose_view, offered_views

pytestmark = pytest.mark.system

CHAT = [{"role": "system", "content": "Be thorough."}, {"role": "user", "content": "Tell me a story."}]


@pytest.fixture(scope="module")
def stand_in():
    with StandIn() as server:
        yield server


@pytest.fixture(scope="module")
def site(tmp_path_factory, llama_cpp, stand_in):
    folder = tmp_path_factory.mktemp("site")
    table = f'[models.lab]\nurl = "{stand_in.url}"\napi_key_env = "LAB_KEY"\naccess = "anyone"'
    (folder / "models.toml").write_text(table)
    settings = {
        "HEATMAP_SERVER_URL": llama_cpp,
        "HEATMAP_MODELS_FILE": folder / "models.toml",
        "LAB_KEY": KEY,
    }
    with Stack(folder, HEATMAP_DEFAULT_MODEL=LOCAL_TWIN, HEATMAP_LOG_LEVEL="debug", **settings) as stack:
        yield stack


def test_a_pasted_request_streams_from_the_server_branches_and_is_looked_inside(page, site):
    page.goto("/new/")
    page.get_by_role("radio", name="Paste a request").check()
    body = {"model": "smol", "messages": CHAT, "max_tokens": 80, "temperature": 0}
    page.get_by_label("An OpenAI-style JSON body").fill(json.dumps(body))
    page.get_by_role("button", name="Fill the form").click()
    expect(page.get_by_text("Your text is sent to the server")).to_be_visible()
    page.get_by_role("button", name="Run", exact=True).click()

    page.wait_for_url("**/t/*/")
    drawn = "document.querySelectorAll('#text .token:not(.is-prompt)').length"
    early = site.wait_until(lambda: page.evaluate(drawn), "the first token")
    wait_for_end(page)
    assert 0 < early < page.evaluate(drawn)
    expect(page.get_by_text("Reported by a server: llama.cpp")).to_be_visible()
    expect(page.locator(".turn-role:visible")).to_have_text(["System", "User", "Assistant"])

    page.locator("#text .token:not(.is-prompt)").nth(75).click()
    page.get_by_role("button", name="Branch with").nth(1).click()
    expect(page.locator("#outcome")).to_contain_text("A branch, at step 75")
    wait_for_end(page)
    assert_accessible(page)
    branch = site.wait_for({"id": page.url.split("/")[4]})

    expect(offered_views(page)).to_have_text(["Candidates", "Outcomes", "Look inside"])
    choose_view(page, "Look inside")
    page.get_by_role("tabpanel").get_by_role("button", name="Look inside").click()
    expect(page.locator("#outcome")).to_contain_text("This scores the text of")
    expect(page.locator("#tab-layers")).to_have_attribute("aria-selected", "true")
    inside = site.wait_for({"id": page.url.split("/")[4]})
    assert (inside["model"]["alias"], inside["text"]) == (LOCAL_TWIN, branch["text"])
    assert {"lens", "attention"} <= set(inside["parts"])
    ids = [[token["token_id"] for token in trace["prompt_tokens"]] for trace in (inside, branch)]
    assert ids[0] == ids[1]
    assert inside["steps"][0]["logprob"] == pytest.approx(branch["steps"][0]["logprob"], abs=0.03)


def test_a_server_that_cannot_continue_offers_no_branch_but_takes_a_next_message(new_page, site, stand_in):
    page = new_page(**PHONE)
    page.goto(site.make_trace(model="lab", prompt="Hi")["url"])
    expect(page.locator("#outcome")).to_contain_text("cannot continue a given text")
    page.locator("#text .token").first.click()
    expect(page.locator("#inspector table")).to_be_attached()
    expect(page.get_by_role("button", name="Branch")).to_have_count(0)
    page.get_by_label("Colour by").select_option("entropy")
    expect(page.locator("#legend")).to_have_text("The server gives no entropy.")
    expect(page.locator(".turn-role")).to_have_text(["User", "Assistant"])
    choose_view(page, "Look inside")
    expect(page.get_by_role("tabpanel").get_by_role("button", name="Look inside")).to_be_in_viewport()
    assert_accessible(page)

    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("button", name="More tokens")).to_have_count(0)
    page.get_by_label("Your next message").fill("Go on")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#outcome")).to_contain_text("The next turn after")
    wait_for_end(page)
    assert [one["content"] for one in stand_in.bodies[-1]["messages"]] == ["Hi", stand_in.reply, "Go on"]


def test_outcomes_on_a_server_wait_for_a_click_and_are_then_there_for_anyone(
    new_page, site, stand_in, errors
):
    page, reader = new_page(), new_page()
    page.goto(site.make_trace(model="lab", prompt="Hi")["url"] + "?view=outcomes&samples=8")
    draw, calls = page.get_by_role("button", name="Draw 8 samples"), len(stand_in.bodies)
    draw.dblclick()
    expect(page.locator(".cause-finding")).to_have_text("“Hello there” 8 of 8.")
    expect(page.get_by_role("tabpanel")).to_contain_text("cannot continue a given text")
    reader.goto(page.url)
    expect(reader.locator(".cause-finding")).to_have_text("“Hello there” 8 of 8.")
    assert len(stand_in.bodies) == calls + 8
    # The first look, which found that nothing had been drawn.
    assert "409" in errors.pop()


def test_a_hanging_server_holds_up_no_other_model_and_cancel_closes_the_connection(
    page, site, stand_in, llama_cpp
):
    stand_in.faults = ["hang"]
    hanging = site.submit(model="lab", prompt="Hi")
    assert stand_in.hanging.wait(60)
    for model in (LOCAL_TWIN, "smol"):
        site.make_trace(model=model, prompt="Hi", max_new_tokens=2, probes=[])
    progress = site.progress(hanging)
    assert (progress["status"], len(progress["steps"])) == ("running", 3)
    page.goto(hanging["url"])
    expect(page.locator("#text [aria-current]")).to_be_visible()
    expect(page.locator(".turn")).to_have_text(["UserHi", "AssistantHel"])

    site.post(f"/api/traces/{hanging['id']}/cancel/", headers=owner_headers(hanging))
    assert stand_in.hung_up.wait(60)
    cancelled = site.wait_for(hanging)
    assert (cancelled["status"], cancelled["text"]) == ("cancelled", "Hel")

    (worker,) = (child for child in site.serve.children() if "--servers" in child.cmdline())
    assert not any("torch" in mapped.path for mapped in worker.memory_maps())
    assert [secret for secret in (KEY, stand_in.address, llama_cpp.split("/")[2]) if secret in site.log] == []
