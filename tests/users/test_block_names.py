"""What an agent writes in the label or description of the owner's block stays with the owner."""

import json


def test_users_keep_the_operators_label_and_description(http, client, new_agent):
    agent = new_agent(memory_blocks=[{"label": "human", "value": "", "description": "Who writes."}], tools=["memory"])

    def seen(agent_id, **user):
        [block] = http.get(f"/v1/agents/{agent_id}/core-memory/blocks", params=user).json()
        return block["label"], block["description"]

    for old, new in (("human", "ada"), ("ada", "beekeeper")):
        args = {"command": "rename", "old_path": old, "new_path": new, "description": f"About the {new}."}
        client.agents.messages.create(agent.id, input=f"CALL memory {json.dumps(args)}")
    file = http.get(f"/v1/agents/{agent.id}/export").content
    [copy] = http.post("/v1/agents/import", files={"file": ("a.af", file)}).json()["agent_ids"]
    for id in (agent.id, copy):
        assert seen(id) == ("beekeeper", "About the beekeeper.")
        assert seen(id, user_id="bo") == ("human", "Who writes.")

    edit = {"input": 'CALL memory_insert {"label": "human", "new_string": "Rows."}', "user_id": "bo"}
    assert http.post(f"/v1/agents/{agent.id}/messages", json=edit).json()["messages"][-1]["content"] == "done: Rows."
    http.patch(f"/v1/agents/{agent.id}/core-memory/blocks/beekeeper", json={"description": "A person."})
    assert seen(agent.id, user_id="bo") == ("human", "A person.")
