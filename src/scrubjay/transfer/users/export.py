"""Gathers all that is held about a user, across the project's agents."""

import asyncio
import base64
from collections.abc import AsyncIterator, Iterable
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.facts import fact_json
from scrubjay.domain.home import scope_folder
from scrubjay.domain.json_stream import Streamed, in_slices, one_by_one
from scrubjay.domain.messages import Attachment, Message
from scrubjay.domain.records import Json, fields_of
from scrubjay.domain.scopes import Scope
from scrubjay.store import archives, attachments, backlog, scopes, spending, transfers
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure import find, users
from scrubjay.store.erasure.users import Person
from scrubjay.store.facts import FACTS, of_messages
from scrubjay.store.identities import IDENTITIES
from scrubjay.store.keys import TOKENS
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.pacing import PacedStore
from scrubjay.store.pairings import PAIRINGS
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES
from scrubjay.store.sql import Store, batches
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


def _note_files(files: dict[str, Attachment], messages: Iterable[Message]) -> None:
    files |= {file.id: file for message in messages for file in message.files}


def _attachment(file: Attachment, data: bytes) -> Json:
    return fields_of(file, "id", "name", "media_type", "size") | {"base64": base64.b64encode(data).decode()}


async def _attachments(store: Store, files: dict[str, Attachment], waiting: list[int]) -> AsyncIterator[list[Json]]:
    """`waiting` has the `seq` of their rows in chats' backlogs."""
    for file in files.values():
        if (data := await attachments.load(store, file.id)) is not None:
            yield [_attachment(file, data)]
    for seq in waiting:
        if (held := await backlog.file_of(store, seq)) and held.data is not None:
            yield [_attachment(held, held.data)]


def _conversation(store: Store, conversation: Conversation, files: dict[str, Attachment]) -> Streamed:
    async def messages() -> AsyncIterator[list[Message]]:
        async for batch in transfers.walk_log(store, conversation.id):
            _note_files(files, listed := [message for message, _ in batch if message.origin != "repeat"])
            yield listed

    async def runs() -> AsyncIterator[list[Json]]:
        async for batch in transfers.walk_runs(store, conversation.id):
            _note_files(files, (message for run in batch for message in run.inbox))
            yield [fields_of(run, *_OF_A_RUN) for run in batch]

    return Streamed(_plain(conversation, messages=messages(), runs=runs()))


async def export_user(store: Store, home: Path, person: Person) -> Streamed | None:
    """None if nothing is held."""
    store = PacedStore(store)
    held, user = await users.holdings(store, person), await scopes.find_user(store, person.user_id)
    files = await asyncio.to_thread(_files, home, await possible_scopes(store, person))
    theirs = {"project": store.project, "audience": person.audience}
    usage = await spending.report(store, ("day", "agent", "model"), date.min, date.max, theirs, 2**31)
    if not (user or held or files or usage):
        return None
    agent_of = {scope.id: scope.agent_id for scope in await scopes.of_audience(store, person.audience, None)}
    blocks = {each.id: (each, each.scope_id or "") for each in await transfers.in_scopes(store, BLOCKS, [*agent_of])}
    conversations = (await CONVERSATIONS.by_ids(store, await users.conversation_ids(store, person.audience))).values()
    for each in conversations:
        blocks |= {id: (b, each.scope.id) for id, b in (await BLOCKS.by_ids(store, each.isolated_block_ids)).items()}
    sent: dict[str, Attachment] = {}  # the rest are added as the conversations are written
    _note_files(sent, [*held.lines, *(message for run in held.runs for message in run.inbox if person.wrote(message))])
    facts = [
        *await transfers.in_scopes(store, FACTS, [*agent_of]),
        *await of_messages(store, [m.id for m in held.lines]),
    ]

    async def passages() -> AsyncIterator[list[Json]]:
        for archive in await transfers.in_scopes(store, archives.ARCHIVES, [*agent_of]):
            for some in batches(await users.passages_of(store, archive.id)):
                yield [_plain(passage, agent_id=agent_of[archive.scope_id or ""]) for passage in some]

    return Streamed(
        id=person.user_id,
        **{name: user and getattr(user, name) for name in ("name", "timezone", "created_at", "updated_at")},
        conversations=one_by_one(_conversation(store, each, sent) for each in conversations),
        blocks=[
            _plain(block, agent_id=agent_of.get(scope_id), versions=await find.versions_of(store, block.id))
            for block, scope_id in blocks.values()
        ],
        passages=passages(),
        facts=in_slices(
            [fact for fact in facts if not fact.deleted],
            lambda fact: {**fact_json(fact), "agent_id": agent_of.get(fact.scope_id)},
        ),
        files=one_by_one(map(Streamed, files)),
        attachments=_attachments(store, sent, [seq for seq, _ in held.waiting_lines]),
        usage=usage,
        group_messages=in_slices([*held.lines, *held.decisions]),
        waiting_lines=[line for _, line in held.waiting_lines],
        **{name: in_slices(held.records[table], _plain) for name, table in _SECTIONS.items()},
    )
