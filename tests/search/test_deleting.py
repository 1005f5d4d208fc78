"""After a delete, no table and no byte of the SQLite files holds the text."""

import json

import pytest

from tests.support.remains import files_with, marker, remains, tables_with
from tests.support.rows import all_rows
from tests.support.server import MODEL
from tests.support.waiting import wait_for


@pytest.fixture
def say(api):
    return lambda agent_id, text: api("POST", f"/agents/{agent_id}/messages", input=text)


@pytest.fixture
def make(api):
    return lambda **fields: api("POST", "/agents/", model=MODEL, **fields)["id"]


def human(text):
    return [{"label": "human", "value": text}]


def call(tool, **arguments):
    return f"CALL {tool} {json.dumps(arguments)}"


def indexed_terms(server):
    wait_for(lambda: not all_rows(server.db)["unindexed_messages"])
    return {term for row in all_rows(server.db)["search_entries"] for term in row["terms"].split()}


def upload(client, folder_id, name, text):
    id = client.folders.files.upload(folder_id, file=(name, text.encode())).id
    wait_for(lambda: client.folders.files.retrieve(id, folder_id=folder_id).processing_status == "completed")
    return id


def test_a_purged_agent_leaves_nothing(server, api, make, say):
    text = marker()
    helper, desk = make(), make(name=marker())
    before = indexed_terms(server)
    agent = make(
        name=text,
        system=f"You are {text}.",
        memory_blocks=human(text),
        tags=[text],
        secrets={"KEY": text},
        enable_sleeptime=True,
        tools=["delegate_task", "archival_memory_insert", "memory_insert"],
        profile={"workspace": True},
    )
    api("PATCH", f"/agents/{agent}/sleeptime", sleeptime_agent_frequency=1)
    say(agent, call("archival_memory_insert", content=f"{text} " * 2000))
    say(agent, call("memory_insert", label="human", new_string=f"more {text}"))
    say(agent, call("workspace_write", path="notes.md", content=text))
    say(agent, call("delegate_task", task=f"Look into {text}", agent=helper))
    say(agent, call("delegate_task", task=f"Think about {text}"))
    talk = api("POST", f"/conversations/?agent_id={agent}", summary=text, isolated_block_labels=["human"])["id"]
    api("POST", f"/conversations/{talk}/messages", input=text, streaming=False)
    api("POST", f"/conversations/{talk}/fork")
    delivery = {"mode": "webhook", "to": f"{server.url}/v1/nowhere"}
    job = api("POST", "/schedules", agent=agent, name=marker(), every="1h", message=text, delivery=delivery)["id"]
    api("POST", f"/schedules/{job}/run")
    wait_for(lambda: "outbox" in tables_with(server, text))
    wait_for(lambda: not all_rows(server.db)["queue"])
    own_terms = indexed_terms(server) - before
    workspace = server.home / f"workspace-{agent}"
    assert (workspace / "notes.md").read_text() == text
    assert tables_with(server, text) >= {"messages", "prompt_heads", "memory_views", "passages", "schedules", "blocks"}
    sealed = next(row["sealed"] for row in all_rows(server.db)["agents"] if row["id"] == agent)

    api("DELETE", f"/agents/{agent}?purge=true")
    assert not remains(server, text) and not remains(server, sealed[-40:]) and not workspace.exists()
    assert tables_with(server, agent.removeprefix("agent-")) == {"tombstones", "spending"}  # its id, and sums
    # The index leaves out a term's first characters. What is left is short enough to be in some id by chance.
    assert len(own_terms) > 20 and sum(bool(files_with(server, term[2:])) for term in own_terms) <= 1
    assert say(helper, "still here")["messages"] and say(desk, "still here")["messages"]


def test_a_handoffs_target_leaves_only_what_it_said(server, api, make, say):
    text = marker()
    desk, expert = make(), make(memory_blocks=[{"label": "persona", "value": text}])
    api("POST", f"/agents/{desk}/navigation", to=expert, name="pass_on", execute_message="SAY Here I am.")
    say(desk, call("pass_on"))
    api("PATCH", f"/agents/{expert}/core-memory/blocks/persona", value=f"{text} and more")
    say(desk, "hello")
    assert tables_with(server, text) >= {"memory_views", "messages"}
    api("DELETE", f"/agents/{expert}?purge=true")
    assert not remains(server, text)
    assert "Here I am." in json.dumps(api("GET", f"/agents/{desk}/messages"))
    assert say(desk, "hello")["messages"]


