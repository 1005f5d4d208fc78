import functools
import json
import operator
import os
import random
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.domain.messages import Decision, Image, Message, Reasoning, Text, ToolCall, ToolResult
from scrubjay.domain.text import clean, parse_json, to_json
from scrubjay.transfer.agent_file.rows import read_row, write_row
from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL
from tests.support.waiting import wait_for
from tests.transfer.views import assert_same, listed, renumbered, without

ASK = [{"name": "ask", "description": "Asks the user.", "parameters": {"type": "object", "properties": {}}}]


def unique(name):
    return f"{name}_{uuid.uuid4().hex[:8]}"


def tool_entry(name, body="return 1"):
    return {"id": "tool-0", "name": name, "source_code": f'def {name}():\n    """Does it."""\n    {body}\n'}


def small_file(**agent):
    rows = [
        {"id": "message-0", "role": "system", "content": "The compiled prompt."},
        {"id": "message-1", "role": "user", "content": "Grüße 🐦"},
        {"id": "message-2", "role": "assistant", "content": [{"type": "text", "text": "Hello."}]},
    ]
    entry = {"id": "agent-0", "name": unique("small"), "model": MODEL, "block_ids": ["block-0"], "messages": rows}
    entry["in_context_message_ids"] = [row["id"] for row in rows]
    return {"agents": [entry | agent], "blocks": [{"id": "block-0", "label": "human", "value": "Åse"}]}


def counts(server):
    return [server.http.get(f"/v1/{kind}/count").json() for kind in ("agents", "blocks", "tools", "folders")]


@pytest.fixture
def lived_in(client, http, new_agent):
    """An agent with some of everything."""
    tool = client.tools.create(source_code=tool_entry(unique("one"))["source_code"], tags=["mine"])
    folder = client.folders.create(name=unique("papers"), instructions="Read these.")
    file = client.folders.files.upload(folder.id, file=("bees.txt", b"Bees dance.\nThey point."))
    wait_for(lambda: client.folders.files.retrieve(file.id, folder_id=folder.id).processing_status == "completed")
    person = {"identifier_key": unique("ada"), "name": "Ada", "identity_type": "user"}
    agent = new_agent(
        name=unique("rich"),
        tags=["a"],
        tools=["memory_insert"],
        tool_ids=[tool.id],
        folder_ids=[folder.id],
        identity_ids=[http.post("/v1/identities/", json=person).json()["id"]],
        secrets={"TOKEN": "hush-hush"},
        enable_sleeptime=True,
        timezone="Europe/Oslo",
        metadata={"k": [1]},
        model_settings={"provider_type": "openai", "temperature": 0.25},
    )
    send = client.agents.messages.create
    send(agent.id, input='CALL memory_insert {"label": "human", "new_string": "Keeps bees."}\nSAY Noted.')
    client.agents.messages.compact(agent.id, compaction_settings={"mode": "all"})
    send(agent.id, input='{"type": "user_message", "message": "this JSON is what I typed"}')
    client.conversations.fork("default", agent_id=agent.id)
    side = client.conversations.create(
        agent_id=agent.id, summary="Side", extra_body={"isolated_block_labels": ["human"]}
    )
    list(client.conversations.messages.create(side.id, input="On the side."))
    client.agents.passages.create(agent.id, text="Acorns keep.", tags=["nuts"], created_at="2021-03-04T05:06:07Z")
    send(agent.id, input="CALL ask {}", client_tools=ASK)
    return agent


