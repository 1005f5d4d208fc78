"""What a turn is told about the people that its agent serves."""

from msgspec.structs import replace

from scrubjay.domain.identities import Identity
from scrubjay.domain.scopes import User
from scrubjay.store import scopes
from scrubjay.store.identities import IDENTITIES
from scrubjay.store.sql import Sql


async def identity_of(sql: Sql, user_id: str) -> Identity | None:
    return await IDENTITIES.first(sql, "identifier_key = ?", user_id)


async def of_user(sql: Sql, user_id: str) -> tuple[User, Identity | None]:
    """The user, who need not be stored, with the name that their identity gives."""
    user = await scopes.find_user(sql, user_id) or User(id="", user_id=user_id)
    identity = await identity_of(sql, user_id)
    return replace(user, name=identity.name) if identity else user, identity


async def serves_others(sql: Sql, agent_id: str) -> bool:
    """Whether the agent has a user or a group."""
    return bool(await sql.rows("SELECT 1 FROM scopes WHERE agent_id = ? AND audience > '' LIMIT 1", agent_id))
