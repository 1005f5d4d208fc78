"""Runs and automation."""

import pytest
from playwright.sync_api import expect

from tests.console.using import button, field, log, send, submit
from tests.support.server import MODEL
from tests.support.waiting import wait_for


def test_a_run_shows_its_steps_fallbacks_and_prompt(visit, scene, model):
    agent = scene.agent(model="openai/down", profile={"fallbacks": [MODEL]})
    scene.say(agent, 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}')
    page = visit(scene, f"/agents/{agent}/runs")
    expect(field(page, "Turns").locator("strong")).to_have_text("1")
    page.locator("tbody a").click()
    steps = page.locator(".step")
    expect(steps).to_have_count(2)
    expect(steps.first).to_contain_text("openai/down was passed over")
    expect(steps.first).to_contain_text("memory_insert")
    button(steps.last, "What the model was sent").click()
    assert (
        page.get_by_role("dialog").locator("pre").first.text_content() == model.requests[-1]["messages"][0]["content"]
    )
    page.keyboard.press("Escape")
    button(page, "Run context").click()
    origin = scene.get(f"/agents/{agent}/run-context")["origins"]["fallbacks"]
    expect(page.get_by_role("row", name="Fallbacks")).to_contain_text(MODEL + origin)


def test_the_chat_outlives_a_crash_and_the_run_says_so(visit, start_server, model):
    server = start_server()
    if server.db == ":memory:":
        pytest.skip("a store in memory ends with its server")
    page = visit(server, f"/agents/{server.http.post('/v1/agents/', json={'model': MODEL}).json()['id']}")
    send(page, "WAIT restart\nSAY Still here.")
    wait_for(lambda: model.requests)
    server.kill()
    expect(page.locator(".talk").get_by_role("alert")).to_be_visible()
    server.start()
    model.release("restart")
    expect(log(page).locator(".markdown")).to_have_text("Still here.", timeout=60_000)
    field(page, "Show the run").click()
    expect(page.get_by_text("Recovered 1 time")).to_be_visible()


def test_a_schedule_is_made_run_paused_and_deleted(visit, scene, model):
    page = visit(scene, "/automation")
    button(page, "New schedule").click()
    submit(page, "Create schedule", Name="Digest", Agent="repairs", Interval="2d", Message="SAY Nothing is due.")
    row = page.get_by_role("row", name="Digest")
    expect(row).to_contain_text("in 2 days")
    button(row, "Run now").click()
    button(row, "Log of Digest").click()
    expect(page.get_by_role("dialog")).to_contain_text("Nothing is due.")
    page.keyboard.press("Escape")
    button(row, "Pause Digest").click()
    expect(row).to_contain_text("Paused")
    button(row, "Delete Digest").click()
    submit(page, "Delete")
    expect(page.get_by_text("No schedules yet")).to_be_visible()


def test_pairing_and_deliveries(visit, scene, model):
    scene.knock("Grace", "41")
    page = visit(scene, "/automation/channels")
    expect(field(page, "Channels")).to_contain_text("Connected")
    button(page, "Approve Grace").click()
    expect(page.get_by_role("row", name="Grace")).to_contain_text("Approved")
    expect(page.get_by_text("No channel has an owner")).to_be_visible()
    button(page, "Make owner: Grace (41 on telegram)").click()
    button(page.get_by_role("dialog"), "Make owner").click()
    expect(page.get_by_text("No channel has an owner")).to_be_hidden()
    expect(field(page, "Channels")).to_contain_text("41")
    button(page, "Remove as owner: Grace (41 on telegram)").click()
    button(page.get_by_role("dialog"), "Remove as owner").click()
    expect(page.get_by_text("No channel has an owner")).to_be_visible()
    scene.run(scene.telegram.say("41", "SAY Welcome in."))
    page.get_by_role("link", name="Deliveries").click()
    expect(page.get_by_role("row", name="Welcome in.")).to_contain_text("Delivered")
