"""Gives what earlier releases stored its audience and scope. Whatever can't be told stays the owner's."""

import hashlib
import json
import re
import uuid
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from scrubjay.store.sql import Row, Tx, value

Json = dict[str, Any]
Person = tuple[str, str]  # a channel, and a sender on it

_BATCH = 200
_KIND = "(?:telegram|slack|discord)"
_GROUP = re.compile(rf"{_KIND}:(?:group|channel):[^:]+")
_DIRECT = re.compile(rf"(?:({_KIND}):(?:[^:]+:)?)?direct:(.+)")
_SENDER = re.compile(rf"({_KIND}):(.+)")
_GROUP_LINE = re.compile(r"[^()]*\(([^()]+)\): ")
_INSERT = "archival_memory_insert"
_SAVED = re.compile(r"Saved as (passage-[0-9a-f-]{36})\.")
# Tools whose results show memory that everybody shared, and those whose arguments repeat some of it.
_SHOWS_MEMORY = re.compile(r"(core_)?memory(_.+)?|(conversation|archival_memory)_search|workspace_(read|list)")
_QUOTES_MEMORY = re.compile(r"memory|memory_(replace|rethink|apply_patch)|core_memory_replace")
_REMOVED = "[Removed when memory was divided among users.]"


class Scope(NamedTuple):
    project: str
    agent_id: str
    audience: str = ""
    isolation: str | None = None

    @property
    def id(self) -> str:
        if not self.audience and not self.isolation:
            return self.agent_id
        return _derived_id("scope", self.agent_id, self.audience, self.isolation or "")


@dataclass
class Chats:
    """What the stored chats show of the config, which a migration can't read."""

    owners: set[Person]
    platforms: dict[str, str] = field(default_factory=dict)  # by channel
    user_ids: dict[Person, str] = field(default_factory=dict)
    audiences: dict[tuple[str, str], str] = field(default_factory=dict)  # by agent and session key

    def identify(self, sender: Json) -> None:
        person = channel, id = sender["channel"], sender["id"]
        if person in self.owners:
            sender["owner"] = True
        else:
            sender["user_id"] = self.user_ids.get(person) or f"{self.platforms.get(channel, channel)}:{id}"


async def upgrade(tx: Tx) -> None:
    # Marks the conversations that were taken from the owner here, in case their user is named as the owner later.
    await tx.script("ALTER TABLE conversations ADD COLUMN predates_users BIGINT NOT NULL DEFAULT 0")
    if tx.dialect == "postgres":
        # Every query here has an index. The planner's figures are from before the tables were filled.
        for setting in ("enable_seqscan", "enable_hashjoin", "enable_mergejoin"):
            await tx.script(f"SET LOCAL {setting} = off")
    await _blocks(tx)
    chats = Chats(await _name_owners(tx))
    async for seq, project, data in _scan(tx, "conversations", "project, data"):  # a parent comes before its children
        await _conversation(tx, seq, project, json.loads(data), chats)
    await _unsigned_passages(tx)
    await _runs(tx, chats)
    await _transcripts(tx)
    await _schedules(tx, chats)
    await _waiting_lines(tx, chats)


def _derived_id(prefix: str, *parts: str) -> str:
    digest = hashlib.sha256("\0".join(parts).encode()).digest()
    return f"{prefix}-{uuid.UUID(bytes=digest[:16], version=4)}"


def _json(data: Json) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


async def _batches(
    tx: Tx, table: str, columns: str, where: str = "1 = 1", *args: object, key: str = "seq"
) -> AsyncIterator[Sequence[Row]]:
    """The key and columns of each row, in the key's order."""
    query = f"SELECT {key}, {columns} FROM {table} WHERE {where} AND {key} > ? ORDER BY {key} LIMIT {_BATCH}"
    rows = await tx.rows(query, *args, -(2**62))
    while rows:
        yield rows
        rows = await tx.rows(query, *args, rows[-1][0]) if len(rows) == _BATCH else ()


async def _scan(
    tx: Tx, table: str, columns: str, where: str = "1 = 1", *args: object, key: str = "seq"
) -> AsyncIterator[Row]:
    async for rows in _batches(tx, table, columns, where, *args, key=key):
        for row in rows:
            yield row


