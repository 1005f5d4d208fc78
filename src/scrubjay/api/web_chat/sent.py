"""The ids that a page gives its messages. They are stored, so that a reloaded page can still edit and regenerate."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta

from scrubjay.domain.chats import Sent
from scrubjay.domain.messages import Message, Part, new_message

Id = Annotated[str, Meta(min_length=1, max_length=200)]


def user_sent(content: str | Iterable[Part], id: str | None) -> Sent:
    return Sent(new_message("user", content, details={"client_id": id} if id else None), id)


def page_id(message: Message) -> str:
    return str((message.details or {}).get("client_id", message.id))


def without_loaded(history: Sequence[Sent]) -> list[Sent]:
    """A user's message with one of our ids came by another way, such as a reminder. It would seem to be missing."""
    past = [each for each in history[:-1] if not (each.message.role == "user" and str(each.id).startswith("message-"))]
    return [*past, history[-1]]
