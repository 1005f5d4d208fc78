"""Stores what was read, on the caller's terms."""

from contextlib import suppress
from functools import partial

from scrubjay.api.routing import Call
from scrubjay.domain.records import Json
from scrubjay.store.sql import Tx
from scrubjay.transfer.agent_file.document import Document
from scrubjay.transfer.agent_file.reader import Choices, Reader
from scrubjay.transfer.importer import Importer, Terms


class _Undo(Exception):
    """Rolls back a dry run's transaction."""


def terms_for(call: Call, *, overwrite_tools: bool = False, keep_ids: bool = False) -> Terms:
    node = call.node
    may_add_code = partial(node.toolbox.check_may_add_code, call.caller.admin)
    return Terms(may_add_code, node.memory.view_limits, overwrite_tools, keep_ids)


async def import_document(
    call: Call, document: Document, choices: Choices, *, overwrite_tools: bool = False, dry_run: bool = False
) -> Json:
    """One commit, so all of it is stored or none."""
    read = await Reader(call, choices).read(document)
    clashes: list[str] = []

    async def work(tx: Tx) -> None:
        storing = Importer(tx, terms_for(call, overwrite_tools=overwrite_tools, keep_ids=choices.keep_ids))
        await storing.everything(read.bundle)
        clashes[:] = storing.warnings
        if dry_run:
            raise _Undo

    # A server's records refer to those of earlier requests, which a dry run has not stored.
    if not (dry_run and choices.keep_ids):
        with suppress(_Undo):
            await call.store.write(work)
    agent_ids = [] if dry_run else [member.agent.id for member in read.bundle.members]
    return {"agent_ids": agent_ids, "warnings": list(dict.fromkeys([*read.warnings, *clashes]))}
