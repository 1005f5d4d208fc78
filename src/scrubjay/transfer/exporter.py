"""Reads an agent, its sleep-time helpers and everything attached to them from the store."""

import asyncio
from collections.abc import AsyncIterator, Callable

from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.archives import Passage
from scrubjay.domain.attachments import map_images
from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.memory.forgetting.removed_text import without_removed_text
from scrubjay.store import (
    agents,
    archives,
    attachments,
    block_versions,
    blocks,
    conversations,
    files,
    groups,
    identities,
    scopes,
    tools,
    transfers,
)
from scrubjay.store.facts import FACTS
from scrubjay.store.mcp_servers import MCP_SERVERS
from scrubjay.store.paging import Page
from scrubjay.store.sql import Sql
from scrubjay.transfer.bundle import Bundle, BundledAgent, BundledIdentity, History, OpenFile
from scrubjay.transfer.stand_ins import with_stand_ins

_ALL = Page(limit=2**31 - 1, order="asc")


async def load_bundle(
    sql: Sql, agent: Agent, *, only: Conversation | None = None, with_history: bool = True, with_scopes: bool = True
) -> Bundle:
    """With `only`, the other conversations and audiences are left out. One of the owner's becomes the agent's own.

    Without `with_history`, there are no messages, named conversations or earlier versions of blocks.
    """
    bundle = Bundle()
    helpers: dict[str, Agent] = {}
    if group := await groups.sleeptime_of(sql, agent.id):
        helpers = await agents.AGENTS.by_ids(sql, group.agent_ids)
        bundle.groups += [replace(group, agent_ids=tuple(helpers))] if helpers else []
    agent_ids = [agent.id, *helpers]
    if only and only.scope.agent_id not in agent_ids:
        raise Invalid(
            f"{only.id} belongs to the memory of {only.scope.agent_id}, so it can't be exported with this one."
        )

    def is_wanted(scope: Scope) -> bool:
        if scope.agent_id not in agent_ids or (scope.isolation and not with_history):
            return False
        return scope.id in only.scope.readable_ids if only else True

    as_own = only if only and only.audience == OWNER else None
    for each in (agent, *helpers.values()):
        isolated_ids = as_own.isolated_block_ids if as_own and each is agent else ()
        bundle.agents.append(await _agent(sql, bundle, each, isolated_ids))
        bundle.histories += await _histories(
            sql, bundle, each, only if each is agent else None, with_history, is_wanted
        )
    isolated = [id for history in bundle.histories for id in history.conversation.isolated_block_ids]
    copies = await blocks.BLOCKS.by_ids(sql, isolated)
    bundle.blocks[:] = ({block.id: block for block in bundle.blocks} | copies).values()
    if with_scopes:
        found = await transfers.scopes_of(sql, agent_ids)
        await _add_scopes(sql, bundle, await asyncio.to_thread(list, filter(is_wanted, found)))
        wanted = [*filter(is_wanted, map(Scope, agent_ids)), *bundle.scopes]
        bundle.facts += await transfers.in_scopes(sql, FACTS, [scope.id for scope in wanted])
    for block in bundle.blocks if with_history else ():
        bundle.block_versions += await block_versions.page(sql, block.id, _ALL)
    for folder in bundle.folders:
        held = await files.page_of_folder(sql, folder.id, _ALL)
        bundle.files += [(file, await files.text_of(sql, file.id)) for file in held]
    for archive in bundle.archives:
        bundle.passages += await _passages(sql, archive.id)
    servers = {tool.mcp_server_id for tool in bundle.tools if tool.mcp_server_id}
    bundle.mcp_servers += (await MCP_SERVERS.by_ids(sql, servers)).values()
    bundle.identities += await _identities(sql, bundle)
    return bundle


