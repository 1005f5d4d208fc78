"""Joins the rooms that the access rules allow, and says why the bot is silent where it has to be."""

import logging

from scrubjay.domain.records import Json
from scrubjay.gateway.channels.adapter import Admits, SendError
from scrubjay.gateway.channels.adapters.matrix.client import Client, path, table_at, text_at
from scrubjay.gateway.channels.adapters.matrix.rooms import Room, Rooms

log = logging.getLogger(__name__)

_TOLD = "scrubjay.told"  # in the bot's own data on a room, which the homeserver keeps
_ENCRYPTED = "I can't read encrypted messages, and a room's encryption can't be turned off."
_NOT_ALLOWED = "My owner has not allowed me in this room."


class Membership:
    def __init__(self, client: Client, rooms: Rooms, admits: Admits) -> None:
        self._client, self._rooms, self._admits = client, rooms, admits
        self._told: set[tuple[str, str]] = set()

    async def answer_invitation(self, room_id: str, state: list[Json]) -> None:
        """`state` is the little that an invitation shows. Only a member can see who else is in the room."""
        me = await self._client.user_id()
        by_type = {text_at(event, "type"): event for event in state if event.get("state_key") in ("", me)}
        invitation = table_at(by_type, "m.room.member")
        inviter, said_direct = text_at(invitation, "sender"), table_at(invitation, "content").get("is_direct") is True
        private = text_at(by_type, "m.room.join_rules", "content", "join_rule") != "public"
        follows = await self._rooms.predecessor(room_id, table_at(by_type, "m.room.create"))
        as_group = follows or await self._admits(inviter, room_id)
        if as_group or (private and await self._admits(inviter, None, to_pair=said_direct)):
            await self._join(room_id, inviter)
            room = await self._rooms.load(room_id)
            if room and (room.predecessor or await self._may_write(inviter, room)):
                await self.explain(room, inviter)
                return
        await self._leave(room_id)

    async def follow_upgrade(self, old_id: str, tombstone: Json) -> None:
        new_id = text_at(tombstone, "content", "replacement_room")
        if new_id[:1] != "!" or await self._rooms.load(new_id):
            return
        try:
            await self._join(new_id, tombstone["sender"])
        except SendError as error:
            if error.status == 403:  # it is private, and an invitation follows
                return
            raise
        if (room := await self._rooms.load(new_id)) and room.predecessor != old_id:
            await self._leave(new_id)

    async def _leave(self, room_id: str) -> None:
        log.info("Matrix: the channel's rules don't allow the room %s.", room_id)
        await self._client.call("POST", path("rooms", room_id, "leave"), {"reason": _NOT_ALLOWED})

    async def _join(self, room_id: str, member: str) -> None:
        """`member`'s homeserver knows the room, if the bot's own doesn't."""
        server = member.partition(":")[2]
        await self._client.call("POST", path("join", room_id), {}, {"via": server, "server_name": server})

    async def explain(self, room: Room, sender: str) -> None:
        """Once for each room and reason. Whoever may not write to the bot is told nothing new."""
        if await self._may_write(sender, room):
            if room.encrypted_by and await self._is_untold(room, "encrypted"):
                await self._tell(room, "encrypted", f"{_ENCRYPTED} {await self._encryption_advice(room)}")
        elif not room.person and await self._is_untold(room, "group"):
            person = await self._rooms.former_person(room)
            if person and not await self._may_write(person, room):
                text = f"This room is no longer private, so it counts as a group. {_NOT_ALLOWED}"
                await self._tell(room, "group", f"{text} Start a new direct chat with me.")
            self._told.add((room.id, "group"))

    async def _may_write(self, sender: str, room: Room) -> bool:
        return await self._admits(sender, None if room.person else room.id, to_pair=True)

    async def _encryption_advice(self, room: Room) -> str:
        try:
            if room.person:
                other = await self._rooms.address(room.person)
                return f"I have invited you to a room without it. Write to me there: https://matrix.to/#/{other}"
        except SendError as error:
            if error.kind != "refused":
                raise
        return "Create a room with encryption off, and invite me to that one."

    async def _marker(self, room: Room, reason: str) -> str:
        return path("user", await self._client.user_id(), "rooms", room.id, "account_data", f"{_TOLD}.{reason}")

    async def _is_untold(self, room: Room, reason: str) -> bool:
        if (room.id, reason) not in self._told and await self._client.find(await self._marker(room, reason)):
            self._told.add((room.id, reason))
        return (room.id, reason) not in self._told

    async def _tell(self, room: Room, reason: str, text: str) -> None:
        content = {"msgtype": "m.text", "body": text, "m.mentions": {}}
        await self._client.post(room.id, "m.room.message", content, f"{_TOLD}.{reason}")
        await self._client.call("PUT", await self._marker(room, reason), {"told": True})
