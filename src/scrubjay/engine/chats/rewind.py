"""Takes turns back, when a client has regenerated or edited them."""

from collections.abc import Sequence
from itertools import dropwhile

from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.runs import Run
from scrubjay.domain.scopes import Scope
from scrubjay.memory.facts.reinstatement import reinstate_predecessors
from scrubjay.store import chats, fact_queue, facts, messages, prompts
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure import rewrite
from scrubjay.store.facts import FACTS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx


async def rewind(tx: Tx, run_ids: Sequence[str]) -> None:
    """Deletes the messages of these ended runs of one conversation, which are given oldest first.

    The runs stay, with their steps and costs. So does what their tools did, edits of memory included.
    """
    first = await RUNS.get(tx, run_ids[0])
    conversation = await CONVERSATIONS.lock(tx, first.conversation_id)
    if (mark := first.options.chat) is None:  # another request has just done this
        return
    written = [message for id in run_ids for message in await messages.of_run(tx, id)]
    if first.answers:  # it began by closing the calls of the turn before
        written = list(dropwhile(lambda message: message.role in ("approval", "tool"), written))
    summaries = await chats.summaries_after(tx, conversation.id, written[0].id) if written else []
    ids = [message.id for message in (*written, *summaries)]
    await _remove_messages(tx, conversation.scope, conversation.id, ids)
    if summaries:
        await chats.restore_window(tx, conversation.id, mark.generation)
    for id in run_ids:
        await rewrite.clear_run(tx, id)
    await rewrite.records(
        tx, RUNS, run_ids, lambda run: replace(run, fingerprint=None, options=replace(run.options, chat=None))
    )
    await prompts.drop_views(tx, conversation.id)
    speaking = {"active_agent_id": mark.active_agent_id, "stack": mark.stack, "route": ()}
    await CONVERSATIONS.update(tx, replace(conversation, generation=conversation.generation + 1, **speaking))


async def remove_stopped_reply(tx: Tx, conversation: Conversation, run_id: str) -> None:
    """Deletes the unfinished reply of a cancelled run, with the stream that would replay it."""
    if ids := [message.id for message in await messages.of_run(tx, run_id) if message.stopped]:
        await _remove_messages(tx, conversation.scope, conversation.id, ids)
        await rewrite.clear_run(tx, run_id)


async def delete_run(tx: Tx, run: Run) -> Conversation:
    """Deletes one ended run with its messages, wherever it stands in its conversation. Returns that."""
    conversation = await CONVERSATIONS.lock(tx, run.conversation_id)
    ids = [message.id for message in await messages.of_run(tx, run.id)]
    await _remove_messages(tx, conversation.scope, conversation.id, ids)
    await prompts.drop_views(tx, conversation.id)
    await RUNS.delete(tx, run.id)
    return conversation


async def _remove_messages(tx: Tx, scope: Scope, conversation_id: str, ids: Sequence[str]) -> None:
    """A fact that one of theirs had superseded holds again, or passes to the next one that is left."""
    await fact_queue.lock_job_if_exists(tx, scope.id)
    stated = await facts.of_messages(tx, ids)
    await chats.remove_from_log(tx, conversation_id, ids)
    left = await FACTS.by_ids(tx, [fact.id for fact in stated])  # a fork holds their messages
    await reinstate_predecessors(tx, [fact for fact in stated if fact.id not in left])
