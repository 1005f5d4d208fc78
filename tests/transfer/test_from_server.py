"""`scrubjay import --from URL`.

To run the tests against a real Letta 0.16.8, set SCRUBJAY_TEST_LETTA_URL to a throwaway one that uses the scripted
model. They fill it and then delete what they made. Without it, the source is a second Scrubjay.
"""

import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from letta_client import Letta

from scrubjay.cli.client import Client
from scrubjay.transfer.letta_server.copier import ServerCopier
from scrubjay.transfer.letta_server.reader import ServerReader
from tests.support.server import MODEL
from tests.transfer import letta_source
from tests.transfer.views import assert_same, listed, without

MCP_SERVER = Path(__file__).parents[1] / "tools" / "mcp_server.py"
LETTA_URL = os.environ.get("SCRUBJAY_TEST_LETTA_URL")
needs_letta = pytest.mark.skipif(not LETTA_URL, reason="SCRUBJAY_TEST_LETTA_URL is not set")
INCLUDE = [
    f"agent.{part}"
    for part in ("blocks", "tools", "tags", "sources", "identities", "managed_group", "pending_approval")
]


def pick(item, names):
    return {name: getattr(item, name, None) or None for name in names.split()}


def prompts(model):
    return [request["messages"] for request in model.requests if "messages" in request]


def said(messages):
    """Each server makes up the otids of replies, and words its own system prompt and its alert round a summary."""
    names = ("id", "date", "message_type", "content", "reasoning", "tool_calls", "tool_return", "status", "run_id")
    shown = [{name: m.get(name) for name in names} for m in messages if m["message_type"] != "system_message"]
    for message in shown:
        if "system_alert" in str(message["content"]):
            message["content"] = json.loads(message["content"])["message"]
    return shown


def seen(client, id):
    agent = client.agents.retrieve(id, include=INCLUDE)
    by_id = lambda items, names: sorted((pick(item, f"id {names}") for item in items), key=lambda each: each["id"])  # noqa: E731
    talks = sorted(client.conversations.list(agent_id=id), key=lambda each: each.id)
    return pick(agent, "id name agent_type system description timezone created_at embedding enable_sleeptime") | {
        "model": pick(agent.llm_config, "model context_window temperature max_tokens parallel_tool_calls"),
        "tags": sorted(agent.tags),
        "rules": sorted((rule.type, rule.tool_name) for rule in agent.tool_rules or ()),
        "context": agent.message_ids[1:],
        "pending": agent.pending_approval and agent.pending_approval.id,
        "blocks": by_id(agent.blocks, "label value limit description read_only"),
        "tools": by_id(agent.tools, "name source_code"),
        "identities": by_id(agent.identities, "identifier_key name"),
        "group": agent.managed_group and pick(agent.managed_group, "id agent_ids sleeptime_agent_frequency"),
        "folders": by_id(agent.sources, "name instructions created_at"),
        "files": [
            by_id(client.folders.files.list(folder.id, include_content=True).items, "original_file_name content")
            for folder in agent.sources
        ],
        "passages": by_id(client.agents.passages.list(id), "text tags created_at archive_id"),
        "messages": said(listed(client, id, conversation_id="default")),
        "conversations": [
            pick(talk, "id summary created_at")
            | {
                "context": client.conversations.retrieve(talk.id).in_context_message_ids[1:],
                "messages": said(
                    m.to_dict(mode="json") for m in client.conversations.messages.list(talk.id, order="asc").items
                ),
            }
            for talk in talks
        ],
    }


@pytest.fixture(params=["scrubjay", pytest.param("letta", marks=[needs_letta, pytest.mark.timeout(1800)])])
def filled(request, start_server):
    """The source's address, a client of it, and the ids of what it was filled with."""
    if request.param == "scrubjay":
        source = start_server()
        yield source.url, source.client, letta_source.fill(source.client, "old", agents=8, long_history=450)
        return
    client = Letta(base_url=LETTA_URL, api_key=None, timeout=900, max_retries=0)
    made = letta_source.fill(client, f"m{uuid.uuid4().hex[:8]}")
    yield LETTA_URL, client, made
    letta_source.empty(client, made)


