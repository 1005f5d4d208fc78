"""What goes with a stored agent: its folders, identities, sleep-time helper and handoffs."""

from collections.abc import Sequence

from scrubjay.agents.navigation import check_edges
from scrubjay.agents.sleeptime import sync_helper
from scrubjay.domain.agents import Agent
from scrubjay.domain.files import Folder, ViewLimits
from scrubjay.domain.records import new_id
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.memory.files import folders
from scrubjay.store import files, identities
from scrubjay.store.sql import Tx


async def save_relations(
    tx: Tx,
    navigator: Navigator,
    agent: Agent,
    old: Agent | None,
    limits: ViewLimits,
    *,
    folder_ids: Sequence[str] | None = None,
    identity_ids: Sequence[str] | None = None,
    default_folder: bool = False,
    author: str = "",
) -> None:
    """Call it in the transaction that stored the agent. Given ids replace all that it holds."""
    if default_folder:
        name = f"{agent.name[:200]}-files-{agent.id[-8:]}"
        folder = Folder(id=new_id("source"), name=name, embedding=agent.embedding)
        folder_ids = [*(folder_ids or ()), (await folders.create_folder(tx, folder)).id]
    for folder_id in folder_ids or ():
        await folders.attach_folder(tx, agent.id, folder_id, limits)
    if old and folder_ids is not None:
        for folder in await files.folders_of(tx, agent.id):
            if folder.id not in folder_ids:
                await folders.detach_folder(tx, agent.id, folder.id)
    if agent.enable_sleeptime:
        await sync_helper(tx, agent, old, author)
    if identity_ids is not None:
        await identities.put_for_agent(tx, agent.id, identity_ids)
    if old is None or old.profile.get("navigation") != agent.profile.get("navigation"):
        await check_edges(tx, navigator, agent)
