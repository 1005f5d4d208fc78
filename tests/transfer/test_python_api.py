"""Import and export through `scrubjay.open`."""

import json
import zipfile

import pytest

import scrubjay
from tests.navigation.conftest import open_embedded  # noqa: F401
from tests.support.server import MODEL
from tests.transfer.test_chats import CHATGPT, CLAUDE


@pytest.fixture
async def runtime(open_embedded):  # noqa: F811
    opened = await open_embedded("")
    await opened.create_agent("jay", model=MODEL, memory={"human": "Ada keeps bees"})
    return opened


async def say(runtime, agent, text, session_key=None):
    return await runtime.run_agent_turn(await runtime.build_run_context(agent, session_key), text)


async def test_an_imported_agent_has_its_memory_and_history(runtime, model, tmp_path):
    await say(runtime, "jay", "The hive is blue")
    (path := tmp_path / "jay.af").write_bytes(await runtime.export_agent("jay"))
    result = await runtime.import_agents(path)
    assert isinstance(result, scrubjay.AgentImportResult) and result.warnings == []
    assert await runtime.memory("jay_copy") == {"human": "Ada keeps bees"}
    assert (await say(runtime, result.agent_ids[0], "SAY Hello")).text == "Hello"
    assert "The hive is blue" in json.dumps(model.requests[-1])


async def test_an_export_can_hold_one_conversation_or_none(runtime):
    await say(runtime, "jay", "In the main history")
    await say(runtime, "jay", "On the side", "side")
    side = (await runtime.build_run_context("jay", "side")).conversation.id
    one = await runtime.export_agent("jay", conversation_id=side)
    assert b"On the side" in one and b"main history" not in one
    scrubbed = await runtime.export_agent("jay", scrub_messages=True)
    assert b"keeps bees" in scrubbed and b"main history" not in scrubbed and b"On the side" not in scrubbed
    await runtime.create_agent("other", model=MODEL)
    with pytest.raises(scrubjay.ScrubjayError, match="another agent"):
        await runtime.export_agent("other", conversation_id=side)


async def test_a_dry_run_stores_nothing(runtime):
    assert (await runtime.import_agents(await runtime.export_agent("jay"), name="twin", dry_run=True)).agent_ids == []
    with pytest.raises(scrubjay.ScrubjayError, match="twin"):
        await runtime.memory("twin")


async def test_secrets_are_filled_in_and_stay_out_of_the_next_export(runtime):
    document = json.loads(await runtime.export_agent("jay"))
    document["agents"][0] |= {"secrets": {"HIVE_KEY": ""}, "system": "The key is hunter2-hunter2."}
    result = await runtime.import_agents(json.dumps(document).encode(), secrets={"HIVE_KEY": "hunter2-hunter2"})
    assert (await runtime.build_run_context(result.agent_ids[0])).env["HIVE_KEY"] == "hunter2-hunter2"
    assert b"hunter2" not in await runtime.export_agent(result.agent_ids[0])


async def test_a_file_that_brings_a_command_must_be_trusted(runtime):
    server = {"id": "mcp_server-0", "server_name": "x", "server_type": "stdio", "stdio_config": {"command": "true"}}
    file = json.dumps(json.loads(await runtime.export_agent("jay")) | {"mcp_servers": [server]}).encode()
    with pytest.raises(scrubjay.ScrubjayError, match="run `true`"):
        await runtime.import_agents(file)
    with pytest.raises(scrubjay.ScrubjayError, match=r"bool.*trust"):
        await runtime.import_agents(file, trust="no")
    assert len((await runtime.import_agents(file, trust=True)).agent_ids) == 1


async def test_chats_become_searchable_once(runtime, model, tmp_path):
    odd = {"uuid": "c3", "chat_messages": [{"sender": "human", "text": "A NUL \x00 and half a pair \ud83d"}]}
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        archive.writestr("conversations.json", json.dumps([CHATGPT, CLAUDE, odd]))
    assert await runtime.import_chats("jay", path, dry_run=True) == scrubjay.ChatImportResult(3, 5, 0)
    assert [(await runtime.import_chats("jay", str(path))).new_messages for _ in range(2)] == [5, 0]
    await say(runtime, "jay", 'CALL conversation_search {"query": "starter smells"}')
    assert "My starter smells." in json.dumps(model.requests[-1])


async def test_one_bad_chat_keeps_all_the_others_out(runtime, tmp_path):
    good = [CLAUDE | {"uuid": str(number)} for number in range(501)]
    (path := tmp_path / "conversations.json").write_text(json.dumps([*good, {"chat_messages": 5}]))
    with pytest.raises(scrubjay.ScrubjayError, match="Claude conversation is not valid"):
        await runtime.import_chats("jay", path)
    assert b"starter" not in await runtime.export_agent("jay")


async def test_bad_input_names_its_cause(runtime, tmp_path):
    file = await runtime.export_agent("jay")
    (path := tmp_path / "jay.af").write_bytes(file)
    for call, cause in [
        (lambda: runtime.export_agent("nobody"), "nobody"),
        (lambda: runtime.export_agent("jay", conversation_id=5), "must be a string"),
        (lambda: runtime.export_agent("jay", conversation_id="conv-0"), "conv-0"),
        (lambda: runtime.import_agents(file[:99]), "cut short"),
        (lambda: runtime.import_agents(json.loads(file)), "path"),
        (lambda: runtime.import_agents(file.decode()), "too long"),
        (lambda: runtime.import_agents(tmp_path / "missing.af"), "missing.af"),
        (lambda: runtime.import_agents("a\0b"), "null"),
        (lambda: runtime.import_agents(tmp_path), "not a file"),
        (lambda: runtime.import_agents(file, name=""), "name"),
        (lambda: runtime.import_agents(file, secrets={"KEY": 5}), "secrets"),
        (lambda: runtime.import_agents(file, model="nowhere/model"), "nowhere"),
        (lambda: runtime.import_chats("nobody", path), "nobody"),
        (lambda: runtime.import_chats("jay", path), "not a ChatGPT or Claude export"),
        (lambda: runtime.import_chats("jay", tmp_path / "missing.zip"), "missing.zip"),
        (lambda: runtime.import_chats("jay", None), "path"),
    ]:
        with pytest.raises(scrubjay.ScrubjayError, match=cause):
            await call()
