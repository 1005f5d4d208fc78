"""The gateway's own messages to a chat. They pass no agent's hooks."""

from datetime import datetime

from scrubjay.domain.deliveries import Button, new_outbox_item
from scrubjay.domain.runs import Delivery
from scrubjay.domain.scopes import OWNER
from scrubjay.store import outbox
from scrubjay.store.sql import Tx


async def send_notice(
    tx: Tx, chat: Delivery, text: str, now: datetime, audience: str = OWNER, buttons: tuple[Button, ...] = ()
) -> None:
    await outbox.post(tx, new_outbox_item("chat", chat, now, text=text, audience=audience, buttons=buttons))
