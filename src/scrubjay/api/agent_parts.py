"""How other features take part in an agent's creation, change, deletion and JSON.

A route module appends its `AgentPart` to `PARTS` when it is imported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scrubjay.api.routing import Call
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json
from scrubjay.store.paging import Where
from scrubjay.store.sql import Tx
from scrubjay.store.tags import Owner


@dataclass(frozen=True, slots=True)
class AgentChange:
    """Ids replace all that the agent holds. None leaves those as they are."""

    old: Agent | None  # None for a new agent
    new: Agent
    folder_ids: Sequence[str] | None = None
    identity_ids: Sequence[str] | None = None
    include_default_source: bool = False

    @property
    def enable_sleeptime(self) -> bool:
        """Whether this change turns it on."""
        return self.new.enable_sleeptime and not (self.old and self.old.enable_sleeptime)


class AgentPart:
    takes: tuple[str, ...] = ()  # the fields of `AgentChange` that it acts on; one that no part takes is refused

    async def save(self, call: Call, tx: Tx, change: AgentChange) -> None:
        """Runs once the agent is stored, in the same transaction. Raising undoes it all."""

    async def delete(self, call: Call, tx: Tx, agent: Agent) -> None:
        """Runs just before the agent's row goes, for whatever no foreign key removes."""

    async def show(self, call: Call, agents: Sequence[Agent], include: frozenset[str]) -> Mapping[str, Json]:
        """Fields to set in the agents' JSON, by agent id. `include` holds names such as "sources"."""
        return {}

    async def match_identity(
        self, call: Call, where: Where, owner: Owner, identity_id: str | None, identifier_keys: Sequence[str]
    ) -> None:
        """Narrows a list to the agents or blocks of some identities. Asked of the part that takes `identity_ids`."""


PARTS: list[AgentPart] = []


async def save_parts(call: Call, tx: Tx, change: AgentChange) -> None:
    for field in ("folder_ids", "identity_ids", "include_default_source", "enable_sleeptime"):
        if getattr(change, field) and not any(field in part.takes for part in PARTS):
            raise Invalid(f"This server doesn't support {field}.")
    for part in PARTS:
        await part.save(call, tx, change)


async def match_identity(
    call: Call, where: Where, owner: Owner, identity_id: str | None, identifier_keys: Sequence[str]
) -> Where:
    if identity_id or identifier_keys:
        part = next((part for part in PARTS if "identity_ids" in part.takes), None)
        if part is None:
            return where.add("1 = 0")
        await part.match_identity(call, where, owner, identity_id, identifier_keys)
    return where
