"""Brings back the facts that were superseded by ones whose message has been edited or taken back."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.facts import Fact
from scrubjay.store import facts
from scrubjay.store.facts import FACTS
from scrubjay.store.sql import Tx


async def reinstate_predecessors(tx: Tx, deleted: Sequence[Fact]) -> None:
    """Each holds again for as long as its successor did. Call it after the delete, with the scope's job locked."""
    for fact in deleted:
        last, chain = fact, {each.id: each for each in deleted}  # one of them may have replaced another
        while successor := chain.pop(last.replaced_by or "", None):
            last = successor
        for earlier in await facts.replaced_by(tx, fact):
            await FACTS.update(tx, replace(earlier, valid_to=last.valid_to, replaced_by=last.replaced_by))
