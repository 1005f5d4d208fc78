"""Named keys, which are confined to a project, and access tokens, which are confined to agents."""

import hashlib
import secrets
from datetime import datetime
from typing import Literal

from scrubjay.domain.records import Record, Value

KEY_PREFIX = "sjk_"
TOKEN_PREFIX = "sjt_"

Rights = Literal["read", "full", "metrics"]
Access = Literal["read_messages", "write_messages", "read_agent", "write_agent"]


class ApiKey(Record, kw_only=True, frozen=True):
    name: str
    project: str
    digest: str
    hint: str  # the secret's last characters, by which a person can tell keys apart
    rights: Rights
    rate_limit: int | None = None  # requests a minute, with those of its access tokens
    expires_at: datetime | None = None
    revoked_at: datetime | None = None


class Grant(Value, frozen=True):
    agent_id: str
    access: tuple[Access, ...]


class AccessToken(Record, kw_only=True, frozen=True):
    project: str
    digest: str
    key_id: str | None  # the named key that made it
    origin: str  # the one web origin that may use it
    grants: tuple[Grant, ...]
    expires_at: datetime

    def allows(self, agent_id: str, access: Access) -> bool:
        return any(grant.agent_id == agent_id and access in grant.access for grant in self.grants)


def new_secret(prefix: str) -> str:
    return prefix + secrets.token_hex(24)


def digest_of(secret: str) -> str:
    """A fast hash is enough, as a secret is 192 random bits and can't be guessed from a list."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
