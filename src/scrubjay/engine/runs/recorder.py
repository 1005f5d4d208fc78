"""Stores an exchange that took place elsewhere as a finished run, so that it is remembered as a turn would be."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.events import produced
from scrubjay.domain.records import now
from scrubjay.domain.runs import Run
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.finisher import FinishHook
from scrubjay.engine.runs.inbox import conversation_for
from scrubjay.store import messages, runs
from scrubjay.store.sql import Tx


class Recorder:
    def __init__(self, finish_hooks: Sequence[FinishHook]) -> None:
        self._hooks = finish_hooks

    async def record(self, tx: Tx, run: Run) -> Run:
        """Its messages stay out of the context window, so it needn't wait for a turn that is running.

        For the key of an earlier run, that run is returned.
        """
        conversation = await conversation_for(tx, run.request)
        if run.key and (earlier := await runs.with_key(tx, conversation.id, run.key)):
            return earlier
        commit, moment = Commit(tx, conversation, run), now()
        request = replace(run.request, conversation_id=conversation.id, audience=conversation.audience)
        commit.change_run(conversation_id=conversation.id, request=request, speaker_id=conversation.agent_id)
        commit.change_run(status="completed", stop_reason="end_turn", started_at=moment, completed_at=moment)
        commit.change_conversation(last_message_at=moment)
        await commit.admit(in_window=False)
        await commit.save_new()
        output = produced(await messages.of_run(tx, run.id))
        for hook in self._hooks:
            await hook(tx, commit.run, output)
        return commit.run
