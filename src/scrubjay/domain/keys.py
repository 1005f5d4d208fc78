"""Named keys, which are confined to a project, and access tokens, which are confined to agents."""

import hashlib
import hmac
import re
import secrets
from datetime import UTC, datetime
from typing import Literal
from urllib.parse import urlsplit

from scrubjay.domain.budgets import Budget
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Record, Value, now
from scrubjay.domain.scopes import OWNER

KEY_PREFIX = "sjk_"
TOKEN_PREFIX = "sjt_"
NAME_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,63}(?![\s\S])"  # of a key or project; `$` would let a final newline in

Rights = Literal["read", "full", "metrics"]
Access = Literal["read_messages", "write_messages", "read_agent", "write_agent", "approve"]


class ApiKey(Record, kw_only=True, frozen=True):
    name: str
    project: str
    digest: str
    hint: str  # the secret's last characters, by which a person can tell keys apart
    rights: Rights
    rate_limit: int | None = None  # requests a minute, with those of its access tokens
    budget: Budget | None = None
    expires_at: datetime | None = None
    revoked_at: datetime | None = None


class Grant(Value, frozen=True):
    agent_id: str
    access: tuple[Access, ...]


class AccessToken(Record, kw_only=True, frozen=True):
    project: str
    digest: str
    key_id: str | None  # the named key that made it
    admin_seal: str = ""  # otherwise this ties it to the admin key
    origin: str  # the one web origin that may use it
    grants: tuple[Grant, ...]
    audience: str = OWNER  # it reaches no other
    expires_at: datetime

    def allows(self, agent_id: str, access: Access) -> bool:
        return any(grant.agent_id == agent_id and access in grant.access for grant in self.grants)


def new_secret(prefix: str) -> str:
    return prefix + secrets.token_hex(24)


def digest_of(secret: str) -> str:
    """A fast hash is enough, as a secret is 192 random bits and can't be guessed from a list."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def seal_of(token_secret: str, admin_key: str) -> str:
    """An admin key may be a weak password. The store lacks the token's secret, so guesses can't be tried on this."""
    return hmac.new(token_secret.encode(errors="replace"), admin_key.encode(), "sha256").hexdigest()


def future(expires_at: datetime) -> datetime:
    """A time with no zone is read as UTC."""
    expires_at = expires_at if expires_at.tzinfo else expires_at.replace(tzinfo=UTC)
    if expires_at <= now():
        raise Invalid("expires_at is in the past.")
    return expires_at


def origin_of(url: str) -> str:
    """The URL's origin as a browser writes it."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", host):
            raise ValueError
        port = "" if parts.port in (None, 443 if parts.scheme == "https" else 80) else f":{parts.port}"
    except ValueError:
        raise Invalid("hostname is the address of the page that uses the token, such as https://example.com.") from None
    return f"{parts.scheme}://[{host}]{port}" if ":" in host else f"{parts.scheme}://{host}{port}"
