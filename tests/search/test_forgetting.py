import json

import pytest

from tests.support.server import MODEL

SECRET = 'My "vault" code is zugzwang-élan'


def test_forgetting_keeps_the_history_usable_and_names_what_came_after(client, http, new_agent, call):
    agent = new_agent(tools=["archival_memory_insert"])
    client.agents.messages.create(agent.id, input=SECRET)
    call(agent, "conversation_search", query="vault")
    edit = call(agent, "memory_insert", label="human", new_string="Has a vault")
    hits = {hit.message_type: hit for hit in client.messages.search(query="zugzwang", agent_id=agent.id)}
    done = http.post("/v1/forget", json={"id": hits["user_message"].message_id}).json()
    assert done["quoting_message_ids"] == [] and hits["assistant_message"].message_id in done["redacted_message_ids"]
    assert [(block["label"], block["versions"]) for block in done["blocks"]] == [("human", [2])]
    assert len(done["redacted_message_ids"]) == 2  # the reply and the search's result
    http.post("/v1/forget", json={"id": edit.id}).raise_for_status()
    assert client.blocks.retrieve(agent.blocks[0].id).value == "Name: Ada.\nHas a vault"
    assert client.messages.search(query="echo", agent_id=agent.id)[0].content == "echo: [forgotten]"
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


def said(client, agent, text):
    """Sends the text, and returns its message's id."""
    client.agents.messages.create(agent.id, input=text)
    hits = client.messages.search(query="", agent_id=agent.id, limit=1, extra_body={"roles": ["user"]})
    return hits[0].message_id


def test_a_short_text_leaves_earlier_results_and_longer_words_alone(client, http, new_agent, call):
    agent = new_agent()
    call(agent, "memory_insert", label="human", new_string="yes")
    said(client, agent, "yesterday")
    done = http.post("/v1/forget", json={"id": said(client, agent, "yes")}).json()
    assert done["redacted_message_ids"] == []
    quoting = [str(client.messages.retrieve(id)) for id in done["quoting_message_ids"]]
    assert any("echo: yes" in each for each in quoting) and not any("yesterday" in each for each in quoting)


def test_passages_that_were_made_of_it_are_erased_or_named(client, http, new_agent):
    agent = new_agent(tools=["archival_memory_insert"])
    client.agents.passages.create(agent.id, text="Keeps bees.")
    text = 'I have a vault.\nCALL archival_memory_insert {"content": "Owns a safe."}\nSAY ok'
    id = said(client, agent, text)
    client.agents.passages.create(agent.id, text="Keeps newts.")
    client.agents.passages.create(agent.id, text=f"She wrote: {text}")
    texts = {passage.id: passage.text[:9] for passage in client.agents.passages.list(agent.id)}
    done = http.post("/v1/forget", json={"id": id}).json()
    assert [texts[each] for each in done["erased_passage_ids"]] == ["Owns a sa"]
    named = done["passages"]
    assert [(texts[each["id"]], each["quotes_it"]) for each in named] == [("She wrote", True)]
