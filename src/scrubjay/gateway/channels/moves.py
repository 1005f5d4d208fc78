"""Follows a group to its new id.

It keeps its first id in the store, so its memory, reminders and waiting replies need no change. Only the platform is
given the new one.
"""

import logging

from scrubjay.gateway.settings import GatewaySettings
from scrubjay.store import chat_moves, scopes
from scrubjay.store.sql import Tx

log = logging.getLogger(__name__)


async def follow(tx: Tx, settings: GatewaySettings, channel: str, old_id: str, new_id: str) -> None:
    if old_id == new_id or await chat_moves.current_id(tx, channel, old_id) != old_id:
        return
    # If the move is found out late, the group may have a memory under its new id, which it must not lose.
    used = await scopes.of_audience(tx, f"group:{settings.channels[channel].kind}:group:{new_id}".lower(), None)
    await chat_moves.record(tx, channel, old_id, new_id, same_memory=not used)
    log.info("%s: the group %s is now %s.", channel, old_id, new_id)
