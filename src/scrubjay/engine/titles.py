"""Titles of conversations. They are read from the log and never stored, so none outlives the message that it quotes."""

import re
from collections.abc import Sequence

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.messages import Message
from scrubjay.store.sql import Sql
from scrubjay.store.titles import first_typed

MAX_TITLE_CHARS = 60

# The scheduler's line above a job's message. Its id would fill the title.
_JOB_HEADING = re.compile(r"\A\[Scheduled job (?:(?P<name>.+) \(schedule-\S+\)|schedule-\S+)\.\]\n")


def _opening(message: Message) -> str:
    words = message.own_text.strip() or ", ".join(file.name for file in message.files) or "An attachment"
    start = _JOB_HEADING.sub(lambda job: f"{job['name'] or 'Scheduled job'}: ", words[: MAX_TITLE_CHARS * 20])
    line = " ".join(start.split())
    return line if len(line) <= MAX_TITLE_CHARS else f"{line[: MAX_TITLE_CHARS - 1].rstrip()}…"


async def titles_of(sql: Sql, conversations: Sequence[Conversation]) -> dict[str, str]:
    """By id: the name that it was given, or else the start of its first message. A main one has only a name."""
    titles = {each.id: name for each in conversations if (name := (each.summary or "").strip())}
    unnamed = [each.id for each in conversations if each.id not in titles and not each.is_default]
    first = await first_typed(sql, unnamed, own=False)
    forks = {id for id, message in first.items() if message.conversation_id != id}
    titles |= {id: f"{'Fork of ' * (id in forks)}{_opening(message)}" for id, message in first.items()}
    return titles | {
        id: f"Fork: {_opening(own)}" for id, own in (await first_typed(sql, list(forks), own=True)).items()
    }
