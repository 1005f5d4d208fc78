"""Reads the rows of one conversation."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json
from scrubjay.transfer.agent_file.ids import Ids
from scrubjay.transfer.agent_file.rows import read_row


def read_log(
    rows: Sequence[Json], context_ids: Sequence[str], ids: Ids, thinks_aloud: bool, own: bool
) -> tuple[list[Message], frozenset[str]]:
    """The messages with their new ids, and the ids of those in the context.

    The compiled system prompt is left out, since every conversation here renders its own.
    """
    names: dict[str, str] = {}
    messages = [read_row(row, names, thinks_aloud=thinks_aloud) for row in rows]
    by_id = {message.id: message for message in messages}
    if len(by_id) < len(messages):
        raise Invalid(f"The id {next(m.id for m in messages if by_id[m.id] is not m)[:50]} is used twice.")
    if ids.keep:
        return [replace(m, id=ids.shared("message", m.id)) for m in messages], frozenset(context_ids)
    if strangers := [id for id in context_ids if id not in by_id]:
        raise Invalid(f"The agent file has {strangers[0][:50]} in a context, and holds no such message.")
    for id in by_id if own else ():  # only a named conversation can share messages, as a fork does
        ids.declare("message", id)
    first = by_id[context_ids[0]] if context_ids else messages[0] if messages else None
    prompt = first if first and first.role == "system" and first.origin is None else None
    ordered = _in_context_order([m for m in messages if m is not prompt and m.origin != "prompt"], context_ids)
    renamed = [replace(m, id=ids.shared("message", m.id), run_id=None, step_id=None, group_id=None) for m in ordered]
    return renamed, frozenset(ids.shared("message", id) for id in context_ids)


def _in_context_order(messages: list[Message], context_ids: Sequence[str]) -> list[Message]:
    """Where the two orders differ, the context's is what the model saw. A summary leads it, wherever it was logged."""
    place = {id: index for index, id in enumerate(context_ids)}
    held = [message for message in messages if message.id in place and message.role != "summary"]
    ordered, moved = iter(sorted(held, key=lambda message: place[message.id])), {message.id for message in held}
    return [next(ordered) if message.id in moved else message for message in messages]
