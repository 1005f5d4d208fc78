"""Queries for an import that is written in many commits and shown in one.

Its agents, scopes, conversations and archives wait in a project of their own, which has the import's id. What they
hold is in the real project already: passages, which only their archive leads to, and messages, which `PUBLISHED` hides.
"""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Conflict
from scrubjay.domain.records import micros, now
from scrubjay.domain.scopes import Scope
from scrubjay.store import agents
from scrubjay.store.archives import delete_passage_batch
from scrubjay.store.sql import Sql, Tx, in_batch, marks, value

# With NOT EXISTS, statistics from the time of an import would tell PostgreSQL that hardly any message passes.
_PUBLISHED = (
    "coalesce((SELECT i.published FROM staged_messages sm JOIN imports i ON i.id = sm.import_id"
    " WHERE sm.message_seq = {}.seq), 1) <> 0"
)
PUBLISHED = _PUBLISHED.format("m")  # a test of a message `m`
PUBLISHED_ROW = _PUBLISHED.format("messages")  # the same where the table has no alias

LEASE_SECONDS = 60
_DELETED = "The agent or the user was deleted during the import."
_NEVER = 2**62
_BATCH = 500
_FIRST = f"SELECT message_seq FROM staged_messages WHERE import_id = ? ORDER BY message_seq LIMIT {_BATCH}"


def _lease_end() -> int:
    return micros(now()) + LEASE_SECONDS * 1_000_000


async def begin(tx: Tx, id: str, target: str) -> bool:
    """False while another import has the target."""
    query = "INSERT INTO imports (id, project, target, leased_until) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    return await tx.change(query, id, tx.project, target, _lease_end())


async def renew(tx: Tx, id: str) -> None:
    if not await tx.change("UPDATE imports SET leased_until = ? WHERE id = ? AND leased_until > 0", _lease_end(), id):
        raise Conflict(f"The import stood still for {LEASE_SECONDS} s and was taken back. Try again.")


async def under_way(sql: Sql) -> bool:
    return bool(await sql.rows("SELECT 1 FROM imports WHERE published = 0 LIMIT 1"))


async def unattended(sql: Sql, *, leased_too: bool = False) -> list[str]:
    """In any project."""
    query = "SELECT id FROM imports WHERE leased_until < ?"
    return [id for (id,) in await sql.rows(query, _NEVER if leased_too else micros(now()))]


async def add_scopes(tx: Tx, id: str, scopes: Collection[Scope]) -> None:
    """Without the rows of their users, which the whole project shares."""
    await tx.within(id).many(
        "INSERT INTO scopes (id, project, agent_id, audience, isolation) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        [(scope.id, id, scope.agent_id, scope.audience, scope.isolation) for scope in scopes],
    )


async def keep_scope(tx: Tx, scope: Scope) -> None:
    """Locks a scope that the project has. A new conversation would bring it back, and its user, after an erasure."""
    if not await tx.rows(f"SELECT 1 FROM scopes WHERE id = ?{tx.for_update}", scope.id):
        raise Conflict(_DELETED)


async def add_system_messages(tx: Tx, id: str, conversations: Sequence[Conversation]) -> None:
    """Those of conversations that were just made in the import's project."""
    ids, hidden = [each.id for each in conversations], tx.within(id)
    seqs = f"SELECT -seq FROM conversations WHERE id IN ({marks(ids)})"
    await hidden.rows(f"UPDATE messages SET project = ? WHERE seq IN ({seqs})", tx.project, *ids)
    query = f"INSERT INTO staged_messages (message_seq, import_id) SELECT seq, ? FROM messages WHERE seq IN ({seqs})"
    await hidden.rows(query, id, *ids)


async def add_messages(tx: Tx, id: str, seqs: Sequence[int], scope_ids: Collection[str]) -> None:
    """Hides messages that were just inserted in those scopes, and takes them out of the search index's queue."""
    queued = await tx.rows(
        f"DELETE FROM unindexed_messages WHERE scope_id IN ({marks(list(scope_ids))}) AND message_seq BETWEEN ? AND ?"
        f" AND message_seq + 0 IN ({marks(seqs)}) RETURNING message_seq, scope_id",
        *(*scope_ids, min(seqs), max(seqs), *seqs),
    )
    scope_of = {row[0]: row[1] for row in queued}
    rows = [(seq, id, scope_of.get(seq)) for seq in seqs]
    await tx.many("INSERT INTO staged_messages (message_seq, import_id, scope_id) VALUES (?, ?, ?)", rows)