async def _save(tx: Tx, table: str, seq: int, data: Json, **columns: object) -> None:
    changes = "".join(f", {name} = ?" for name in columns)
    await tx.rows(f"UPDATE {table} SET data = ?{changes} WHERE seq = ?", _json(data), *columns.values(), seq)


async def _blocks(tx: Tx) -> None:
    """By the first version, since the present value holds what the agent has learned."""
    oldest = "(SELECT v.data FROM block_versions v WHERE v.block_id = blocks.id ORDER BY v.version LIMIT 1)"
    async for seq, data, version in _scan(tx, "blocks", f"data, {oldest}"):
        block, first = json.loads(data), json.loads(version or data)
        if "scope" in block:
            continue
        if first.get("author", "").startswith("run-"):
            block |= {"scope": "user", "private": True}
        else:
            filled = first["label"] == "persona" or block.get("read_only") or first["value"].strip()
            block["scope"] = "agent" if filled and "human" not in (first["label"], block["label"]) else "user"
        await _save(tx, "blocks", seq, block)


async def _name_owners(tx: Tx) -> set[Person]:
    """A channel's only paired person is its owner."""
    only = "SELECT min(seq) FROM pairings WHERE expires_at IS NULL GROUP BY project, channel HAVING count(*) = 1"
    owners = set()
    for seq, channel, sender_id, data in await tx.rows(
        f"SELECT seq, channel, sender_id, data FROM pairings WHERE seq IN ({only})"
    ):
        await _save(tx, "pairings", seq, json.loads(data) | {"owner": True}, owner=1)
        owners.add((channel, sender_id))
    return owners


def _chat_audience(key: str, platform: str | None, senders: set[Person], chats: Chats) -> str:
    """Of the chat with this session key, in which `senders` wrote."""
    if platform:
        chats.platforms |= {channel: platform for channel, _ in senders}
    if group := _GROUP.match(key):
        return f"group:{group[0]}"
    if not (direct := _DIRECT.fullmatch(key)) or not senders or senders & chats.owners:
        return ""
    ids, platform = {id for _, id in senders}, direct[1] or platform
    if {id.lower() for id in ids} != {direct[2]}:
        user_id = direct[2]  # a name from identity_links
    elif platform:
        user_id = f"{platform}:{min(ids)}"
    else:
        return ""
    chats.user_ids |= dict.fromkeys(senders, user_id)
    return f"user:{user_id}"


async def _audience(tx: Tx, conversation: Json, chats: Chats) -> str:
    """By who wrote in it or, for a child run's, in its parent. The runs remember a session key that `/new` took."""
    id, key, parent_id, senders = conversation["id"], conversation.get("session_key"), None, set()
    query = f"SELECT data FROM runs WHERE conversation_id = ? ORDER BY created_at, seq LIMIT {_BATCH}"
    for place, (data,) in enumerate(await tx.rows(query, id)):
        run = json.loads(data)
        key = key or run["request"].get("session_key")
        if sender := run["request"].get("sender"):
            senders.add((sender["channel"], sender["id"]))
        if place == 0:
            parent_id = run.get("options", {}).get("parent_run_id")
    if key and (_GROUP.match(key) or _DIRECT.match(key)):
        writers = await _writers(tx, id)  # all that an imported conversation shows, as it has no runs
        platforms = {platform for platform, _ in writers}
        audience = _chat_audience(key, platforms.pop() if len(platforms) == 1 else None, senders or writers, chats)
        if audience:
            chats.audiences[conversation["agent_id"], key] = audience
        return audience
    query = "SELECT c.audience FROM runs r JOIN conversations c ON c.id = r.conversation_id WHERE r.id = ?"
    return (await value(tx, query, parent_id) or "") if parent_id else ""


async def _writers(tx: Tx, conversation_id: str) -> set[Person]:
    """Its messages' senders, by platform. Under `dm_scope = "per-peer"` the session key doesn't show that."""
    query = (
        "SELECT m.data FROM log l JOIN messages m ON m.seq = l.message_seq"
        f" WHERE l.conversation_id = ? AND m.role = 'user' ORDER BY l.message_seq LIMIT {_BATCH}"
    )
    named = (
        _SENDER.fullmatch(json.loads(data).get("sender_id", "")) for (data,) in await tx.rows(query, conversation_id)
    )
    return {(sender[1], sender[2]) for sender in named if sender}


