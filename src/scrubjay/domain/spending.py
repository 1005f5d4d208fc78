"""Who pays for a model call, and how calls are collected on their way to the ledger."""

from contextvars import ContextVar
from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.domain.budgets import BudgetKind
from scrubjay.domain.prompts import Usage
from scrubjay.domain.runs import ContextRequest, Run
from scrubjay.domain.scopes import OWNER, user_of


class Account(NamedTuple):
    """What one budget is held against."""

    kind: BudgetKind
    id: str  # of the agent or key
    audience: str = OWNER  # of a user's account with that agent


class Payer(NamedTuple):
    agent_id: str  # the agent that makes the call; empty if none does
    audience: str = OWNER
    key_id: str | None = None
    for_agents: tuple[str, ...] = ()  # the agents that it works for, whose budgets pay as well

    @property
    def agent_ids(self) -> list[str]:
        return [id for id in dict.fromkeys((self.agent_id, *self.for_agents)) if id]

    @property
    def accounts(self) -> list[Account]:
        return [
            *(Account("agent", id) for id in self.agent_ids),
            *(Account("user", id, self.audience) for id in self.agent_ids if self.audience != OWNER),
            *([Account("key", self.key_id)] if self.key_id else []),
        ]


def payer_of(request: ContextRequest, owner_id: str, speaker_id: str) -> Payer:
    """For a turn in a conversation of `owner_id`. In a chat that people share, whoever wrote pays."""
    audience, sender = request.audience or OWNER, request.sender
    if sender and not user_of(audience):
        audience = f"user:{sender.user_id}" if sender.user_id else OWNER if sender.owner else audience
    return Payer(speaker_id, audience, request.key_id, (owner_id, *request.for_agents))


def paid_by(parent: Run, request: ContextRequest) -> ContextRequest:
    """The request of a turn that `parent` causes, so that passing work on escapes no budget."""
    given = parent.request
    agents = tuple(dict.fromkeys((*given.for_agents, parent.agent_id, parent.speaker_id or parent.agent_id)))
    return replace(request, key_id=given.key_id, key_unlimited=given.key_unlimited, for_agents=agents)


class Charge(NamedTuple):
    model: str
    usage: Usage


# Whoever will write the ledger sets a list here, and every model call that its task makes is added to it.
current_charges: ContextVar[list[Charge] | None] = ContextVar("current_charges", default=None)
