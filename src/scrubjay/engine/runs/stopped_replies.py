"""Keeps the text that a reply had streamed when its run was cancelled. The user has read it, so the model does too."""

from collections.abc import Iterable, Sequence

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.events import DeltaEvent, MessageEvent
from scrubjay.domain.messages import Message, Text
from scrubjay.domain.runs import Run
from scrubjay.domain.text import clean
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.feed import Feed
from scrubjay.store import messages, runs
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx


def _unfinished_text(events: Iterable[DeltaEvent | MessageEvent], after: int) -> list[DeltaEvent]:
    """Of the model's last try. Half a tool call or unsigned reasoning can't be sent to a model again."""
    deltas = [event for event in events if isinstance(event, DeltaEvent) and event.seq > after]
    text = [each for each in deltas if each.message_id == deltas[-1].message_id and each.delta.kind == "text"]
    return text if any(each.delta.text.strip() for each in text) else []


def _reply(deltas: Sequence[DeltaEvent]) -> Message:
    first = deltas[0]
    return Message(
        id=first.message_id,
        created_at=first.began_at,
        role="assistant",
        parts=(Text(clean("".join(each.delta.text for each in deltas))),),
        agent_id=first.agent_id,
        step_id=first.step_id,
        name=first.name,
        stopped=True,
    )


async def cancelling_commit(tx: Tx, conversation: Conversation, run: Run, feed: Feed | None) -> Commit:
    """The start of the commit that cancels an unfinished run, whose conversation is locked."""
    # A reply that began before something was forgotten may quote it.
    keeps = run.status == "running" and run.options.stream_tokens and conversation.forgotten is None
    held_here = feed is not None and feed.live_after is not None
    deltas = _unfinished_text(feed.events, run.last_seq) if keeps and feed and held_here else []
    commit = Commit(tx, conversation, run, deltas)
    commit.skip_unstored_deltas()
    commit.change_run(holder_has_reply=keeps and not held_here)
    if deltas:
        await commit.append([_reply(deltas)], publish=True, streamed={"text"})
    return commit


async def keep_after_remote_cancel(tx: Tx, held: Run, streamed: Sequence[DeltaEvent]) -> None:
    """For a run that another node has cancelled. The text is dropped if the conversation has moved on meanwhile."""
    conversation = await CONVERSATIONS.lock_if_exists(tx, held.conversation_id)
    run, deltas = await RUNS.find(tx, held.id), _unfinished_text(streamed, held.last_seq)
    if not (conversation and run and run.holder_has_reply and run.epoch == held.epoch + 1 and deltas):
        return
    window = await messages.in_window(tx, conversation.id)
    if window and window[-1].run_id == run.id and not await runs.queue_of(tx, conversation.id):
        commit = Commit(tx, conversation, run)
        commit.change_run(holder_has_reply=False)
        await commit.append([_reply(deltas)])
        await commit.save()