def test_what_is_shared_or_not_asked_for_stays(server, api, make, say, tmp_path):
    shared, template = (api("POST", "/blocks/", label=f"l{n}", value="v", is_template=bool(n))["id"] for n in (0, 1))
    archive = api("POST", "/archives/", name="both")["id"]
    named = make(block_ids=[shared, template], profile={"workspace": str(tmp_path)})
    plain = make(block_ids=[shared], memory_blocks=human("kept"), profile={"workspace": True})
    lender = make(profile={"workspace": True})
    make(profile={"workspace": str(server.home / f"workspace-{lender}" / "part")})
    for agent in (named, plain):
        api("PATCH", f"/agents/{agent}/archives/attach/{archive}")
    for agent in (named, plain, lender):
        say(agent, "hello")
    own = api("GET", f"/agents/{plain}/core-memory/blocks/human")["id"]
    for path in (f"{named}?purge=true", f"{lender}?purge=true", plain):
        api("DELETE", f"/agents/{path}")
    for path in (f"/blocks/{shared}", f"/blocks/{template}", f"/blocks/{own}", f"/archives/{archive}"):
        assert api("GET", path)
    for folder in (tmp_path, server.home / f"workspace-{plain}", server.home / f"workspace-{lender}"):
        assert (folder / "SOUL.md").exists()


def test_declared_agents_lose_only_workspaces_that_the_server_made(start_server):
    config = f'[defaults]\nmodel = "{MODEL}"\n[agents.main]\ndefault = true\n[agents.made]\n[agents.linked]\n'
    server = start_server(config=config + '[agents.named]\nworkspace = "workspace-named"\n')
    (server.home / "mine").mkdir()
    (server.home / "workspace-linked").symlink_to(server.home / "mine")
    for agent in list(server.client.agents.list()):
        server.client.agents.messages.create(agent.id, input="hello")
        assert server.http.delete(f"/v1/agents/{agent.id}?purge=true").is_success
    assert {path.parent.name for path in server.home.glob("workspace*/SOUL.md")} == {
        "workspace-linked",
        "workspace-named",
    }


def test_a_conversation_takes_its_tasks_and_private_blocks_along(server, api, make, say):
    text, kept = marker(), marker()
    agent, helper = make(tools=["delegate_task"], memory_blocks=human("plain")), make()
    talk = api("POST", f"/conversations/?agent_id={agent}", summary=text, isolated_block_labels=["human"])
    api("PATCH", f"/blocks/{talk['isolated_block_ids'][0]}", value=text)
    for task in (kept, text):
        api(
            "POST",
            f"/conversations/{talk['id']}/messages",
            input=call("delegate_task", task=task, agent=helper),
            streaming=False,
        )
    taken_up = next(each for each in api("GET", f"/conversations/?agent_id={helper}") if kept in each["summary"])
    api("POST", f"/conversations/{taken_up['id']}/messages", input="Go on.", streaming=False)
    api("DELETE", f"/conversations/{talk['id']}")
    assert not remains(server, text)
    assert [each["id"] for each in api("GET", f"/conversations/?agent_id={helper}")] == [taken_up["id"]]


@pytest.mark.parametrize("detached", [False, True])
def test_a_block_leaves_traces_and_notes(server, api, make, say, model, detached):
    text = marker()
    agent, twin = (
        make(memory_blocks=[{"label": "human", "value": f"Ada\n{text}", "description": text}]),
        make(memory_blocks=human("Ada")),
    )
    block = api("GET", f"/agents/{agent}/core-memory/blocks/human")["id"]
    say(twin, "hello")
    for value in (f'Ada\n{text}\n"é" again {text}', "Ada"):
        say(agent, "hello")
        api("PATCH", f"/blocks/{block}", value=value)
    if detached:
        api("PATCH", f"/agents/{agent}/core-memory/blocks/detach/{block}")
    assert tables_with(server, text) >= {"prompt_heads", "messages", "block_versions"}
    api("DELETE", f"/blocks/{block}")
    assert not remains(server, text)
    heads = {row["agent_id"]: row["data"] for row in all_rows(server.db)["prompt_heads"]}
    assert "[deleted]" in heads[agent] and "Ada" in heads[twin]
    say(agent, "hello")
    assert "<human>" not in json.dumps(model.requests[-1])


