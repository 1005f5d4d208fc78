"""Reads the rows of one conversation."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scrubjay.domain.errors import Invalid
from scrubjay.domain.large_json import parsed
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json
from scrubjay.transfer.agent_file.document import validated, without_nulls
from scrubjay.transfer.agent_file.entries import Log
from scrubjay.transfer.agent_file.ids import IdMap
from scrubjay.transfer.agent_file.leftovers import Leftovers
from scrubjay.transfer.agent_file.rows import Row, read_row, with_new_file_ids


def _usable_rows(log: Log, leftovers: Leftovers, gone: set[str]) -> Iterator[Json]:
    """`gone` gets the ids of the others."""
    for item in log.messages:
        row = validated(parsed(item), Json, "A message")
        id = str(row.get("id"))[:50]
        if row.get("role") == "function":
            leftovers.leave_out(id, "No model takes its role, `function`, any longer")
            gone.add(id)
        else:
            yield leftovers.cleaned(without_nulls(row), Row, id)[1]


def read_log(
    log: Log, ids: IdMap, leftovers: Leftovers, text_is_reasoning: bool, is_default: bool
) -> tuple[list[Message], frozenset[str]]:
    """The messages with their new ids, and the ids of those in the window.

    The compiled system prompt is left out, since every conversation here renders its own.
    """
    gone: set[str] = set()
    names: dict[str, str] = {}
    messages = [
        with_new_file_ids(read_row(row, names, ids, text_is_reasoning=text_is_reasoning), ids)
        for row in _usable_rows(log, leftovers, gone)
    ]
    window_ids = [id for id in log.in_context_message_ids if id not in gone]
    by_id = {message.id: message for message in messages}
    if len(by_id) < len(messages):
        raise Invalid(f"The id {next(m.id for m in messages if by_id[m.id] is not m)[:50]} is used twice.")
    if ids.keep:
        return [replace(m, id=ids.shared("message", m.id)) for m in messages], frozenset(window_ids)
    if unknown := [id for id in window_ids if id not in by_id]:
        raise Invalid(f"The agent file has {unknown[0][:50]} in a context, and holds no such message.")
    for id in by_id if is_default else ():  # only a named conversation can share messages, as a fork does
        ids.declare("message", id)
    first = by_id[window_ids[0]] if window_ids else messages[0] if messages else None
    prompt = first if first and first.role == "system" and first.origin is None else None
    ordered = _in_window_order([m for m in messages if m is not prompt and m.origin != "prompt"], window_ids)
    renamed = [replace(m, id=ids.shared("message", m.id), run_id=None, step_id=None, group_id=None) for m in ordered]
    return renamed, frozenset(ids.shared("message", id) for id in window_ids)


def _in_window_order(messages: list[Message], window_ids: Sequence[str]) -> list[Message]:
    """Puts the window's messages in the order that the model saw. Summaries keep their position in the log."""
    position = {id: index for index, id in enumerate(window_ids)}
    in_window = [message for message in messages if message.id in position and message.role != "summary"]
    moved = {message.id for message in in_window}
    ordered = iter(sorted(in_window, key=lambda message: position[message.id]))
    return [next(ordered) if message.id in moved else message for message in messages]
