"""`scrubjay console`, through to a browser that is signed in, and out again."""

from playwright.sync_api import expect

from tests.console.using import agree, button, choose_file, field
from tests.support.server import MODEL
from tests.support.waiting import wait_for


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


def test_signing_out_signs_out_the_device(visit, start_server):
    server = start_server(env={"SCRUBJAY_API_KEY": "admin-key"})
    agent = server.http.post("/v1/agents/", json={"model": MODEL}).json()["id"]
    codes = [server.http.post("/v1/sign-in-codes").json()["code"] for _ in range(3)]
    one = visit(server, f"code={codes[0]}")
    two, away = (visit.tab(one, f"code={code}") for code in codes[1:])
    keys = []
    for tab in (one, two, away):
        expect(button(tab, "Sign out")).to_be_visible()
        keys.append(tab.evaluate("sessionStorage['scrubjay.key']"))
    away.goto(f"{server.url}/v1/health/")  # it hears nothing until it is back
    two.goto(f"{server.url}/#/agents/{agent}")
    field(two, "Message").fill("a private draft")
    choose_file(two, "Attach files", "private.txt", b"Private.")
    wait_for(lambda: two.evaluate("indexedDB.databases()"))
    one.goto(f"{server.url}/#/agents/{agent}/settings")
    field(one, "Description").fill("unsaved")

    def works(key):
        return server.http.get("/v1/keys/", headers={"authorization": f"Bearer {key}"}).is_success

    # A key that ends by itself costs no work.
    server.http.post("/console/sign-out", headers={"authorization": f"Bearer {keys[0]}"})
    field(field(one, "Sign in again"), "API key").fill("admin-key")
    one.get_by_label("Remember on this device").check()
    button(one, "Sign in").click()
    expect(one.get_by_role("dialog")).to_have_count(0)
    button(one, "Sign out").click()  # it asks, and the answer is no
    expect(field(one, "Description")).to_have_value("unsaved")
    assert [works(key) for key in keys] == [False, True, True]

    agree(one)
    button(one, "Sign out").click()
    expect(field(one, "API key")).to_be_visible()
    away.goto(server.url)
    for tab in (one, two, away):
        expect(field(tab, "API key")).to_be_visible()
        kept = tab.evaluate("Object.keys({ ...localStorage, ...sessionStorage })")
        assert kept == ["scrubjay.signed-out"]
    wait_for(lambda: not two.evaluate("indexedDB.databases()"))
    wait_for(lambda: not any(map(works, keys)))
    assert works("admin-key")
