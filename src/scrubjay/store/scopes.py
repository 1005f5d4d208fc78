"""Queries on scopes and users. Neither has a row until something is stored for it."""

from scrubjay.domain.scopes import Scope, User, derived_id
from scrubjay.store.paging import Page, Where, json_field
from scrubjay.store.sql import IN_PROJECT, Sql, Tx
from scrubjay.store.table import Table

USERS = Table("users", User, "User", fixed={"user_id": lambda u: u.user_id})


def row_id(sql: Sql, user_id: str) -> str:
    return derived_id("user", sql.project, user_id)


async def find_user(sql: Sql, user_id: str) -> User | None:
    return await USERS.find(sql, row_id(sql, user_id))


async def timezone_of(sql: Sql, user_id: str | None) -> str | None:
    """The zone that the user has set, if there is a user and they have."""
    user = await find_user(sql, user_id) if user_id else None
    return user.timezone if user else None


async def page_users(sql: Sql, page: Page, search: str | None) -> list[User]:
    """`search` is part of an id or of a name, in any letter case."""
    where = Where().contains(f"(user_id || ' ' || coalesce({json_field(sql, 'name')}, ''))", search)
    return await USERS.page(sql, page, where)


async def lock_user(tx: Tx, user_id: str) -> User:
    """The user's row, made if there is none."""
    await USERS.insert_if_absent(tx, User(id=row_id(tx, user_id), user_id=user_id))
    return await USERS.lock(tx, row_id(tx, user_id))


async def lock(tx: Tx, scope: Scope) -> None:
    """Locks the scope's row, made if there is none. Rows that belong to the scope refer to it, and go with it."""
    query = f"SELECT 1 FROM scopes WHERE id = ?{tx.for_update}"
    if await tx.rows(query, scope.id):
        return
    await ensure(tx, scope)
    await tx.rows(query, scope.id)


async def ensure(tx: Tx, scope: Scope) -> None:
    """Makes the scope's row if there is none."""
    if scope.user_id:
        await lock_user(tx, scope.user_id)
    await tx.rows(
        "INSERT INTO scopes (id, project, agent_id, audience, isolation) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(scope.id, tx.project, scope.agent_id, scope.audience, scope.isolation),
    )


async def find(sql: Sql, scope_id: str) -> Scope | None:
    """The scope with this id, without its isolated blocks. The owner's needs no row."""
    if not scope_id.startswith("scope-"):
        return Scope(scope_id)
    query = f"SELECT agent_id, audience, isolation FROM scopes WHERE id = ? AND {IN_PROJECT}"
    return next((Scope(*row) for row in await sql.rows(query, scope_id, sql.project)), None)


async def of_audience(sql: Sql, audience: str, agent_id: str | None) -> list[Scope]:
    """The audience's scopes with one agent, isolated ones included. With None, its stored scopes with any agent."""
    query = "SELECT agent_id, audience, isolation FROM scopes WHERE audience = ?"
    if agent_id is None:
        return [Scope(*row) for row in await sql.rows(f"{query} AND project = ?", audience, sql.project)]
    rows = await sql.rows(f"{query} AND agent_id = ? AND isolation IS NOT NULL", audience, agent_id)
    return [Scope(agent_id, audience), *(Scope(*row) for row in rows)]
