"""Creates the agents that the config names, and keeps them in step with it. Their memory is never overwritten."""

from functools import partial

from msgspec.structs import replace

from scrubjay.agents.lifecycle import create_agent, update_agent
from scrubjay.context.builder import ContextBuilder
from scrubjay.context.profile import STORED_KEYS
from scrubjay.context.settings import declared_id
from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import DEFAULT_LIMIT, STOCK_DESCRIPTIONS, Block
from scrubjay.domain.records import Json, new_id
from scrubjay.store import blocks as block_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Duplicate, Store, Tx

_AUTHOR = "config"
# In an agent's metadata: the fields that the config has set, so that one dropped from the file is reset.
_SET_KEYS = "scrubjay_config_keys"


async def declare_agents(store: Store, contexts: ContextBuilder) -> None:
    """`store` is the default project's, with the built-in tools installed."""
    if not contexts.settings.declared:
        return
    for retries_left in (2, 1, 0):
        try:
            ids = await store.write(partial(_declare_all, contexts))
            break
        except Duplicate:
            # Another node made an agent first, and the next try finds it.
            if not retries_left:
                raise
    for name, agent_id in ids.items():
        contexts.settings.bind(name, agent_id)


async def _declare_all(contexts: ContextBuilder, tx: Tx) -> dict[str, str]:
    # Sorted, so that two nodes lock the rows in the same order.
    return {name: await _declare(tx, contexts, name) for name in sorted(contexts.settings.declared)}


async def _declare(tx: Tx, contexts: ContextBuilder, name: str) -> str:
    wanted, memory = _fields(contexts, name), contexts.settings.declared[name].keys.profile.memory
    found = await AGENTS.find(tx, declared_id(name)) or await AGENTS.named(tx, name)
    if found is None:
        blocks = [_block(label, value) for label, value in (dict.fromkeys(STOCK_DESCRIPTIONS, "") | memory).items()]
        agent = _in_step(Agent(id=declared_id(name), name=name), name, wanted)
        return (await create_agent(tx, agent, blocks=blocks, author=_AUTHOR)).id
    stored = await AGENTS.lock(tx, found.id)
    if (agent := _in_step(stored, name, wanted)) != stored:
        await update_agent(tx, agent)
    held = {block.label for block in await block_store.of_agent(tx, agent.id)}
    for block in (_block(label, value) for label, value in memory.items() if label not in held):
        await block_store.insert(tx, block, _AUTHOR)
        await block_store.attach(tx, agent.id, block)
    return agent.id


def _fields(contexts: ContextBuilder, name: str) -> Json:
    keys = contexts.settings.declared[name].keys
    fields = {key: value for key in STORED_KEYS if (value := getattr(keys.profile, key)) is not None}
    # The default model is looked up at each turn, and must not undo a model that was chosen through the API.
    model = fields.pop("model", None)
    return fields | ({"model": contexts.handle(model)} if "model" in keys.own else {})


def _in_step(agent: Agent, name: str, wanted: Json) -> Agent:
    blank, metadata = Agent(id=agent.id, name=name), dict(agent.metadata or {})
    earlier = metadata.pop(_SET_KEYS, None)
    dropped = {key: getattr(blank, key) for key in STORED_KEYS if isinstance(earlier, list) and key in earlier}
    metadata |= {_SET_KEYS: sorted(wanted)} if wanted else {}
    return replace(agent, name=name, metadata=metadata or None, **(dropped | wanted))


def _block(label: str, value: str) -> Block:
    description, limit = STOCK_DESCRIPTIONS.get(label), max(DEFAULT_LIMIT, len(value))
    return Block(id=new_id("block"), label=label, value=value, description=description, limit=limit)
