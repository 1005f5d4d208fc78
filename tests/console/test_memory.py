"""The archive, facts, forgetting, files and the context bar, beside the chat."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.auditing import faults_of
from tests.console.remembering import learn, row
from tests.console.using import button, choose_file, field, held, submit


def test_archival_memories_are_added_edited_and_deleted(visit, scene):
    address = f"/agents/{(agent := scene.agent())}/archival-memory"
    page = visit(scene, f"/agents/{agent}")
    button(page, "Archive").click()
    expect(page.get_by_text("The archive is empty")).to_be_visible()
    button(page, "New memory").click()
    submit(page, "Add memory", Text="Swarmed in June\nQueen is marked", Tags="bees, summer")
    button(page, "New memory").click()
    field(page, "Let all users of this agent read it").check()
    submit(page, "Add memory", Text="Honey is £8")
    expect(row(page, "Honey")).to_contain_text("Knowledge base")
    assert [each["text"] for each in scene.get(address, user_id="bo")] == ["Honey is £8"]

    row(page, "Swarmed").get_by_role("button", name="Edit").click()
    field(page, "Text").fill("Swarmed in July\nQueen is marked")
    with held(page, "**/archival-memory?*", "GET"):  # the page hears of the other edit only by the refusal
        scene.patch(f"{address}/{scene.get(address)[0]['id']}", text="Swarmed in June\nQueen is marked blue")
        with page.expect_response(lambda response: response.status == 409):
            button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    edited = scene.get(address)[0]
    assert (edited["text"], edited["tags"]) == ("Swarmed in July\nQueen is marked blue", ["bees", "summer"])

    field(page, "Filter the archive").fill("honey")
    expect(row(page, "Swarmed")).to_have_count(0)
    button(page, "Delete Honey is £8").click()
    submit(page, "Delete")
    expect(page.get_by_text("No memory has this text")).to_be_visible()
    assert scene.get(address) == [edited]


def test_the_timeline_of_facts_and_forgetting_by_search(visit, scene):
    agent = scene.agent()
    page, dialog = (page := visit(scene, f"/agents/{agent}/settings")), page.get_by_role("dialog")
    expect(field(page, "Keep facts")).not_to_be_checked()
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        field(page, "Keep facts").check()
    learn(scene, agent, "Hello. My city is Lisbon.", "My city is Porto.")
    scene.post(f"/agents/{agent}/messages", input="My pet is Rex.")
    page.get_by_role("link", name="Chat", exact=True).click()
    button(page, "Facts").click()
    button(page, "Read waiting messages now").click()
    timeline = field(page, "Facts").get_by_role("listitem")
    expect(timeline).to_contain_text(["Rex", "Porto", "Lisbon"])
    expect(timeline.last).to_contain_text(re.compile("From My city is Lisbon.*Replaced .* by The user's city is Porto"))
    button(page, "Source of The user's city is Lisbon.").click()
    expect(dialog).to_contain_text("Hello. My city is Lisbon.")
    assert "at=message-" in dialog.get_by_role("link", name="Open the conversation").get_attribute("href")
    page.keyboard.press("Escape")

    button(page, "Correct The user's pet is Rex.").click()
    field(dialog, "It is still true").uncheck()
    submit(page, "Save", Fact="The user's pet was Max.")
    expect(timeline.first).to_contain_text(re.compile("Max.*Ended.*Corrected"))
    button(page, "Forget The user's city is Porto.").click()
    field(dialog, "Also forget its message").check()
    submit(page, "Forget")
    expect(row(page, "Lisbon")).to_contain_text("by a fact that is now forgotten")
    assert "Porto" not in str(scene.get(f"/agents/{agent}/messages"))

    human = f"/agents/{agent}/core-memory/blocks/human"
    scene.patch(human, value="Name: Ada.\nBorn in Lisbon.")
    scene.post(f"/agents/{agent}/archival-memory", text="Lisbon has trams.")
    button(page, "Forget…").click()
    field(dialog, "Words").fill("lisbon")
    page.keyboard.press("Enter")
    expect(row(dialog, "Sentences of a block")).to_contain_text("Born in Lisbon.")
    row(dialog, "trams").get_by_role("checkbox").uncheck()
    scene.patch(human, value="Name: Ada.\nBorn in Lisbon.\nWed in Lisbon.")
    (erase := dialog.get_by_role("button", name=re.compile(r"Forget \d"))).click()
    expect(dialog).to_contain_text("nothing was erased")
    expect(row(dialog, "Sentences of a block")).to_contain_text("Wed in Lisbon.")
    erase.click()
    expect(dialog).to_contain_text("Forgot")
    assert not faults_of(page, "light-forgotten")
    left = scene.post("/forget/search", agent_id=agent, query="lisbon")
    assert [each["text"] for each in left] == ["Lisbon has trams."] and "Name: Ada." in scene.get(human)["value"]


@pytest.mark.parametrize("link", ["fast", "slow"])
def test_an_upload_goes_to_the_agents_own_folder_and_its_failure_is_kept(visit, scene, slow_link, link):
    agent, other = scene.agent(), scene.agent("Finch")
    shared = scene.post("/folders/", name=f"manuals-{link}")
    for each in (agent, other):
        scene.patch(f"/agents/{each}/folders/attach/{shared['id']}")
    page = visit(scene, f"/agents/{agent}")
    button(page, "Files").click()
    zone, own = field(page, "Upload"), f"files-{agent[-8:]}"
    expect(zone).to_contain_text(re.compile(f"They go to {own}.*No other agent can read it"))
    if link == "slow":
        slow_link(page, latency=100)

    waiting = []
    page.route("**/upload", lambda route: waiting.append(route), times=1)
    with page.expect_request("**/upload"):
        choose_file(page, "Upload files", "notes.txt", b"Feed the bees in March.")
    expect(field(page, "Upload of notes.txt")).to_be_visible()
    button(page, "Blocks").click()
    page.evaluate("location.hash = '/nowhere'")
    expect(page.get_by_text("There is no such page")).to_be_visible()
    waiting[0].abort()
    expect(page.locator(".toast")).to_contain_text("notes.txt was not uploaded")
    page.go_back()
    button(page, "Files").click()
    button(page, "Send again: notes.txt").click()
    expect(row(field(page, f"Files in {own}"), "notes.txt")).to_contain_text("Completed")
    assert scene.get(f"/agents/{other}/files")["files"] == []
    if link == "slow":
        return

    field(zone, "Upload to").select_option(shared["id"])
    expect(zone).to_contain_text(re.compile(f"They go to {shared['name']}.*Other agents can read it too: Finch"))
    choose_file(page, "Upload files", "broken.pdf", b"%PDF-1.4 and no more")
    expect(page.locator(".toast")).to_contain_text("broken.pdf can't be read")
    expect(row(field(page, f"Files in {shared['name']}"), "broken.pdf")).to_contain_text("Error")
    assert not faults_of(page, "light-uploaded")
    field(zone, "Upload to").select_option("")
    scene.patch(f"/agents/{other}/folders/attach/{scene.get('/folders/', name=own)[0]['id']}")
    expect(zone).to_contain_text(f"They go to {own}-2")


def test_the_context_bar_counts_a_block_edit_under_blocks(visit, scene):
    agent = scene.agent()
    scene.say(agent, "Hello.")
    page = visit(scene, f"/agents/{agent}")
    bar = field(page, "Context window")
    expect(bar).to_contain_text("of 128K tokens")
    messages = row(bar, "Messages").inner_text().split()[-1]
    scene.patch(f"/agents/{agent}/core-memory/blocks/human", value="Name: Ada.\n" + "bees " * 1000)
    expect(row(bar, "Blocks")).to_contain_text(re.compile(r"1,\d\d\d"))
    expect(row(bar, "Messages").locator("b")).to_have_text(messages)
