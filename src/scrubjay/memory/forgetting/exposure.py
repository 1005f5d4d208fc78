"""Finds who could have read an item, and so whose records must be searched for copies of it."""

from scrubjay.domain.archives import Passage
from scrubjay.domain.blocks import Block
from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import Run
from scrubjay.domain.scopes import OWNER
from scrubjay.memory.forgetting.copies import Copies, Original
from scrubjay.store import archives, conversations, groups, removals, scopes
from scrubjay.store.archives import ARCHIVES
from scrubjay.store.erasure import find
from scrubjay.store.erasure.find import AgentRecords
from scrubjay.store.sql import Store


async def origin_of(store: Store, record: Original, run: Run | None) -> tuple[str, set[str]]:
    """The audience that it belongs to, and the agents that hold it or asked for it."""
    scope_id, agent_ids = None, set[str]()
    if isinstance(record, Passage):
        archive = await ARCHIVES.get(store, record.archive_id or "")
        scope_id, agent_ids = archive.scope_id, set(await archives.holders(store, archive.id))
    elif isinstance(record, Message):
        scope_id = record.scope_id
        agent_ids = {*await find.speakers(store, record), *(run.options.chain if run else ())}
    elif isinstance(record, Fact):
        scope_id = record.scope_id
    elif not (scope_id := record.scope_id):
        agent_ids = set(await removals.holders_ever(store, record.id))
        for conversation in await conversations.isolating(store, record.id) if record.hidden else ():
            scope_id = conversation.scope.id
    scope = await scopes.find(store, scope_id) if scope_id else None
    return (scope.audience, {scope.agent_id, *agent_ids}) if scope else (OWNER, agent_ids)


def is_read_by_all(record: Original, copies: Copies) -> bool:
    """Whether the text is in a knowledge base, or in a part of a block that every scope reads."""
    if isinstance(record, Passage):
        return not record.private
    if not isinstance(record, Block) or record.scope_id or record.private:
        return False
    return record.scope == "agent" or copies.block(record).description != record.description


async def exposed_agents(store: Store, record: Original, audience: str, new: set[str]) -> set[str]:
    """Those agents, their helpers, and any that they have called on since."""
    found: set[str] = set()
    while new:
        found |= new
        members = [id for group in await groups.managed_by(store, list(new)) for id in group.agent_ids]
        new = {*members, *await (await AgentRecords.of(store, new, audience)).called_on(record)} - found
    return found
