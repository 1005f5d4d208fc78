"""The tools `remember` and `forget`."""

from typing import Annotated

from msgspec import Struct

from scrubjay.api.block_lookup import visible_blocks
from scrubjay.api.routes.mcp.blocks import is_writable
from scrubjay.api.routes.mcp.target import Target
from scrubjay.domain.archives import SAVED_OVER_MCP, Passage
from scrubjay.domain.errors import Forbidden, Invalid, NotFound
from scrubjay.domain.records import new_id
from scrubjay.domain.text import to_json
from scrubjay.memory import passages
from scrubjay.memory.forgetting import erase
from scrubjay.memory.forgetting.search import has_every_word
from scrubjay.store.archives import PASSAGES
from scrubjay.store.facts import FACTS
from scrubjay.store.messages import MESSAGES
from scrubjay.tools.builtins.define import about


class NewMemory(Struct, forbid_unknown_fields=True):
    text: Annotated[str, about("One memory, in full sentences that make sense by themselves later.")]


class Erasure(Struct, forbid_unknown_fields=True):
    id: Annotated[str, about("An id from recall or remember.", max_length=100)]
    text: Annotated[str, about("Only with a block's id: the sentence to erase from it.", max_length=1000)] = ""


async def remember(target: Target, args: NewMemory) -> str:
    """It stays in the caller's scope. Even the owner's doesn't join the knowledge base, which all users read."""
    passage = Passage(id=new_id("passage"), text=args.text, tags=(SAVED_OVER_MCP,))
    await target.call.store.write(lambda tx: passages.add(tx, target.scope, [passage], by_operator=False))
    return to_json({"id": passage.id})


async def _holds_passage(target: Target, id: str) -> bool:
    store = target.call.store
    passage, within = await PASSAGES.find(store, id), await passages.readable(store, target.scope, target.agent.id)
    if passage and not passage.private and passage.archive_id in within.archive_ids:
        if target.call.audience is not None:
            raise Forbidden(f"{id} is part of the knowledge base, which only the operator can change.")
        return True
    return passage is not None and passage.archive_id in within.whole


async def _holds_block(target: Target, args: Erasure) -> bool:
    held = await visible_blocks(target.call, target.call.store, target.agent.id)
    if (block := next((each for each in held if each.id == args.id), None)) is None:
        return False
    if not is_writable(target, block):
        raise Forbidden(f"The block {block.label!r} is read-only here.")
    if not args.text.strip() or not has_every_word(args.text, block.value):
        raise Invalid(f"Give, as `text`, a sentence of the block {block.label!r} to erase.")
    return True


async def _holds(target: Target, args: Erasure) -> bool:
    """Whether the id names something of this scope that the caller may erase."""
    store, scope_id = target.call.store, target.scope.id
    match args.id.partition("-")[0]:
        case "passage":
            return await _holds_passage(target, args.id)
        case "block":
            return await _holds_block(target, args)
        case "fact":
            fact = await FACTS.find(store, args.id)
            return fact is not None and fact.scope_id == scope_id
        case "message":
            if target.call.caller.token:
                raise Forbidden("An access token can't erase a message.")
            message = await MESSAGES.find(store, args.id)
            return message is not None and (message.scope_id or message.agent_id) == scope_id
    return False


async def forget(target: Target, args: Erasure) -> str:
    if not await _holds(target, args):
        raise NotFound(f"There is no memory with the id {args.id!r}. recall gives the ids.")
    store = target.call.store
    if args.id.startswith("block-"):
        (done,) = await erase.forget_matches(store, [args.id], args.text)
    else:
        done = await erase.forget(store, args.id)
    copies = (done.redacted_message_ids, done.redacted_block_ids, done.redacted_schedule_ids, done.erased_summary_ids)
    erased = {*(id for ids in copies for id in ids), *done.erased_passage_ids, *done.erased_fact_ids} - {args.id}
    # After erasing the knowledge base's text these are of any audience, and only the operator can do that.
    left = [each.id for each in (*done.quoting, *done.summaries, *done.passages)]
    left += sorted({version.block_id for version in done.versions})
    return to_json({"forgotten": args.id, "copies_erased": len(erased), "may_still_mention_it": left})
