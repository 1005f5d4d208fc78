"""The admin changes the config file over HTTP."""

import asyncio
import json

import pytest

TOKEN = "lab-0123456789abcdef"
LAB = '# Our own server.\n[providers.lab]\nbase_url = "http://127.0.0.1:9/v1"  # upstairs\nmodels = ["small"]\n'


def change(*pairs, **more):
    return {"changes": [{"key": key.split("."), "value": value} for key, value in pairs], **more}


async def test_several_keys_and_a_secret_are_saved_and_applied_together(world):
    node = await world.start(f'{LAB}headers = {{ X-Team = "hidden-words" }}')
    body = change(("agents.jay.system", "Be brief."), ("providers.lab.api_key_env", "LAB"), keys={"LAB": TOKEN})
    shown = await node.call("PATCH", "/config", body)
    assert (await node.runtime.build_run_context("jay")).instructions == "Be brief."
    assert shown["stored_keys"] == ["LAB"] and TOKEN not in str(shown) and "hidden-words" not in str(shown)
    assert json.loads((world.home / "credentials.json").read_text()) == {"LAB": TOKEN}
    assert [agent["declared_as"] for agent in await node.get("/agents/")] == ["jay"]
    text = (world.home / "scrubjay.toml").read_text()
    assert LAB in text and TOKEN not in text

    lab = shown["config"]["providers"]["lab"] | {"retries": 0, "timeout": None}
    await node.call("PATCH", "/config", change(("providers.lab", lab), ("agents.jay.system", None)))
    assert node.runtime.config.providers["lab"].headers == {"X-Team": "hidden-words"}
    assert "system" not in (await node.get("/config"))["config"]["agents"]["jay"]


@pytest.mark.parametrize(
    ("key", "value", "told"),
    [
        ("agents.jay.sytem", "x", "agents.jay.sytem: unknown key"),
        ("cron", [{"name": "a", "message": "Hi", "every": "1h", "agent": "nobody"}], "cron[0].agent"),
        ("agents.jay.tags", ["a", None], "can't hold null"),
        ("agents.jay.system", "Use [secret].", "hidden value"),
        ("defaults.model.primary", "x", "is not a table"),
        ("defaults.model", "openai/text-embedding-3-small", "embedding model"),
    ],
)
async def test_a_wrong_change_writes_nothing(world, key, value, told):
    node = await world.start("")
    before = (world.home / "scrubjay.toml").stat()
    response = await node.http.patch("/v1/config", json=change(("agents.kit", {}), (key, value), keys={"LAB": TOKEN}))
    assert response.status_code == 400 and told in response.json()["detail"]
    assert (world.home / "scrubjay.toml").stat().st_mtime_ns == before.st_mtime_ns
    assert not (world.home / "credentials.json").exists() and await node.get("/agents/count") == 1


async def test_no_concurrent_edit_is_lost(world):
    node = await world.start(file=False)
    revision = (await node.get("/config"))["revision"]
    await asyncio.gather(*(node.call("PATCH", "/config", change((f"agents.{name}", {}))) for name in "abcdefgh"))
    assert sorted(node.runtime.config.file.agent_names) == list("abcdefgh")
    late = await node.http.patch("/v1/config", json=change(("agents", None), revision=revision))
    assert late.status_code == 409


async def test_a_named_key_can_neither_read_nor_change_it(world):
    node = await world.start("")
    headers = {"authorization": f"Bearer {(await node.call('POST', '/keys/', {'name': 'shop'}))['key']}"}
    for method in ("GET", "PATCH"):
        assert (await node.http.request(method, "/v1/config", headers=headers)).status_code == 403


async def test_deleting_the_default_agent_leaves_the_next_its_own_workspace_and_tools(world):
    node = await world.start(f'[agents.kit]\n[mcp.servers.desk]\nurl = "{world.model.url}/mcp"')
    jay, kit = [await node.runtime.build_run_context(name) for name in ("jay", "kit")]
    await node.call("DELETE", f"/config/agents/{jay.agent.id}")
    assert (await node.runtime.build_run_context("kit")).workspace == kit.workspace and not jay.workspace.exists()
    assert [server["agent_ids"] for server in await node.get("/mcp-servers/")] == [[]]
