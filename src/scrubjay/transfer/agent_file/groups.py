"""Groups in an agent file. Only a sleep-time group is imported."""

from collections.abc import Sequence

from scrubjay.agents.sleeptime import MAX_UNREAD_RUNS
from scrubjay.domain.agents import Agent
from scrubjay.domain.groups import Group
from scrubjay.transfer.agent_file.entries import GroupEntry
from scrubjay.transfer.agent_file.ids import IdMap


def read_group(entry: GroupEntry, id: str, ids: IdMap, agents: Sequence[Agent], warnings: list[str]) -> Group | None:
    manager = entry.manager_config
    if manager.manager_type != "sleeptime" or not manager.manager_agent_id:
        kind = manager.manager_type[:50]
        warnings.append(f"{entry.id} was left out, but not its agents: a {kind} group can't run here.")
        return None
    if manager.manager_agent_id in entry.agent_ids:
        warnings.append(f"The manager of {entry.id} was left out of its helpers.")
    group = Group(
        id=id,
        **entry.dates(),
        kind="sleeptime",
        manager_id=ids.find("agent", manager.manager_agent_id),
        agent_ids=ids.all("agent", (each for each in entry.agent_ids if each != manager.manager_agent_id)),
        description=entry.description,
        frequency=min(manager.sleeptime_agent_frequency or 5, MAX_UNREAD_RUNS),
        turns=min(max(entry.turns_counter, 0), MAX_UNREAD_RUNS),
    )
    # Agents that are each other's helpers would start passes without end.
    members = [agent for agent in agents if agent.id in (group.manager_id, *group.agent_ids)]
    if any((agent.agent_type == "sleeptime_agent") != (agent.id in group.agent_ids) for agent in members):
        rule = "a group's helpers must be of type sleeptime_agent, and its manager must not"
        warnings.append(f"{entry.id} was left out, but not its agents: {rule}.")
        return None
    for agent in members:
        if agent.id == group.manager_id and not agent.enable_sleeptime:
            warnings.append(f"{agent.name} has a sleep-time agent, which rests until you set `enable_sleeptime`.")
    return group
