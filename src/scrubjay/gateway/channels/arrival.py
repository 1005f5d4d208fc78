"""A message from a chat, with who sent it and where it belongs."""

import dataclasses
from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.runs import Delivery, Sender
from scrubjay.gateway.channels import routing
from scrubjay.gateway.channels.adapter import Inbound
from scrubjay.gateway.channels.notices import send_notice
from scrubjay.gateway.channels.owner import is_owner
from scrubjay.gateway.settings import Channel, GatewaySettings
from scrubjay.store import chat_moves
from scrubjay.store.sql import Sql, Tx


@dataclasses.dataclass(frozen=True, slots=True)
class Arrival:
    settings: GatewaySettings
    account: str
    message: Inbound
    now: datetime
    sender: Sender
    chat_ids: tuple[str, ...]  # every id that the chat has had
    session: str | None

    @property
    def id(self) -> str:
        return f"{self.account}:{self.message.id}"

    @property
    def channel(self) -> Channel:
        return self.settings.channels[self.account]

    @property
    def chat(self) -> Delivery:
        return Delivery("announce", self.sender.chat_id, self.account, self.message.thread)

    @property
    def lanes(self) -> list[str]:
        """Of the outbox. A job can also address a direct chat by its person's id."""
        ids = dict.fromkeys((*self.chat_ids, self.sender.id) if self.sender.direct else self.chat_ids)
        return [f"{self.account}:{id}" for id in ids]

    @property
    def audience(self) -> str:
        return routing.audience(self.session, self.sender)

    @property
    def user_id(self) -> str:
        """Unlike the sender's, it is set for the owner too."""
        return routing.user_id(self.settings, self.account, self.sender.id)

    @property
    def addressed(self) -> bool:
        """Whether it calls for an answer. An edit with no words, such as a location that moves, does not."""
        message = self.message
        if message.edits and not message.text:
            return False
        return self.sender.direct or message.mentioned or not self.channel.require_mention

    @property
    def typed(self) -> str:
        """The text, if it can be a command or an answer. That of an edit or of a forward can't."""
        message = self.message
        return message.text if self.addressed and not (message.edits or message.forwarded) else ""

    @property
    def history_limit(self) -> int:
        limit = self.channel.history_limit
        return self.channel.platform.history_limit if limit is None else limit

    def with_text(self, text: str) -> "Arrival":
        return dataclasses.replace(self, message=replace(self.message, text=text))

    def is_here(self, delivery: Delivery) -> bool:
        """For a delivery in one of `lanes`. A group's threads are conversations of their own."""
        return self.sender.direct or delivery.thread == self.message.thread

    async def notify(self, tx: Tx, text: str) -> None:
        await send_notice(tx, self.chat, text, self.now, self.audience)


async def identify(sql: Sql, settings: GatewaySettings, account: str, message: Inbound, now: datetime) -> Arrival:
    direct, chat_id, chat_ids = message.kind == "direct", message.chat_id, [message.chat_id]
    if not direct and len(chat_ids := await chat_moves.all_ids(sql, account, chat_id)) > 1:
        chat_id = await chat_moves.first_id(sql, account, chat_id)
    owner = not message.anonymous and await is_owner(sql, account, settings.channels[account], message.sender_id)
    sender = Sender(
        *(account, message.sender_id, chat_id, direct, message.guild_id, owner),
        user_id=None if owner else routing.user_id(settings, account, message.sender_id),
        name=message.sender_name,
    )
    session = routing.session_key(settings, account, replace(message, chat_id=chat_id))
    return Arrival(settings, account, message, now, sender, tuple(chat_ids), session)
