from concurrent.futures import ThreadPoolExecutor

import pytest
from letta_client import ConflictError, NotFoundError


def test_a_block_is_made_changed_and_deleted(client, new_agent):
    block = client.blocks.create(label="persona", value="Calm.")
    assert (block.limit, block.read_only, block.metadata, block.tags, block.version) == (100_000, False, {}, [], 1)
    assert block.description
    agent = new_agent(block_ids=[block.id])
    changed = client.blocks.update(block.id, value="Calm and kind.", limit=5, read_only=True, description=None)
    assert (changed.value, changed.limit, changed.description, changed.version) == (
        "Calm and kind.",
        5,
        block.description,
        2,
    )
    assert client.agents.blocks.retrieve("persona", agent_id=agent.id) == changed
    assert client.blocks.delete(block.id) is None
    assert [held.label for held in client.agents.blocks.list(agent.id)] == ["human"]
    with pytest.raises(NotFoundError):
        client.blocks.retrieve(block.id)


def test_of_edits_to_one_version_exactly_one_wins(http):
    block = http.post("/v1/blocks", json={"label": "notes", "value": ""}).json()
    path = f"/v1/blocks/{block['id']}"
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda n: http.patch(path, json={"value": str(n), "version": 1}), range(6)))
    assert sorted(reply.status_code for reply in replies) == [200, *[409] * 5]
    assert http.get(path).json() == next(reply.json() for reply in replies if reply.is_success)


def test_an_agents_own_edit_makes_an_editors_version_stale(client, new_agent, say):
    agent = new_agent()
    say(agent.id, 'CALL memory_insert {"label": "human", "new_string": "Bees."}')
    with pytest.raises(ConflictError, match="version 2"):
        client.agents.blocks.update("human", agent_id=agent.id, value="Mine.", extra_body={"version": 1})


def test_an_agent_holds_one_block_of_a_label(client, new_agent):
    agent, other = new_agent(), new_agent()
    with pytest.raises(ConflictError):
        client.agents.blocks.attach(other.blocks[0].id, agent_id=agent.id)
    shared = client.blocks.create(label="system/rules of the house", value="Knock.")
    for holder in (agent, other, other):
        assert len(client.agents.blocks.attach(shared.id, agent_id=holder.id).blocks) == 2
    assert client.agents.blocks.retrieve(shared.label, agent_id=agent.id).id == shared.id
    assert [holder.id for holder in client.blocks.agents.list(shared.id)] == [other.id, agent.id]
    with pytest.raises(ConflictError):
        client.blocks.update(shared.id, label="human")
    client.agents.blocks.update(shared.label, agent_id=agent.id, label="rules")
    assert client.agents.blocks.retrieve("rules", agent_id=other.id).id == shared.id
    assert len(client.agents.blocks.detach(shared.id, agent_id=agent.id).blocks) == 1
    with pytest.raises(NotFoundError):
        client.agents.blocks.detach(shared.id, agent_id=agent.id)


def test_filters(client, http, new_agent, mark):
    a = client.blocks.create(
        label=mark, value="Honey_bee", tags=[mark, f"{mark}x"], is_template=True, template_name=mark
    )
    b = client.blocks.create(label=f"{mark}2", value="Honey bee", description="Hives", tags=[mark], project_id=mark)
    client.blocks.create(label=mark, value="", tags=[mark], hidden=True)
    new_agent(block_ids=[b.id])

    def found(**filters):
        return [block.id for block in client.blocks.list(**{"tags": [mark]} | filters).items]

    assert found() == found(label_search=mark.upper()) == found(connected_to_agents_count_eq=[0, 1]) == [a.id, b.id]
    assert found(label=mark) == found(value_search="y_b") == found(name=mark) == found(templates_only=True) == [a.id]
    assert found(tags=[mark, f"{mark}x"], match_all_tags=True) == found(connected_to_agents_count_lt=1) == [a.id]
    assert found(description_search="hive") == found(connected_to_agents_count_gt=0) == found(project_id=mark) == [b.id]
    assert found(identity_id="identity-1") == []
    assert http.get("/v1/blocks/count", params={"tags": mark}).json() == 2
    assert http.get("/v1/blocks/count", params={"tags": mark, "value_search": "in no block"}).json() == 0
    client.blocks.update(a.id, tags=[])
    assert found() == [b.id]


def test_tags_are_those_in_use_on_agents_and_blocks(client, new_agent, mark):
    a, b, c = (f"{mark}{letter}" for letter in "abc")
    agent = new_agent(tags=[b, a, a])
    client.blocks.create(label="notes", value="", tags=[c, b])
    assert client.tags.list(name=mark) == [a, b, c]
    assert client.tags.list(query_text=mark, after=a, limit=1) == [b]
    assert client.tags.list(name=mark, order="desc", after=c) == [b, a]
    assert client.tags.list(name=mark, before=c) == [a, b]
    client.agents.delete(agent.id)
    assert client.tags.list(name=mark) == [b, c]