def everything(server, id):
    get = lambda path, **query: server.http.get(path, params=query).json()  # noqa: E731
    agent = get(f"/v1/agents/{id}")
    conversations = get("/v1/conversations/", agent_id=id)
    seen = {
        "agent": agent,
        "helper": get(f"/v1/agents/{agent['managed_group']['agent_ids'][0]}"),
        "messages": listed(server.client, id, conversation_id="default")[1:],
        "all_messages": listed(server.client, id)[1:],
        "conversations": [(c, get(f"/v1/conversations/{c['id']}/messages", order="asc")[1:]) for c in conversations],
        "passages": get(f"/v1/agents/{id}/archival-memory"),
        "versions": [get(f"/v1/blocks/{block['id']}/versions") for block in agent["blocks"]],
        "files": without(get(f"/v1/agents/{id}/files")["files"], "id", "last_accessed_at"),
    }
    return renumbered(without(json.loads(json.dumps(seen)), "run_id", "step_id", "otid", "created_by_id"))


def test_nothing_is_lost_between_two_servers(server, other, lived_in, model):
    exported = server.client.agents.export_file(lived_in.id)
    assert "hush-hush" not in exported
    done = other.client.agents.import_file(
        file=exported.encode(), append_copy_suffix=False, secrets='{"TOKEN": "hush-hush"}'
    )
    assert done.warnings == []
    id = done.agent_ids[0]
    assert_same(everything(other, id), everything(server, lived_in.id))
    assert other.client.agents.passages.search(id, query="acorns").results[0].content == "Acorns keep."

    prompts = []
    for client, agent_id in ((server.client, lived_in.id), (other.client, id)):
        call = client.agents.retrieve(agent_id).pending_approval.tool_call
        answer = {"type": "tool", "tool_call_id": call.tool_call_id, "tool_return": "Yes.", "status": "success"}
        reply = client.agents.messages.create(agent_id, messages=[{"type": "approval", "approvals": [answer]}])
        assert reply.messages[-1].content == "done: Yes."
        prompts.append(next(r for r in reversed(model.requests) if r["messages"][-1]["role"] == "tool")["messages"][1:])
    assert prompts[0] == prompts[1]


def test_a_history_keeps_its_order_whatever_its_dates(server, upload):
    file = small_file()
    for row, year in zip(file["agents"][0]["messages"], (2020, 2024, 2021), strict=True):
        row["created_at"] = f"{year}-01-01T00:00:00Z"
    side = [{"id": "message-3", "role": "user", "content": "Earlier.", "created_at": "2022-01-01T00:00:00Z"}]
    file["scrubjay"] = {"conversations": [{"id": "conv-0", "agent_id": "agent-0", "messages": side}]}
    (id,) = upload(server, file).json()["agent_ids"]
    assert [each["content"] for each in listed(server.client, id)[1:]] == ["Earlier.", "Grüße 🐦", "Hello."]


def test_an_agent_with_more_blocks_than_a_request_may_name_is_imported(client, other, new_agent):
    agent = new_agent(memory_blocks=[{"label": f"note_{n}", "value": "x"} for n in range(500)])
    client.agents.blocks.attach(client.blocks.create(label="last", value="x").id, agent_id=agent.id)
    (id,) = other.client.agents.import_file(file=client.agents.export_file(agent.id).encode()).agent_ids
    client.agents.delete(agent.id)
    assert len(other.http.get(f"/v1/agents/{id}").json()["blocks"]) == 501


def test_what_the_api_took_can_be_imported_again(client, other, new_agent):
    tool = client.tools.create(source_code=tool_entry(unique("one"))["source_code"], tags=[""])
    folder = client.folders.create(name=unique("f" * 246), extra_body={"embedding_chunk_size": 8192})
    for _ in range(2):
        client.folders.files.upload(folder.id, file=("n" * 251 + ".txt", b"Text."))
    wait_for(lambda: {file.processing_status for file in client.folders.files.list(folder.id)} == {"completed"})
    tools = ["archival_memory_insert"]
    agent = new_agent(name="n" * 500, enable_sleeptime=True, tools=tools, tool_ids=[tool.id], folder_ids=[folder.id])
    client.agents.passages.create(agent.id, text="They landed.", created_at="1969-07-20T20:17:00Z")
    client.agents.tools.run(tools[0], agent_id=agent.id, args={"content": "Untagged.", "tags": [""]})

    done = other.client.agents.import_file(file=client.agents.export_file(agent.id).encode())
    (id, _), copies = done.agent_ids, other.client.agents
    assert (done.warnings, copies.retrieve(id).name) == ([], "n" * 495 + "_copy")
    landing, untagged = copies.passages.list(id)
    assert (landing.created_at.isoformat(), untagged.tags) == ("1969-07-20T20:17:00+00:00", [""])
    (moved,) = copies.folders.list(id)
    assert moved.embedding_config.embedding_chunk_size == 8192
    names = {file.file_name for file in other.client.folders.files.list(moved.id)}
    assert names == {"n" * 251 + ".txt", "n" * 247 + "_(1).txt"}


