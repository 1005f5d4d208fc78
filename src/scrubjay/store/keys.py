"""Queries on named keys and access tokens. Those that find a caller look in every project."""

from scrubjay.domain.errors import NotFound
from scrubjay.domain.keys import AccessToken, ApiKey
from scrubjay.domain.records import micros, now
from scrubjay.store.sql import Sql, Tx, unique
from scrubjay.store.table import Table

KEYS = Table(
    "api_keys",
    ApiKey,
    "Key",
    {"name": lambda k: k.name, "digest": lambda k: k.digest, "revoked": lambda k: int(k.revoked_at is not None)},
)
TOKENS = Table(
    "access_tokens",
    AccessToken,
    "Access token",
    {
        "digest": lambda t: t.digest,
        "key_id": lambda t: t.key_id,
        "origin": lambda t: t.origin,
        "expires_at": lambda t: micros(t.expires_at),
    },
)


async def add_key(tx: Tx, key: ApiKey) -> None:
    with unique(f"A key is already named {key.name!r}. Revoke it, or choose another name."):
        await KEYS.insert(tx.within(key.project), key)


async def all_keys(sql: Sql) -> list[ApiKey]:
    return [KEYS.load(sql, row) for row in await sql.rows("SELECT data FROM api_keys ORDER BY seq")]


async def project_has_keys(sql: Sql) -> bool:
    """Whether a key has ever been able to change the project. What a revoked one wrote is still there."""
    rows = await sql.rows("SELECT data FROM api_keys WHERE project = ?", sql.project)
    return any(KEYS.load(sql, row).rights == "full" for row in rows)


async def lock_key(tx: Tx, id_or_name: str) -> ApiKey:
    """A name means the key that now bears it, or else the one that bore it last."""
    query = "SELECT data FROM api_keys WHERE id = ?1 OR name = ?1 ORDER BY revoked, seq DESC LIMIT 1"
    if rows := await tx.rows(query + tx.for_update, id_or_name):
        return KEYS.load(tx, rows[0])
    raise NotFound("No key has this id or name.")  # not quoted, in case the secret itself was given


async def key_with(sql: Sql, digest: str) -> ApiKey | None:
    rows = await sql.rows("SELECT data FROM api_keys WHERE digest = ?", digest)
    return KEYS.load(sql, rows[0]) if rows else None


async def token_with(sql: Sql, digest: str) -> tuple[AccessToken, ApiKey | None] | None:
    """The token, and the named key that made it."""
    query = "SELECT t.data, k.data FROM access_tokens t LEFT JOIN api_keys k ON k.id = t.key_id WHERE t.digest = ?"
    rows = await sql.rows(query, digest)
    return (TOKENS.load(sql, rows[0]), KEYS.load(sql, rows[0][1:]) if rows[0][1] else None) if rows else None


async def add_token(tx: Tx, token: AccessToken) -> None:
    await TOKENS.insert(tx, token)
    agents = {(token.id, grant.agent_id) for grant in token.grants}
    await tx.many("INSERT INTO token_agents (token_id, agent_id) VALUES (?, ?)", agents)


async def live_tokens(sql: Sql, agent_id: str | None, limit: int, offset: int) -> list[AccessToken]:
    where, args = "expires_at > ?", [micros(now()), *([agent_id] if agent_id else [])]
    if agent_id:
        where += " AND EXISTS (SELECT 1 FROM token_agents WHERE token_id = access_tokens.id AND agent_id = ?)"
    return await TOKENS.select(sql, where, *args, tail=f"ORDER BY seq DESC LIMIT {limit:d} OFFSET {offset:d}")


async def delete_token(tx: Tx, id: str, digest: str) -> bool:
    query = "DELETE FROM access_tokens WHERE (id = ? OR digest = ?) AND project = ? RETURNING 1"
    return bool(await tx.rows(query, id, digest, tx.project))


async def has_token_for(sql: Sql, origin: str) -> bool:
    query = "SELECT 1 FROM access_tokens WHERE origin = ? AND expires_at > ? LIMIT 1"
    return bool(await sql.rows(query, origin, micros(now())))
