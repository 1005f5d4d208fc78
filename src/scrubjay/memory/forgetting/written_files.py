"""Deletes the files that an agent wrote from a text that is being forgotten."""

from scrubjay.domain.attachments import SEND_FILE
from scrubjay.domain.messages import Message
from scrubjay.store import attachments, messages
from scrubjay.store.sql import Tx


async def delete_written_files(tx: Tx, before: Message, after: Message) -> None:
    """Those of the calls whose arguments were redacted: the file is a copy of them."""
    changed = {call.id for call in before.calls if call.name == SEND_FILE and call not in after.calls}
    if changed:
        for message in await messages.answering(tx, before):
            files = [file.id for result in message.results if result.call_id in changed for file in result.files]
            await attachments.delete(tx, message.id, files)
