"""What an MCP request acts on, and with which rights."""

from typing import NamedTuple

from scrubjay.api.routing import Call
from scrubjay.domain.agents import Agent
from scrubjay.domain.keys import Access
from scrubjay.domain.scopes import Scope


class Target(NamedTuple):
    call: Call
    agent: Agent
    request_id: str | int | None = None

    @property
    def scope(self) -> Scope:
        return self.call.scope(self.agent.id)

    def may(self, access: Access) -> bool:
        return self.call.caller.may(self.agent.id, access)
