from tests.console.using import button, choose_file, field, open_memory
from tests.support.scripted_model import Step


def cut_short(scene):
    """An agent whose last turn with the user ada has failed."""
    agent = scene.agent("Finch")
    scene.model.answer = lambda request: Step(fail=401)
    scene.server.http.post(f"/v1/agents/{agent}/messages", json={"input": "Is it going to rain?", "user_id": "ada"})
    scene.model.answer = None
    return agent


def stop_a_reply(page):
    button(page, "New conversation").click()
    page.get_by_text("Say hello").wait_for()
    field(page, "Message").fill("STALL The forecast for Bristol says")
    button(page, "Send").click()
    page.locator(".markdown").wait_for()
    button(page, "Stop").click()
    choose_file(page, "Attach files", "forecast.txt", b"Rain.")


def open_a_hit(page):
    open_memory(page)
    button(page, "Search").click()
    field(page, "Search history and archive").fill("swarm")
    field(page, "Found in the history").get_by_role("link").first.click()
    page.locator(".found").first.wait_for()
    open_memory(page)


def views(scene):
    wren, finch = scene.filled.wren, cut_short(scene)
    return {
        "chat": (f"/agents/{wren}", [], "add a super"),
        "approval": (f"/agents/{scene.filled.careful}", [], "Approve"),
        "handoff": (f"/agents/{scene.triage}", [], "refunds is speaking"),
        "failed-as-user": (f"/agents/{finch}?user=ada", [], "Retry"),
        "stopped": (f"/agents/{finch}", [stop_a_reply], "Retry"),
        "speaking-as": (f"/agents/{finch}", ["Change whom you speak as"], "User id"),
        "hit": (f"/agents/{wren}", [open_a_hit], "Archive"),
    }
