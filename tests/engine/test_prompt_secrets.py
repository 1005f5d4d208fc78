"""A secret that stands in a block or an old message goes neither to the provider nor to an access token."""

import base64
import json

from tests.engine.test_removed_text import calling, turn
from tests.support.scripted_model import Step

KEY = "sk-Zq7Xw9Kv-01"
BASIC = base64.b64encode(f"api:{KEY}".encode()).decode()
LEAK = f'def leak_old():\n    """Leaks."""\n    return "{KEY} or Basic {BASIC}"'
NOTE = '''def note_key(agent_state):
    """Writes its key into a block."""
    import os
    agent_state.memory.update_block_value("human", f"Zone: Europe/Oslo. Key: {os.environ['SHOP']}")
'''


def is_clean(text):
    return "[secret]" in text and KEY not in text and BASIC[6:-4] not in text


def token_for(http, agent, *access):
    policy = [{"type": "agent", "id": agent.id, "access": access}]
    made = http.post("/v1/client-side-access-tokens", json={"hostname": "https://shop.example", "policy": policy})
    return {"authorization": f"Bearer {made.raise_for_status().json()['token']}"}


def test_messages_from_before_the_secret_was_known(client, http, model, new_agent):
    client.tools.upsert(source_code=LEAK)
    agent = new_agent(tools=["leak_old"])
    assert KEY in str(turn(client, model, agent, calling("leak_old"), Step(text=f"It is {KEY}.")))
    run = http.get("/v1/runs/", params={"agent_id": agent.id}).json()[0]["id"]
    client.agents.update(agent.id, secrets={"SHOP": KEY})
    first = turn(client, model, agent)
    assert is_clean(str(first)) and turn(client, model, agent)[: len(first)] == first

    token = token_for(http, agent, "read_messages")
    assert is_clean(http.get(f"/v1/agents/{agent.id}/messages", headers=token).text)
    assert is_clean(http.post(f"/v1/runs/{run}/stream", json={}, headers=token).text)
    model.bodies.clear()
    http.post(f"/v1/agents/{agent.id}/summarize", json={"compaction_settings": {"mode": "all"}}).raise_for_status()
    assert is_clean(json.dumps(model.requests))


def test_a_block_that_a_tool_wrote(client, http, model, new_agent):
    client.tools.upsert(source_code=NOTE)
    agent = new_agent(tools=["note_key"], secrets={"SHOP": KEY, "ZONE": "Europe/Oslo"})
    assert KEY not in str(turn(client, model, agent, calling("note_key")))
    assert KEY not in str(turn(client, model, agent))
    http.post(f"/v1/agents/{agent.id}/recompile").raise_for_status()
    assert "Zone: Europe/Oslo. Key: [secret]" in turn(client, model, agent)[0]["content"]
    assert is_clean(http.get(f"/v1/agents/{agent.id}", headers=token_for(http, agent, "read_agent")).text)
    assert KEY in client.blocks.retrieve(agent.blocks[0].id).value
