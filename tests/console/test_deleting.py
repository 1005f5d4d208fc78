from playwright.sync_api import expect

from tests.console.using import button, field, submit
from tests.support.remains import marker, remains
from tests.support.server import MODEL


def test_deleting_an_agent_takes_its_own_memory(visit, start_server):
    server, text = start_server(), marker()
    client = server.client
    shared = client.blocks.create(label="team", value="ours")
    client.agents.create(model=MODEL, block_ids=[shared.id])
    blocks = [{"label": "human", "value": text}]
    profile = {"profile": {"workspace": True}}
    agent = client.agents.create(model=MODEL, memory_blocks=blocks, block_ids=[shared.id], extra_body=profile)
    client.agents.passages.create(agent.id, text=text)
    client.agents.messages.create(agent.id, input=text)
    server.http.post("/v1/schedules", json={"name": "Digest", "agent": agent.id, "message": "Hi", "every": "7d"})

    page = visit(server, f"/agents/{agent.id}/settings")
    button(page, "Delete agent").click()
    for going in ("Schedules: Digest", "no other agent shares: human", "1 archival passage", "Its workspace"):
        expect(field(page, "Deleted with it")).to_contain_text(going)
    expect(field(page, "Stays")).to_contain_text("Shared memory blocks: team")
    submit(page, "Delete")
    expect(field(page, "Search agents")).to_be_visible()
    assert not remains(server, text) and not (server.home / f"workspace-{agent.id}").exists()
    assert client.blocks.retrieve(shared.id).value == "ours"
