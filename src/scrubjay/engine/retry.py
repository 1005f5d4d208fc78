"""Resumes a failed or cancelled run from its last whole step, so that no message or tool call is repeated."""

from scrubjay.domain.errors import Conflict
from scrubjay.domain.runs import ContextRequest, Run
from scrubjay.engine.chats.rewind import remove_stopped_reply
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.inbox import Inbox
from scrubjay.store import messages
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx

_ENTRIES = ("api", "terminal", "embedded")  # a job, a chat or an agent has been told how any other run ended


async def retry(tx: Tx, inbox: Inbox, ended: Run, request: ContextRequest) -> Run:
    """`request` is the run's own, with whoever pays now. A run that is under way again is left alone."""
    conversation = await CONVERSATIONS.lock(tx, ended.conversation_id)
    run = await RUNS.get(tx, ended.id)
    if not run.finished:
        return run
    if run.status == "completed":
        raise Conflict(f"{run.id} has completed. Only a failed or cancelled run can be retried.")
    if request.entry not in _ENTRIES:
        raise Conflict(f"{run.id} has the entry {request.entry}. Only a message that a client sent can be retried.")
    if not await messages.of_run(tx, run.id):
        raise Conflict(f"{run.id} has no messages to go on from. Send a new one.")
    await remove_stopped_reply(tx, conversation, run.id)
    commit = Commit(tx, conversation, run)
    # A run that was cancelled in the queue needs a start time, or its input would stay out of the context window.
    commit.change_run(request=request, started_at=run.started_at or run.created_at, holder_has_reply=False)
    return await inbox.resume(commit, None)
