import pytest

from tests.support.remains import marker, remains, tables_with
from tests.support.server import MODEL


@pytest.mark.parametrize("keep", [False, True])
def test_deleting_an_agent_takes_its_own_memory(user, server, client, keep):
    text, shared = marker(), client.blocks.create(label="team", value="ours")
    client.agents.create(model=MODEL, block_ids=[shared.id])
    blocks = [{"label": "human", "value": text}]
    profile = {"profile": {"workspace": True}}
    agent = client.agents.create(model=MODEL, memory_blocks=blocks, block_ids=[shared.id], extra_body=profile)
    client.agents.passages.create(agent.id, text=text)
    client.agents.messages.create(agent.id, input=text)

    terminal = user.chat("agents", "delete", agent.id, *["--keep-memory"] * keep, columns=200)
    terminal.wait("its conversations?" if keep else "blocks, archive and workspace")
    terminal.press("y\r")
    terminal.wait("Deleted")
    assert (server.home / f"workspace-{agent.id}").exists() == keep
    assert tables_with(server, text) >= {"blocks", "passages"} if keep else not remains(server, text)
    assert client.blocks.retrieve(shared.id).value == "ours"
