"""Applies an agent's edits to its blocks, inside the commit that stores the tool's result."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from scrubjay.domain import block_edits
from scrubjay.domain.blocks import STOCK_DESCRIPTIONS, Block
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import new_id
from scrubjay.store import blocks
from scrubjay.store.sql import Tx
from scrubjay.tools.ready import Committed, Invocation, Outcome

_LONGEST_LABEL = 500


def _checked(label: str) -> str:
    if len(label) > _LONGEST_LABEL or "\n" in label or "\r" in label:
        raise Invalid(f"A block's label is one line of at most {_LONGEST_LABEL} characters.")
    return label


class BlockEditor:
    def __init__(self, tx: Tx, call: Invocation) -> None:
        if call.agent is None:
            raise Invalid("This tool edits an agent's memory, so it has to be run for an agent.")
        self._tx, self._agent_id = tx, call.agent.id
        self._isolated = call.conversation.isolated_block_ids if call.conversation else ()
        self._author = call.run.id if call.run else call.agent.id
        self._edited: dict[str, Block] = {}
        self._notes: list[str] = []

    async def _locked(self, label: str) -> Block:
        held = await blocks.of_agent(self._tx, self._agent_id, self._isolated)
        for block in held:
            if block.label == label:
                locked = await blocks.BLOCKS.lock(self._tx, block.id)
                block_edits.check_writable(locked)
                return locked
        labels = ", ".join(block.label for block in held) or "none"
        raise Invalid(f"No block is labelled {label!r}. Your blocks: {labels}.")

    async def _locked_for_all(self, label: str) -> Block:
        block = await self._locked(label)
        if block.id in self._isolated:
            raise Invalid(f"{label!r} is this conversation's own copy. It can be edited, but not renamed or deleted.")
        return block

    async def edit(self, label: str, change: Callable[[str], str]) -> None:
        block = await self._locked(label)
        value = change(block.value)
        block_edits.check_fits(block, value)
        self._edited[block.id] = await blocks.update(self._tx, block, replace(block, value=value), self._author)

    async def create(self, label: str, value: str, description: str | None) -> None:
        block = Block(
            id=new_id("block"),
            label=_checked(label),
            value="",
            description=description or STOCK_DESCRIPTIONS.get(label),
        )
        block_edits.check_fits(block, value)
        block = replace(block, value=value)
        await blocks.insert(self._tx, block, self._author)
        await blocks.attach(self._tx, self._agent_id, block)
        self._edited[block.id] = block
        self._notes.append(f"Created the block {label!r}.")

    async def delete(self, label: str) -> None:
        block = await self._locked_for_all(label)
        await blocks.detach(self._tx, self._agent_id, block.id)
        self._edited.pop(block.id, None)
        self._notes.append(f"Removed the block {label!r} from your memory.")

    async def rename(self, label: str, new_label: str) -> None:
        block = await self._locked_for_all(label)
        renamed = replace(block, label=_checked(new_label))
        self._edited[block.id] = await blocks.update(self._tx, block, renamed, self._author)
        self._notes.append(f"Renamed the block {label!r} to {new_label!r}.")

    async def describe(self, label: str, description: str) -> None:
        block = await self._locked(label)
        await blocks.update(self._tx, block, replace(block, description=description), self._author)
        self._notes.append(f"Changed the description of {label!r}.")

    def report(self) -> Committed:
        shown = tuple(self._edited.values())
        if len(shown) == 1 and not self._notes:
            return Committed(shown[0].value or f"The block {shown[0].label!r} is now empty.", shown)
        values = [f"The block {block.label!r} now holds:\n{block.value}" for block in shown]
        return Committed("\n".join([*self._notes, *values]), shown)


def editing(call: Invocation, work: Callable[[BlockEditor], Awaitable[None]]) -> Outcome:
    """An outcome that does `work` at commit time, and answers with the blocks' new values."""

    async def effect(tx: Tx) -> Committed:
        editor = BlockEditor(tx, call)
        await work(editor)
        return editor.report()

    return Outcome(effect=effect)
