"""Pages of stored messages, in the order in which they were written."""

from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from scrubjay.domain.messages import Message
from scrubjay.domain.records import Value
from scrubjay.domain.runs import Step
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.store import staging
from scrubjay.store.audiences import SCOPE_IDS
from scrubjay.store.conversations import LISTED, LOGGED
from scrubjay.store.messages import MESSAGES
from scrubjay.store.paging import Page, Where, bounds, json_field, read, unknown_cursor
from scrubjay.store.sql import Sql, marks, value

_BATCH_LIMIT = 1000


class Source(Value, frozen=True):
    """Messages, as `m`, that one index gives in the order of `seq`."""

    rows: str  # a FROM clause and a WHERE clause
    seq: str
    args: tuple[Any, ...]
    indexed: bool = True

    def between(self, comparisons: Iterable[str]) -> str:
        """The rows, with a test of `seq` against one more argument for each comparison."""
        return self.rows + "".join(f" AND {self.seq} {comparison} ?" for comparison in comparisons)


def _matching(condition: str, args: tuple[Any, ...], *, indexed: bool = True) -> Source:
    return Source(f"messages m WHERE {condition}", "m.seq", args, indexed)


def of_conversation(conversation_id: str) -> list[Source]:
    return [Source(f"{LOGGED} AND l.conversation_id = ?", "l.message_seq", (conversation_id,))]


def of_scope(scope: Scope, *, all_isolated: bool) -> list[Source]:
    """Its main conversation, and what anybody said in its others, less their system messages.

    What other agents did for it in conversations of their own, such as a sleep-time pass, is left out.
    """
    agent_id = scope.agent_id
    scoped = (
        "m.scope_id <> '' AND m.seq > 0 AND NOT EXISTS"
        " (SELECT 1 FROM conversations c WHERE c.id = m.conversation_id AND c.agent_id <> ?) AND m.scope_id"
    )
    sources = of_conversation(scope.main_conversation_id)
    sources += [_matching(f"{scoped} = ?", (agent_id, id)) for id in scope.readable_ids]
    if scope.audience == OWNER:
        sources.append(_matching("m.agent_id = ? AND m.scope_id = '' AND m.seq > 0", (agent_id,)))
    if all_isolated:
        isolated = "SELECT id FROM scopes WHERE agent_id = ? AND audience = ? AND isolation IS NOT NULL"
        sources.append(_matching(f"{scoped} IN ({isolated})", (agent_id, agent_id, scope.audience)))
    return sources


def of_run(run_id: str) -> list[Source]:
    return [_matching("m.run_id = ?", (run_id,))]


def of_step(step: Step) -> list[Source]:
    """Where its messages are. Calls that waited for the client get their results in a later run."""
    (log,) = of_conversation(step.conversation_id)
    results = Source(f"{log.rows} AND m.role = 'tool'", log.seq, log.args)
    return of_run(step.run_id) + ([results] if step.stop_reason == "requires_approval" else [])


def of_audience(project: str, audience: str) -> list[Source]:
    """With all of the project's agents."""
    if audience != OWNER:
        theirs = f"m.scope_id <> '' AND m.seq > 0 AND m.scope_id IN ({SCOPE_IDS})"
        return [_matching(theirs, (project, audience))]
    owners = "NOT EXISTS (SELECT 1 FROM scopes s WHERE s.id = m.scope_id AND s.audience <> '')"
    return [_matching(f"m.project = ? AND m.seq > 0 AND {owners}", (project,), indexed=False)]


def only(sql: Sql, roles: Sequence[str] = (), group_id: str | None = None, step: Step | None = None) -> Where:
    """The listed messages that have one of the roles, if any are given, and belong to the group and the step."""
    where = Where(LISTED).add(staging.PUBLISHED).matches(json_field(sql, "group_id"), group_id)
    if roles:
        where.scan(f"m.role IN ({marks(roles)})", *roles)
    if step:
        # A run's input is stored before it has a step, and counts as part of the first.
        first = "(SELECT s.id FROM steps s WHERE s.run_id = ? ORDER BY s.seq LIMIT 1)"
        step_id = f"coalesce({json_field(sql, 'step_id')}, CASE m.role WHEN 'user' THEN {first} END)"
        where.scan(f"{step_id} = ?", step.run_id, step.id)
    return where


async def _seq_of(sql: Sql, cursor: str) -> int:
    seq: int | None = await value(sql, "SELECT seq FROM messages WHERE id = ? AND project = ?", cursor, sql.project)
    if seq is None:
        raise unknown_cursor(cursor)
    return seq


async def before_newest(sql: Sql, sources: Sequence[Source], where: Where, page: Page) -> str | None:
    """The cursor after which come the newest `page.limit` messages between the page's cursors, which are ascending."""
    edges = {comparison: await _seq_of(sql, cursor) for cursor, comparison in bounds(page)}
    each = [f"SELECT m.seq, m.id FROM {s.between(edges)} AND {where}" for s in sources]
    args = [arg for source in sources for arg in (*source.args, *edges.values(), *where.args)]
    rows = await read(sql, f"{' UNION '.join(each)} ORDER BY 1 DESC LIMIT 1 OFFSET ?", *args, page.limit, slow=True)
    return rows[0][1] if rows else page.after


async def walk(sql: Sql, sources: Sequence[Source], where: Where, page: Page) -> AsyncIterator[list[Message]]:
    """Every message between the page's cursors, in batches that start at its size, for a caller that drops some."""
    edges = {comparison: await _seq_of(sql, cursor) for cursor, comparison in bounds(page)}
    size, scans = page.limit, where.scans or await staging.under_way(sql)  # its messages must be passed over
    while size:
        found: dict[int, str] = {}
        for source in sources:
            query = f"SELECT m.seq, m.data FROM {source.between(edges)} AND {where}"
            query += f" ORDER BY {source.seq} {page.order} LIMIT ?"
            args = (*source.args, *edges.values(), *where.args, size)
            found |= {row[0]: row[1] for row in await read(sql, query, *args, slow=scans or not source.indexed)}
        seqs = sorted(found, reverse=page.order == "desc")[:size]
        yield [MESSAGES.load(sql, (found[seq],)) for seq in seqs]
        if len(seqs) < size:
            return
        edges[">" if page.order == "asc" else "<"] = seqs[-1]
        size = min(size * 2, _BATCH_LIMIT)
