"""`scrubjay console`, through to a browser that is signed in."""

from playwright.sync_api import expect

from tests.support.server import MODEL


def test_the_page_that_the_command_opens_signs_one_browser_in(browser, start_server):
    server = start_server(env={"SCRUBJAY_API_KEY": "admin-key", "BROWSER": "true"})
    server.client.agents.create(model=MODEL, name="Marigold")
    assert server.run("console").returncode == 0
    for shown in ("Marigold", "This server needs a key"):
        with browser.new_context() as context:
            page = context.new_page()
            page.goto((server.home / "sign-in.html").as_uri(), wait_until="commit")
            expect(page.get_by_text(shown).first).to_be_visible()
            assert page.url == f"{server.url}/#/"
