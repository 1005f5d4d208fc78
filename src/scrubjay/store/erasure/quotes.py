"""Finds a user's words and files in the messages of others, who replied to them or forwarded them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from scrubjay.domain.messages import Message, Part, Text
from scrubjay.domain.redaction import FORGOTTEN
from scrubjay.domain.runs import Run
from scrubjay.domain.text import to_json
from scrubjay.store.backlog import decode_part
from scrubjay.store.erasure.users import Person
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx, containing
from scrubjay.store.staging import PUBLISHED_ROW

_QUOTED_USER = re.compile(r'"quoted_user":("(?:[^"\\]|\\.)*")')


@dataclass(frozen=True, slots=True)
class Quotes:
    messages: Sequence[Message]
    runs: Sequence[Run]  # that wait with such a message
    waiting_parts: Sequence[tuple[int, str]]  # `seq` and text

    def __bool__(self) -> bool:
        return bool(self.messages or self.runs or self.waiting_parts)


async def find(store: Store, person: Person) -> Quotes:
    """Reads every message and run of the project, so call it outside a transaction."""
    patterns = [containing(f'"quoted_user":{to_json(id)}') for id in person.sender_ids]

    def named_in(column: str) -> str:
        return "(" + " OR ".join([f"lower({column}) LIKE lower(?) ESCAPE '\\'"] * len(patterns)) + ")"

    def quotes(message: Message) -> bool:
        return any(map(person.is_quoted_in, message.parts))

    query = "SELECT b.seq, b.line, b.part FROM backlog b JOIN agents a ON a.id = b.agent_id WHERE a.project = ?"
    waiting = await store.rows(f"{query} AND {named_in('b.part')}", store.project, *patterns)
    said = await MESSAGES.scan(store, f"role = 'user' AND {named_in('data')} AND {PUBLISHED_ROW}", *patterns)
    return Quotes(
        list(filter(quotes, said)),
        [run for run in await RUNS.scan(store, named_in("data"), *patterns) if any(map(quotes, run.inbox))],
        [(seq, line) for seq, line, part in waiting if person.is_quoted_in(decode_part(part))],
    )


async def quoted_users(store: Store) -> set[tuple[str, str]]:
    """The project and id of each, in all projects. The store may hold nothing else about them."""
    rows = await store.slow_rows(
        "SELECT project, data FROM messages WHERE data LIKE ?1 UNION ALL SELECT project, data FROM runs"
        " WHERE data LIKE ?1 UNION ALL SELECT project, part FROM backlog JOIN agents ON agents.id = agent_id"
        " WHERE part LIKE ?1",
        '%"quoted_user":%',
    )
    return {(project, msgspec.json.decode(id)) for project, data in rows for id in _QUOTED_USER.findall(data)}


def without(message: Message, is_removed: Callable[[Part], bool]) -> Message:
    parts = (Text(FORGOTTEN, attached=True) if is_removed(part) else part for part in message.parts)
    return replace(message, parts=tuple(parts))


async def remove_from_runs(person: Person, tx: Tx, some: Sequence[Run]) -> None:
    for seen in some:
        if run := await RUNS.lock_if_exists(tx, seen.id):
            inbox = tuple(without(message, person.is_quoted_in) for message in run.inbox)
            await RUNS.update(tx, replace(run, inbox=inbox))
            had, kept = ({file.id for each in messages for file in each.files} for messages in (run.inbox, inbox))
            await tx.many("DELETE FROM attachments WHERE id = ? AND run_id = ?", [(id, run.id) for id in had - kept])
