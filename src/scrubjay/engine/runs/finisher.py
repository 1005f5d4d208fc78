"""Ends runs: finished, failed or cancelled. Also takes over a dead node's. All inside the caller's transaction."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from scrubjay.domain.events import messages_in, produced
from scrubjay.domain.messages import CANCELLED, Message
from scrubjay.domain.records import now
from scrubjay.domain.runs import Run, RunError, StopReason, status_for
from scrubjay.engine.open_calls import closing_results, open_calls
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.queue import Queue
from scrubjay.engine.runs.stopped_replies import cancelling_commit
from scrubjay.store import messages, runs
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS, STEPS
from scrubjay.store.sql import Tx

# Called with the run and its output, inside the commit that ends it. A failed run that is resumed ends more than once.
FinishHook = Callable[[Tx, Run, Sequence[Message]], Awaitable[None]]

STOPPED = "run_stopped"  # the topic that tells a run's holder and followers that someone else has ended it
MAX_IDLE_RECOVERIES = 10


class Finisher:
    def __init__(self, queue: Queue, hooks: Sequence[FinishHook]) -> None:
        self._queue, self._hooks = queue, hooks

    async def finish(
        self,
        commit: Commit,
        reason: StopReason,
        error: RunError | None = None,
        earlier: Sequence[Message] | None = None,
    ) -> None:
        """Ends the run and saves the commit. `earlier` is what it produced before, if the caller has that at hand.

        The caller then advances the queue.
        """
        tx, moment = commit.tx, now()
        commit.change_run(status=status_for(reason), stop_reason=reason, error=error, completed_at=moment, in_flight=())
        commit.change_conversation(last_message_at=moment, forgotten=None)
        await commit.save()
        runs.leave_queue(tx, commit.run.id)
        if earlier is None:
            output = produced(await messages.of_run(tx, commit.run.id))
        else:
            output = [*earlier, *messages_in(commit.message_events)]
        for hook in self._hooks:
            await hook(tx, commit.run, output)

    async def abandon(self, commit: Commit, reason: StopReason, error: RunError | None = None) -> None:
        """Ends a run early. Its open calls get results, and its input stays listed."""
        run, pending = commit.run, commit.conversation.pending
        paused = pending is not None and pending.run_id == run.id
        holds_turn = run.status == "running" or paused or (run.answers is not None and run.started_at is None)
        if holds_turn:
            if run.inbox and run.inbox[0].role == "approval":
                await commit.admit(1)
            if still_open := open_calls(await messages.in_window(commit.tx, run.conversation_id)):
                why = "The run failed." if error else CANCELLED
                await commit.append([closing_results(*still_open, run.in_flight, why)], publish=True)
                step = await STEPS.find(commit.tx, still_open[0].step_id or "")
                if step and step.stop_reason is None:
                    await STEPS.update(commit.tx, replace(step, stop_reason=reason, error=error))
        if paused:
            commit.change_conversation(pending=None)
        await commit.admit(in_window=holds_turn)
        await self.finish(commit, reason, error)

    async def cancel(self, tx: Tx, *run_ids: str) -> list[Run]:
        """Cancels the runs, in this order, and those that they started. Their holders can commit nothing more."""
        ended = [await self._cancel_one(tx, run_id) for run_id in run_ids]
        # Only now, so that no run starts just to be cancelled.
        for conversation_id in dict.fromkeys(run.conversation_id for run in ended):
            await self._queue.advance(tx, await CONVERSATIONS.lock(tx, conversation_id))
        for run_id in run_ids:
            await self.cancel_children(tx, run_id)
        return ended

    async def _cancel_one(self, tx: Tx, run_id: str) -> Run:
        conversation = await CONVERSATIONS.lock(tx, (await RUNS.get(tx, run_id)).conversation_id)
        run = await RUNS.get(tx, run_id)
        if run.finished and not (conversation.pending and conversation.pending.run_id == run_id):
            return run
        commit = await cancelling_commit(tx, conversation, run, self._queue.feeds.get(run_id))
        await self.abandon(commit, "cancelled")
        tx.notify(STOPPED, run_id)
        return commit.run

    async def cancel_children(self, tx: Tx, run_id: str) -> None:
        await self.cancel(tx, *[child.id for child in await runs.children(tx, run_id)])

    async def take_over(self, tx: Tx, conversation_id: str, run_id: str, holder: str) -> None:
        """Goes on with a run whose holder is gone, unless another node got there first."""
        conversation = await CONVERSATIONS.lock(tx, conversation_id)
        if (run_id, holder) not in [(entry.run_id, entry.node) for entry in await runs.queue_of(tx, conversation_id)]:
            return
        commit = Commit(tx, conversation, run := await RUNS.get(tx, run_id))
        commit.skip_unstored_deltas()
        if run.idle_recoveries >= MAX_IDLE_RECOVERIES:
            problem = f"The run was recovered {MAX_IDLE_RECOVERIES} times in a row without getting any further."
            await self.abandon(commit, "error", RunError("interrupted", problem))
            await self._queue.advance(tx, commit.conversation)
            tx.notify(STOPPED, run_id)
            return
        commit.change_run(recoveries=run.recoveries + 1, idle_recoveries=run.idle_recoveries + 1)
        await commit.save()
        await runs.hand_to(tx, run_id, self._queue.node)
        self._queue.run_after_commit(commit)
