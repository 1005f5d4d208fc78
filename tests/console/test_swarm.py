"""Handoffs, and who is in charge."""

import tomllib

from playwright.sync_api import expect

from tests.console.using import button, field, submit


def test_any_agent_can_be_put_in_charge_again_and_an_error_names_nobody(visit, scene, slow_link):
    page = visit(scene, "/swarm")
    picker, state = field(page, "In charge"), f"/conversations/{scene.triage}/navigation"
    expect(field(page, "triage, in charge")).to_be_visible()
    slow_link(page, latency=100, bytes_per_second=1_000_000)
    for name in ("repairs", "refunds", "repairs"):
        picker.select_option(label=name)
        expect(field(page, f"{name}, in charge")).to_be_visible()
    before = scene.get(state)
    picker.press("ArrowUp")
    expect(page.get_by_text("Press Enter to choose")).to_be_visible()
    picker.press("Escape")
    assert scene.get(state) == before

    page.goto(f"{scene.url}/#/swarm?agent={scene.triage}&conversation=conv-00000000-0000-4000-8000-000000000000")
    expect(page.get_by_role("alert")).to_contain_text("not found")
    expect(picker).to_be_disabled()
    expect(picker.locator(":checked")).to_have_text("Unknown")
    expect(page.locator(".node.active")).to_have_count(0)


def test_handoffs_are_added_changed_and_removed_and_swarms_stay_apart(visit, scene):
    front, _, other = (scene.agent(name) for name in ("front", "back", "other"))
    page = visit(scene, "/swarm")
    table, nodes = field(page, "Handoffs"), page.locator(".node title")
    button(page, "New handoff").click()
    submit(page, "Add handoff", From="front", To="back", When="It is hard.")
    expect(nodes).to_have_text(["front", "back"])
    button(table, "Edit the handoff from front to back").click()
    field(page, "Then").select_option("fixed")
    submit(page, "Save", To="other", Reply="One moment.")
    expect(nodes).to_have_text(["front", "other"])
    (edge,) = scene.get(f"/agents/{front}/navigation")
    assert (edge["to"], edge["name"], edge["description"], edge["emit_message"]) == (
        other,
        "navigate_to_other",
        "It is hard.",
        "One moment.",
    )
    button(page, "New handoff").click()
    field(page, "From").fill("front")
    field(page, "To").fill("other")
    button(page, "Add handoff").click()
    expect(page.get_by_role("alert")).to_contain_text("has the handoff navigate_to_other already")
    button(page, "Cancel").click()
    button(table, "Remove the handoff from front to other").click()
    submit(page, "Remove")
    page.get_by_role("link", name="Show those that do").click()

    def declared():
        return tomllib.loads((scene.server.home / "scrubjay.toml").read_text())["agents"]["repairs"]["navigation"]

    expect(nodes).to_have_text(["triage", "refunds", "repairs"])
    button(page, "New handoff").click()
    submit(page, "Add handoff", From="repairs", To="refunds")
    button(table, "Edit the handoff from repairs to the previous agent").click()
    submit(page, "Save", When="All is done.")
    assert declared() == [{"kind": "back", "description": "All is done."}, {"to": "refunds", "execute_message": ""}]
    button(table, "Remove the handoff from repairs to refunds").click()
    submit(page, "Remove")
    assert len(declared()) == 1
