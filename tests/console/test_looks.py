"""Every page, in both themes and at phone width."""

import pytest
from playwright.sync_api import expect

from tests.console.auditing import faults_of

PHONE = {"viewport": {"width": 375, "height": 720}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def views(scene):
    """Each view's address, the buttons that lead to it from there, and a text that shows it is complete."""
    wren, run, careful = scene.fill()
    return {
        "agents": ("/agents", [], "Garden and bees"),
        "new-agent": ("/agents", ["New agent"], "About you"),
        "chat": (f"/agents/{wren}", [], "add a super"),
        "memory": (f"/agents/{wren}", ["Memory", "Edit human"], "Cancel"),
        "history": (f"/agents/{wren}", ["Memory", "History of human"], "Restore"),
        "search": (f"/agents/{wren}", ["Memory", "Search"], "swarmed in June"),
        "files": (f"/agents/{wren}", ["Memory", "Files"], "Upload files"),
        "approval": (f"/agents/{careful}", [], "Approve"),
        "handoff": (f"/agents/{scene.triage}", [], "refunds is speaking"),
        "settings": (f"/agents/{wren}/settings", [], "tidy-memory"),
        "delete": (f"/agents/{wren}/settings", ["Delete agent"], "can't be undone"),
        "context": (f"/agents/{scene.triage}/context", [], "Fallbacks"),
        "runs": ("/runs", [], "95th percentile"),
        "run": (f"/runs/{run}", [], "add a super"),
        "prompt": (f"/runs/{run}", ["What the model was sent"], "JSON"),
        "swarm": ("/swarm", [], "Starts here"),
        "schedules": ("/automation", [], "Morning digest"),
        "new-schedule": ("/automation", ["New schedule"], "Runs in"),
        "deliveries": ("/automation/deliveries", [], "telegram"),
        "channels": ("/automation/channels", [], "Grace"),
    }


@pytest.mark.parametrize("look", ["light", "dark", "phone"])
def test_every_view_is_accessible_and_fits(visit, scene, views, look):
    page, faults = visit(scene, **(PHONE if look == "phone" else {"color_scheme": look})), {}
    # A theme changes nothing but colours.
    options = {"runOnly": ["color-contrast", "link-in-text-block"]} if look == "dark" else {}
    for name, (place, buttons, sign) in views.items():
        page.goto(f"{scene.url}/#/nowhere")
        expect(page.get_by_text("There is no such page")).to_be_visible()
        page.goto(f"{scene.url}/#{place}")
        for button in buttons:
            if button != "Memory" or look == "phone":
                page.get_by_role("button", name=button, exact=True).first.click()
        expect(page.get_by_text(sign).locator("visible=true").first).to_be_visible()
        if found := faults_of(page, f"{look}-{name}", **options):
            faults[name] = found
    assert not faults, faults
