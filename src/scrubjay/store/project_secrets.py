"""Queries on the secrets of a whole project."""

from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.project_secrets import MAX_SECRETS, ProjectSecret
from scrubjay.domain.records import new_id, now
from scrubjay.store.sql import Duplicate, Sql, Tx, cached, value
from scrubjay.store.table import Table

PROJECT_SECRETS = Table("project_secrets", ProjectSecret, "Secret", fixed={"name": lambda s: s.key}, secrets=["value"])

_ALL = f"SELECT {PROJECT_SECRETS.stored} FROM project_secrets WHERE project = ? ORDER BY name"


async def listed(sql: Sql) -> tuple[ProjectSecret, ...]:
    return await cached(sql, "secrets", sql.project, PROJECT_SECRETS.load, _ALL, sql.project)


async def values(sql: Sql) -> dict[str, str]:
    return {secret.key: secret.value for secret in await listed(sql) if secret.value}


async def put(tx: Tx, key: str, text: str) -> ProjectSecret:
    """The old value is never decrypted, so one whose key is lost can be replaced."""
    query = "SELECT data, NULL FROM project_secrets WHERE project = ? AND name = ?" + tx.for_update
    if rows := await tx.rows(query, tx.project, key):
        old = PROJECT_SECRETS.load(tx, rows[0])
        secret = ProjectSecret(id=old.id, created_at=old.created_at, updated_at=now(), key=key, value=text)
        await PROJECT_SECRETS.update(tx, secret)
        return secret
    if await value(tx, "SELECT count(*) FROM project_secrets WHERE project = ?", tx.project) >= MAX_SECRETS:
        raise Invalid(f"A project can have {MAX_SECRETS} secrets. Delete one first.")
    secret = ProjectSecret(id=new_id("secret"), key=key, value=text)
    try:
        async with tx.savepoint():
            await PROJECT_SECRETS.insert(tx, secret)
    except Duplicate:  # another node has just added it
        return await put(tx, key, text)
    return secret


async def delete(tx: Tx, key: str) -> None:
    if not await tx.change("DELETE FROM project_secrets WHERE project = ? AND name = ?", tx.project, key):
        raise NotFound(f"The project has no secret named {key!r}.")
