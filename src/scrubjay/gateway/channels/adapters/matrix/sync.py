"""Follows the homeserver's stream of events from the bookmark on, and fills in what the stream leaves out."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn

from scrubjay.domain.records import Json
from scrubjay.domain.text import to_json
from scrubjay.gateway.channels.adapter import Account, Inbound, SendError
from scrubjay.gateway.channels.adapters.matrix.client import POLL_SECONDS, Client, path, table_at, text_at
from scrubjay.gateway.channels.adapters.matrix.events import MESSAGE_TYPES, EventReader
from scrubjay.gateway.channels.adapters.matrix.membership import Membership
from scrubjay.gateway.channels.adapters.matrix.rooms import Room, Rooms
from scrubjay.gateway.channels.intake import Intake
from scrubjay.gateway.settings import RECORDS_KEPT

log = logging.getLogger(__name__)

PAGE = 50
MAX_UNREAD = 1000  # events of one room
_NOTHING = {"not_types": ["*"]}
_ROOM_FILTER = {"state": {"lazy_load_members": True}, "ephemeral": _NOTHING, "account_data": _NOTHING}


class Sync:
    def __init__(self, account: Account, client: Client, rooms: Rooms, me: str, intake: Intake) -> None:
        self._client, self._rooms, self._me, self._intake = client, rooms, me, intake
        self._bookmark, self._membership = account.bookmark, Membership(client, rooms, account.admits)
        self._groups: dict[str, Room] = {}  # a group's state can be large. A direct chat's is always read afresh.

    async def run(self, connected: Callable[[str], None]) -> NoReturn:
        since, wait = await self._bookmark.position(self._me) or await self._start(), 0
        while True:
            batch = await self._sync(since, wait, PAGE)
            connected(self._me)
            for room_id, changes in table_at(batch, "rooms", "join").items():
                await _skip_if_refused(room_id, self._read_room(room_id, changes, since))
            await self._answer_invitations(batch)
            since, wait = batch["next_batch"], POLL_SECONDS
            if any(table_at(batch, "rooms").values()):
                await self._intake.checkpoint(partial(self._bookmark.set_position, self._me, since))

    async def _start(self) -> str:
        """Takes up waiting invitations first, so that what was written in those rooms is history too."""
        batch = await self._sync(None, 0, 1)
        if table_at(batch, "rooms", "invite"):
            await self._answer_invitations(batch)
            batch = await self._sync(batch["next_batch"], 0, 1)
            await self._answer_invitations(batch)
        await self._bookmark.set_position(self._me, batch["next_batch"])
        return str(batch["next_batch"])

    async def _sync(self, since: str | None, wait: int, limit: int) -> Json:
        only = {"presence": _NOTHING, "account_data": _NOTHING, "room": _ROOM_FILTER | {"timeline": {"limit": limit}}}
        query = {"since": since, "timeout": wait * 1000, "filter": to_json(only)}
        try:
            return table_at(await self._client.call("GET", path("sync"), query=query))
        except SendError as error:
            if since and error.status == 400:  # the homeserver no longer knows the position
                await self._bookmark.set_position(self._me, "")
            raise

    async def _answer_invitations(self, batch: Json) -> None:
        for room_id, shown in table_at(batch, "rooms", "invite").items():
            state = [table_at(event) for event in table_at(shown, "invite_state").get("events", ())]
            await _skip_if_refused(room_id, self._membership.answer_invitation(room_id, state), "failed", "timeout")

    async def _read_room(self, room_id: str, changes: Json, since: str) -> None:
        timeline = table_at(changes, "timeline")
        if timeline.get("limited") or any("state_key" in event for event in timeline.get("events", ())):
            self._groups.pop(room_id, None)
        oldest = (time.time() - RECORDS_KEPT.total_seconds()) * 1000  # the ids of older messages are gone
        events = [event for event in await self._unread(room_id, timeline, since) if event["sender"] != self._me]
        events = [event for event in events if event["origin_server_ts"] >= oldest]
        said = [event for event in events if event["type"] in (*MESSAGE_TYPES, "m.room.encrypted")]
        joined = any(self._own_membership(event) == "join" for event in timeline.get("events", ()))
        room = await self._room(room_id) if said or joined else None
        if room and room.present:
            for event in said:
                await self._receive(room, event)
        for event in events:
            if event["type"] == "m.room.tombstone" and event.get("state_key") == "":
                await _skip_if_refused(room_id, self._membership.follow_upgrade(room_id, event), "failed", "timeout")

    async def _room(self, room_id: str) -> Room | None:
        if room_id in self._groups:
            return self._groups[room_id]
        room = await self._rooms.load(room_id)
        if room and not room.person:
            if old := room.predecessor:
                await self._intake.put(
                    Inbound(id=room_id, chat_id=old, kind="group", sender_id="", text="", moved_to=room_id)
                )
            self._groups[room_id] = room
        return room

    async def _receive(self, room: Room, event: Json) -> None:
        if room.encrypted_by or not room.person:
            await _skip_if_refused(room.id, self._membership.explain(room, event["sender"]))
        if room.encrypted_by or event["type"] not in MESSAGE_TYPES:
            return
        if message := await EventReader(self._client, self._me, room).read(event):
            if room.person:
                await self._rooms.prefer(room.person, room.id)
            await self._intake.put(message)

    async def _unread(self, room_id: str, timeline: Json, since: str) -> list[Json]:
        """Oldest first. In a room that the bot has just joined they start at its invitation, not at `since`."""
        page, earlier, more = timeline.get("events", [])[::-1], timeline.get("prev_batch"), timeline.get("limited")
        found: list[Json] = []
        after_join = None
        while True:
            for event in page:
                membership = self._own_membership(event)
                if membership == "join" and _earlier_membership(event) == "invite":
                    after_join, more = len(found), True
                elif membership:
                    return found[::-1]
                else:
                    found.append(event)
            if not (more and earlier) or len(found) >= MAX_UNREAD:
                return found[:after_join][::-1]
            query = {"dir": "b", "from": earlier, "to": since if after_join is None else None, "limit": PAGE}
            answer = await self._client.call("GET", path("rooms", room_id, "messages"), query=query)
            page, earlier, more = answer["chunk"], answer.get("end"), answer["chunk"]

    def _own_membership(self, event: Json) -> str:
        """The bot's new membership, if the event changes it. A new display name is such an event too."""
        own = event["type"] == "m.room.member" and event.get("state_key") == self._me
        membership = text_at(event, "content", "membership") if own else ""
        return "" if membership == _earlier_membership(event) else membership


def _earlier_membership(event: Json) -> str:
    return text_at(event, "unsigned", "prev_content", "membership")


async def _skip_if_refused(room_id: str, work: Awaitable[None], *failures: str) -> None:
    """One room's refusal must not hold up the others. After any other failure the batch is read again."""
    try:
        await work
    except SendError as error:
        if error.kind not in failures and (error.kind != "refused" or error.status in (None, 401)):
            raise
        log.warning("Matrix, in %s: %s", room_id, error)
