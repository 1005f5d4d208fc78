"""Short-lived tokens with which a web page can talk to the agents that they name."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal, TypedDict

from msgspec import Meta, Struct

from scrubjay.api.responses import EmptyJson
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import NotFound
from scrubjay.domain.keys import (
    TOKEN_PREFIX,
    Access,
    AccessToken,
    Grant,
    digest_of,
    future,
    new_secret,
    origin_of,
    seal_of,
)
from scrubjay.domain.records import new_id, now
from scrubjay.domain.scopes import OWNER, user_of
from scrubjay.store import keys
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Tx

router = Router("/v1/client-side-access-tokens")

_LIFETIME = timedelta(minutes=5)


class TokenPolicy(Struct):
    id: str
    type: Literal["agent"]
    access: Annotated[tuple[Access, ...], Meta(max_length=100)]


class TokenCreate(Struct):
    hostname: Annotated[str, Meta(max_length=300)]
    policy: Annotated[list[TokenPolicy], Meta(min_length=1, max_length=100)]
    expires_at: datetime | None = None
    user_id: str | None = None


class GrantJson(TypedDict):
    id: str
    type: Literal["agent"]
    access: Sequence[Access]


class AccessPolicyJson(TypedDict):
    version: str
    data: Sequence[GrantJson]


class AccessTokenJson(TypedDict):
    id: str
    token: str
    user_id: str | None
    hostname: str
    expiresAt: datetime
    policy: AccessPolicyJson


class AccessTokenPageJson(TypedDict):
    tokens: Sequence[AccessTokenJson]
    hasNextPage: bool


def _token_json(token: AccessToken, shown: str) -> AccessTokenJson:
    policy: list[GrantJson] = [
        {"id": grant.agent_id, "type": "agent", "access": grant.access} for grant in token.grants
    ]
    return {
        "id": token.id,
        "token": shown,
        "user_id": user_of(token.audience),
        "hostname": token.origin,
        "expiresAt": token.expires_at,
        "policy": {"version": "1", "data": policy},
    }


@router.post(users=True)
async def create_access_token(call: Call, body: TokenCreate) -> AccessTokenJson:
    """Only this reply holds the token; the store keeps its hash."""
    secret = new_secret(TOKEN_PREFIX)
    token = AccessToken(
        id=new_id("token"),
        project=call.caller.project,
        digest=digest_of(secret),
        key_id=call.caller.key_id,
        admin_seal="" if call.caller.key_id else seal_of(secret, call.caller.admin_key),
        origin=origin_of(body.hostname),
        grants=tuple(Grant(policy.id, policy.access) for policy in body.policy),
        audience=call.audience or OWNER,
        expires_at=future(body.expires_at or now() + _LIFETIME),
    )

    async def create(tx: Tx) -> None:
        for grant in token.grants:
            await AGENTS.get(tx, grant.agent_id)
        await keys.add_token(tx, token)

    await call.store.write(create)
    return _token_json(token, secret)


@router.get()
async def list_access_tokens(
    call: Call,
    agentId: str | None = None,
    limit: Annotated[float, Meta(ge=0, le=10_000)] = 10,
    offset: Annotated[float, Meta(ge=0, le=1e9)] = 0,
) -> AccessTokenPageJson:
    """Those that have not expired, newest first. `token` holds a token's id, which serves to delete it."""
    found = await keys.live_tokens(call.store, agentId, int(limit) + 1, int(offset))
    shown = [_token_json(token, token.id) for token in found[: int(limit)]]
    return {"tokens": shown, "hasNextPage": len(found) > limit}


@router.delete("/{token}")
async def delete_access_token(call: Call, token: str) -> EmptyJson:
    """Takes the token or its id."""
    if not await call.store.write(lambda tx: keys.delete_token(tx, token, digest_of(token))):
        raise NotFound("There is no such access token.")
    return {}
