"""The gateway's own messages to a chat. They pass no agent's hooks."""

from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.deliveries import Button, OutboxItem
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import Delivery
from scrubjay.domain.scopes import OWNER
from scrubjay.store import outbox
from scrubjay.store.sql import Tx


async def send_notice(
    tx: Tx, chat: Delivery, text: str, now: datetime, audience: str = OWNER, buttons: tuple[Button, ...] = ()
) -> None:
    item = OutboxItem(id=new_id("delivery"), created_at=now, due_at=now, kind="chat", delivery=chat, text=text)
    await outbox.post(tx, replace(item, audience=audience, buttons=buttons))
