"""A chat's branches are conversations. The one that was last written to has the chat's session key."""

from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import Run
from scrubjay.engine.conversations import create_conversation, fork_conversation
from scrubjay.store import chats, conversations
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx


async def branch_off(tx: Tx, run: Run, before_id: str) -> Run:
    """`run` in a fork of its conversation, which shares what came before the run `before_id`."""
    source = await CONVERSATIONS.lock(tx, run.conversation_id)
    if last_id := await chats.message_before(tx, await RUNS.get(tx, before_id)):
        fork = await fork_conversation(tx, source.id, up_to=last_id)
    else:
        empty = Conversation(id=new_id("conv"), agent_id=source.agent_id, audience=source.audience)
        fork = await create_conversation(tx, empty)
    mark = run.options.chat
    assert mark
    await CONVERSATIONS.update(tx, replace(fork, active_agent_id=mark.active_agent_id, stack=mark.stack))
    options = replace(run.options, chat=replace(mark, generation=fork.generation))
    return replace(run, conversation_id=fork.id, request=replace(run.request, conversation_id=fork.id), options=options)


async def make_current(tx: Tx, conversation_id: str, session_key: str) -> None:
    branch = await CONVERSATIONS.lock(tx, conversation_id)
    while other := await conversations.of_session(tx, branch.agent_id, session_key, branch.audience):
        if other.id == branch.id:
            return
        await CONVERSATIONS.update(tx, replace(await CONVERSATIONS.lock(tx, other.id), session_key=None))
    await CONVERSATIONS.update(tx, replace(branch, session_key=session_key))
