"""Schedules and deliveries."""

import tomllib

import pytest
from playwright.sync_api import expect

from tests.console.using import button, field, submit
from tests.support.platforms import Receiver


@pytest.fixture
def receiver(scene):
    yield (receiver := scene.run(Receiver().__aenter__()))
    scene.run(receiver.__aexit__())


def test_a_schedule_is_edited_run_once_and_its_failed_delivery_is_sent_again(visit, scene, model, receiver, slow_link):
    scene.post("/schedules", name="Report", agent="repairs", message="SAY All is well.", every="2d")
    page = visit(scene, "/automation")
    row = page.get_by_role("row", name="Report")
    expect(row).to_contain_text("The owner's chat")
    button(row, "Edit Report").click()
    field(page, "Deliver to").select_option("A webhook")
    submit(page, "Save", URL=f"{receiver.url}/secret")
    expect(row).to_contain_text(f"Webhook{receiver.url}/...")
    button(row, "Edit Report").click()
    field(page, "Repeat").select_option("By cron expression")
    submit(page, "Save", **{"Cron expression": "30 7 1 7 *", "Time zone": "Europe/Oslo"})
    expect(row).to_contain_text("30 7 1 7 *Europe/Oslo")

    receiver.plan.append(404)
    slow_link(page, latency=100, bytes_per_second=1_000_000)
    button(row, "Run now").dblclick()
    expect(row).to_contain_text("Not delivered")
    assert len(scene.get("/schedules/Report/runs")) == 1
    row.locator("a[href^='#/runs/']").click()
    heading = page.locator("h1 + .badge")
    expect(heading).to_have_text("Not delivered")
    page.get_by_role("button", name="Send again").dblclick()
    expect(heading).to_have_text("Completed")
    assert [(post.chat, post.text) for post in receiver.posts] == [("/secret", "All is well.")]


def test_a_past_date_asks_first_and_the_schedule_stays_as_done(visit, scene, model):
    page = visit(scene, "/automation")
    button(page, "New schedule").click()
    field(page, "Repeat").select_option("Once")
    field(page, "Deliver to").select_option("Nowhere")
    for label, text in {"Name": "Once", "Agent": "repairs", "Time": "2020-01-01T09:00", "Message": "SAY Ran."}.items():
        field(page, label).fill(text)
    button(page, "Create schedule").dblclick()
    expect(page.get_by_role("alert")).to_contain_text("That time has passed")
    assert "Once" not in [each["name"] for each in scene.get("/schedules")]
    submit(page, "Save and run now")
    row = page.get_by_role("row", name="Log of Once")
    expect(row).to_contain_text("Done")
    button(row, "Log of Once").click()
    expect(field(page, "Log")).to_contain_text("Ran.")
    page.keyboard.press("Escape")
    button(row, "Edit Once").click()
    submit(page, "Save", Time="2099-01-01T09:00")
    expect(row).to_contain_text("years")
    scene.post("/schedules", name="Failing", agent="repairs", message="FAIL 400", at="2020-01-01T09:00:00Z")
    expect(page.get_by_role("row", name="Log of Failing")).to_contain_text("Not tried again")


def test_what_the_file_declares_is_changed_in_the_file(visit, scene, model):
    job = {"name": "Filed", "agent": "triage", "message": "Hi.", "every": "1d", "max_steps": 3}
    changes = [{"key": ["cron"], "value": [job]}, {"key": ["agents", "triage", "heartbeat"], "value": {"every": "9h"}}]
    scene.patch("/config", changes=changes)

    def saved():
        return tomllib.loads((scene.server.home / "scrubjay.toml").read_text())

    page = visit(scene, "/automation")
    button(page, "Edit Filed").click()
    field(page, "Deliver to").select_option("Another chat")
    expect(field(page, "Channel")).to_have_value("telegram")
    submit(page, "Save", **{"Interval": "3d", "Chat id": "77"})
    expect(page.get_by_role("row", name="Filed")).to_contain_text("Every 3dTelegram77")
    assert saved()["cron"] == [
        job | {"every": "3d", "delivery": {"mode": "announce", "to": "77", "channel": "telegram"}}
    ]
    button(page, "Edit heartbeat:triage").click()
    submit(page, "Save", Interval="8h")
    button(page, "Delete Filed").click()
    submit(page, "Delete")
    assert (saved().get("cron", []), saved()["agents"]["triage"]["heartbeat"]) == ([], {"every": "8h"})