def test_an_export_can_leave_out_the_past_or_hold_one_conversation(client, lived_in):
    bare = client.agents.export_file(lived_in.id, scrub_messages=True)
    assert "On the side." not in bare and "Noted." not in bare and "Keeps bees." in bare
    side = next(each for each in client.conversations.list(agent_id=lived_in.id) if each.summary == "Side")
    (id, _) = client.agents.import_file(
        file=client.agents.export_file(lived_in.id, conversation_id=side.id).encode()
    ).agent_ids
    assert [m["content"] for m in listed(client, id)[1:]] == ["On the side.", "echo: On the side."]


def test_an_edit_to_an_export_counts(server, new_agent, upload):
    document = json.loads(server.client.agents.export_file(new_agent().id))
    document["agents"][0]["llm_config"] |= {"temperature": 0.5, "model": "gpt-4o", "handle": "openai/gpt-4o"}
    document["blocks"][0]["value"] = "Edited."
    agent = server.http.get(f"/v1/agents/{upload(server, document).json()['agent_ids'][0]}").json()
    assert (agent["model"], agent["llm_config"]["temperature"]) == ("openai/gpt-4o", 0.5)
    assert agent["blocks"][0]["value"] == "Edited."


@pytest.mark.parametrize(
    "save",
    [
        lambda text: json.dumps(text).encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(server, upload, save):
    (id,) = upload(server, save(json.dumps(small_file(), indent=1, ensure_ascii=False))).json()["agent_ids"]
    assert [m["content"] for m in listed(server.client, id)[1:]] == ["Grüße 🐦", "Hello."]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(small_file()).encode()[:200], "cut short"),
        (b"", "empty"),
        (b"PK\x03\x04...", "zip"),
        (b"\x89PNG\r\n\x1a\n", "not be an agent file"),
        (b"[" * 10_000, "nested"),
        ({"name": "a-package"}, "not an agent file"),
        ({"agents": []}, "no agent"),
        ({"agents": "me"}, "$.agents"),
        (small_file(id="7"), "malformed"),
        (small_file(block_ids=["block-9"]), "block-9"),
        (small_file(in_context_message_ids=["message-9"]), "message-9"),
        (small_file(system=7), "$.system"),
        (small_file(tags=[0] * 60), "more than 50 faults"),
        (small_file() | {"blocks": [small_file()["blocks"][0] | {"read_only": "surely"}]}, "$.read_only"),
        (small_file(messages=[{"id": "message-0", "role": "robot"}]), "robot"),
        (small_file() | {"blocks": small_file()["blocks"] * 2}, "twice"),
        (small_file() | {"scrubjay": {"version": 99}}, "newer"),
    ],
)
def test_a_bad_file_names_its_fault(server, upload, content, cause):
    response = upload(server, content)
    assert response.status_code == 400 and cause in response.json()["detail"]


def places(value, path=()):
    """The path of each value in a document, through the first and last item of each list."""
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else {0, len(value) - 1}:
            yield (*path, key)
            yield from places(value[key], (*path, key))


