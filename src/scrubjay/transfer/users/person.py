"""Works out which ids in chats are one user's, and which scopes may be."""

from collections.abc import Mapping, Sequence

from scrubjay.domain.scopes import Scope
from scrubjay.store import audiences
from scrubjay.store.erasure.users import Person
from scrubjay.store.sql import Store


def person_of(user_id: str, links: Mapping[str, Sequence[str]], kinds: Mapping[str, str | None]) -> Person:
    """`links` is the config's `identity_links`, and `kinds` has each channel's platform by the channel's name."""
    linked = [id for name, ids in links.items() if name.lower() == user_id for id in ids]
    sender_ids = list(dict.fromkeys([user_id, *linked]))
    accounts = []
    for kind, _, id in (each.partition(":") for each in sender_ids):
        # A channel is named after its platform by default, which covers one that has left the config.
        accounts += [(name, id) for name in {kind, *(name for name in kinds if kinds[name] == kind)} if id]
    return Person(user_id, sender_ids, accounts)


async def possible_scopes(store: Store, person: Person) -> list[Scope]:
    """One for each agent. A tool that is called directly can write to a scope's folder with no trace in the store."""
    return [Scope(agent_id, person.audience) for agent_id in await audiences.agent_ids(store)]
