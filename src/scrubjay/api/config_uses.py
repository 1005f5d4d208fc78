"""Where the config names an agent, and the changes that take it out."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from scrubjay.config.toml_lines import KeyPath
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.node_config import NodeConfig
from scrubjay.store.sql import Store


@dataclass
class ConfigUses:
    changes: dict[KeyPath, Any] = field(default_factory=dict)  # a list's later items first, so that indexes hold
    channels: list[str] = field(default_factory=list)  # no change is made for these: each needs another agent
    bindings: list[str] = field(default_factory=list)
    handoffs: list[str] = field(default_factory=list)


async def config_uses(config: NodeConfig, store: Store, agent: Agent) -> ConfigUses:
    """`store` is the default project's."""
    snapshot, uses = config.snapshot, ConfigUses()

    async def means_it(name: str | None) -> bool:
        with suppress(NotFound, Invalid):
            return (await snapshot.find_agent(store, name or snapshot.default_agent or "")).id == agent.id
        return False

    own = next((name for name, id in snapshot.ids.items() if id == agent.id), None)
    named = {
        key: None
        for key, name in (*config.gateway.named_agents(), *config.links.named_agents())
        if await means_it(name)
    }
    for key in sorted(named, key=lambda key: key[-2] if isinstance(key[-2], int) else 0, reverse=True):
        if key[0] == "channels":
            uses.channels.append(str(key[1]))
        elif key[:2] != ("agents", own):
            uses.changes[key[:-1]] = None
            if key[0] == "bindings":
                match = config.gateway.bindings[int(key[1])].match
                place = match.peer or match.guild_id or match.team_id
                uses.bindings.append(f"{match.account or match.channel}{f' ({place})' if place else ''}")
            elif key[0] != "cron":
                uses.handoffs.append(str(key[1]) if key[0] == "agents" else "[defaults]")
    for server, table in config.tools.mcp.servers.items():
        given = [None] if table.agents is None else table.agents
        if len(kept := [name for name in given if not await means_it(name)]) < len(given):
            uses.changes["mcp", "servers", server, "agents"] = kept
    if own:
        uses.changes |= {("agents", own): None} | _successors_workspace(config, own)
    return uses


def _successors_workspace(config: NodeConfig, leaving: str) -> dict[KeyPath, Any]:
    """The default agent has a folder of another name, so the next one would lose sight of its own files."""
    snapshot = config.snapshot
    successor = next((name for name in snapshot.declared if name != leaving), None)
    if leaving != snapshot.default_agent or successor is None:
        return {}
    keys, folder = snapshot.declared[successor].keys, snapshot.home / f"workspace-{successor}"
    has_chosen = keys.profile.workspace is False or ("workspace" in keys.own and keys.profile.workspace is not True)
    return {} if has_chosen or not folder.is_dir() else {("agents", successor, "workspace"): str(folder)}
