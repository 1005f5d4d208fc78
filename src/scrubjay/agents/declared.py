"""Creates the agents that the config names, and keeps them in step with it. Their memory is never overwritten."""

from collections.abc import Iterable

from msgspec.structs import replace

from scrubjay.agents.lifecycle import create_agent, new_block, update_agent
from scrubjay.context.profile import STORED_KEYS
from scrubjay.context.snapshot import ConfigSnapshot
from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import STOCK_DESCRIPTIONS
from scrubjay.domain.records import Json
from scrubjay.domain.scopes import derived_id
from scrubjay.store import blocks as block_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Store, Tx

_AUTHOR = "config"
# In an agent's metadata: the fields that the config has set, so that one dropped from the file is reset.
_SET_KEYS = "scrubjay_config_keys"


async def declared_ids(store: Store, names: Iterable[str]) -> dict[str, str]:
    """The id of the agent that each `[agents.NAME]` table describes. A stored agent of that name is adopted."""
    ids = {}
    for name in names:
        # The same on every node, so that nodes starting together can't make the agent twice.
        derived = derived_id("agent", f"declared/{name}")
        found = await AGENTS.find(store, derived) or await AGENTS.named(store, name)
        ids[name] = found.id if found else derived
    return ids


async def declare_agents(tx: Tx, snapshot: ConfigSnapshot, earlier: ConfigSnapshot | None = None) -> None:
    """`tx` is the default project's, with the built-in tools installed. Raises Duplicate if another node was quicker.

    An agent that `earlier` declared in the same way is left alone, with what has been changed through the API.
    """
    for name in sorted(snapshot.declared):  # so that two nodes lock the rows in the same order
        unchanged = earlier and name in earlier.declared and _declaration(earlier, name) == _declaration(snapshot, name)
        if not (unchanged and await AGENTS.find(tx, snapshot.ids[name])):
            await _declare(tx, snapshot, name)


def _declaration(snapshot: ConfigSnapshot, name: str) -> tuple[Json, dict[str, str]]:
    return _fields(snapshot, name), snapshot.declared[name].keys.profile.memory


async def _declare(tx: Tx, snapshot: ConfigSnapshot, name: str) -> None:
    wanted, memory = _declaration(snapshot, name)
    found = await AGENTS.find(tx, snapshot.ids[name])
    if found is None:
        blocks = [new_block(*each) for each in (dict.fromkeys(STOCK_DESCRIPTIONS, "") | memory).items()]
        agent = _with_config(Agent(id=snapshot.ids[name], name=name), name, wanted)
        await create_agent(tx, agent, blocks=blocks, author=_AUTHOR)
        return
    stored = await AGENTS.lock(tx, found.id)
    if (agent := _with_config(stored, name, wanted)) != stored:
        await update_agent(tx, agent)
    held = {block.label for block in await block_store.of_agent(tx, agent.id)}
    for block in (new_block(label, value) for label, value in memory.items() if label not in held):
        await block_store.insert(tx, block, _AUTHOR)
        await block_store.attach(tx, agent.id, block)


def _fields(snapshot: ConfigSnapshot, name: str) -> Json:
    keys = snapshot.declared[name].keys
    fields = {key: value for key in STORED_KEYS if (value := getattr(keys.profile, key)) is not None}
    # The default model is looked up at each turn, and must not undo a model that was chosen through the API.
    model = fields.pop("model", None)
    if "model" in keys.own:
        fields["model"] = snapshot.model_aliases.handle(model, snapshot.default_model)
    return fields


def _with_config(agent: Agent, name: str, wanted: Json) -> Agent:
    blank, metadata = Agent(id=agent.id, name=name), dict(agent.metadata or {})
    earlier = metadata.pop(_SET_KEYS, None)
    dropped = {key: getattr(blank, key) for key in STORED_KEYS if isinstance(earlier, list) and key in earlier}
    metadata |= {_SET_KEYS: sorted(wanted)} if wanted else {}
    return replace(agent, name=name, metadata=metadata or None, **(dropped | wanted))
