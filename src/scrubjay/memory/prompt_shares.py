"""Splits the tokens of a prompt's messages by what they are there for."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.domain.messages import Message, Part, ToolCall, ToolResult
from scrubjay.domain.recall_notes import is_recall_note
from scrubjay.memory.prompt import is_block_note
from scrubjay.memory.prompt_history import message_tokens


class Shares(NamedTuple):
    block_edits: int  # notes of changed blocks, and the calls and results of the tools that edit them
    recalled: int
    summary: int
    messages: int


def shares_of(sent: Sequence[Message], window: Sequence[Message], block_tools: Collection[str]) -> Shares:
    """`sent` is what the model reads, in which notes and summaries have lost the roles that they have in `window`."""
    kinds = {each.id: "summary" for each in window if each.role == "summary"}
    kinds |= {each.id: "recalled" for each in window if is_recall_note(each)}
    kinds |= {each.id: "block_edits" for each in window if is_block_note(each)}

    def kind_of(message: Message, part: Part) -> str:
        edits = isinstance(part, ToolCall | ToolResult) and part.name in block_tools
        return "block_edits" if edits else kinds.get(message.id, "messages")

    def tokens(kind: str) -> int:
        return message_tokens(replace(m, parts=tuple(p for p in m.parts if kind_of(m, p) == kind)) for m in sent)

    return Shares(*map(tokens, Shares._fields))
