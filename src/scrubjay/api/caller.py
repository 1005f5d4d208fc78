"""Who makes a request. `auth/gate.py` decides it."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from scrubjay.domain.keys import Access, AccessToken
from scrubjay.domain.messages import Decider
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.scopes import Scope


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    project: str = DEFAULT_PROJECT
    admin: bool = False
    read_only: bool = False
    key_id: str | None = None
    has_budget: bool = False  # that key, or the one that made the token
    token: AccessToken | None = None  # the access token of a web page
    scope: Scope | None = None  # of the tool call whose token this is
    agent_id: str | None = None  # the agent whose tool that is
    admin_key: str = field(default="", repr=False)  # the key that made this caller an admin, if any
    sign_in: Path | None = None  # the file that exists for as long as a console's sign-in lasts

    @property
    def audience(self) -> str | None:
        """The one audience that a token is confined to. None for a key."""
        confined = self.token or self.scope
        return confined.audience if confined else None

    def may(self, agent_id: str, access: Access) -> bool:
        if self.token:
            return self.token.allows(agent_id, access)
        return access in ("read_agent", "read_messages") or not self.read_only

    def paying_for(self, request: ContextRequest) -> ContextRequest:
        key_id = self.token.key_id if self.token else self.key_id
        return replace(request, key_id=key_id, key_unlimited=not self.has_budget) if key_id else request

    @property
    def decider(self) -> Decider:
        """How an approval records this caller."""
        return Decider("admin") if self.admin else Decider("token" if self.token else "key", self.name)


ANONYMOUS = Caller("anonymous", read_only=True)