async def _scope_of(tx: Tx, project: str, conversation: Json, chats: Chats) -> Scope:
    id, scope = conversation["id"], Scope(project, conversation["agent_id"], conversation.get("audience", ""))
    if id == "conv-" + scope.agent_id.removeprefix("agent-"):
        return scope
    # A fork's log starts with messages of its source, and it has that one's scope.
    oldest = "SELECT min(message_seq) FROM log WHERE conversation_id = ? AND message_seq > 0"
    query = (
        "SELECT m.conversation_id, s.audience, s.isolation FROM messages m LEFT JOIN scopes s ON s.id = m.scope_id"
        f" WHERE m.seq = ({oldest})"
    )
    source_id, audience, isolation = next(iter(await tx.rows(query, id)), (id, None, None))
    if conversation.get("isolated_block_ids"):
        scope = scope._replace(isolation=isolation or id)
    return scope._replace(audience=(audience or "") if source_id != id else await _audience(tx, conversation, chats))


async def _store_scope(tx: Tx, scope: Scope, created_at: str) -> None:
    if scope.audience.startswith("user:"):
        user_id = scope.audience.removeprefix("user:")
        user = {"id": _derived_id("user", scope.project, user_id), "created_at": created_at, "user_id": user_id}
        await tx.rows(
            "INSERT INTO users (id, project, created_at, data, user_id) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *(user["id"], scope.project, _micros(created_at), _json(user), user_id),
        )
    await tx.rows(
        "INSERT INTO scopes (id, project, agent_id, audience, isolation) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(scope.id, *scope),
    )


def _micros(moment: str) -> int:
    return round(datetime.fromisoformat(moment).timestamp() * 1e6)


async def _conversation(tx: Tx, seq: int, project: str, conversation: Json, chats: Chats) -> None:
    id, scope = conversation["id"], await _scope_of(tx, project, conversation, chats)
    if scope.id != scope.agent_id:
        await _store_scope(tx, scope, conversation["created_at"])
        conversation["audience"] = scope.audience
        if scope.isolation not in (None, id):
            conversation["isolation"] = scope.isolation
        columns = {"audience": scope.audience, "scope_id": scope.id, "predates_users": int(not scope.isolation)}
        await _save(tx, "conversations", seq, conversation, **columns)
        await tx.rows("DELETE FROM memory_views WHERE conversation_id = ?", id)
    # Read: messages that change scope, and results that may name a passage.
    wanted = "CASE WHEN m.agent_id <> ? OR m.role = 'tool' THEN m.data END"
    read = f"{wanted}, (SELECT 1 FROM queue WHERE run_id = m.run_id)"
    logged = "log l CROSS JOIN messages m"
    own = "l.conversation_id = ? AND m.seq = l.message_seq"
    async for rows in _batches(tx, logged, read, own, scope.id, id, key="l.message_seq"):
        await _messages(tx, [(seq, json.loads(data), unfinished) for seq, data, unfinished in rows if data], scope)


async def _messages(tx: Tx, rows: Sequence[tuple[int, Json, object]], scope: Scope) -> None:
    """Each row is a message's `seq`, its JSON, and whether its run is unfinished."""
    moved, notes = [], []
    for seq, message, unfinished in rows:
        if message.get("scope_id"):  # a fork's source has moved it
            continue
        for part in message["parts"]:
            if part["type"] == "result" and part.get("name") == _INSERT and (saved := _SAVED.fullmatch(part["text"])):
                await _move_passage(tx, saved[1], scope)
        if message["agent_id"] == scope.id:
            continue
        if scope.audience or message["agent_id"] != scope.agent_id:
            _hide_memory(message, calls_too=not unfinished and not message.get("awaiting"))
            if message.get("origin") == "note":
                notes.append((seq,))
        moved.append((seq, message | {"scope_id": scope.id}))
    await tx.many("DELETE FROM search_entries WHERE message_seq = ?", [(seq,) for seq, _ in moved])
    await tx.many(
        "DELETE FROM unindexed_messages WHERE scope_id = ? AND message_seq = ?",
        [(message["agent_id"], seq) for seq, message in moved],
    )
    await tx.many(
        "UPDATE messages SET data = ?, scope_id = ? WHERE seq = ?",
        [(_json(message), scope.id, seq) for seq, message in moved],
    )
    await tx.many(
        "INSERT INTO unindexed_messages VALUES (?, ?, ?)",
        [
            (scope.id, seq, scope.project)
            for seq, message in moved
            if message["role"] in ("user", "assistant", "system") and message.get("origin") in (None, "handoff")
        ],
    )
    await tx.many("DELETE FROM messages WHERE seq = ?", notes)


