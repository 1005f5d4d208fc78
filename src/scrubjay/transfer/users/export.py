"""Gathers all that is held about a user, across the project's agents."""

import asyncio
import base64
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from scrubjay.domain.facts import fact_json
from scrubjay.domain.home import scope_folder
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json, fields_of
from scrubjay.domain.scopes import Scope
from scrubjay.store import archives, attachments, scopes, spending, transfers
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.channels import PAIRINGS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure import find, users
from scrubjay.store.erasure.users import Person
from scrubjay.store.facts import FACTS, of_messages
from scrubjay.store.identities import IDENTITIES
from scrubjay.store.keys import TOKENS
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES
from scrubjay.store.sql import Store
from scrubjay.transfer.backup.file_trees import read_files
from scrubjay.transfer.users.person import possible_scopes

_SECTIONS: dict[str, Any] = {
    "identities": IDENTITIES,
    "schedules": SCHEDULES,
    "schedule_runs": SCHEDULE_RUNS,
    "deliveries": OUTBOX,
    "pairings": PAIRINGS,
    "access_tokens": TOKENS,
}
_CREDENTIALS = ("digest", "admin_seal", "code", "callback_url")
_OF_A_RUN = ("id", "created_at", "completed_at", "status", "usage", "inbox")


def _plain(record: object, **more: Any) -> Json:
    return {name: value for name, value in msgspec.to_builtins(record).items() if name not in _CREDENTIALS} | more


def _files(home: Path, possible: list[Scope]) -> list[Json]:
    found = []
    for scope in possible:
        for path, data in read_files(scope_folder(home, scope.id)):
            try:
                content = {"text": data.decode()}
            except UnicodeDecodeError:
                content = {"base64": base64.b64encode(data).decode()}
            found.append({"agent_id": scope.agent_id, "path": path, **content})
    return found


async def _attachments(store: Store, messages: list[Message]) -> list[Json]:
    return [
        fields_of(file, "id", "name", "media_type", "size") | {"base64": base64.b64encode(data).decode()}
        for file in {file.id: file for message in messages for file in message.files}.values()
        if (data := await attachments.load(store, file.id)) is not None
    ]


async def export_user(store: Store, home: Path, person: Person) -> Json | None:
    """None if nothing is held."""
    held, user = await users.holdings(store, person), await scopes.find_user(store, person.user_id)
    files = await asyncio.to_thread(_files, home, await possible_scopes(store, person))
    theirs = {"project": store.project, "audience": person.audience}
    usage = await spending.report(store, ("day", "agent", "model"), date.min, date.max, theirs, 2**31)
    if not (user or held or files or usage):
        return None
    agent_of = {scope.id: scope.agent_id for scope in await scopes.of_audience(store, person.audience, None)}
    blocks = {each.id: (each, each.scope_id or "") for each in await transfers.in_scopes(store, BLOCKS, [*agent_of])}
    conversations, in_groups, sent = [], [line.id for line in held.lines], list[Message]()
    for each in (await CONVERSATIONS.by_ids(store, await users.conversation_ids(store, person.audience))).values():
        messages = [message for message, _ in await transfers.whole_log(store, each.id) if message.origin != "repeat"]
        turns = await users.runs_of(store, each.id)
        sent += [*messages, *(message for run in turns for message in run.inbox)]
        conversations.append(_plain(each, messages=messages, runs=[fields_of(run, *_OF_A_RUN) for run in turns]))
        blocks |= {id: (b, each.scope.id) for id, b in (await BLOCKS.by_ids(store, each.isolated_block_ids)).items()}
    sent += [*held.lines, *(message for run in held.runs for message in run.inbox if person.wrote(message))]
    return {
        "id": person.user_id,
        **{name: user and getattr(user, name) for name in ("name", "timezone", "created_at", "updated_at")},
        "conversations": conversations,
        "blocks": [
            _plain(block, agent_id=agent_of.get(scope_id), versions=await find.versions_of(store, block.id))
            for block, scope_id in blocks.values()
        ],
        "passages": [
            _plain(passage, agent_id=agent_of[archive.scope_id or ""])
            for archive in await transfers.in_scopes(store, archives.ARCHIVES, [*agent_of])
            for passage in await users.passages_of(store, archive.id)
        ],
        "facts": [
            fact_json(fact) | {"agent_id": agent_of.get(fact.scope_id)}
            for fact in (*await transfers.in_scopes(store, FACTS, [*agent_of]), *await of_messages(store, in_groups))
            if not fact.deleted
        ],
        "files": files,
        "attachments": await _attachments(store, sent),
        "usage": usage,
        "group_messages": [*held.lines, *held.decisions],
        "waiting_lines": [line for _, line in held.waiting_lines],
        **{name: list(map(_plain, held.records[table])) for name, table in _SECTIONS.items()},
    }
