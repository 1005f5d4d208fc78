"""Outbox items, and pairings: people's requests to use a channel."""

from datetime import datetime
from typing import Any, Literal

from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import Attachment, Image, Text
from scrubjay.domain.records import Json, Record, Value, new_id
from scrubjay.domain.runs import Delivery
from scrubjay.domain.scopes import OWNER
from scrubjay.domain.urls import is_web_address

OutboxKind = Literal["chat", "webhook", "callback"]
# `unknown`: the last try timed out, so the other side may have it.
DeliveryStatus = Literal["pending", "delivered", "not-delivered", "unknown"]

WEBHOOK_TOKEN = "webhook token"  # no channel can have this name


class Button(Value, frozen=True):
    label: str
    value: str  # what a press says, as if the person had typed it; at most 64 bytes
    style: Literal["primary", "danger"] | None = None


class OutboxItem(Record, kw_only=True, frozen=True):
    """A reply or callback that waits to be sent."""

    kind: OutboxKind
    delivery: Delivery
    audience: str = OWNER  # of the conversation that its text comes from
    agent_id: str | None = None
    run_id: str | None = None
    firing_id: str | None = None
    text: str = ""
    files: tuple[Attachment, ...] = ()  # stored files, which follow the text
    buttons: tuple[Button, ...] = ()  # under the last chunk
    draft: str | None = None  # the id of a posted message that the first chunk replaces; with no text, it is deleted
    event: Json = {}  # the rest of a webhook's body
    public_only: bool = False
    announcement: bool = False  # not a reply to the chat, so its conversation is told of it at the next turn
    for_terminal: bool = False  # a reminder that a terminal may collect until it is sent
    signed: bool = False  # a webhook that is to carry the configured token
    pieces: tuple[str, ...] | None = None  # the text, fixed at the first send so that a retry can resume
    max_lines: int | None = None  # fixed once a part is sent, so that a retry cuts the text in the same places
    sent: int = 0  # how many of its chunks and files have arrived
    status: DeliveryStatus = "pending"
    due_at: datetime | None = None  # of the next try, or of the end of a claim; None once it is settled
    claimed: bool = False
    epoch: int = 0  # goes up with each claim, so that a stalled sender can't write over its successor
    attempts: int = 0  # failed tries of the present chunk
    failing_since: datetime | None = None
    error: str | None = None

    @property
    def failed(self) -> bool:
        return self.status in ("not-delivered", "unknown")

    @property
    def lane(self) -> str:
        """Items of one lane are sent in order."""
        return f"{self.delivery.channel}:{self.delivery.to}" if self.kind == "chat" else self.id

    @property
    def needs(self) -> str:
        """What a node must have in its config to send it, if anything."""
        return (self.delivery.channel or "") if self.kind == "chat" else WEBHOOK_TOKEN if self.signed else ""


def new_outbox_item(kind: OutboxKind, delivery: Delivery, now: datetime, **fields: Any) -> OutboxItem:
    """One that is due at once."""
    return OutboxItem(id=new_id("delivery"), created_at=now, due_at=now, kind=kind, delivery=delivery, **fields)


class Pairing(Record, kw_only=True, frozen=True):
    """A stranger's request to talk to a channel's bot and, once approved, their permission."""

    channel: str
    sender_id: str
    sender_name: str = ""
    chat_id: str
    code: str
    expires_at: datetime | None  # None: approved
    owner: bool = False


class ChatLine(Value, frozen=True):
    """A person's message that no turn has read yet."""

    text: str
    sender_id: str | None
    user_id: str | None  # None for the owner
    parts: tuple[Text | Image, ...] = ()  # what came with it, such as a quote or a file


def check_delivery(delivery: Delivery) -> None:
    if delivery.mode == "webhook":
        check_url(delivery.to or "")
    elif delivery.mode == "announce" and "/" in (delivery.to or ""):
        raise Malformed("`to` is a chat's id, or else a webhook's http(s):// URL with no channel, thread or announce.")


def check_url(url: str) -> None:
    if not (is_web_address(url) and url.isprintable()):
        raise Malformed("A webhook needs an http:// or https:// URL.")
