"""Tells the owner, in their chat, that a budget is spent."""

from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.domain.spending import Account
from scrubjay.gateway.background import Clock
from scrubjay.gateway.channels.notices import send_notice
from scrubjay.gateway.channels.owner import owner_chats
from scrubjay.gateway.settings import CurrentSettings
from scrubjay.store.sql import Tx


async def tell_owner(settings: CurrentSettings, clock: Clock, tx: Tx, account: Account, text: str) -> None:
    if account.kind == "key":  # whatever its project, it was the server's owner who gave it a budget
        tx = tx.within(DEFAULT_PROJECT)
    if chats := await owner_chats(tx, settings(), account.id):
        await send_notice(tx, chats[0], text, clock(), account.audience)
