"""Reads an agent file's facts."""

from collections.abc import Sequence

from scrubjay.domain.facts import Fact
from scrubjay.domain.records import fields_of
from scrubjay.transfer.agent_file.entries import FactEntry
from scrubjay.transfer.agent_file.ids import IdMap
from scrubjay.transfer.agent_file.rows import checked_date
from scrubjay.transfer.agent_file.scopes import ScopeReader


def read_facts(given: Sequence[FactEntry], ids: IdMap, scopes: ScopeReader) -> list[Fact]:
    """A message that the file lacks gets an id that nothing has, and is dropped when the fact is stored."""
    new_ids = {entry.id: ids.declare("fact", entry.id) for entry in given}
    return [
        Fact(
            id=new_ids[entry.id],
            **entry.dates(),
            **fields_of(entry, "text", "topic", "quote", "core", "digests", "quote_span"),
            scope_id=scopes.find(entry.scope_id).id if entry.scope_id else ids.find("agent", entry.agent_id or ""),
            message_id=entry.message_id and ids.shared("message", entry.message_id),
            valid_from=checked_date(entry.valid_from),
            valid_to=entry.valid_to and checked_date(entry.valid_to),
            retracted_at=entry.retracted_at and checked_date(entry.retracted_at),
            replaced_by=new_ids.get(entry.replaced_by or ""),
        )
        for entry in given
    ]