def test_everything_arrives_and_the_conversations_go_on(filled, start_server, model):
    (url, source, made), target = filled, start_server()
    ids, here = made["agents"], target.client
    chosen = [word for id in ids for word in ("--agent", id)] if url == LETTA_URL else []
    command = [sys.executable, "-m", "scrubjay", "import", "--from", url, "--json", *chosen]

    def run(*more):
        done = subprocess.run([*command, *more], env=target.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    planned = run("--dry-run")["counts"]
    assert not here.agents.list().items
    with subprocess.Popen(command, env=target.env, stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stderr if line.startswith("[3/"))
        first.send_signal(signal.SIGINT)
        first.wait()
    report = run()
    assert report["counts"] == {kind: dict.fromkeys(("source", "here"), n["source"]) for kind, n in planned.items()}
    assert report["counts"]["agents"]["here"] == len(ids) + 1  # with the sleep-time helper
    assert not [text for text in report["warnings"] if "TOKEN" not in text]
    for id in ids:
        assert_same(seen(here, id), seen(source, id))
    assert len(here.blocks.agents.list(made["shared"]).items) == len(ids) // 2 + 1

    search = 'CALL conversation_search {"query": "Line 17 of the long talk"}'
    assert "Line 17 of" in here.agents.messages.create(ids[0], input=search).messages[1].tool_return
    prompt = json.dumps(prompts(model)[-2])
    assert "summary_of_earlier_messages" in prompt and "After the summary." in prompt
    assert len(prompts(model)[-2]) < 10
    call = here.agents.retrieve(ids[6]).pending_approval.tool_call
    answer = {"type": "tool", "tool_call_id": call.tool_call_id, "tool_return": "No.", "status": "success"}
    reply = here.agents.messages.create(ids[6], messages=[{"type": "approval", "approvals": [answer]}])
    assert reply.messages[-1].content == "done: No."
    tool = here.tools.retrieve(made["tool"]).name
    assert (
        here.agents.messages.create(ids[2], input=f'CALL {tool} {{"a": 1, "b": 2}}').messages[-1].content == "done: 3"
    )
    fork = here.conversations.list(agent_id=ids[3])[0]
    list(here.conversations.messages.create(fork.id, input="Still there?"))
    asked = [m["content"] for m in prompts(model)[-1] if m["role"] == "user"]
    assert asked == ["In a side talk.", "In a fork.", "Still there?"]

    # A later run brings what the source has gained, and undoes nothing that has happened here.
    source.agents.messages.create(ids[5], input="Late news.")
    before = seen(here, ids[0])
    assert "has gone on here" in str(run()["warnings"])
    assert seen(here, ids[0]) == before
    assert_same(seen(here, ids[5]), seen(source, ids[5]))


@needs_letta
@pytest.mark.timeout(600)
def test_letta_accepts_our_export(client, new_agent):
    letta = Letta(base_url=LETTA_URL, api_key=None, timeout=300, max_retries=0)
    handle = next(each.handle for each in letta.models.list() if each.handle.endswith("/gpt-4o-mini"))
    mark, embedding = f"m{uuid.uuid4().hex[:8]}", "openai/text-embedding-3-small"
    tool = client.tools.create(source_code=letta_source.TOOL.replace("NAME", mark))
    folder = client.folders.create(name=mark, embedding=embedding)
    client.folders.files.upload(folder.id, file=("a.txt", b"Jays cache acorns."))
    agent = new_agent(
        tool_ids=[tool.id], folder_ids=[folder.id], embedding=embedding, secrets={"K": "v"}, enable_sleeptime=True
    )
    client.agents.messages.create(agent.id, input="Before the summary.")
    client.agents.messages.compact(agent.id, compaction_settings={"mode": "all"})
    client.agents.messages.create(agent.id, input=f'CALL {mark} {{"a": 1, "b": 2}}')
    client.agents.passages.create(agent.id, text="Only Scrubjay reads this.")
    exported = client.agents.export_file(agent.id).encode()
    ids = letta.agents.import_file(
        file=exported, model=handle, embedding=embedding, override_existing_tools=False
    ).agent_ids
    there = letta.agents.retrieve(ids[0], include=INCLUDE)
    try:
        assert sorted(each.name for each in there.tools) == sorted(each.name for each in agent.tools)
        assert [block.value for block in there.blocks] == ["Name: Ada."]
        theirs, ours = (without(said(listed(*side)), "id", "run_id") for side in ((letta, ids[0]), (client, agent.id)))
        assert_same(theirs, ours)
        assert letta.agents.messages.create(ids[0], input="SAY Back home.").messages[-1].content == "Back home."
    finally:
        made = {"agents": ids, "tool": letta.tools.list(name=mark).items[0].id, "folder": there.sources[0].id}
        letta_source.empty(letta, made)


def test_an_mcp_server_arrives_with_its_tools_and_without_its_variables(start_server):
    source, target = start_server(), start_server()
    config = {"command": sys.executable, "args": [str(MCP_SERVER)], "env": {"WORD": "hush"}}
    made = source.client.mcp_servers.create(server_name="sums", config=config)
    add = source.client.tools.list(name="add").items[0]
    agent = source.client.agents.create(model=MODEL, tool_ids=[add.id])
    done = target.run("import", "--from", source.url)
    assert done.returncode == 0 and "variables don't travel" in done.stderr
    assert target.client.mcp_servers.retrieve(made.id).env is None
    assert target.client.tools.retrieve(add.id).name == "add"
    reply = target.client.agents.messages.create(agent.id, input='CALL add {"a": 2, "b": 3}')
    assert reply.messages[-1].content == "done: 5"


def test_an_agents_messages_stay_in_order_across_its_conversations(start_server, upload):
    source, target = start_server(), start_server()
    rows = [
        {"id": f"message-{n}", "role": "user", "content": str(n), "created_at": f"{2000 + n}-01-01T00:00:00Z"}
        for n in range(4)
    ]
    side = {"id": "conv-0", "agent_id": "agent-0", "messages": rows[::2]}
    file = {
        "agents": [{"id": "agent-0", "model": MODEL, "messages": rows[1::2]}],
        "scrubjay": {"conversations": [side]},
    }
    (id,) = upload(source, file).json()["agent_ids"]
    assert target.run("import", "--from", source.url).returncode == 0
    assert [message["content"] for message in listed(target.client, id)[1:]] == ["0", "1", "2", "3"]


def test_passwords_choices_and_wrong_sources(start_server):
    locked, server = start_server(env={"SCRUBJAY_API_KEY": "the password of the source"}), start_server()
    kept, _ = (locked.client.agents.create(model=MODEL, name=name) for name in ("kept", "left"))
    assert "SCRUBJAY_SOURCE_KEY" in server.run("import", "--from", locked.url).stderr
    server.env["SCRUBJAY_SOURCE_KEY"] = "the password of the source"
    assert "nobody/x" in server.run("import", "--from", locked.url, "--model", "nobody/x").stderr
    assert "nobody/y" in server.run("import", "--from", locked.url, "--map-model", "a/b=nobody/y").stderr
    choices = [
        "--map-model",
        "old/embedder=openai/text-embedding-3-small",
        "--agent",
        "kept",
        "--map-model",
        f"{MODEL}=openai/gpt-4o",
        "--embedding",
        "openai/text-embedding-3-small",
    ]
    assert server.run("import", "--from", locked.url, *choices).returncode == 0
    assert [(each.id, each.model) for each in server.client.agents.list()] == [(kept.id, "openai/gpt-4o")]
    assert server.run("import", "--from", server.url).returncode == 2
    locked.stop()
    assert "No answer" in server.run("import", "--from", locked.url).stderr


def test_a_block_or_folder_that_is_refused_holds_up_no_other(server):
    names = ["two\nlines", f"n{uuid.uuid4().hex}"]
    blocks = [{"id": f"block-{uuid.uuid4()}", "label": name, "value": ""} for name in names]
    blocks[0]["value"] = 7
    folders = [{"id": f"source-{uuid.uuid4()}", "name": name} for name in names]

    class Lenient:
        def get(self, path, **query):
            return {"/v1/blocks/": blocks, "/v1/folders/": folders}.get(path, [])

    copy = ServerCopier(ServerReader(Lenient()), Client(server.url), {}, print)
    copy.run([], everything=True)
    assert [text.split()[1] for text in copy.failures] == ["block", "folder"]
    assert server.client.blocks.retrieve(blocks[1]["id"]).label == names[1]
    assert server.client.folders.retrieve(folders[1]["id"]).name == names[1]


def test_a_list_that_pages_by_date_alone_loses_nothing():
    items = [{"id": str(n), "created_at": f"{n // 450:04}"} for n in range(1000)]

    class ByDate:
        def get(self, path, order, after, limit):
            return [item for item in items if not after or item["created_at"] > items[int(after)]["created_at"]][:limit]

    assert list(ServerReader(ByDate()).list_all("/")) == items


def test_a_list_with_capped_pages_and_many_items_of_one_instant_loses_nothing():
    items = [{"id": str(n), "created_at": "2025"} for n in range(2500)]

    class Capped:
        def get(self, path, order, after, limit):
            return items[int(after or -1) + 1 :][: min(limit, 1000)]

    assert list(ServerReader(Capped()).list_all("/")) == items
