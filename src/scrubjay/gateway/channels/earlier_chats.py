"""Gives a channel's owner back the direct chats that they had before there were users.

The upgrade can't read the config, so it made those chats a user's.
"""

from scrubjay.domain.archives import scope_archive_id
from scrubjay.domain.scopes import Scope, user_audience
from scrubjay.gateway.channels.owner import owner_ids
from scrubjay.gateway.channels.routing import user_id
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.memory import passages
from scrubjay.store import earlier_chats
from scrubjay.store.sql import Tx


async def return_to_owners(settings: GatewaySettings, tx: Tx) -> None:
    for name, channel in settings.channels.items():
        for sender_id in await owner_ids(tx, name, channel):
            found = await earlier_chats.lock_all(tx, user_audience(user_id(settings, name, sender_id)))
            for conversation in found:
                await earlier_chats.give_to_owner(tx, conversation)
            for scope in dict.fromkeys(conversation.scope for conversation in found):
                if saved := await earlier_chats.take_passages(tx, scope_archive_id(scope.id)):
                    await passages.add(tx, Scope(scope.agent_id), saved, by_operator=False)
