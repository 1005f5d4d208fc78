"""Applies an agent's edits to its blocks, inside the commit that stores the tool's result."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from scrubjay.domain import block_edits, phrases
from scrubjay.domain.blocks import STOCK_DESCRIPTIONS, Block, ShownEdit, with_shared_texts
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import new_id
from scrubjay.store import blocks, prompts, removals, scoped_blocks, scopes, user_details
from scrubjay.store.sql import Tx
from scrubjay.tools.runnable import EffectResult, Invocation, ToolOutput

_MAX_LABEL_CHARS = 500
_MAX_WHOLE_CHARS = 4000


def _checked(label: str) -> str:
    if len(label) > _MAX_LABEL_CHARS or "\n" in label or "\r" in label:
        raise Invalid(f"A block's label is one line of at most {_MAX_LABEL_CHARS} characters.")
    return label


class BlockEditor:
    def __init__(self, tx: Tx, call: Invocation) -> None:
        if call.agent is None:
            raise Invalid("This tool edits an agent's memory, so it has to be run for an agent.")
        self._tx, self._agent_id = tx, call.agent.id
        self._scope, self._conversation = call.scope, call.conversation
        self._for_owner = call.for_owner
        self._author = call.run.id if call.run else call.agent.id
        self._edited: dict[str, Block] = {}
        self._originals: dict[str, Block] = {}  # as they were before this call
        self._notes: list[str] = []

    def _is_shared(self, block: Block) -> bool:
        return block.scope == "agent" and block.id not in self._scope.isolated_block_ids

    async def _labels(self) -> list[str]:
        return [block.label for block in await scoped_blocks.visible(self._tx, self._scope, self._agent_id)]

    async def _check_free(self, label: str) -> None:
        if label in await self._labels():
            raise Invalid(f"You already have a block labelled {label!r}.")

    async def _locked(self, label: str) -> Block:
        if (block := await scoped_blocks.lock(self._tx, self._scope, self._agent_id, label)) is None:
            raise Invalid(f"No block is labelled {label!r}. Your blocks: {', '.join(await self._labels()) or 'none'}.")
        is_owners = not self._for_owner and self._is_shared(block)
        block_edits.check_writable(replace(block, read_only=True) if is_owners else block)
        return block

    async def _locked_for_all(self, label: str) -> Block:
        block = await self._locked(label)
        if block.source_id or block.id in self._scope.isolated_block_ids:
            raise Invalid(f"{label!r} is this conversation's own copy. It can be edited, but not renamed or deleted.")
        if not (self._for_owner or block.scope_id):
            raise Invalid(f"Only the owner can have {label!r} renamed or deleted.")
        return block

    async def _update(self, old: Block, new: Block) -> Block:
        self._originals.setdefault(old.id, old)
        new = with_shared_texts(old, new, by_agent=True)
        return await blocks.update(self._tx, old, new, self._author, keep_prompts=True)

    async def _check_not_restoring(self, block: Block, value: str) -> None:
        """An edit that was made from a prompt older than an operator's removal must not undo it."""
        if not (block.last_removal and self._conversation):
            return
        view = await prompts.view_of(self._tx, self._conversation.id, self._agent_id)
        if view and view.last_removals.get(block.id, block.prompt_epoch) != block.prompt_epoch:
            added = phrases.found_in(value) - phrases.found_in(block.value)
            if added & await removals.phrases_of_block(self._tx, block.id):
                raise Invalid(f"Text was taken out of {block.label!r} while you wrote this edit. Nothing was saved.")

    async def edit(self, label: str, change: Callable[[str], str]) -> None:
        block = await self._locked(label)
        value = change(block.value)
        block_edits.check_fits(block, value)
        await self._check_not_restoring(block, value)
        self._edited[block.id] = await self._update(block, replace(block, value=value))
        if self._is_shared(block) and await user_details.serves_others(self._tx, self._agent_id):
            self._notes.append(f"Other people can see the block {label!r}.")

    async def create(self, label: str, value: str, description: str | None) -> None:
        block = Block(
            id=new_id("block"),
            label=_checked(label),
            value="",
            description=description or STOCK_DESCRIPTIONS.get(label),
            scope="user",
            private=True,
        )
        block_edits.check_fits(block, value)
        block = replace(block, value=value)
        if self._scope.id == self._agent_id:
            await blocks.insert(self._tx, block, self._author)
            await blocks.attach(self._tx, self._agent_id, block)
        else:
            await scopes.lock(self._tx, self._scope)
            await self._check_free(label)
            await blocks.insert(self._tx, block := replace(block, scope_id=self._scope.id, hidden=True), self._author)
        self._edited[block.id] = block
        self._notes.append(f"Created the block {label!r}.")

    async def delete(self, label: str) -> None:
        block = await self._locked_for_all(label)
        if block.scope_id:
            await blocks.BLOCKS.delete(self._tx, block.id)
        else:
            await blocks.detach(self._tx, self._agent_id, block.id, keep_prompts=True)
        self._edited.pop(block.id, None)
        self._notes.append(f"Removed the block {label!r} from your memory.")

    async def rename(self, label: str, new_label: str) -> None:
        block = await self._locked_for_all(label)
        renamed = replace(block, label=_checked(new_label))
        if block.scope_id and new_label != label:
            await self._check_free(new_label)
        self._edited[block.id] = await self._update(block, renamed)
        self._notes.append(f"Renamed the block {label!r} to {new_label!r}.")

    async def describe(self, label: str, description: str) -> None:
        block = await self._locked(label)
        if block.source_id or not (self._for_owner or block.scope_id):
            raise Invalid(f"Only the value of {label!r} can be changed in this conversation.")
        await self._update(block, replace(block, description=description))
        self._notes.append(f"Changed the description of {label!r}.")

    def _shown(self, block: Block) -> tuple[ShownEdit, str]:
        """Of a long block only the changed lines, or each edit would add all of it to the prompt and the store."""
        old, value = self._originals.get(block.id), block.value
        if old and old.label == block.label and len(value) > _MAX_WHOLE_CHARS:
            start, end = block_edits.changed_span(old.value, value)
            if 2 * (end - start) <= len(value):
                text = f"Saved. The block {block.label!r} has {len(value)} characters."
                if lines := value[start:end].strip("\n"):
                    text += f" The changed lines now read:\n{lines}"
                return ShownEdit(block, old.version), text
        if len(self._edited) == 1 and not self._notes:
            return ShownEdit(block), value or f"The block {block.label!r} is now empty."
        return ShownEdit(block), f"The block {block.label!r} now holds:\n{value}"

    def report(self) -> EffectResult:
        shown = [self._shown(block) for block in self._edited.values()]
        return EffectResult("\n".join([*self._notes, *(text for _, text in shown)]), tuple(edit for edit, _ in shown))


def editing(call: Invocation, work: Callable[[BlockEditor], Awaitable[None]]) -> ToolOutput:
    """An output whose effect does `work`, and then reports the blocks' new values."""

    async def effect(tx: Tx) -> EffectResult:
        editor = BlockEditor(tx, call)
        await work(editor)
        return editor.report()

    return ToolOutput(effect=effect)