def test_a_damaged_file_never_breaks_the_server(other, lived_in, client, upload):
    """Set SCRUBJAY_TEST_DAMAGES to try more."""
    exported, chance = client.agents.export_file(lived_in.id), random.Random(1)
    paths = list(places(json.loads(exported)))
    junk = [
        None,
        "",
        "x" * 600,
        "\0\ud83d",
        "agent-0",
        "0001-01-01T00:00:00+01:00",
        -1,
        10**30,
        2**63,
        [],
        [{}],
        {},
        True,
    ]
    for _ in range(int(os.environ.get("SCRUBJAY_TEST_DAMAGES", 40))):
        document, (*parents, key), value = json.loads(exported), chance.choice(paths), chance.choice(junk)
        functools.reduce(operator.getitem, parents, document)[key] = value
        response = upload(other, document)
        assert response.status_code < 500, (parents, key, value, other.log[-1500:])
        for id in response.json().get("agent_ids", ())[:1]:
            assert other.http.get(f"/v1/agents/{id}/export").is_success, (parents, key, value, other.log[-1500:])


def with_a_passage_too_long_to_store(document):
    passage = {"id": "passage-0", "archive_id": "archive-0", "text": "x" * 100_001}
    return document | {"scrubjay": {"archives": [{"id": "archive-0", "name": "a"}], "passages": [passage]}}


def test_a_failure_while_storing_leaves_nothing(server, upload):
    document = with_a_passage_too_long_to_store(small_file(tool_ids=["tool-0"]))
    document |= {"tools": [tool_entry(unique("t"))], "sources": [{"id": "source-0", "name": unique("f")}]}
    before = counts(server)
    assert upload(server, document).status_code == 413
    assert counts(server) == before


def test_no_code_runs_and_a_tool_is_overwritten_only_if_allowed(server, upload, tmp_path):
    name, mark = unique("t"), tmp_path / "ran"

    def source_after(body, **fields):
        entry = tool_entry(name, body)
        entry["source_code"] = f"open({str(mark)!r}, 'w')\n{entry['source_code']}"
        done = upload(server, small_file(tool_ids=["tool-0"]) | {"tools": [entry]}, **fields).json()
        return server.client.tools.list(name=name).items[0].source_code.split()[-1], " ".join(done["warnings"])

    assert source_after("return 1") == ("1", "")
    kept, overwritten = source_after("return 2"), source_after("return 3", override_existing_tools=True)
    assert kept[0] == "1" and f"is {name}_2 here" in kept[1]
    assert overwritten[0] == "3" and "overwritten" in overwritten[1]
    assert not mark.exists()


def test_a_dry_run_finds_what_the_import_would_and_changes_nothing(server, upload):
    name = unique("t")
    server.client.tools.create(source_code=tool_entry(name)["source_code"])
    command = {"server_name": unique("s"), "server_type": "stdio", "stdio_config": {"command": "true"}}
    document = small_file() | {
        "tools": [tool_entry(name, "return 2")],
        "mcp_servers": [command | {"id": "mcp_server-0"}],
    }
    before = counts(server)
    warnings = " ".join(upload(server, document, dry_run=True, trust=True, secrets={"TOKN": "hush"}).json()["warnings"])
    assert all(text in warnings for text in (f"is {name}_2 here", "will run `true`", "secret named TOKN"))
    assert upload(server, with_a_passage_too_long_to_store(small_file()), dry_run=True).status_code == 413
    assert counts(server) == before
    assert server.client.tools.list(name=name).items[0].source_code.split()[-1] == "1"
    assert command["server_name"] not in server.http.get("/v1/mcp-servers/").text


def test_agents_that_are_each_others_helpers_lose_their_groups(server, upload):
    ids = ["agent-0", "agent-1"]
    config = {"manager_type": "sleeptime", "sleeptime_agent_frequency": 1}
    groups = [
        {"id": f"group-{n}", "agent_ids": [ids[1 - n]], "manager_config": config | {"manager_agent_id": ids[n]}}
        for n in (0, 1)
    ]
    done = upload(server, {"agents": [{"id": id, "model": MODEL} for id in ids], "groups": groups}).json()
    assert ["sleeptime_agent" in text for text in done["warnings"]] == [True, True]
    assert [server.http.get(f"/v1/agents/{id}/groups").json() for id in done["agent_ids"]] == [[], []]


