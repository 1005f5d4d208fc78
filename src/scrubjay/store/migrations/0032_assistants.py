"""Makes assistants of the agents that the terminal and the console made, which are known by their stock persona."""

import json

from scrubjay.store.sql import Tx

_PERSONA = "%I am direct and brief, and I say so when I don't know.%"


async def upgrade(tx: Tx) -> None:
    query = (
        "SELECT a.id, a.data FROM agents a JOIN agent_blocks held ON held.agent_id = a.id AND held.label = 'persona'"
        " JOIN blocks b ON b.id = held.block_id WHERE a.hidden = 0 AND (b.data LIKE ?1"
        " OR EXISTS (SELECT 1 FROM block_versions v WHERE v.block_id = b.id AND v.data LIKE ?1))"
    )
    for id, data in await tx.rows(query, _PERSONA):
        agent = json.loads(data)
        if "sleeptime" not in agent.get("agent_type", ""):  # a helper shares its agent's persona
            agent["profile"] = {"assistant": True, **(agent.get("profile") or {})}
            await tx.rows("UPDATE agents SET data = ? WHERE id = ?", json.dumps(agent, ensure_ascii=False), id)
