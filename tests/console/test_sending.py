"""A message reaches the server once or stays in the box, whatever the link and the user do."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.using import agree, button, choose_file, field, held, log, send
from tests.support.histories import history
from tests.support.waiting import wait_for

SENDS = "**/v1/conversations/*/messages?*"
GIVE_FILE = """(target, [type, name, text]) => {
    const data = new DataTransfer();
    data.items.add(new File([text], name, { type: "text/plain" }));
    const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    target.dispatchEvent(type === "paste" ? new ClipboardEvent(type, options) : new DragEvent(type, options));
}"""


def typed(scene, agent):
    listed = history(scene.server.http, agent)
    return [json.dumps(each["content"]) for each in listed if each["message_type"] == "user_message"]


def test_on_a_slow_link_a_message_with_files_outlives_leaving_and_a_reload(visit, scene, model, slow_link):
    agent = scene.agent()
    page = visit(scene, f"/agents/{agent}")
    field(page, "Message").evaluate(GIVE_FILE, ["paste", "pasted.txt", "Buy tea."])
    log(page).evaluate(GIVE_FILE, ["drop", "dropped.txt", "Feed the bees. " * 4000])
    expect(button(page, "Remove dropped.txt")).to_be_visible()
    slow_link(page, latency=0, bytes_per_second=10_000)
    send(page, "SAY Read.")
    wait_for(lambda: field(page, "Upload").evaluate("bar => bar.value") > 0)
    button(page, "Cancel sending").click()
    expect(field(page, "Message")).to_have_value("SAY Read.")
    button(page, "Send").click()
    expect(log(page)).to_contain_text("Sending…")
    slow_link(page, latency=0, bytes_per_second=-1)
    agree(page)
    page.reload()
    expect(page.locator(".markdown")).to_have_text(["Read."])
    (message,) = typed(scene, agent)
    assert "Buy tea." in message and "Feed the bees." in message

    with held(page, SENDS, "POST"):
        send(page, "While I am away")
        page.get_by_role("link", name="Context").click()
        expect(field(page, "Message")).to_have_count(0)
    wait_for(lambda: page.title() and len(typed(scene, agent)) == 2)
    page.go_back()
    expect(page.locator(".markdown")).to_have_text(["Read.", "echo: While I am away"])
    expect(page.locator(".bubble")).to_have_count(2)
    expect(field(page, "Message")).to_have_value("")


@pytest.mark.parametrize("arrives", [True, False])
def test_a_send_that_breaks_off_is_delivered_or_back_in_the_box(visit, scene, model, arrives):
    agent = scene.agent()
    page = visit(scene, f"/agents/{agent}")

    def break_off(route):
        if route.request.method != "POST":
            return route.fallback()
        if arrives:
            route.fetch()
        return route.abort()

    page.route(SENDS, break_off)
    choose_file(page, "Attach files", "list.txt", b"Buy tea.")
    send(page, "SAY Got it.")
    if not arrives:
        expect(page.get_by_role("alert")).to_contain_text("doesn't answer")
        page.unroute(SENDS)
        page.reload()
        expect(field(page, "Message")).to_have_value("SAY Got it.")
        expect(button(page, "Remove list.txt")).to_be_visible()
        button(page, "Send").click()
    expect(page.locator(".markdown")).to_have_text(["Got it."])
    expect(page.locator(".bubble")).to_have_count(1)
    expect(field(page, "Message")).to_have_value("")
    expect(button(page, "Remove list.txt")).to_have_count(0)
    (message,) = typed(scene, agent)
    assert "Buy tea." in message


def test_a_double_click_acts_once(visit, scene, model, slow_link):
    agent = scene.agent(tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}])
    page = visit(scene, f"/agents/{agent}")
    call = 'CALL memory_insert {"label": "human", "new_string": "%s"}'
    field(page, "Message").fill(f"{call % 'First'}\n{call % 'Second'}")
    button(page, "Send").dblclick(delay=100)
    expect(field(page, "Approval")).to_contain_text("First")
    button(page, "Deny").dblclick(delay=100)
    expect(field(page, "Approval")).to_contain_text("Second")
    expect(page.locator("details.call .badge")).to_have_text(["Denied"])
    button(page, "Stop").click()
    expect(page.locator("details.call .badge")).to_have_text(["Denied", "Stopped"])
    slow_link(page, latency=100)
    button(page, "New conversation").dblclick()
    expect(log(page)).to_contain_text("Say hello")
    assert (len(typed(scene, agent)), len(scene.get("/conversations/", agent_id=agent))) == (1, 1)
