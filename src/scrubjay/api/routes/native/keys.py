"""Named keys. Only the admin key manages them."""

from datetime import datetime
from typing import Annotated, TypedDict

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from scrubjay.api.routing import Call, Router
from scrubjay.domain.budgets import Budget
from scrubjay.domain.keys import KEY_PREFIX, NAME_PATTERN, ApiKey, Rights, digest_of, future, new_secret
from scrubjay.domain.records import DEFAULT_PROJECT, new_id, now
from scrubjay.gateway.schedules import ended_keys
from scrubjay.store import keys
from scrubjay.store.sql import Tx

router = Router("/v1/keys")

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]


class KeyCreate(Struct, forbid_unknown_fields=True):
    name: Name
    project: Name = DEFAULT_PROJECT
    rights: Rights = "full"
    rate_limit: Annotated[int, Meta(ge=1, le=10_000_000)] | None = None
    budget: Budget | None = None
    expires_at: datetime | None = None


class KeyUpdate(Struct, forbid_unknown_fields=True):
    budget: Budget | None


class KeyJson(TypedDict):
    id: str
    created_at: datetime
    name: str
    project: str
    hint: str
    rights: Rights
    rate_limit: int | None
    budget: Budget | None
    expires_at: datetime | None
    revoked_at: datetime | None


class NewKeyJson(KeyJson):
    key: str


class RevokedKeyJson(KeyJson):
    schedules_paused: int


def _key_json(key: ApiKey) -> KeyJson:
    return {
        "id": key.id,
        "created_at": key.created_at,
        "name": key.name,
        "project": key.project,
        "hint": key.hint,
        "rights": key.rights,
        "rate_limit": key.rate_limit,
        "budget": key.budget,
        "expires_at": key.expires_at,
        "revoked_at": key.revoked_at,
    }


@router.post("/", admin=True)
async def create_key(call: Call, body: KeyCreate) -> NewKeyJson:
    """Only this reply holds the `key`; the store keeps its hash. `rate_limit` is in requests a minute."""
    secret = new_secret(KEY_PREFIX)
    if body.expires_at:
        body.expires_at = future(body.expires_at)
    key = ApiKey(id=new_id("key"), digest=digest_of(secret), hint=secret[-4:], **asdict(body))
    await call.store.write(lambda tx: keys.add_key(tx, key))
    return {**_key_json(key), "key": secret}


@router.get("/", admin=True)
async def list_keys(call: Call, project: str | None = None) -> list[KeyJson]:
    return [_key_json(key) for key in await keys.all_keys(call.store) if project in (None, key.project)]


@router.patch("/{key_id}", admin=True)
async def update_key(call: Call, key_id: str, body: KeyUpdate) -> KeyJson:
    """Takes an id or a name. Replaces the key's budget, and null removes it."""

    async def update(tx: Tx) -> ApiKey:
        key = replace(await keys.lock_key(tx, key_id), budget=body.budget or None)
        await keys.KEYS.update(tx.within(key.project), key)
        return key

    return _key_json(await call.store.write(update))


@router.delete("/{key_id}", admin=True)
async def revoke_key(call: Call, key_id: str, successor: str | None = None) -> RevokedKeyJson:
    """Takes an id or a name. The key's access tokens stop working too, and its project's data stays.

    Its schedules are paused, or else go on under the key `successor`.
    """

    async def revoke(tx: Tx) -> RevokedKeyJson:
        key = await keys.lock_key(tx, key_id)
        key = replace(key, revoked_at=key.revoked_at or now())
        await keys.KEYS.update(own := tx.within(key.project), key)
        if successor:
            await ended_keys.hand_over(own, key, await keys.lock_key(tx, successor), call.node.gateway.clock())
        return {**_key_json(key), "schedules_paused": await ended_keys.pause_all(own, key)}

    return await call.store.write(revoke)
