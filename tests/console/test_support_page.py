"""The support desk's example page, which calls the server from another origin."""

import os
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

DESK = Path(__file__).parents[2] / "examples" / "support-desk"


def test_a_customer_is_handed_over_and_reloads_in_the_middle_of_a_reply(browser, start_server, model, request):
    server = start_server(config=(DESK / "scrubjay.toml").read_text(), env={"SCRUBJAY_API_KEY": "the-shops-key"})
    env = server.env | {"SCRUBJAY_URL": server.url}
    shop = subprocess.Popen([sys.executable, DESK / "web.py", "0"], env=env, stdout=subprocess.PIPE, text=True)
    request.addfinalizer(lambda: (shop.kill(), shop.communicate()))
    origin = shop.stdout.readline().strip()

    def say(text):
        page.get_by_label("Message").fill(text)
        page.get_by_role("button", name="Send").click()

    with browser.new_context(viewport={"width": 720, "height": 560}) as ada, browser.new_context() as bo:
        (page := ada.new_page()).goto(origin)
        lines = page.locator("#log p")
        say("CALL navigate_to_repairs")
        expect(lines).to_contain_text(["CALL", "Passed to repairs", "What is wrong with the bicycle?"])
        say("WAIT reload")
        expect(lines).to_have_count(4)
        page.reload()
        expect(lines).to_have_count(4)
        model.release("reload")
        expect(lines.last).to_have_text("echo: WAIT reload")
        say("WAIT ever")
        expect(lines).to_have_count(6)
        page.get_by_role("button", name="Stop").click()
        expect(page.get_by_role("button", name="Send")).to_be_enabled()
        if folder := os.environ.get("SCRUBJAY_SCREENSHOTS"):
            page.screenshot(path=Path(folder, "support-desk.png"))

        (page := bo.new_page()).goto(origin)
        say("Hello")
        expect(page.locator("#log p")).to_have_text(["Hello", "echo: Hello"])
