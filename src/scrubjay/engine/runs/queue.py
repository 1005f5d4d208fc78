"""Starts the runs of each conversation one at a time, inside the caller's transaction."""

import asyncio
from typing import NamedTuple
from weakref import WeakValueDictionary

from scrubjay.context.run_context import RunContext
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.messages import Message, Text, new_message
from scrubjay.domain.omissions import IMAGE_NOTICE
from scrubjay.domain.records import new_id, now
from scrubjay.domain.runs import Run
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.feed import Feed
from scrubjay.store import messages, runs
from scrubjay.store.agents import AGENTS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx


class StartedRun(NamedTuple):
    run: Run
    conversation: Conversation
    ctx: RunContext | None  # None if it is yet to be built
    feed: Feed


async def _repeated_input(commit: Commit) -> list[Message]:
    """For a failed run that is resumed: its input again, unless the window still ends with this run."""
    window = await messages.in_window(commit.tx, commit.conversation.id)
    spoken = [message for message in window if message.role != "summary" and message.origin != "note"]
    ends_with_it = spoken and spoken[-1].run_id == commit.run.id and spoken[-1].role != "assistant"
    if ends_with_it and Text(IMAGE_NOTICE) not in spoken[-1].parts:  # else only its text is left there
        return []
    if commit.run.history.names or commit.run.answers:  # asking again would have the tools called again
        return [new_message("user", "Finish the earlier turn that was cut short.", origin="repeat")]
    written = await messages.of_run(commit.tx, commit.run.id)
    asked = [message for message in written if message.role in ("user", "system") and message.origin is None]
    return [new_message("user", message.parts, origin="repeat") for message in asked]


class Queue:
    def __init__(self) -> None:
        self.node = new_id("node")
        self.started: asyncio.Queue[StartedRun] = asyncio.Queue()  # committed as this node's, for the engine to run
        self.feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()
        self.open = False  # whether this node starts runs

    def set_open(self, is_open: bool) -> None:
        self.open = is_open

    def feed(self, run_id: str) -> Feed:
        if (feed := self.feeds.get(run_id)) is None or feed.final:
            feed = self.feeds[run_id] = Feed()
        return feed

    async def start(self, commit: Commit, ctx: RunContext | None = None) -> None:
        """Gives the run its conversation's turn. The caller saves the commit and claims the run's queue entry."""
        run, speaker_id = commit.run, commit.conversation.speaker_id
        speaker = ctx.agent if ctx and ctx.agent.id == speaker_id else await AGENTS.find(commit.tx, speaker_id)
        if speaker is None:  # deleted since the handoff
            commit.change_conversation(active_agent_id=None)
        elif speaker.forgets_each_turn and not (run.started_at or run.answers):
            # What a failed or cancelled turn left was kept for its retry, and is not for this one.
            await commit.forget([m.id for m in await messages.in_window(commit.tx, run.conversation_id) if m.run_id])
        commit.change_run(status="running", started_at=now(), speaker_id=commit.conversation.speaker_id)
        if run.started_at:
            await commit.append(await _repeated_input(commit))
        if commit.conversation.route and not (run.answers or run.options.handoff):
            commit.change_conversation(route=())
        # What comes after an approval enters when the calls have their results.
        await commit.admit(1 if run.answers else None)
        self.run_after_commit(commit, ctx)

    def run_after_commit(self, commit: Commit, ctx: RunContext | None = None) -> None:
        def put() -> None:
            feed = self.feed(commit.run.id)
            feed.open(commit.run, complete=commit.run.last_seq == 0)
            self.started.put_nowait(StartedRun(commit.run, commit.conversation, ctx, feed))

        commit.tx.after_commit(put)

    async def advance(self, tx: Tx, conversation: Conversation) -> None:
        """Starts the next run of a locked conversation, if it is free."""
        if conversation.pending or not self.open:
            return
        entries = await runs.queue_of(tx, conversation.id)
        if entries and not any(entry.node for entry in entries):
            commit = Commit(tx, conversation, await RUNS.get(tx, entries[0].run_id))
            await self.start(commit)
            await commit.save()
            await runs.hand_to(tx, commit.run.id, self.node)
