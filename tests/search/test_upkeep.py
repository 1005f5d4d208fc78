import json

import pytest
from letta_client import NotFoundError

from tests.support.server import MODEL
from tests.support.waiting import wait_for

SECRET = 'My "vault" code is zugzwang-élan'


def test_a_sleeptime_agent_edits_shared_memory_every_few_turns(client, http, new_agent):
    agent = new_agent(enable_sleeptime=True, name="owl")
    [helper_id] = agent.managed_group.agent_ids
    assert "memory_insert" not in {tool.name for tool in agent.tools}
    assert client.agents.retrieve(helper_id).name == "owl-sleeptime"
    http.patch(f"/v1/agents/{agent.id}/sleeptime", json={"sleeptime_agent_frequency": 2}).raise_for_status()
    pets = client.blocks.create(label="pets", value="")
    client.agents.blocks.attach(pets.id, agent_id=agent.id)

    client.agents.messages.create(agent.id, input="I have a newt")
    assert list(client.runs.list(agent_id=helper_id)) == []
    # The helper's model reads this script in the transcript. The agent itself has no such tool.
    script = 'Also:\nCALL memory_insert {"label": "pets", "new_string": "A newt"}\nSAY ok'
    client.agents.messages.create(agent.id, input=script)
    [run] = client.runs.list(agent_id=helper_id)
    wait_for(lambda: client.blocks.retrieve(pets.id).value == "A newt")
    assert http.get(f"/v1/blocks/{pets.id}/versions").json()[0]["run_id"] == run.id
    assert "I have a newt" in str(list(client.agents.messages.list(helper_id)))

    client.agents.update(agent.id, enable_sleeptime=False)
    for text in ("one", "two"):
        client.agents.messages.create(agent.id, input=text)
    assert len(list(client.runs.list(agent_id=helper_id))) == 1
    client.agents.delete(agent.id)
    with pytest.raises(NotFoundError):
        client.agents.retrieve(helper_id)


def test_block_versions_are_compared_and_restored(client, http):
    block = client.blocks.create(label="notes", value="one\ntwo")
    client.blocks.update(block.id, value="one\nthree")
    versions = f"/v1/blocks/{block.id}/versions"
    assert http.get(f"{versions}/2/diff").json()["diff"].endswith(" one\n-two\n+three")
    assert http.post(f"{versions}/1/restore").json()["value"] == "one\ntwo"
    listed = http.get(versions).json()
    assert [each["version"] for each in listed] == [3, 2, 1] and all(each["caller"] for each in listed)
    assert http.get(f"{versions}/3/diff", params={"against": 1}).json()["diff"] == ""
    assert http.post(f"{versions}/9/restore").status_code == 404


def test_forgetting_keeps_the_history_usable_and_names_what_came_after(client, http, new_agent, call):
    agent = new_agent(tools=["archival_memory_insert"])
    client.agents.messages.create(agent.id, input=SECRET)
    call(agent, "conversation_search", query="vault")
    edit = call(agent, "memory_insert", label="human", new_string="Has a vault")
    hits = {hit.message_type: hit for hit in client.messages.search(query="zugzwang", agent_id=agent.id)}
    done = http.post("/v1/forget", json={"id": hits["user_message"].message_id}).json()
    assert done["quoting_message_ids"] == [hits["assistant_message"].message_id]
    assert [(block["label"], block["versions"]) for block in done["blocks"]] == [("human", [2])]
    assert len(done["redacted_message_ids"]) == 1
    for id in (*done["quoting_message_ids"], edit.id):
        http.post("/v1/forget", json={"id": id}).raise_for_status()
    assert client.messages.search(query="zugzwang", agent_id=agent.id) == []
    assert "zugzwang" not in str(list(client.agents.messages.list(agent.id)))
    assert client.agents.messages.create(agent.id, input="SAY still here").messages[-1].content == "still here"
    assert http.post("/v1/forget", json={"id": hits["user_message"].message_id}).status_code == 404
    assert http.post("/v1/forget", json={"id": agent.id}).status_code == 400


def test_forgotten_text_is_in_no_file(start_server):
    server = start_server(config="[search]\nlocal_embedder = false\n")
    if server.db != str(server.home / "scrubjay.db"):
        pytest.skip("this is about the SQLite file")
    client = server.client
    agent = client.agents.create(
        model=MODEL, tools=["archival_memory_search"], embedding="openai/text-embedding-3-small"
    )
    list(
        client.agents.messages.create(
            agent.id, input=f"SAY {SECRET}", streaming=True, stream_tokens=True, background=True
        )
    )
    [passage] = client.agents.passages.create(agent.id, text="The heirloom is under the xylophone")
    client.agents.messages.create(agent.id, input='CALL archival_memory_search {"query": "heirloom"}\nSAY ok')
    for n in range(40):  # so that pages split and merge around the text
        client.agents.passages.create(agent.id, text=f"Padding {n} " * 20)
        client.agents.messages.create(agent.id, input=f"Padding {n}")
    listed = json.loads(server.run("search", agent.id, "zugzwang", "--json").stdout)["messages"]

    def on_disk():
        return b"".join(path.read_bytes() for path in server.home.glob("scrubjay.db*"))

    assert b"zugzwang" in on_disk() and b"xylophone" in on_disk()
    for id in [*(each["message_id"] for each in listed if "zugzwang" in each["content"]), passage.id]:
        assert server.run("forget", id).stdout.startswith(f"Erased {id}")
    assert b"zugzwang" not in on_disk() and b"xylophone" not in on_disk()
