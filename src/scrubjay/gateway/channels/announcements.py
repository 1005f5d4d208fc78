"""Tells a chat's conversation what jobs, webhooks, heartbeats and reminders have announced in that chat.

They join the input of the chat's next turn, so they never come between a running turn's messages.
"""

from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.messages import ANNOUNCED, Message, new_message
from scrubjay.domain.scopes import OWNER
from scrubjay.gateway.channels.arrival import Arrival
from scrubjay.memory.stamps import day_of, in_zone
from scrubjay.store import outbox
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx

MAX_CHARS = 16_000  # of all that one turn is told, newest first
MAX_ANNOUNCEMENTS = 20


def may_be_seen(item: OutboxItem) -> bool:
    """Whether the chat may have been shown the item. A person can answer before the send is recorded."""
    if item.status == "pending":
        return item.pieces is not None and (item.claimed or item.sent > 0)
    return item.status != "not-delivered" or item.sent > 0


async def take_unread(tx: Tx, arrival: Arrival) -> list[OutboxItem]:
    """Those that the chat has been shown, oldest first."""
    here = [item for item in await outbox.unread(tx, arrival.lanes) if arrival.is_here(item.delivery)]
    if done := [item for item in here if item.status != "pending" or may_be_seen(item)]:
        await outbox.mark_read(tx, done)
    # What comes from a user's or a group's memory stays in it, wherever it was sent.
    return [item for item in done if may_be_seen(item) and item.audience in (OWNER, arrival.audience)]


async def as_input(tx: Tx, arrival: Arrival, conversation_id: str | None, timezone: str) -> list[Message]:
    """Leaves out what the conversation has written itself, as it does a reminder."""
    told: list[str] = []
    room = MAX_CHARS
    for item in reversed((await take_unread(tx, arrival))[-MAX_ANNOUNCEMENTS:]):
        run = await RUNS.find(tx, item.run_id) if item.run_id else None
        if room <= 0 or (run and run.conversation_id == conversation_id and run.status == "completed"):
            continue
        when = f"{day_of(item.created_at, timezone)} at {in_zone(item.created_at, timezone):%H:%M}"
        lines = [*item.text[:room].splitlines(), *(f"(the file {file.name})" for file in item.files)]
        told.insert(0, "\n".join([f"On {when} you sent this to the chat, unasked:", *(f"> {each}" for each in lines)]))
        room -= len(item.text)
    return [new_message("system", "\n\n".join(told), timezone=timezone, details={ANNOUNCED: True})] if told else []
