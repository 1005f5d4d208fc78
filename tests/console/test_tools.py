"""Python tools, secrets, MCP servers and skills."""

import io
import zipfile

import httpx
from playwright.sync_api import expect

from tests.console.using import agree, button, choose_file, field, held, submit
from tests.support.waiting import wait_for
from tests.tools.oauth_server import oauth_server

SOURCE = '''def double(number: int) -> str:
    """Doubles a number."""
    return f"{number * 2} with {os.environ['TILL_KEY']} of {len(os.environ['TILL_KEY'])}"
'''


def tool_names(scene, agent):
    return [tool["name"] for tool in scene.get(f"/agents/{agent}/tools")]


def test_a_python_tool_is_written_tried_with_a_secret_given_edited_and_deleted(visit, scene):
    agent, page = scene.agent("Pipit"), visit(scene, "/tools/secrets")
    button(page, "New secret").click()
    submit(page, "Save", Name="TILL_KEY", Value="till-0123456789\n")
    with page.expect_request(lambda request: "/v1/secrets/" in request.url and request.method == "GET") as asked:
        page.reload()
    listed = scene.server.http.get(asked.value.url).text  # the browser drops an answer from before the reload
    assert "TILL_KEY" in listed and "till-0123456789" not in listed

    page.get_by_role("link", name="Python").click()
    page.get_by_role("link", name="New tool").click()
    field(page, "Code").fill("def double(:")
    expect(field(page, "Try it").locator(".warn")).to_be_visible()
    field(page, "Code").fill(SOURCE)
    field(page, "number").fill("21")
    button(page, "Run").click()
    expect(field(page, "Try it")).to_contain_text("42 with [secret] of 15")
    page.get_by_role("link", name="Skills").click()  # the warning is declined
    with held(page, "**/v1/tools/", "POST"):
        button(page, "Save tool").dblclick()
    button(page, "Agents with double").click()
    page.get_by_role("checkbox", name="Pipit").check()
    wait_for(lambda: "double" in tool_names(scene, agent))
    page.keyboard.press("Escape")

    (tool,) = scene.get("/tools/", name="double")
    field(page, "Code").fill(SOURCE.replace("* 2", "+ number"))
    scene.patch(f"/tools/{tool['id']}", source_code=SOURCE + "# theirs")
    button(page, "Save tool").click()
    expect(page.get_by_role("alert")).to_contain_text("Somebody has changed")
    button(page, "Save tool").click()
    wait_for(lambda: "+ number" in scene.get(f"/tools/{tool['id']}")["source_code"])
    expect(button(page, "Save tool")).not_to_have_attribute("aria-busy", "true")

    page.get_by_role("link", name="Python").click()
    page.get_by_role("link", name="New tool").click()
    field(page, "Code").fill(SOURCE)
    button(page, "Save tool").click()
    expect(page.get_by_role("alert")).to_contain_text("named double already")
    agree(page)
    page.get_by_role("link", name="Python").click()
    button(page, "Delete double").click()
    submit(page, "Delete")
    assert "double" not in tool_names(scene, agent)


def test_an_mcp_server_is_added_signed_in_to_given_and_removed(visit, scene):
    agent = scene.agent("Stonechat")
    with oauth_server() as provider:
        page = visit(scene, "/tools/servers", other_site=provider.url.removesuffix("mcp"))
        button(page, "Add a server").click()
        dialog = page.get_by_role("dialog")
        field(dialog, "Name").fill("vault")
        button(dialog, "Command").click()
        field(dialog, "Command").fill("no-such-program")
        button(dialog, "Add server").click()
        expect(dialog.get_by_role("alert")).to_contain_text("It was not added.")
        button(dialog, "Address").click()
        submit(page, "Add server", Address=provider.url)
        button(page, "Sign in to vault").click()
        expect(page.get_by_role("row", name="vault")).to_contain_text("Signed in")
        assert page.url == f"{scene.url}/#/tools/servers"
        button(page, "Tools of vault").click()
        expect(dialog).to_contain_text("show_token")
        page.keyboard.press("Escape")
        button(page, "Agents with vault").click()
        page.get_by_role("checkbox", name="Stonechat").check()
        wait_for(lambda: "show_token" in tool_names(scene, agent))
        page.keyboard.press("Escape")
        button(page, "Sign out of vault").click()
        expect(page.get_by_role("row", name="vault")).to_contain_text("Needs a sign-in")
        elsewhere = {"oauth": {"redirect_uri": "http://127.0.0.1:1/callback"}}  # never dialled
        scene.patch(f"/mcp-servers/{scene.get('/mcp-servers/')[0]['id']}", config=elsewhere)
        expect(button(page, "Sign in to vault")).to_have_attribute("aria-haspopup", "dialog")
        button(page, "Sign in to vault").click()
        ended = httpx.get(dialog.get_by_role("link").get_attribute("href"), trust_env=False).headers["location"]
        submit(page, "Finish", **{"The address of that page": ended})
        expect(page.get_by_role("row", name="vault")).to_contain_text("Signed in")
        button(page, "Remove vault").click()
        submit(page, "Remove")
    assert scene.get("/mcp-servers/") == [] and "show_token" not in tool_names(scene, agent)

    scene.patch("/config", changes=[{"key": ["mcp", "servers", "desk"], "value": {"url": f"{scene.model.url}/mcp"}}])
    button(page, "Agents with desk").click()
    page.get_by_role("checkbox", name="Stonechat").check()
    wait_for(lambda: scene.get("/config")["config"]["mcp"]["servers"]["desk"].get("agents") == ["triage", agent])
    page.keyboard.press("Escape")
    button(page, "Remove desk").click()
    submit(page, "Remove")
    assert scene.get("/mcp-servers/") == []


def test_skills_are_looked_at_installed_and_removed(visit, scene):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name in ("tides", "winds"):
            zipped.writestr(f"{name}/SKILL.md", f"---\nname: {name}\ndescription: About {name}.\n---\nLook outside.")
    page, folder = visit(scene, "/tools/skills"), scene.server.home / "skills"
    button(page, "Install skills").click()
    choose_file(page, "Or choose a file", "broken.zip", b"no archive")
    expect(page.get_by_role("alert")).to_have_text(
        "broken.zip is not a whole, unencrypted zip or tar archive. Give the skill's folder."
    )
    choose_file(page, "Or choose a file", "sea.zip", archive.getvalue())
    page.get_by_role("checkbox", name="winds").uncheck()
    assert not folder.exists()
    submit(page, "Install")
    expect(page.get_by_role("row", name="tides")).to_contain_text("Installed")
    assert [path.name for path in folder.iterdir()] == ["tides"]
    assert scene.server.http.post("/v1/skills", data={"source": str(folder / "tides")}).status_code == 409
    button(page, "Remove tides").click()
    submit(page, "Remove")
    expect(button(page, "Remove tides")).to_have_count(0)
    assert not list(folder.iterdir())
