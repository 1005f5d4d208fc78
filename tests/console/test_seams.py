"""Where one page leads to another, or to the config file."""

import tomllib

from playwright.sync_api import expect

from tests.console.using import button, field, held, submit


def test_a_declared_block_is_renamed_and_removed_in_the_file(visit, scene):
    def declared():
        return tomllib.loads((scene.server.home / "scrubjay.toml").read_text())["agents"]["refunds"].get("memory", {})

    agent = scene.get("/agents/", name="refunds")[0]["id"]
    page = visit(scene, f"/agents/{agent}")
    button(page, "Settings of policy").click()
    expect(field(page, "Label")).to_be_focused()
    submit(page, "Save", Label="rules")
    assert list(declared()) == ["rules"]
    button(page, "Settings of rules").click()
    button(page, "Remove…").click()
    expect(page.get_by_text("It is taken out of scrubjay.toml too.")).to_be_visible()
    submit(page, "Remove block")
    assert declared() == {}
    assert {block["label"] for block in scene.get(f"/agents/{agent}/core-memory/blocks")} == {"human", "persona"}


def test_a_handoff_to_a_deleted_agent_is_listed_and_can_be_removed(visit, scene):
    desk, gone = scene.agent("desk"), scene.agent("gone")
    scene.post(f"/agents/{desk}/navigation", to=gone, execute_message="")
    scene.server.http.delete(f"/v1/agents/{gone}").raise_for_status()
    page = visit(scene, f"/swarm?agent={desk}")
    expect(field(page, "Handoffs")).to_contain_text("A deleted agent")
    button(page, "Remove the handoff from desk to a deleted agent").click()
    submit(page, "Remove")
    assert scene.get(f"/agents/{desk}/navigation") == []


def test_a_user_is_followed_from_a_run_to_their_chat_and_its_context(visit, scene):
    agent = scene.agent("host", profile={"assistant": True})
    (run,) = scene.post(f"/agents/{agent}/messages", input="I sail.", user_id="bo")["usage"]["run_ids"]
    page = visit(scene, f"/runs/{run}")
    page.get_by_role("link", name="bo", exact=True).click()
    expect(field(page, "Block human")).to_be_visible()
    with held(page, "**/v1/agents/?*"):
        button(page, "Chat as this user").click()
        expect(button(page, "Close")).to_be_focused()
    expect(field(page.get_by_role("dialog"), "Agent")).to_be_focused()
    button(page, "Open the chat").click()
    page.get_by_role("link", name="Context").click()
    expect(field(page, "Run context")).to_contain_text("set_user_details")


def test_no_download_starts_once_another_model_is_the_default(visit, scene):
    """The replies about models are stand-ins, since a test downloads nothing."""
    page, models, asked = visit(scene, "/runs"), [{"handle": "local/default"}], []

    def pull(route):
        asked.append(route.request.method)
        route.fulfill(json={"state": "missing", "total": 1})

    page.route("**/v1/models/", lambda route: route.fulfill(json=models))
    page.route("**/v1/models/pull*", pull)
    page.get_by_role("link", name="Agents").click()
    button(page, "New agent").click()
    field(page, "Name").fill("early")
    expect(button(page, "Download and create")).to_be_visible()
    models.append({"handle": "openai/gpt-4o", "is_default": True})
    button(page, "Download and create").click()
    expect(page.get_by_role("alert")).to_contain_text("The default model is now openai/gpt-4o")
    assert "POST" not in asked


def test_the_first_load_of_a_filled_chat_is_small(visit, scene):
    page = visit(scene, f"/agents/{scene.filled.wren}")
    expect(page.get_by_role("log").get_by_role("table")).to_be_visible()
    expect(field(page, "Context window")).to_contain_text("Messages")
    expect(page.locator(".loading")).to_have_count(0)
    # A list is read again whenever it changes, so each address counts once.
    sizes = page.evaluate("performance.getEntries().map(entry => [entry.name, entry.transferSize ?? 0])")
    size = sum(dict(sorted(sizes)).values())
    print(f"first load of a filled chat: {size:,} bytes")
    assert 50_000 < size < 200_000