async def postpone_embedding(tx: Tx, archive_id: str) -> None:
    await tx.rows("UPDATE search_scopes SET leased_until = ? WHERE archive_id = ?", _NEVER, archive_id)


async def publish(tx: Tx, id: str, agent_ids: Sequence[str], conversations: int) -> None:
    """Shows all but the agents, which `publish_agent` does. `conversations` is how many were added."""
    await renew(tx, id)
    await tx.rows("UPDATE imports SET published = 1 WHERE id = ?", id)
    archives = "SELECT id FROM archives WHERE project = ?"
    await tx.rows(f"UPDATE search_scopes SET leased_until = 0 WHERE archive_id IN ({archives})", id)
    for table in ("scopes", "archives"):
        await tx.rows(f"UPDATE {table} SET project = ? WHERE project = ?", tx.project, id)
    query = f"UPDATE conversations SET project = ? WHERE agent_id IN ({marks(agent_ids)}) AND project = ? RETURNING 1"
    if len(await tx.rows(query, tx.project, *agent_ids, id)) != conversations:
        raise Conflict(_DELETED)


async def publish_agent(tx: Tx, agent: Agent) -> None:
    await tx.rows("UPDATE agents SET project = ? WHERE id = ?", tx.project, agent.id)
    await tx.rows("UPDATE last_runs SET project = ? WHERE id = ?", tx.project, agent.id)
    await agents.update(tx, agent)


async def add_agent(tx: Tx, id: str, agent: Agent) -> None:
    """Its secrets and tags come when it is published."""
    await agents.insert(tx.within(id), replace(agent, secrets={}, tags=()))


async def finish_batch(tx: Tx, id: str) -> bool:
    """Hands some of a published import's messages to the search index, or deletes some of any other. True when done."""
    query = "UPDATE imports SET leased_until = 0 WHERE id = ? RETURNING project, published, target"
    if not (rows := await tx.rows(query, id)):
        return True
    project, published, target = rows[0]
    hidden = tx.within(id)  # so that no client hears of it
    first = in_batch(tx, _FIRST)
    if published:
        await hidden.rows(
            "INSERT INTO unindexed_messages (scope_id, message_seq, project) SELECT scope_id, message_seq, ?"
            f" FROM staged_messages WHERE message_seq {first} AND scope_id IS NOT NULL",
            *(project, id),
        )
    else:
        await hidden.rows(f"DELETE FROM messages WHERE seq {first}", id)
    if await hidden.change(f"DELETE FROM staged_messages WHERE message_seq {first}", id):
        return False
    if not published and await _delete_batch(hidden, target):
        return False
    await hidden.rows("DELETE FROM imports WHERE id = ?", id)
    return True


async def _delete_batch(hidden: Tx, target: str) -> bool:
    """Deletes some of what is in the import's project. False if nothing was left."""
    id = hidden.project
    if archive_id := await value(hidden, "SELECT id FROM archives WHERE project = ? LIMIT 1", id):
        if not await delete_passage_batch(hidden, "archive", archive_id):
            await hidden.rows("DELETE FROM archives WHERE id = ?", archive_id)
        return True
    owners = "SELECT id FROM agents WHERE project = ?1 OR id = ?2 UNION SELECT agent_id FROM scopes WHERE id = ?2"
    theirs = f"SELECT id FROM conversations WHERE agent_id IN ({owners}) AND project = ?1 LIMIT {_BATCH}"
    if await hidden.change(f"DELETE FROM conversations WHERE id {in_batch(hidden, theirs)}", id, target):
        return True
    for table in ("scopes", "agents"):
        some = f"SELECT id FROM {table} WHERE project = ? LIMIT {_BATCH}"
        if await hidden.change(f"DELETE FROM {table} WHERE id {in_batch(hidden, some)}", id):
            return True
    return False
