"""Records what a provider's embeddings cost, against the agent and the user whose index they are for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from scrubjay.domain.search import Partition
from scrubjay.domain.spending import Payer
from scrubjay.memory.search.indexer import LOCAL
from scrubjay.store import archives, scopes, spending
from scrubjay.store.sql import Store


async def _payer(store: Store, partition: Partition) -> Payer:
    """Folders, tools and archives that agents share are paid for by no agent."""
    scope_id = partition.owner if partition.kind == "messages" else None
    if partition.kind == "archive" and (archive := await archives.ARCHIVES.find(store, partition.owner)):
        holders = [archive.scope_id] if archive.scope_id else await archives.holders(store, archive.id)
        scope_id = holders[0] if len(holders) == 1 else None
    scope = await scopes.find(store, scope_id) if scope_id else None
    return Payer(scope.agent_id, scope.audience) if scope else Payer("")


@asynccontextmanager
async def metered_for(store: Store, partition: Partition) -> AsyncIterator[None]:
    if partition.model == LOCAL:
        yield
    else:
        async with spending.metered(store, await _payer(store, partition)):
            yield
