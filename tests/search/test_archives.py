import json

import pytest
from letta_client import BadRequestError, ConflictError, NotFoundError

ARCHIVAL = ["archival_memory_insert", "archival_memory_search"]


def texts(hits):
    return [hit.passage.text for hit in hits]


def test_an_archive_is_shared_and_deleted_with_its_passages(client, new_agent, call):
    archive = client.archives.create(name="lore")
    assert client.archives.update(archive.id, description="Old tales").description == "Old tales"
    writer, reader = new_agent(tools=ARCHIVAL), new_agent(tools=ARCHIVAL)
    for agent in (writer, reader):
        client.agents.archives.attach(archive.id, agent_id=agent.id)
    call(writer, "archival_memory_insert", content="The troll lives under the bridge", tags=["troll"])
    [hit] = json.loads(call(reader, "archival_memory_search", query="trolls").tool_return)
    assert (hit["content"], hit["tags"]) == ("The troll lives under the bridge", ["troll"])
    assert [each.id for each in client.archives.list(agent_id=reader.id)] == [archive.id]
    with pytest.raises(ConflictError, match="one archive"):
        client.agents.archives.attach(client.archives.create(name="more").id, agent_id=reader.id)
    client.agents.archives.detach(archive.id, agent_id=reader.id)
    assert call(reader, "archival_memory_search", query="trolls").tool_return == "[]"
    client.archives.passages.create_many(archive.id, passages=[{"text": f"troll {n}"} for n in range(600)])
    client.archives.delete(archive.id)
    assert client.passages.search(query="troll") == []
    with pytest.raises(NotFoundError):
        client.archives.retrieve(archive.id)


def test_passage_filters(client):
    archive = client.archives.create(name="fruit")
    passages = [
        {"text": "apple one", "tags": ["a"], "created_at": "2020-01-01T12:00:00Z", "metadata": {"n": 1}},
        {"text": "apple two", "tags": ["a", "b"], "created_at": "2021-01-01"},
        {"text": "apple three", "tags": ["b"], "created_at": "2022-01-01T00:00:00+02:00"},
    ]
    made = client.archives.passages.create_many(archive.id, passages=passages)
    assert made[0].metadata == {"n": 1}

    def search(**fields):
        return texts(client.passages.search(archive_id=archive.id, **fields))

    assert sorted(search(query="apple", tags=["a"])) == ["apple one", "apple two"]
    assert search(query="apple", tags=["a", "b"], tag_match_mode="all") == ["apple two"]
    assert search(query="apple", end_date="2020-01-01") == ["apple one"]
    assert search(tags=["b"]) == ["apple three", "apple two"]
    client.archives.passages.delete(made[1].id, archive_id=archive.id)
    assert search(query="two") == []


def test_an_agents_own_passages(client, http, new_agent):
    agent, other = new_agent(), new_agent()
    made = [client.agents.passages.create(agent.id, text=text)[0] for text in ("50% off", "Second", "Third")]
    assert [each.text for each in client.agents.passages.list(agent.id, after=made[0].id, limit=1)] == ["Second"]
    assert client.agents.passages.list(agent.id, ascending=False)[0].text == "Third"
    assert [each.text for each in client.agents.passages.list(agent.id, search="%")] == ["50% off"]
    assert client.agents.passages.search(agent.id, query="third").results[0].id == made[2].id
    assert client.passages.search(query="third", agent_id=other.id) == []
    client.agents.passages.create(other.id, text="Mine")
    with pytest.raises(NotFoundError):
        client.agents.passages.delete(made[0].id, agent_id=other.id)
    client.agents.passages.delete(made[2].id, agent_id=agent.id)
    assert client.agents.passages.search(agent.id, query="third").count == 0
    with pytest.raises(BadRequestError, match="needs some text"):
        client.agents.passages.create(agent.id, text=" ")
    reply = http.post(f"/v1/agents/{agent.id}/archival-memory", content=rb'{"text": "a\u0000b \ud83d c"}')
    assert reply.json()[0]["text"] == "ab \ufffd c"


def test_duplicates_are_listed_and_merged(server, client, new_agent):
    agent = new_agent()
    for text, tag in [
        ("The user likes green tea", "a"),
        ("the user likes green tea a lot!", "b"),
        ("The user does not like green tea", "c"),
        ("The weekly team meeting in the large upstairs room starts at 3", "d"),
        ("The weekly team meeting in the large upstairs room starts at 4", "e"),
    ]:
        client.agents.passages.create(agent.id, text=text, tags=[tag])
    [group] = json.loads(server.run("duplicates", agent.id, "--json").stdout)
    assert [passage["tags"] for passage in group] == [["b"], ["a"]]
    assert server.run("duplicates", agent.id, "--merge-ids", *[passage["id"] for passage in group]).returncode == 0
    assert [each.tags for each in client.agents.passages.list(agent.id)] == [["b", "a"], ["c"], ["d"], ["e"]]
    assert texts(client.passages.search(query="tea", agent_id=agent.id, tags=["a"])) == [group[0]["text"]]


def test_memories_that_differ_in_a_small_word_or_a_sign_are_no_duplicates(client, http):
    lead = "On working days during the long winter months"
    pairs = [("Flight from Paris", "Flight to Paris"), ("He likes tea", "She likes tea"), ("Vitamin A", "Vitamin D")]
    ends = [("before dinner", "after dinner"), ("-5", "5"), ("1.5 mg", "5.1 mg"), ("C++", "C#"), ("7 €", "7 $")]
    ends += [("Monday", "Tuesday"), ("June", "July")]
    said = [text for pair in pairs for text in pair] + [f"{lead}: {end}" for pair in ends for end in pair]
    archive = client.archives.create(name="near")
    client.archives.passages.create_many(archive.id, passages=[{"text": text} for text in [*said, "he likes tea."]])
    groups = http.get(f"/v1/archives/{archive.id}/duplicates").json()
    assert [[each["text"] for each in group] for group in groups] == [["he likes tea.", "He likes tea"]]


def test_a_merge_can_reword(client, http, new_agent):
    agent = new_agent()
    made = [client.agents.passages.create(agent.id, text=text)[0] for text in ("Likes tea", "Likes oolong")]
    body = {"passage_ids": [each.id for each in made], "text": "Drinks oolong"}
    http.post(f"/v1/archives/{made[0].archive_id}/passages/merge", json=body).raise_for_status()
    assert texts(client.passages.search(query="likes oolong", agent_id=agent.id)) == ["Drinks oolong"]