def test_a_new_name_leaves_the_helper_one_of_its_own(server, other, new_agent, tmp_path):
    agent, name, path = new_agent(enable_sleeptime=True), unique("ada"), tmp_path / "a.af"
    server.run("export", agent.id, "-o", path)
    done = other.run("import", path, "--name", name)
    assert done.stdout.split()[1::2] == [name, f"{name}-sleeptime"] and "Another agent" not in done.stderr


def test_a_mapped_model_is_replaced_wherever_it_is_named(server, upload):
    talk = {"id": "conv-0", "agent_id": "agent-0", "model": "private/old", "context_window_limit": 2_000_000}
    document = small_file(compaction_settings={"model": "private/old"}) | {"scrubjay": {"conversations": [talk]}}
    (id,) = upload(server, document, model_map={"private/old": MODEL}).json()["agent_ids"]
    assert server.client.agents.retrieve(id).compaction_settings.model == MODEL
    (talk,) = server.http.get("/v1/conversations/", params={"agent_id": id}).json()
    assert (talk["model"], talk["context_window_limit"]) == (MODEL, None)


def test_an_unknown_model_warns_and_can_be_mapped(server, upload):
    config = {"model": "old", "handle": "private/old", "model_endpoint": f"{server.url}/v1", "context_window": 9}
    document = small_file(llm_config=config)
    kept = upload(server, document).json()
    assert "--map-model private/old=" in kept["warnings"][0]
    assert server.client.agents.retrieve(kept["agent_ids"][0]).llm_config.model_endpoint is None
    for fields in ({"model_map": {"private/old": MODEL}}, {"model": MODEL}):
        mapped = upload(server, document, **fields).json()
        assert mapped["warnings"] == []
        assert (
            server.client.agents.messages.create(mapped["agent_ids"][0], input="hi").messages[0].content == "echo: hi"
        )
    assert upload(server, document, model="nobody/nothing").status_code == 404


def test_a_key_that_is_no_admin_meets_the_usual_guards(start_server, upload):
    server = start_server(env={"SCRUBJAY_API_KEY": "the admin key for this test"})
    key = server.http.post("/v1/keys/", json={"name": unique("k"), "project": unique("p")}).json()["key"]
    own = {"model": "m", "model_endpoint_type": "openai", "model_endpoint": f"{server.url}/v1"}
    command = {"id": "mcp_server-0", "server_name": "s", "server_type": "stdio", "stdio_config": {"command": "true"}}
    address = command | {"server_type": "sse", "server_url": server.url}
    headers = {"authorization": f"Bearer {key}"}
    for document in (
        small_file(llm_config=own),
        small_file(profile={"workspace": str(server.home)}),
        small_file() | {"mcp_servers": [command]},
        small_file() | {"mcp_servers": [address]},
    ):
        assert upload(server, document, headers).status_code in (400, 403, 422)
    assert "https" in upload(server, small_file(llm_config=own), headers).json()["detail"]
    assert server.http.post("/v1/import", json={"document": {}}, headers=headers).status_code == 403
    assert server.http.get("/v1/agents/count", headers=headers).json() == 0
    assert upload(server, small_file(), headers).status_code == 200


