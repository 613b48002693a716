"""Building, reading and presenting a collection, and a class that contributes to one."""

import io

import zxingcpp
from PIL import Image
from playwright.sync_api import expect

from tests.support.chromium import PHONE, assert_accessible, wait_for_end


def scan(picture):
    """What a phone's camera would read."""
    expect(picture).to_have_js_property("complete", True)
    (code,) = zxingcpp.read_barcodes(Image.open(io.BytesIO(picture.screenshot())))
    return code.text


def add(page, caption, title=None):
    page.get_by_role("button", name="Add to collection").click()
    dialog = page.get_by_role("dialog")
    if title:
        dialog.get_by_label("Title").fill(title)
    else:
        expect(dialog.get_by_label("Title")).to_be_hidden()
        expect(dialog.locator("option")).to_have_count(2)
    dialog.get_by_label("Caption").fill(caption)
    dialog.get_by_role("button", name="Add", exact=True).click()
    expect(dialog.get_by_role("alert")).to_contain_text("unlisted. Anyone with the collection’s link")
    dialog.get_by_role("button", name="Share the link and add").dblclick()
    expect(dialog.get_by_role("status")).to_contain_text("Added")


def swipe(page, start, end, y):
    touch = page.context.new_cdp_session(page)
    for kind, points in (("Start", [start]), ("Move", [(start + end) / 2]), ("Move", [end]), ("End", [])):
        touches = [{"x": x, "y": y} for x in points]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})


def test_three_views_are_collected_reordered_shared_and_presented_on_a_phone(new_page, cat, mary, errors):
    page = new_page()
    page.goto(cat["url"])
    page.locator("#text .token").nth(6).click()
    add(page, "The **second** step", title="What the cat did")
    page.goto(f"{mary['url']}?view=layers")
    add(page, "Mary emerges late")
    page.goto(f"/compare/?a={cat['id']}&b={mary['id']}")
    add(page, "Side by side")
    assert len(errors) == 3 and all("409" in error for error in errors)
    errors.clear()
    page.get_by_role("link", name="Open the collection").click()
    page.get_by_role("button", name="Arrange").click()
    page.get_by_role("button", name="Move up").last.dblclick()
    page.keyboard.press("Enter")
    order = ["Side by side", "The second step", "Mary emerges late"]
    expect(page.locator(".item .caption").first).to_have_text(order[0])
    assert_accessible(page)
    page.get_by_role("button", name="Share", exact=True).click()
    link = scan(page.locator("#share-code img"))
    assert link == page.url

    page.keyboard.press("Escape")
    page.get_by_role("button", name="Present").click()
    page.keyboard.press("Space")
    expect(page.locator("#slide-number")).to_have_text("2 of 3")
    page.frame_locator("#slide-stage .is-loaded").locator("#text .token").last.click()
    page.keyboard.press("Escape")
    expect(page).to_have_url(link)
    page.get_by_role("button", name="Arrange").click()
    page.get_by_role("button", name="Exercise", exact=True).click()
    page.get_by_role("button", name="Start the exercise").click()
    expect(page.locator("#invitation-code img")).to_be_in_viewport()

    phone = new_page(**PHONE)
    phone.goto(link)
    expect(phone.locator(".item .caption")).to_have_text(order)
    expect(phone.get_by_role("button", name="Remove")).to_have_count(0)
    expect(phone.locator(".item").first.frame_locator("iframe").locator("#verdict")).to_be_visible()
    phone.get_by_role("button", name="Present").tap()
    caption, slide = phone.locator("#slide-caption"), phone.frame_locator("#slide-stage iframe")
    expect(caption).to_have_text(order[0])
    swipe(phone, 300, 80, caption.bounding_box()["y"] + 5)
    expect(caption.locator("strong")).to_have_text("second")
    expect(slide.locator("#text .token").nth(6)).to_have_attribute("aria-current", "true")
    expect(phone.locator("#slide-stage .is-loaded")).to_be_visible()
    swipe(phone, 300, 80, slide.locator("#text").bounding_box()["y"] + 10)
    expect(slide.locator("#tab-layers")).to_have_attribute("aria-selected", "true")
    expect(slide.locator("#tab-panel")).to_be_visible()
    expect(slide.get_by_role("tab")).to_have_count(0)
    phone.reload()
    expect(phone.locator("#slide-number")).to_have_text("3 of 3")
    expect(phone.get_by_role("button", name="Next")).to_be_in_viewport(ratio=1)
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    phone.keyboard.press("ArrowLeft")
    phone.get_by_role("dialog").get_by_role("link", name="Open in full").tap()
    expect(phone).to_have_url(f"{cat['url']}?token=6")