def _hide_memory(message: Json, *, calls_too: bool) -> None:
    """Takes out the copies of what is now another scope's memory. A call that is still to run needs its arguments."""
    if message.get("origin") == "prompt":
        message["parts"] = []  # and so it is rendered when it is listed
    for part in message["parts"]:
        if part["type"] == "result" and _SHOWS_MEMORY.fullmatch(part.get("name", "")):
            part["text"] = _REMOVED
            part.pop("images", None)
        elif part["type"] == "call" and calls_too and _QUOTES_MEMORY.fullmatch(part["name"]):
            part["arguments"] = _json({"arguments": _REMOVED})


async def _archive_of(tx: Tx, scope: Scope, model: Json) -> str:
    """The scope's archive. A new one is embedded like `model`, and so by the embedder that the passage had."""
    own = scope.id == scope.agent_id
    if own and (held := await value(tx, "SELECT archive_id FROM agent_archives WHERE agent_id = ?", scope.agent_id)):
        return str(held)
    id, scope_id = _derived_id("archive", scope.id), None if own else scope.id
    name = (await value(tx, "SELECT name FROM agents WHERE id = ?", scope.agent_id))[:480] + "'s archive"
    archive = {"id": id, "created_at": model["created_at"], "name": name, "embedding": model.get("embedding")}
    await tx.rows(
        "INSERT INTO archives (id, project, created_at, data, name, scope_id) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        *(id, scope.project, _micros(model["created_at"])),
        *(_json(archive | {"made_for": scope.agent_id, "scope_id": scope_id}), name, scope_id),
    )
    if own:
        await tx.rows("INSERT INTO agent_archives (agent_id, archive_id) VALUES (?, ?)", scope.agent_id, id)
    return id


async def _move_passage(tx: Tx, id: str, scope: Scope) -> None:
    query = (
        "SELECT p.seq, p.data, a.data FROM passages p JOIN archives a ON a.id = p.archive_id"
        " WHERE p.id = ? AND p.project || '' = ? AND a.scope_id IS NULL"
    )
    for seq, data, archive in await tx.rows(query, id, scope.project):
        passage, archive_id = json.loads(data), await _archive_of(tx, scope, json.loads(archive))
        if archive_id != passage["archive_id"]:
            passage["archive_id"] = archive_id
            await _save(tx, "passages", seq, passage, archive_id=archive_id)
            await _move_entry(tx, seq, archive_id, scope.project)
        if scope.id == scope.agent_id:
            await _make_private(tx, seq, passage)


async def _move_entry(tx: Tx, passage_seq: int, archive_id: str, project: str) -> None:
    """The new entry has no terms or vector. It counts as stale, so the server makes them in the background."""
    query = (
        "SELECT s.model, e.created_at, e.traits, e.length FROM search_entries e JOIN search_scopes s ON s.seq = e.scope"
        " WHERE e.passage_seq = ?"
    )
    for model, created_at, traits, length in await tx.rows(query, passage_seq):
        await tx.rows("DELETE FROM search_entries WHERE passage_seq = ?", passage_seq)
        await tx.rows(
            "INSERT INTO search_scopes (project, kind, owner, model, archive_id) VALUES (?, 'archive', ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            *(project, archive_id, model, archive_id),
        )
        grow = "UPDATE search_scopes SET size = size + 1, stale = size + 1, words = words + ? WHERE archive_id = ?"
        ((partition, position),) = await tx.rows(f"{grow} RETURNING seq, size", length, archive_id)
        entry = await tx.insert(
            "INSERT INTO search_entries (scope, position, passage_seq, created_at, traits, length, terms)"
            " VALUES (?, ?, ?, ?, ?, ?, '')",
            *(partition, position, passage_seq, created_at, traits, length),
        )
        if tx.dialect == "sqlite":
            await tx.rows("INSERT INTO search_terms (rowid, terms) VALUES (?, '')", entry)