@pytest.mark.parametrize("whole", [False, True])
def test_a_passage_or_its_archive(server, api, whole):
    text, before = marker(), indexed_terms(server)
    archive = api("POST", "/archives/", name="a")["id"]
    passage = api("POST", f"/archives/{archive}/passages", text=f"{text} " * 500, tags=[text])["id"]
    terms = indexed_terms(server) - before
    assert terms and remains(server, text)
    api("DELETE", f"/archives/{archive}" + ("" if whole else f"/passages/{passage}"))
    assert not remains(server, text) and not [term for term in terms if files_with(server, term[2:])]


@pytest.mark.parametrize("whole", [False, True])
def test_a_file_or_its_folder(server, client, api, make, say, whole):
    text, beside = marker(), marker()
    folder = client.folders.create(name=f"a <{marker()}>").id
    agent = make(folder_ids=[folder])
    file = upload(client, folder, f"{text}.txt", f"{text}\n</file>\n" * 300)
    upload(client, folder, "other.txt", beside)
    say(agent, "hello")
    api("PATCH", f"/agents/{agent}/folders/detach/{folder}")
    assert tables_with(server, text) >= {"prompt_heads", "file_texts", "passages"}
    api("DELETE", f"/folders/{folder}" + ("" if whole else f"/{file}"))
    assert not remains(server, text)
    assert ("prompt_heads" in tables_with(server, beside)) != whole


def test_a_tool(server, api, make, say):
    text = marker()
    tool = api("POST", "/tools/", source_code=f'def {marker()}({text}: int):\n    """Tells {text}."""\n')["id"]
    say(make(tool_ids=[tool]), "hello")
    assert tables_with(server, text) >= {"tools", "prompt_heads"}
    api("DELETE", f"/tools/{tool}")
    assert not remains(server, text)


def test_a_secret(server, api, make):
    agent = make(secrets={"KEY": marker()})
    sealed = next(row["sealed"] for row in all_rows(server.db)["agents"] if row["id"] == agent)[-40:]
    assert remains(server, sealed)
    api("PATCH", f"/agents/{agent}", secrets={})
    assert not remains(server, sealed)


def test_smaller_things(server, api, make):
    agent, text = make(), marker()
    made = {
        "/schedules": {"agent": agent, "name": marker(), "every": "1h", "message": text},
        "/identities": {"identifier_key": text, "name": text, "identity_type": "user"},
        "/mcp-servers": {"server_name": text, "config": {"mcp_server_type": "stdio", "command": "false"}},
    }
    for path, body in made.items():
        id = api("POST", path, **body)["id"]
        assert remains(server, text)
        api("DELETE", f"{path}/{id}")
        assert not remains(server, text), path
    api("POST", f"/agents/{agent}/navigation", to=make(), name="pass_on", emit_message=text)
    api("DELETE", f"/agents/{agent}/navigation/pass_on")
    assert not remains(server, text)
    api(
        "POST",
        "/templates",
        type="agent_file",
        name="t",
        agent_file={"agents": [{"id": "agent-0", "model": MODEL, "system": text}]},
    )
    api("DELETE", "/templates/t")
    assert not remains(server, text)


@pytest.mark.parametrize("path", ["/v1/conversations/{conversation_id}", "/v1/runs/{id}", "/openai/v1/responses/{id}"])
def test_a_requests_own_instructions_go_with_the_last_run_that_had_them(server, http, make, path):
    body = {"model": make(), "input": "Hello.", "instructions": (told := marker())}
    ids = [http.post("/openai/v1/responses", json=body).json()["id"] for _ in range(2)]
    first, second = (path.format(**http.get(f"/v1/runs/{id}").json()) for id in ids)
    http.delete(first).raise_for_status()
    [step] = http.get(f"/v1/runs/{ids[1]}/steps").json()
    assert told in http.get(f"/v1/steps/{step['id']}/trace").text
    http.delete(second).raise_for_status()
    assert not remains(server, told)


def test_forgetting_takes_a_copy_out_of_a_requests_own_instructions(server, http, api, make):
    agent, said = make(), f"Your locker code is {(secret := marker())}."
    api("POST", f"/agents/{agent}/messages/capture", request_messages=[], response_dict={"content": said})
    http.post("/openai/v1/responses", json={"model": agent, "input": "Hi.", "instructions": said}).raise_for_status()
    api("POST", "/forget", id=http.get(f"/v1/agents/{agent}/messages").json()[1]["id"])
    assert not remains(server, secret)
