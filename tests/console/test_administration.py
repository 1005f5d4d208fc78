"""Providers, keys, channels, pairing, and the agents that the config declares."""

import json
import tomllib

import httpx
from playwright.sync_api import expect

from tests.console.using import agree, button, field, held, log, send, submit
from tests.support.platforms import Discord, Slack
from tests.support.server import MODEL
from tests.support.waiting import wait_for


def saved(server):
    return tomllib.loads((server.home / "scrubjay.toml").read_text())


def stored_keys(server):
    return json.loads((server.home / "credentials.json").read_text())


def test_a_first_visit_adds_a_provider_and_the_default_is_chosen(visit, start_server, model):
    server = start_server(env={"OPENAI_API_KEY": None, "OPENAI_BASE_URL": None})
    page = visit(server)
    button(page, "Add a provider").click()
    dialog = page.get_by_role("dialog")
    field(dialog, "Provider").select_option("")
    for label, value in {"Name": "lab", "API key": "lab-0123456789", "Address": f"{model.url}/wrong"}.items():
        field(dialog, label).fill(value)
    button(dialog, "Save provider").click()
    expect(dialog.get_by_role("alert")).to_contain_text("404")
    assert "providers" not in saved(server)
    field(dialog, "Address").fill(model.url)
    button(dialog, "Test").click()
    expect(dialog).to_contain_text("lab answers, with 4 chat models")
    submit(page, "Save provider")
    expect(field(page, "Model")).to_have_value("lab/gpt-4o-mini")
    button(page, "Create agent").click()
    send(page, "hello")
    expect(log(page)).to_contain_text("echo: hello")
    assert saved(server)["providers"] == {"lab": {"base_url": model.url, "api_key_env": "LAB_API_KEY"}}

    page.goto(f"{server.url}/#/models?provider=lab")
    field(page, "API key").fill("lab-9876543210")
    button(page, "Save provider").click()
    expect(field(page, "API key")).to_have_count(0)
    assert stored_keys(server) == {"LAB_API_KEY": "lab-9876543210"}
    button(page, "Make default: lab/gpt-4o").click()
    expect(button(page, "Make default: lab/gpt-4o")).to_be_disabled()
    assert saved(server)["defaults"] == {"model": "lab/gpt-4o"}
    button(page, "Remove lab").click()
    expect(dialog).to_contain_text("The default model is one of them")
    submit(page, "Remove")
    assert stored_keys(server) == {} and not saved(server).get("providers")


def test_a_key_is_shown_once_sees_the_config_read_only_and_is_revoked(visit, scene):
    page = visit(scene, "/keys")
    button(page, "New key").click()
    field(page, "Name").fill("shop")
    for label, limit in {"Requests a minute": "6000", "Dollars a day": "0.0004", "Dollars a month": "5.5"}.items():
        field(page, label).fill(limit)
    with held(page, "**/v1/keys/", "POST"):
        button(page, "Create key").dblclick()
    secret = page.locator(".secret").inner_text()
    page.keyboard.press("Escape")  # the warning is declined
    button(page, "Done").click()
    expect(page.get_by_role("row", name="shop")).to_contain_text("$0.0004 a day, $5.50 a month, 6,000 requests")
    assert secret not in page.content() and len(scene.get("/keys/")) == 1

    theirs = visit(scene, "/nowhere")
    theirs.evaluate("key => sessionStorage.setItem('scrubjay.key', key)", secret)
    theirs.reload()
    theirs.goto(f"{scene.url}/#/agents/{scene.triage}/settings")
    expect(field(theirs, "General")).to_contain_text("only the admin key can change")
    expect(field(theirs, "Instructions")).not_to_be_editable()
    expect(theirs.get_by_role("checkbox", name="tidy-memory")).to_be_disabled()
    theirs.get_by_role("link", name="Models").click()
    expect(theirs.get_by_text("Providers and the default model are declared")).to_be_visible()
    expect(button(theirs, "Add a provider")).to_have_count(0)
    theirs.get_by_role("link", name="Keys").click()
    expect(theirs.get_by_text("Keys need the admin key")).to_be_visible()

    button(page, "Revoke shop").click()
    submit(page, "Revoke")
    expect(page.get_by_role("row", name="shop")).to_contain_text("Revoked")
    assert (
        httpx.get(f"{scene.url}/v1/agents/", headers={"authorization": f"Bearer {secret}"}, trust_env=False).status_code
        == 401
    )


