"""The frame: areas on demand, the side bar, and the stream of changes."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.auditing import faults_of
from tests.console.using import PHONE, button, field, log

AREAS = ["Agents", "Users", "Runs", "Approvals", "Swarm", "Automation", "Tools", "Models", "Usage", "Keys"]


def test_a_phone_reaches_every_area(visit, scene):
    page = visit(scene, "/nowhere", **PHONE)
    links = field(page, "Main").get_by_role("link")
    expect(links).to_have_count(4)
    button(page, "More").click()
    expect(button(page, "Auto theme")).to_be_visible()
    assert not faults_of(page, "phone-more")
    names = links.all_inner_texts()
    assert names == [area for area in AREAS if area in names] and len(names) == page.locator(".areas a").count()
    links.last.click()
    expect(page).to_have_url(f"{scene.url}/#/{names[-1].lower()}")
    expect(links).to_have_count(4)


@pytest.mark.parametrize("lost", ["**/runs/list.js", "**/styles/figures.css"])
def test_an_area_that_fails_to_load_can_be_tried_again(visit, scene, lost):
    page = visit(scene, "/nowhere")
    page.route(lost, lambda route: route.abort(), times=1)
    field(page, "Main").get_by_role("link", name="Runs").click()
    expect(page.get_by_role("alert")).to_contain_text("didn't load")
    button(page, "Try again").click()
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()


def test_what_others_do_appears_by_itself_on_a_slow_link(visit, scene, model, slow_link):
    agent = scene.agent()
    page = visit(scene, f"/agents/{agent}")
    expect(field(page, "Block human")).to_be_visible()
    slow_link(page, latency=100)
    scene.say(agent, "My gate code is 4711.")
    scene.patch(f"/agents/{agent}/core-memory/blocks/human", value="Keeps bees.")
    expect(log(page)).to_contain_text("echo: My gate code")
    expect(field(page, "Block human")).to_contain_text("Keeps bees.")
    (reply,) = (each for each in scene.get(f"/agents/{agent}/messages") if each["message_type"] == "assistant_message")
    scene.post("/forget", id=reply["id"])
    expect(log(page)).not_to_contain_text("echo: My gate code")
    page.context.set_offline(True)
    scene.patch(f"/agents/{agent}", name="Redstart")
    page.context.set_offline(False)
    expect(page.get_by_role("heading", name="Redstart", exact=True)).to_be_visible()


def test_many_tabs_share_one_stream_and_ask_for_nothing_while_idle(visit, scene):
    agent = scene.agent("Pipit")
    first = visit(scene, "/nowhere")
    tabs = [first, *(visit.tab(first, "/nowhere") for _ in range(6))]  # one more than a host gets connections
    for name in ("Twite", "Serin"):
        scene.patch(f"/agents/{agent}", name=name)
        for tab in tabs:
            expect(field(tab, "Recent agents")).to_contain_text(name)
        tabs.pop().close()  # which holds the stream

    first.clock.install()
    first.goto(f"{scene.url}/?again#/agents/{agent}")
    expect(field(first, "Block human")).to_be_visible()
    asked = []

    def quiet():
        asked.clear()
        first.clock.run_for(5000)
        first.evaluate("fetch('v1/health/').then(() => {})")
        return not asked

    first.on("request", lambda request: re.search("/v1/(?!health|changes)", request.url) and asked.append(request.url))
    assert any(quiet() and quiet() for _ in range(4)), asked
