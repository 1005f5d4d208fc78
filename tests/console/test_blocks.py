"""Editing blocks while others change them, their history, and their settings."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.auditing import faults_of
from tests.console.using import button, field, held, submit
from tests.support.scripted_model import Step, tool_call
from tests.support.waiting import wait_for


def editing(visit, scene, value):
    agent = scene.agent(memory_blocks=[{"label": "human", "value": value}])
    page = visit(scene, f"/agents/{agent}")
    button(page, "Edit human").click()
    expect(field(page, "Value of human")).to_be_focused()
    return agent, page, field(page, "Block human"), field(page, "Value of human")


def stored(scene, agent, label="human"):
    return scene.get(f"/agents/{agent}/core-memory/blocks/{label}")


def agent_replaces(scene, agent, old, new):
    arguments = {"label": "human", "old_string": old, "new_string": new}
    scene.say(agent, "Note it.", Step(calls=[tool_call("memory_replace", arguments)]), Step(text="Noted."))


def arrived(page, requests):
    wait_for(lambda: page.title() and requests)  # a call to the page lets the route's handler run


@pytest.mark.parametrize("link", ["fast", "slow"])
def test_edits_are_merged_by_lines_and_the_person_settles_a_conflict(visit, scene, slow_link, link):
    agent, page, block, box = editing(visit, scene, "Ada\nBristol\n3 hives\nTea")
    if link == "slow":
        slow_link(page, latency=100)
    box.fill("Lady Ada\nBristol\n3 hives\nCoffee")
    agent_replaces(scene, agent, "Bristol", "Bath")
    expect(block).to_contain_text("Saving keeps both edits")
    button(block, "Save").click()
    expect(block.locator(".value")).to_have_text("Lady Ada Bath 3 hives Coffee")

    button(page, "Edit human").click()
    box.fill("Ada\nBath\n30 hives\nCoffee")
    with held(page, "**/v1/blocks/*", "PATCH") as requests:  # the agent writes between the read and the write
        button(block, "Save").click()
        arrived(page, requests)
        agent_replaces(scene, agent, "3 hives", "35 hives")
    expect(block).to_contain_text("Not saved yet")
    expect(field(block, "Conflict 1").locator("dd")).to_have_text(["3 hives", "30 hives", "35 hives"])
    assert stored(scene, agent)["value"] == "Lady Ada\nBath\n35 hives\nCoffee"
    button(block, "Keep theirs" if link == "slow" else "Keep mine").click()
    wanted = f"Ada\nBath\n{35 if link == 'slow' else 30} hives\nCoffee"
    expect(box).to_have_value(wanted)
    expect(box).to_be_focused()
    expect(block.get_by_role("alert")).to_have_count(0)
    with held(page, "**/v1/blocks/*", "PATCH") as requests:
        button(block, "Save").click()
        arrived(page, requests)
        agent_replaces(scene, agent, "Coffee", "Cocoa")
    expect(box).to_have_count(0)
    assert stored(scene, agent)["value"] == wanted.replace("Coffee", "Cocoa")


def test_an_edit_outlasts_leaving_reloading_and_the_block_itself(visit, scene, slow_link):
    agent, page, block, box = editing(visit, scene, "Ada\n3 hives")
    id, address = stored(scene, agent)["id"], f"/agents/{agent}/core-memory/blocks"
    box.fill("Lady Ada\n30 hives")
    page.get_by_role("link", name="Settings").click()
    expect(box).to_have_count(0)
    scene.patch(f"{address}/human", value="Dr Ada\n35 hives")
    page.go_back()
    expect(box).to_have_value("Lady Ada\n30 hives")
    button(field(block, "Conflict 1"), "Keep theirs").click()
    button(field(block, "Conflict 2"), "Keep both").click()
    expect(box).to_have_value(text := "Dr Ada\n35 hives\n30 hives")

    with held(page, "**/v1/blocks/*", "PATCH") as requests:
        button(block, "Save").click()
        arrived(page, requests)
        scene.patch(f"{address}/detach/{id}")
    expect(block).to_contain_text("Not saved yet")
    page.reload()
    expect(block).to_contain_text("removed while you were editing")
    assert not faults_of(page, "light-block-removed")
    slow_link(page, latency=100)
    button(block, "Put the block back").click()
    expect(button(block, "Put the block back")).to_have_count(0)
    button(block, "Save").click()
    expect(box).to_have_count(0)
    assert (stored(scene, agent)["id"], stored(scene, agent)["value"]) == (id, text)

    expect(block.locator(".value")).to_contain_text("30 hives")
    button(page, "Edit human").click()
    box.fill("Written last.")
    scene.server.http.delete(f"/v1/blocks/{id}").raise_for_status()
    button(block, "Put the block back").click()
    expect(block.locator(".value")).to_have_text("Written last.")
    assert stored(scene, agent)["scope"] == "user"


def test_a_version_is_read_whole_before_it_is_restored(visit, scene):
    first = " ".join(f"word{n}" for n in range(200))
    agent = scene.agent(memory_blocks=[{"label": "human", "value": first}])
    agent_replaces(scene, agent, "word199", "bees")
    scene.patch(f"/agents/{agent}/core-memory/blocks/human", value="Gone.")
    page = visit(scene, f"/agents/{agent}")
    button(page, "History of human").click()
    expect(field(page, "Version 2")).to_contain_text("by the agent")
    expect(field(page, "Version 2").locator("ins")).to_have_text("bees")
    page.set_viewport_size({"width": 800, "height": 1280})  # the panel has no room now, but its dialog stays
    button(field(page, "Version 2"), "Read or restore").click()
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(field(page, "Text of version 2")).to_have_text(wanted := first.replace("word199", "bees"))
    with held(page, "**/restore?*") as requests:
        button(page, "Restore").click()
        arrived(page, requests)
        agent_replaces(scene, agent, "Gone.", "Newer")
    expect(page.get_by_role("dialog")).to_contain_text("has just changed")
    expect(field(page, "Text of version 2").locator("del")).to_have_text("Newer")
    button(page, "Restore").click()
    expect(field(page, "Version 5")).to_contain_text("Current")
    page.keyboard.press("Escape")
    expect(field(page, "Block human").locator(".value")).to_have_text(wanted)


def test_a_block_is_added_set_up_removed_attached_again_and_deleted(visit, scene):
    agent = scene.agent()
    page, dialog = (page := visit(scene, f"/agents/{agent}")), page.get_by_role("dialog")
    button(page, "New block").click()
    submit(page, "Add block", Label="garden", Value="Pears")
    made = stored(scene, agent, "garden")
    assert (made["value"], made["scope"]) == ("Pears", "user")
    scene.agent("Finch", block_ids=[made["id"]])

    button(page, "Settings of garden").click()
    expect(dialog).to_contain_text("also apply to Finch")
    field(dialog, "Label").fill("human")
    button(dialog, "Save").click()
    expect(dialog).to_contain_text("already has one labelled")
    field(dialog, "Scope").select_option("agent")
    expect(dialog).to_contain_text("Every user will read")
    scene.patch(f"/blocks/{made['id']}", value="Pears and plums", limit=70)
    field(dialog, "Label").fill("orchard")
    field(dialog, "Limit").fill("500")
    button(dialog, "Save").click()
    expect(dialog).to_contain_text("just changed to “70”")
    submit(page, "Save", Description="Trees")
    wanted = {"value": "Pears and plums", "description": "Trees", "limit": 500, "scope": "agent"}
    assert wanted.items() <= stored(scene, agent, "orchard").items()

    button(page, "Settings of orchard").click()
    button(dialog, "Remove…").click()
    expect(dialog).to_contain_text("It stays with Finch")
    submit(page, "Remove block")
    expect(field(page, "Block orchard")).to_have_count(0)
    button(page, "New block").click()
    dialog.get_by_text("Or attach an existing block").click()
    button(dialog, "Attach orchard").click()
    button(page, "Settings of orchard").click()
    button(dialog, "Remove…").click()
    field(dialog, "Delete it for good").check()
    submit(page, "Delete block")
    assert scene.server.http.get(f"/v1/blocks/{made['id']}").status_code == 404


def test_after_a_handoff_the_panel_edits_what_the_specialist_reads(visit, scene):
    scene.say(scene.triage, "My saddle is torn.", Step(calls=[tool_call("navigate_to_refunds", {})]), Step(text="Oh."))
    page = visit(scene, f"/agents/{scene.triage}")
    expect(field(page, "Block policy")).to_be_visible()
    button(page, "Edit human").click()
    field(page, "Value of human").fill("Order 4471.")
    button(page, "Save").click()
    expect(field(page, "Block human").locator(".value")).to_have_text("Order 4471.")
    scene.say(scene.triage, "Well?")
    assert "Order 4471." in json.dumps(scene.model.requests[-1]["messages"])