def test_a_declared_agent_is_changed_in_the_file_and_edits_are_not_lost(visit, scene):
    page = visit(scene, f"/agents/{scene.triage}/settings")
    field(page, "Instructions").fill("Find out what is wrong.")
    page.get_by_role("link", name="Models").click()  # the warning is declined
    expect(field(page, "Instructions")).to_have_value("Find out what is wrong.")
    field(page, "Model").fill("openai/text-embedding-3-small")
    button(page, "Save changes").click()
    expect(page.get_by_role("alert")).to_contain_text("embedding model")
    field(page, "Model").fill("openai/gpt-4o")
    with held(page, "**/v1/config", "PATCH"):
        with page.expect_request(lambda request: request.method == "PATCH"):
            button(page, "Save changes").click()
        scene.patch("/config", changes=[{"key": ["agents", "triage", "recall"], "value": 3}])
    expect(page.locator(".agent-head small")).to_have_text("openai/gpt-4o")
    page.unroute_all()
    page.get_by_role("checkbox", name="tidy-memory").uncheck()
    table = wait_for(lambda: "skills" in (table := saved(scene.server)["agents"]["triage"]) and table)
    assert (table["system"], table["model"], table["recall"]) == ("Find out what is wrong.", "openai/gpt-4o", 3)
    assert "research" in table["skills"] and "tidy-memory" not in table["skills"]
    field(page, "Keep facts").set_checked(keeps := not table.get("facts", True))
    wait_for(lambda: saved(scene.server)["agents"]["triage"].get("facts") is keeps)
    field(page, "Tags").fill("unsaved")
    agree(page)
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("heading", name="Chat models")).to_be_visible()


def test_a_channel_is_added_on_each_platform_and_removed(visit, scene):
    page = visit(scene, "/automation/channels")
    dialog = page.get_by_role("dialog")

    def add(kind, url, **fields):
        button(page, "Add a channel").click()
        field(page, "Platform").select_option(kind)
        field(page, "Answered by").select_option("refunds")
        if kind != "matrix":
            page.get_by_text("Another API address").click()
        for label, value in {**fields, "Homeserver" if kind == "matrix" else "API address": url}.items():
            field(dialog, label).fill(value)
        button(dialog, "Add channel").click()
        return field(page, "Channels").get_by_role("row", name=fields.get("Name", kind))

    def drop(name):
        button(page, f"Remove {name}").click()
        submit(page, "Remove")

    slack, discord = scene.run(Slack().__aenter__()), scene.run(Discord().__aenter__())
    try:
        row = add("slack", slack.url, Owner="U41", **{"Bot token": Slack.token, "App token": Slack.app_token})
        expect(row).to_contain_text("Connected")
        expect(row).to_contain_text("U41")
        row = add("discord", discord.url, **{"Bot token": "wrong"})
        expect(dialog.get_by_role("alert")).to_contain_text("discord is saved, but can't connect.")
        expect(field(dialog, "Bot token")).to_be_focused()
        submit(page, "Save", **{"Bot token": Discord.token})
        expect(row).to_contain_text("Connected")
        add("matrix", scene.model.url, Owner="@ada:example.org", **{"Bot token": "no-homeserver-here"})
        expect(dialog).to_contain_text("matrix is saved")
        button(dialog, "Close").click()
        row = add("telegram", scene.telegram.url, Name="second", **{"Bot token": "1:another"})
        expect(dialog.get_by_role("alert")).to_contain_text("Telegram answered 401")
        submit(page, "Cancel")
        expect(row).to_contain_text("Error")
        second = {"kind": "telegram", "token_env": "SECOND_BOT_TOKEN", "agent": "refunds"}
        assert saved(scene.server)["channels"]["second"] == second | {"base_url": scene.telegram.url}
        assert stored_keys(scene.server)["SLACK_APP_TOKEN"] == Slack.app_token
        scene.patch(
            "/config", changes=[{"key": ["bindings", 0], "value": {"agent": "repairs", "match": {"channel": "slack"}}}]
        )
        for name in ("second", "matrix", "discord", "slack"):
            drop(name)
    finally:
        scene.run(slack.__aexit__())
        scene.run(discord.__aexit__())
    assert list(saved(scene.server)["channels"]) == ["telegram"] and stored_keys(scene.server) == {}