async def _make_private(tx: Tx, seq: int, passage: Json) -> None:
    await _save(tx, "passages", seq, passage | {"private": True})
    await tx.rows("UPDATE search_entries SET role = 'private' WHERE passage_seq = ?", seq)


async def _can_save(tx: Tx, agent: Json) -> bool:
    """Whether it has the tool that saves passages. What the config grants shows in the stored tool lists."""
    policy = agent.get("profile", {}).get("tools") or {}
    if {_INSERT, "group:memory"} & {*policy.get("add", ()), *policy.get("allow", ())}:
        return True
    query = (
        "SELECT 1 FROM agent_tools h JOIN tools t ON t.id = h.tool_id WHERE h.agent_id = ?1 AND t.name = ?2"
        " UNION ALL SELECT 1 FROM prompt_heads WHERE agent_id = ?1 AND data LIKE ?3 LIMIT 1"
    )
    return bool(await tx.rows(query, agent["id"], _INSERT, f'%"name":"{_INSERT}"%'))


async def _unsigned_passages(tx: Tx) -> None:
    """A passage has no author. Where an agent may have saved it, it is the owner's and not the knowledge base's."""
    holders = "SELECT a.data FROM agent_archives h JOIN agents a ON a.id = h.agent_id WHERE h.archive_id = ?"
    written: dict[str, bool] = {}
    async for seq, archive_id, data in _scan(tx, "passages", "archive_id, data", "file_id IS NULL"):
        if archive_id not in written:
            agents = await tx.rows(holders, archive_id)
            written[archive_id] = any([await _can_save(tx, json.loads(agent)) for (agent,) in agents])
        if written[archive_id]:
            await _make_private(tx, seq, json.loads(data))


async def _runs(tx: Tx, chats: Chats) -> None:
    """A finished run's request is used again too, by the answer to its approval request."""
    joined = "runs r JOIN conversations c ON c.id = r.conversation_id"
    async for seq, audience, data in _scan(tx, joined, "c.audience, r.data", key="r.seq"):
        run = json.loads(data)
        request = run["request"]
        if not audience and not request.get("sender"):
            continue
        request.pop("shared", None)
        request["audience"] = audience
        if sender := request.get("sender"):
            chats.identify(sender)
        if audience:
            if run.get("stop_reason") not in (None, "requires_approval"):
                run.get("history", {}).pop("last_output", None)
            # Only the owner approves now. The question is put to them when the chat writes again.
            await tx.rows("DELETE FROM questions WHERE run_id = ?", run["id"])
            for step_seq, step in await tx.rows("SELECT seq, data FROM steps WHERE run_id = ?", run["id"]):
                await _save(tx, "steps", step_seq, json.loads(step) | {"trace": None})  # it shows the owner's blocks
            for parcel_seq, parcel in await tx.rows("SELECT seq, data FROM outbox WHERE run_id = ?", run["id"]):
                await _save(tx, "outbox", parcel_seq, json.loads(parcel) | {"audience": audience}, audience=audience)
        await _save(tx, "runs", seq, run)


async def _divide_transcript(tx: Tx, message: Json) -> bool:
    """Empties a sleep-time transcript that copies another scope's messages, and returns whether it was one."""
    for id in (message.get("details") or {}).get("transcript_of", ()):
        if await tx.rows("SELECT 1 FROM messages WHERE id = ? AND scope_id LIKE 'scope-%'", id):
            message |= {"parts": [{"type": "text", "text": _REMOVED}], "details": {"transcript_of": []}}
            return True
    return False