def test_a_paragraph_stands_by_itself_and_slides_are_large_enough_for_a_room(page, cat):
    page.goto("/new/")
    body = {"title": "Week 2", "items": [{"url": f"{cat['url']}?token=6"}], "share_unlisted": True}
    made = page.request.post("/api/collections/", data=body, headers={"Sec-Fetch-Site": "same-origin"})
    page.goto(made.json()["url"])
    page.get_by_role("button", name="Add a paragraph").click()
    page.get_by_role("dialog").get_by_label("Text").fill("Why *that* word?")
    page.get_by_role("dialog").get_by_role("button", name="Add", exact=True).click()
    expect(page.locator(".is-paragraph em")).to_have_text("that")
    assert_accessible(page)

    page.get_by_role("button", name="Present").click()
    token = page.frame_locator("#slide-stage .is-loaded").locator("#text .token").nth(6)
    expect(token).to_be_in_viewport()
    size = "(element) => parseFloat(getComputedStyle(element).fontSize)"
    frame = page.locator("#slide-stage iframe")
    scale = frame.bounding_box()["width"] / frame.evaluate("(frame) => frame.offsetWidth")
    assert token.evaluate(size) * scale >= 24
    page.keyboard.press("PageDown")
    expect(page.locator("#slide-caption")).to_have_text("Why that word?")
    assert page.locator("#slide-caption").evaluate(size) >= 40


def test_a_teacher_keeps_a_private_collection_at_the_sites_other_address(page, site, errors):
    page.goto("/new/")
    body = {"title": "Week 4", "visibility": "private"}
    made = page.request.post("/api/collections/", data=body, headers={"Sec-Fetch-Site": "same-origin"})
    page.goto(made.json()["url"])
    page.get_by_role("button", name="Use another address").click()
    page.get_by_label("This site’s other address").fill("localhost")
    page.get_by_role("button", name="Open it there").click()
    expect(page).to_have_url(f"http://localhost:{site.port}/c/owner-link/")
    assert_accessible(page)
    page.get_by_role("button", name="Open my collection").click()

    page.get_by_role("button", name="Exercise", exact=True).click()
    page.get_by_role("button", name="Start the exercise").click()
    expect(page.locator("#invitation-link")).to_contain_text(f"http://localhost:{site.port}/new/?exercise=")
    page.close()
    errors[:] = [error for error in errors if f"left the site: http://localhost:{site.port}/" not in error]


def test_a_student_scans_the_exercise_and_the_teacher_sees_it_arrive(new_page, errors):
    teacher, student = new_page(), new_page(**PHONE)
    teacher.goto("/?kind=collections")
    teacher.get_by_role("button", name="New collection").click()
    teacher.get_by_role("dialog").get_by_label("Title").fill("Week 3")
    teacher.get_by_role("dialog").get_by_label("Only me").check()
    teacher.keyboard.press("Enter")
    teacher.get_by_role("button", name="Exercise", exact=True).click()
    teacher.get_by_label("Instructions").fill("Change the animal.")
    teacher.get_by_label("Prompt").fill("The cat sat on the")
    teacher.get_by_label("New tokens").fill("3")
    teacher.get_by_role("button", name="Start the exercise").click()
    expect(teacher.locator("#invitation-code img")).to_be_in_viewport()
    link = scan(teacher.locator("#invitation-code img"))

    student.goto(link)
    expect(student.get_by_text("Change the animal.")).to_be_visible()
    expect(student.locator("#audience")).to_contain_text("The collection’s owner will see it")
    expect(student.get_by_label("Prompt", exact=True)).to_have_value("The cat sat on the")
    student.get_by_label("Prompt", exact=True).fill("The yak sat on the")
    expect(student.get_by_label("Your name")).to_be_in_viewport()
    student.get_by_label("Your name").fill("Ada")
    student.get_by_role("button", name="Run", exact=True).dblclick()
    expect(student.get_by_text("Your trace has joined “Week 3”.")).to_be_visible()
    wait_for_end(student)

    card = teacher.locator("#contributions .card")
    expect(card.locator(".student-name")).to_have_text(["By Ada"])
    expect(teacher.locator("#tally tbody td")).to_have_text(["1", "Ada"])
    assert teacher.locator("#tally").bounding_box()["y"] < card.bounding_box()["y"]
    assert_accessible(teacher)
    expect(teacher.get_by_role("heading", name="Contributions: 1")).to_be_visible()
    expect(card.locator(".token-text")).to_have_text(student.locator("#text").inner_text())
    expect(card.locator(".token:not(.is-prompt)")).to_have_count(3)
    card.get_by_role("button", name="Remove").click()
    teacher.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(teacher.locator("#contributions")).to_contain_text("None yet")
    teacher.get_by_role("button", name="Revoke it").click()
    teacher.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(teacher.get_by_text("This collection is empty")).to_be_visible()
    student.goto(link)
    expect(student.get_by_text("It may have been revoked")).to_be_visible()
    assert "404" in errors.pop()