async def _agent(sql: Sql, bundle: Bundle, agent: Agent, isolated_ids: tuple[str, ...]) -> BundledAgent:
    held_blocks = await blocks.of_agent(sql, agent.id, isolated_ids)
    held_tools, folders = await tools.of_agent(sql, agent.id), await files.folders_of(sql, agent.id)
    archive = await archives.of_agent(sql, agent.id)
    bundle.blocks[:] = {block.id: block for block in (*bundle.blocks, *held_blocks)}.values()
    bundle.tools[:] = {tool.id: tool for tool in (*bundle.tools, *held_tools)}.values()
    bundle.folders[:] = {folder.id: folder for folder in (*bundle.folders, *folders)}.values()
    bundle.archives[:] = {each.id: each for each in (*bundle.archives, archive) if each}.values()
    opened = await files.opened(sql, agent.id)
    return BundledAgent(
        agent=agent,
        block_ids=tuple(block.id for block in held_blocks),
        tool_ids=tuple(tool.id for tool in held_tools),
        folder_ids=tuple(folder.id for folder in folders),
        open_files=tuple(OpenFile(id, each.window.first_line, each.window.last_line) for id, each in opened.items()),
        archive_id=archive.id if archive else None,
        last_run=(await agents.last_runs(sql, [agent.id]))[agent.id],
    )


async def _add_scopes(sql: Sql, bundle: Bundle, found: list[Scope]) -> None:
    ids = [scope.id for scope in found]
    bundle.scopes += found
    bundle.blocks += await with_stand_ins(sql, await transfers.in_scopes(sql, blocks.BLOCKS, ids), bundle.blocks)
    bundle.archives += await transfers.in_scopes(sql, archives.ARCHIVES, ids)
    users = [await scopes.find_user(sql, id) for id in dict.fromkeys(scope.user_id for scope in found) if id]
    bundle.users += [user for user in users if user and (user.name or user.timezone)]


async def _histories(
    sql: Sql,
    bundle: Bundle,
    agent: Agent,
    only: Conversation | None,
    with_history: bool,
    is_wanted: Callable[[Scope], bool],
) -> list[History]:
    own = await conversations.CONVERSATIONS.get(sql, default_conversation_id(agent.id))
    named: list[Conversation] = []
    if with_history and only and only.audience == OWNER:
        bundle.logs[own.id] = only.id
    elif with_history and only:
        named, bundle.logs[only.id] = [only], only.id
    elif with_history:
        found = await conversations.CONVERSATIONS.by_ids(sql, await conversations.ids_of_agent(sql, agent.id))
        others = (each for each in found.values() if each.id != own.id and is_wanted(each.scope))
        # Oldest first, so that the messages which a fork shares are stored before its own.
        named = await asyncio.to_thread(lambda: sorted(others, key=lambda each: each.created_at))
        bundle.logs |= {each.id: each.id for each in (own, *named)}
    return [History(each, [], frozenset()) for each in (own, *named)]


async def exported_log(sql: Sql, log_id: str, agent_id: str) -> AsyncIterator[list[tuple[Message, bool]]]:
    """Batches of messages, each with whether it is in the window."""
    async for batch in transfers.walk_log(sql, log_id):
        # Notes and repeats refer to this server's prompt, and the next server renders its own.
        log = [(message, shown) for message, shown in batch if message.origin not in ("note", "repeat")]
        # That server won't know what was taken out of blocks here.
        messages = await without_removed_text(sql, agent_id, [message for message, _ in log])
        ready = []
        for message, (_, shown) in zip(messages, log, strict=True):
            ready.append((await _with_files(sql, message), shown))
            if message.files:
                yield ready
                ready = []
        yield ready


async def _with_files(sql: Sql, message: Message) -> Message:
    """Images go as data URLs, which Letta can read too."""
    if not message.files:
        return message
    (inline,) = await attachments.with_images(sql, [message])
    return await attachments.with_contents(sql, map_images(inline, lambda image: replace(image, file=None)))


async def _passages(sql: Sql, archive_id: str) -> list[Passage]:
    found: list[Passage] = []
    page = Page(limit=1000, order="asc")
    while more := await archives.page_passages(sql, archive_id, page):
        found += more
        page = replace(page, after=more[-1].id)
    return found


async def _identities(sql: Sql, bundle: Bundle) -> list[BundledIdentity]:
    """The agents' identities, with their links to what is in the bundle and to nothing else."""
    of_agents = await identities.ids_of(sql, "agent", [member.agent.id for member in bundle.agents])
    of_blocks = await identities.ids_of(sql, "block", [block.id for block in bundle.blocks])
    found = await identities.IDENTITIES.by_ids(sql, {id for ids in of_agents.values() for id in ids})
    return [
        BundledIdentity(
            identity, *(tuple(key for key, ids in links.items() if id in ids) for links in (of_agents, of_blocks))
        )
        for id, identity in found.items()
    ]
