import pytest
from letta_client import NotFoundError

from tests.support.waiting import wait_for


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
