from playwright.sync_api import expect

from tests.console.auditing import faults_of
from tests.console.using import button, choose_file, field, submit
from tests.support.waiting import wait_for


def test_an_edit_never_overwrites_a_newer_one_and_history_restores(visit, scene, model):
    agent = scene.agent()
    page = visit(scene, f"/agents/{agent}")
    block = field(page, "Block human")
    button(page, "Edit human").click()
    field(page, "Value of human").fill("Name: Lady Ada.")
    scene.say(agent, 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}')
    button(block, "Save").click()
    expect(block.locator("ins").last).to_contain_text("Keeps bees")
    assert scene.get(f"/agents/{agent}/core-memory/blocks/human")["value"] == "Name: Ada.\nKeeps bees."
    assert not faults_of(page, "light-conflict")
    button(block, "Keep both").click()
    button(block, "Save").click()
    expect(block.locator(".value")).to_have_text("Name: Lady Ada. Keeps bees.")
    button(page, "History of human").click()
    expect(field(page, "Version 3").locator("ins")).to_have_text("Lady")
    expect(field(page, "Version 2")).to_contain_text("by the agent")
    button(field(page, "Version 1"), "Restore").click()
    expect(field(page, "Version 4")).to_contain_text("Current")
    page.keyboard.press("Escape")
    expect(block.locator(".value")).to_have_text("Name: Ada.")


def test_the_same_edit_on_both_sides_is_kept_once(visit, scene):
    agent = scene.agent()
    page = visit(scene, f"/agents/{agent}")
    button(page, "Edit human").click()
    field(page, "Value of human").fill("Name: Ada. Keeps bees.")
    scene.patch(f"/agents/{agent}/core-memory/blocks/human", value="Name: Ada. Keeps bees.")
    button(page, "Keep both").click()
    expect(button(page, "Keep both")).to_have_count(0)
    expect(field(page, "Value of human")).to_have_value("Name: Ada. Keeps bees.")


def test_an_unsaved_edit_outlasts_back_and_reload_and_still_overwrites_nothing(visit, scene):
    agent = scene.agent()
    page = visit(scene, f"/agents/{agent}")
    box = field(page, "Value of human")
    button(page, "Edit human").click()
    box.fill("Name: Lady Ada.")
    page.get_by_role("link", name="Settings").click()
    expect(box).to_have_count(0)
    scene.patch(f"/agents/{agent}/core-memory/blocks/human", value="Name: Ada. Keeps bees.")
    page.go_back()
    expect(box).to_have_value("Name: Lady Ada.")
    page.reload()
    button(page, "Keep both").press("Enter")
    expect(box).to_have_value("Name: Lady Ada. Keeps bees.")
    expect(box).to_be_focused()
    button(page, "Cancel").click()
    page.reload()
    expect(field(page, "Block human").locator(".value")).to_have_text("Name: Ada. Keeps bees.")


def test_new_blocks_search_and_uploads(visit, scene, model):
    agent = scene.agent()
    scene.say(agent, "My hives face south.")
    scene.post(f"/agents/{agent}/archival-memory", text="Two hives swarmed in June.")
    page = visit(scene, f"/agents/{agent}")
    expect(field(page, "Context window")).to_contain_text("of 128K tokens")
    button(page, "New block").click()
    submit(page, "Add block", Label="garden", Value="Pears")
    expect(field(page, "Block garden")).to_contain_text("Pears")
    button(page, "Search").click()
    field(page, "Search history and archive").fill("hives")
    expect(field(page, "Found in the archive")).to_contain_text("swarmed in June")
    expect(field(page, "Found in the history")).to_contain_text("face south")
    button(page, "Files").click()
    held = []
    page.route("**/upload", lambda route: held.append(route))
    with page.expect_request("**/upload"):
        choose_file(page, "Upload files", "notes.txt", b"Feed the bees in March.")
    expect(field(page, "Upload")).to_be_visible()
    wait_for(lambda: page.title() and held)[0].continue_()  # a call to the page lets the route's handler run
    expect(page.get_by_role("listitem").filter(has_text="notes.txt")).to_contain_text("Completed")
    assert not faults_of(page, "light-uploaded")
    assert scene.get(f"/agents/{agent}/files")["files"][0]["file_name"].endswith("/notes.txt")