def test_a_pairing_action_reaches_only_the_person_pointed_at(visit, scene, slow_link):
    def states():
        return {each["sender_name"]: each["status"] for each in scene.get("/pairings")}

    scene.knock("Grace", "41")
    page = visit(scene, "/automation/channels")
    expect(button(page, "Remove telegram")).to_be_visible()
    button(page, "Approve Grace").hover()
    slow_link(page, latency=100)
    scene.knock("Stranger", "66")
    expect(button(page, "Approve Stranger")).to_be_visible()
    page.mouse.down()
    page.mouse.up()
    expect(page.locator(".toast")).to_have_text("Grace (41 on telegram) is approved.")
    assert states() == {"Grace": "approved", "Stranger": "pending"}

    page.mouse.move(0, 0)
    scene.knock("Hopper", "67")
    expect(field(page, "Pairing requests").locator("tbody tr").first).to_contain_text("Hopper")
    button(page, "Deny Hopper").click()
    expect(button(page, "Deny Hopper")).to_have_count(0)
    page.mouse.down(click_count=2)  # the second half of a slow double click
    page.mouse.up(click_count=2)
    expect(page.locator(".toast")).to_contain_text("Hopper")
    assert states() == {"Grace": "approved", "Stranger": "pending"}


def test_deleting_a_declared_agent_takes_it_out_of_the_file(visit, scene):
    job = {"name": "Stock check", "agent": "spare", "message": "Count.", "every": "7d"}
    binding = {"agent": "spare", "match": {"channel": "telegram", "peer": "77"}}
    edge = {"to": "spare", "emit_message": "One moment."}
    changes = {("agents", "spare"): {"model": MODEL}, ("cron", 0): job, ("bindings", 0): binding}
    changes["agents", "repairs", "navigation", 1] = edge
    before = saved(scene.server)
    scene.patch("/config", changes=[{"key": key, "value": value} for key, value in changes.items()])
    spare = scene.get("/agents/", name="spare")[0]["id"]
    scene.post(f"/agents/{spare}/messages", input="Hello", user_id="ada")
    scene.say(spare, "Hello")
    assert (scene.server.home / "workspace-spare").is_dir()

    page = visit(scene, f"/agents/{scene.triage}/settings")
    button(page, "Delete agent").click()
    expect(page.get_by_role("dialog")).to_contain_text("It answers on telegram")
    assert scene.server.http.delete(f"/v1/config/agents/{scene.triage}").status_code == 409
    page.goto(f"{scene.url}/#/agents/{spare}/settings")
    button(page, "Delete agent").click()
    for text in ("Schedules: Stock check", "telegram (77)", "Handoffs to it from: repairs", "1 user", "Its workspace"):
        expect(field(page, "Deleted with it")).to_contain_text(text)
    submit(page, "Delete")
    expect(field(page, "Search agents")).to_be_visible()
    assert {key: value for key, value in saved(scene.server).items() if value} == {k: v for k, v in before.items() if v}
    assert not scene.get("/agents/", name="spare") and not (scene.server.home / "workspace-spare").exists()