async def _transcripts(tx: Tx) -> None:
    """Sleep-time helpers' conversations stay the owner's, and so do the passes that wait."""
    mixed = set()
    async for _, data in _scan(tx, "agent_groups", "data", "kind = 'sleeptime'"):
        for helper_id in json.loads(data).get("agent_ids", ()):
            read = "agent_id = ? AND scope_id = '' AND role = 'user'"
            async for seq, transcript in _scan(tx, "messages", "data", read, helper_id):
                if await _divide_transcript(tx, message := json.loads(transcript)):
                    await _save(tx, "messages", seq, message)
                    mixed.add(message["conversation_id"])
    for id in mixed:  # what the helper made of those transcripts leaves its window
        for seq, data in await tx.rows("SELECT seq, data FROM conversations WHERE id = ? AND approval_id IS NULL", id):
            conversation = json.loads(data)
            conversation["generation"] = conversation.get("generation", 1) + 1
            await _save(tx, "conversations", seq, conversation)
            await tx.rows(
                "UPDATE log SET left_in = ? WHERE conversation_id = ? AND left_in IS NULL AND NOT EXISTS"
                " (SELECT 1 FROM messages m JOIN queue q ON q.run_id = m.run_id WHERE m.seq = log.message_seq)",
                *(conversation["generation"], id),
            )
    async for seq, data in _scan(tx, "queue q JOIN runs r ON r.id = q.run_id", "r.data", key="r.seq"):
        run = json.loads(data)
        if any([await _divide_transcript(tx, message) for message in run.get("inbox", ())]):
            await _save(tx, "runs", seq, run)


async def _conversation_audience(tx: Tx, id: str | None) -> str:
    return (await value(tx, "SELECT audience FROM conversations WHERE id = ?", id) or "") if id else ""


async def _schedules(tx: Tx, chats: Chats) -> None:
    """A reminder serves the chat or conversation that it was set in."""
    async for seq, data in _scan(tx, "schedules", "data"):
        schedule = json.loads(data)
        schedule.pop("shared", None)
        sender, audience = schedule.get("sender"), await _conversation_audience(tx, schedule.get("conversation_id"))
        if key := schedule.get("session_key"):
            senders = {(sender["channel"], sender["id"])} if sender else set()
            audience = chats.audiences.get((schedule["agent_id"], key)) or _chat_audience(key, None, senders, chats)
        if sender:
            chats.identify(sender)
        user_id = sender.get("user_id") if sender else None
        await _save(tx, "schedules", seq, schedule | {"audience": audience}, audience=audience, user_id=user_id)
    scheduled = "(SELECT audience FROM schedules WHERE id = firings.schedule_id)"
    async for seq, data, audience in _scan(tx, "firings", f"data, {scheduled}"):
        firing = json.loads(data)
        if audience := audience or await _conversation_audience(tx, firing.get("conversation_id")):
            await _save(tx, "firings", seq, firing | {"audience": audience}, audience=audience)


async def _waiting_lines(tx: Tx, chats: Chats) -> None:
    for (agent_id, key), audience in chats.audiences.items():
        query = "UPDATE chat_activity SET audience = ? WHERE audience = '' AND agent_id = ? AND session_key = ?"
        await tx.rows(query, audience, agent_id, key)
    owners = {f"{chats.platforms.get(channel, channel)}:{id}" for channel, id in chats.owners}
    user_ids = {f"{chats.platforms.get(channel, channel)}:{id}": user for (channel, id), user in chats.user_ids.items()}
    senders = {user_id: sender_id for sender_id, user_id in user_ids.items()}
    async for seq, agent_id, place, line in _scan(tx, "backlog", "agent_id, place, line"):
        audience = chats.audiences.get((agent_id, place)) or _chat_audience(place, None, set(), chats)
        sender_id = senders.get(audience.removeprefix("user:"))
        if audience.startswith("group:") and (named := _GROUP_LINE.match(line)):
            sender_id = f"{place.partition(':')[0]}:{named[1]}"
        user_id = None if sender_id is None or sender_id in owners else user_ids.get(sender_id, sender_id)
        query = "UPDATE backlog SET audience = ?, sender_id = ?, user_id = ? WHERE seq = ?"
        await tx.rows(query, audience, sender_id, user_id, seq)