def test_an_mcp_server_travels_without_its_secrets(server, other, upload):
    name = unique("srv")
    tool = {"id": "tool-0", "name": unique("remote"), "tool_type": "external_mcp", "tags": [f"mcp:{name}"]}
    done = upload(server, small_file(tool_ids=["tool-0"]) | {"tools": [tool]}).json()
    assert "without an address" in done["warnings"][0]
    (id,) = done["agent_ids"]
    assert server.client.agents.messages.create(id, input=f"CALL {tool['name']} {{}}").messages[1].status == "error"
    stored = next(each for each in server.client.mcp_servers.list() if each.server_name == name)
    config = {"server_url": f"{server.url}/mcp?key=hush1", "auth_token": "hush2", "custom_headers": {"X": "hush3"}}
    server.http.patch(f"/v1/mcp-servers/{stored.id}", json={"config": config}).raise_for_status()
    exported = server.client.agents.export_file(id)
    assert "hush" not in exported
    assert "/mcp?key=" in upload(other, exported.encode(), trust=True).json()["warnings"][0]


def test_the_commands_move_an_agent(server, other, new_agent, tmp_path):
    agent, path = new_agent(name=unique("cli"), secrets={"LANG": "x"}), tmp_path / "a.af"
    assert server.run("export", agent.name, "-o", path).returncode == 0
    assert other.run("import", path, "--dry-run").returncode == 0
    assert not other.client.agents.list(name=agent.name).items
    done = other.run("import", path)
    assert done.stdout.split() == [other.client.agents.list(name=agent.name).items[0].id, agent.name]
    assert "secrets without values: LANG" in done.stderr
    assert "is not a file" in other.run("import", "/dev/stdin", input=path.read_text()).stderr
    path.write_bytes(path.read_bytes()[:999])
    failed = other.run("import", path)
    assert (failed.returncode, failed.stdout) == (1, "") and "cut short" in failed.stderr


texts = st.text(max_size=8).map(clean) | st.sampled_from(['{"message": "m", "type": "user_message", "status": "OK"}'])
images = st.builds(Image, st.sampled_from(["https://example.com/a.png", "data:image/png;base64,AA=="]))
parts = st.one_of(
    st.builds(Text, texts, st.none() | st.just("commentary")),
    images,
    st.builds(Reasoning, texts, st.none() | texts, st.none() | texts),
    st.builds(ToolCall, texts, texts, texts, st.none() | texts),
    st.builds(ToolResult, texts, texts, st.booleans(), texts, st.tuples(images) | st.just(())),
    st.builds(Decision, texts, st.booleans()),
)
roles = st.sampled_from(["system", "user", "assistant", "tool", "approval", "summary"])


@settings(max_examples=200)
@given(roles, st.lists(parts, max_size=3), st.sampled_from([None, "heartbeat", "move"]), st.booleans())
def test_any_message_comes_back_from_its_row(role, parts, origin, text_is_reasoning):
    message = Message(id="message-0", role=role, parts=tuple(parts), origin=origin, stopped=role == "assistant")
    row = parse_json(to_json(write_row(message, message.id, {}, text_is_reasoning=text_is_reasoning)))
    assert read_row(row, {}, text_is_reasoning=text_is_reasoning) == message


def test_a_conversation_with_settings_of_its_own_finds_a_custom_model(server, upload):
    with ScriptedModel() as custom:
        config = {"model": "m", "model_endpoint": custom.url, "model_endpoint_type": "openai"}
        agent = server.client.agents.create(llm_config=config)
        server.client.conversations.create(agent_id=agent.id, model_settings={"temperature": 0.25})
        (id,) = upload(server, server.client.agents.export_file(agent.id).encode(), trust=True).json()["agent_ids"]
        (talk,) = server.client.conversations.list(agent_id=id)
        list(server.client.conversations.messages.create(talk.id, input="hi"))
        assert [request["temperature"] for request in custom.requests] == [0.25]


def test_an_imported_image_needs_a_web_or_data_address():
    parts = [{"type": "image", "url": url} for url in ("file:///map.png", "https://a.example/map.png")]
    message = read_row({"id": "message-0", "role": "user", "scrubjay": {"parts": parts}}, {})
    assert [getattr(part, "url", None) for part in message.parts] == [None, "https://a.example/map.png"]
