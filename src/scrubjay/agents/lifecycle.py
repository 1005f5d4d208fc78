"""Makes, changes and deletes agents, inside the caller's transaction."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.agents import Agent, LastRun, base_tool_names, base_tool_rules
from scrubjay.domain.blocks import DEFAULT_LIMIT, STOCK_DESCRIPTIONS, Block
from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message
from scrubjay.domain.records import new_id, now
from scrubjay.domain.runs import Run
from scrubjay.domain.tool_rules import ToolRule, allows_parallel_calls, has_rule
from scrubjay.domain.tools import Tool
from scrubjay.engine.conversations import create_conversation, delete_conversation
from scrubjay.memory.archives import follow_agent
from scrubjay.store import agents as agent_store
from scrubjay.store import blocks as block_store
from scrubjay.store import conversations as conversation_store
from scrubjay.store import messages as message_store
from scrubjay.store import staging
from scrubjay.store import tools as tool_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.erasure import deletion, scope_contents, users
from scrubjay.store.sql import Tx
from scrubjay.store.tools import TOOLS

_CONVERSATIONS_PER_BATCH = 5
_SCOPES_PER_BATCH = 25


def new_block(label: str, value: str) -> Block:
    """A block with room for its first value."""
    description, limit = STOCK_DESCRIPTIONS.get(label), max(DEFAULT_LIMIT, len(value))
    return Block(id=new_id("block"), label=label, value=value, description=description, limit=limit)


async def create_agent(
    tx: Tx,
    agent: Agent,
    *,
    blocks: Sequence[Block] = (),
    block_ids: Sequence[str] = (),
    tool_names: Sequence[str] = (),
    tool_ids: Sequence[str] = (),
    base_tools: bool = True,
    base_rules: bool | None = None,
    messages: Sequence[Message] = (),
    author: str = "",
    staged: bool = False,
) -> Agent:
    """Stores the agent with its new `blocks`, its own conversation and the first `messages` of that.

    An empty `system` stays empty, and means the stock instructions. Unless `base_rules` says otherwise, the rules for
    built-in tools are added to every agent but a `letta_v1_agent` whose only rules, if any, are for approval. With
    `staged`, an import has stored its row and its conversation already.
    """
    tools = await _find_tools(tx, tool_names, tool_ids, base_tool_names(agent) if base_tools else ())
    agent = replace(agent, tool_rules=rules_with(agent, tools, base_rules), tags=tuple(dict.fromkeys(agent.tags)))
    await (staging.publish_agent if staged else agent_store.insert)(tx, agent)
    for tool in tools:
        await tool_store.attach(tx, agent.id, tool.id)
    for block in blocks:
        if block.description is None:
            block = replace(block, description=STOCK_DESCRIPTIONS.get(block.label))
        await block_store.insert(tx, block, author)
        await block_store.attach(tx, agent.id, block)
    await _attach_blocks(tx, agent.id, block_ids)
    own = Conversation(id=default_conversation_id(agent.id), created_at=agent.created_at, agent_id=agent.id)
    if not staged:
        await create_conversation(tx, own)
    if messages:
        await message_store.append(tx, own, [replace(m, agent_id=agent.id) for m in messages])
    return agent


async def update_agent(
    tx: Tx,
    agent: Agent,
    *,
    block_ids: Sequence[str] | None = None,
    tool_ids: Sequence[str] | None = None,
    base_rules: bool | None = False,
) -> Agent:
    """Stores a changed agent, which the caller read with `AGENTS.lock`. Given ids replace all that it holds."""
    if block_ids is not None:
        for block in await block_store.of_agent(tx, agent.id):
            if block.id not in block_ids:
                await block_store.detach(tx, agent.id, block.id)
        await _attach_blocks(tx, agent.id, block_ids)
    if tool_ids is not None:
        held = {tool.id for tool in await tool_store.of_agent(tx, agent.id)}
        for tool_id in held - set(tool_ids):
            await tool_store.detach(tx, agent.id, tool_id)
        new = await _find_tools(tx, (), [id for id in tool_ids if id not in held])
        for tool in new:
            await tool_store.attach(tx, agent.id, tool.id)
        agent = replace(agent, tool_rules=rules_with(agent, new, base_rules))
    agent = replace(agent, updated_at=now(), tags=tuple(dict.fromkeys(agent.tags)))
    embedded_with = (await AGENTS.get(tx, agent.id)).embedding
    await agent_store.update(tx, agent)
    if agent.embedding != embedded_with:
        await follow_agent(tx, agent)
    return agent


async def delete_agent(tx: Tx, agent_id: str) -> None:
    """Removes the agent with its conversations. Its blocks and tools stay. Cancel its runs first."""
    await AGENTS.lock(tx, agent_id)
    for conversation_id in await conversation_store.ids_of_agent(tx, agent_id):
        await delete_conversation(tx, conversation_id)
    await deletion.drop_loose_rows(tx, agent_id)
    await AGENTS.delete(tx, agent_id)


async def delete_agent_batch(tx: Tx, agent_id: str) -> bool:
    """Deletes a part of an agent that is too large to delete in one commit. False if it is small enough."""
    ids = await conversation_store.ids_of_agent(tx, agent_id, _CONVERSATIONS_PER_BATCH + 1)
    for conversation_id in ids:
        if await conversation_store.delete_batch(tx, conversation_id):
            return True
    if len(ids) > _CONVERSATIONS_PER_BATCH:
        for conversation_id in set(ids) - {default_conversation_id(agent_id)}:
            await delete_conversation(tx, conversation_id)
        return True
    scope_ids = await scope_contents.ids_of_agent(tx, agent_id, _SCOPES_PER_BATCH)
    for scope_id in scope_ids:
        if left := await scope_contents.conversations(tx, scope_id, limit=1):
            if not await conversation_store.delete_batch(tx, left[0].id):
                await delete_conversation(tx, left[0].id)
            break
        if not await users.delete_scope_batch(scope_id, tx):
            break
    return bool(scope_ids)


async def note_last_run(tx: Tx, run: Run, messages: Sequence[Message]) -> None:
    """A finish hook."""
    ended = run.completed_at or now()
    duration_ms = round((ended - run.created_at).total_seconds() * 1000)
    agent_store.set_last_run(tx, run.agent_id, LastRun(ended, duration_ms, run.stop_reason), unless_locked=True)


async def _attach_blocks(tx: Tx, agent_id: str, block_ids: Sequence[str]) -> None:
    # Locked, so that a block can't be relabelled between this read and the link that records its label.
    for block_id in sorted(set(block_ids)):
        await block_store.attach(tx, agent_id, await block_store.BLOCKS.lock(tx, block_id))


async def _find_tools(tx: Tx, names: Sequence[str], ids: Sequence[str], optional: Sequence[str] = ()) -> list[Tool]:
    found = await TOOLS.by_ids(tx, ids)
    if unknown := [id for id in ids if id not in found]:
        raise TOOLS.missing(unknown[0])
    for name in dict.fromkeys([*names, *optional]):
        if tool := await TOOLS.named(tx, name):
            found[tool.id] = tool
        elif name in names:
            raise Invalid(f"No tool is named {name!r}.")
    return list(found.values())


def rules_with(agent: Agent, tools: Sequence[Tool], base_rules: bool | None) -> tuple[ToolRule, ...]:
    """The agent's rules, and those that come with these new tools."""
    rules = agent.tool_rules
    if base_rules is None:
        base_rules = agent.agent_type != "letta_v1_agent" or not allows_parallel_calls(rules)
    added = base_tool_rules(tool.name for tool in tools) if base_rules else []
    added += [ToolRule("requires_approval", tool.name) for tool in tools if tool.default_requires_approval]

    def settled(rule: ToolRule) -> bool:
        if rule.type == "requires_approval":
            return has_rule(rules, rule.type, rule.tool_name)
        # Whether a tool ends the turn is the user's to say.
        return has_rule(rules, "exit_loop", rule.tool_name) or has_rule(rules, "continue_loop", rule.tool_name)

    return (*rules, *(rule for rule in added if not settled(rule)))
