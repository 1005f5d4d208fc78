"""The tools that read and edit blocks."""

from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.api.block_lookup import by_label, change_block, visible_blocks
from scrubjay.api.routes.mcp.target import Target
from scrubjay.domain import block_edits
from scrubjay.domain.blocks import Block
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json, fields_of
from scrubjay.domain.text import to_json
from scrubjay.store.sql import Tx
from scrubjay.tools.builtins.define import about


class BlockChoice(Struct, forbid_unknown_fields=True):
    label: Annotated[str, about("Only this block. Leave it out to get all.")] = ""


class BlockEdit(Struct, forbid_unknown_fields=True):
    label: Annotated[str, about("The block's label, as read_blocks gives it.")]
    new_text: Annotated[str, about("The text to put in. Empty removes old_text.")]
    old_text: Annotated[str, about("Exact text that occurs once in the block. Leave it out to add a line.")] = ""


def is_writable(target: Target, block: Block) -> bool:
    return not block.read_only and not (target.call.audience and block.scope == "agent")


def _shown(target: Target, block: Block) -> Json:
    writable = target.may("write_agent") and is_writable(target, block)
    return fields_of(block, "label", "description", "value", "limit") | {"writable": writable}


async def read_blocks(target: Target, args: BlockChoice) -> str:
    call, agent_id = target.call, target.agent.id
    if args.label:
        found = [(await by_label(call, call.store, agent_id, args.label)).block]
    else:
        found = await visible_blocks(call, call.store, agent_id)
    return to_json([_shown(target, block) for block in found])


async def edit_block(target: Target, args: BlockEdit) -> str:
    """It changes a part of the block as it is now, so an edit that the agent made meanwhile is kept."""
    if not args.old_text and not args.new_text:
        raise Invalid("Give new_text to add, or old_text to remove.")

    def edited(block: Block) -> Block:
        block_edits.check_writable(block)
        if args.old_text:
            value = block_edits.replace_once(block.value, args.old_text, args.new_text)
        else:
            value = block_edits.insert(block.value, args.new_text)
        block_edits.check_fits(block, value)
        return replace(block, value=value)

    async def work(tx: Tx) -> Block:
        return await change_block(target.call, tx, await by_label(target.call, tx, target.agent.id, args.label), edited)

    return to_json(_shown(target, await target.call.store.write(work)))
