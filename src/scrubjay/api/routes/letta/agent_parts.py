"""How other features take part in an agent's creation, change and JSON.

A route module appends its `AgentPart` to `PARTS` when it is imported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scrubjay.api.routing import Call
from scrubjay.domain.agents import Agent
from scrubjay.domain.records import Json
from scrubjay.store.sql import Tx


@dataclass(frozen=True, slots=True)
class AgentChange:
    """Ids replace all that the agent holds. None leaves those as they are."""

    old: Agent | None  # None for a new agent
    new: Agent
    folder_ids: Sequence[str] | None = None
    identity_ids: Sequence[str] | None = None
    include_default_source: bool = False


class AgentPart:
    async def save(self, call: Call, tx: Tx, change: AgentChange) -> None:
        """Runs once the agent is stored, in the same transaction. Raising undoes it all."""

    async def show(self, call: Call, agents: Sequence[Agent], include: frozenset[str]) -> Mapping[str, Json]:
        """Fields to set in the agents' JSON, by agent id. `include` holds names such as "sources"."""
        return {}


PARTS: list[AgentPart] = []
