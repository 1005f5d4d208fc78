"""What kind of room a room is, and which one a person's direct chat is in."""

import asyncio
from dataclasses import dataclass

from scrubjay.domain.records import Json
from scrubjay.gateway.channels.adapter import SendError
from scrubjay.gateway.channels.adapters.matrix.client import Client, path, table_at, text_at

MAX_UPGRADES = 10  # followed back from one room
_ALL_ENCRYPTED = "The homeserver encrypts every private room, and encrypted rooms are not supported."


@dataclass(frozen=True, slots=True)
class Room:
    id: str
    person: str | None  # set if it is a direct chat: nobody else has ever been let in, or could let themselves in
    present: bool  # the bot is in it, and so is `person`, or they are invited
    names: dict[str, str]  # by user id
    encrypted_by: str | None
    predecessor: str | None  # the room that it replaces, if that room says so too
    replaced: bool

    @property
    def chat_id(self) -> str:
        """A direct chat is addressed by its person, so that what is private follows them and not the room."""
        return self.person or self.id

    def name_of(self, user_id: str) -> str:
        return self.names.get(user_id) or user_id[1:].partition(":")[0]


class Rooms:
    def __init__(self, client: Client) -> None:
        self._client, self._choosing = client, asyncio.Lock()

    async def load(self, room_id: str, upgrades: int = 0) -> Room | None:
        """As it is now. None if the bot may not see it."""
        events, me = await self._client.find(path("rooms", room_id, "state")), await self._client.user_id()
        if not events:
            return None
        state: Json = {event["type"]: event for event in events if not event["state_key"]}
        members = {event["state_key"]: event["content"] for event in events if event["type"] == "m.room.member"}
        others = members.keys() - {me}
        private = (
            len(others) == 1
            and text_at(state, "m.room.join_rules", "content", "join_rule") in ("invite", "")
            and text_at(state, "m.room.history_visibility", "content", "history_visibility") != "world_readable"
            and all(event["type"] != "m.room.third_party_invite" for event in events)
        )
        person = others.pop() if private else None
        predecessor = await self.predecessor(room_id, table_at(state, "m.room.create"))
        if person and predecessor:  # a group's members come over to its new room one by one
            before = await self.load(predecessor, upgrades + 1) if upgrades < MAX_UPGRADES else None
            person = person if before and before.person == person else None
        here = {id for id, member in members.items() if member.get("membership") in ("join", "invite")}
        return Room(
            id=room_id,
            person=person,
            present=me in here and (person is None or person in here),
            names={id: text_at(member, "displayname") for id, member in members.items()},
            encrypted_by=text_at(state, "m.room.encryption", "sender") or None,
            predecessor=predecessor,
            replaced=bool(text_at(state, "m.room.tombstone", "content", "replacement_room")),
        )

    async def predecessor(self, room_id: str, create_event: Json) -> str | None:
        """Anybody can claim that a room replaces another, and so take over its memory. The other must agree."""
        old = text_at(create_event, "content", "predecessor", "room_id")
        tombstone = await self._client.find(path("rooms", old, "state", "m.room.tombstone")) if old[:1] == "!" else None
        return old if text_at(tombstone, "replacement_room") == room_id else None

    async def address(self, chat_id: str) -> str:
        """The room to post in. A person's is checked each time, and a new one is made if none is private any more."""
        if not chat_id.startswith("@"):
            return chat_id
        async with self._choosing:
            for room_id in _listed((await self._direct())[1], chat_id):
                room = await self.load(room_id)
                if room and room.person == chat_id and room.present:
                    if room.encrypted_by == await self._client.user_id():
                        raise SendError("refused", _ALL_ENCRYPTED)
                    if not (room.encrypted_by or room.replaced):
                        return room_id
            wanted = {"preset": "trusted_private_chat", "is_direct": True, "invite": [chat_id]}
            room_id = text_at(await self._client.call("POST", path("createRoom"), wanted), "room_id")
            await self._put_first(chat_id, room_id)
        if await self._client.find(path("rooms", room_id, "state", "m.room.encryption")):
            raise SendError("refused", _ALL_ENCRYPTED)
        return room_id

    async def prefer(self, person: str, room_id: str) -> None:
        """Replies go to the room in which the person last wrote."""
        async with self._choosing:
            await self._put_first(person, room_id)

    async def former_person(self, room: Room) -> str | None:
        """Whose direct chat a group used to be."""
        direct = (await self._direct())[1]
        return next((person for person in room.names if room.id in _listed(direct, person)), None)

    async def _direct(self) -> tuple[str, Json]:
        where = path("user", await self._client.user_id(), "account_data", "m.direct")
        return where, table_at(await self._client.find(where))

    async def _put_first(self, person: str, room_id: str) -> None:
        where, direct = await self._direct()
        if (known := _listed(direct, person))[:1] != [room_id]:
            await self._client.call("PUT", where, direct | {person: list(dict.fromkeys([room_id, *known]))})


def _listed(direct: Json, person: str) -> list[str]:
    rooms = direct.get(person)
    return [room for room in rooms if isinstance(room, str)] if isinstance(rooms, list) else []
