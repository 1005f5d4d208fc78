"""The loop. Streaming, blocking, background and recovered runs all go through it.

Each pass starts from the store: if the context ends with calls that have no results, it answers them, and otherwise
it asks the model. So going on after a crash or an approval is no special case.
"""

import asyncio
import dataclasses
import logging
import time
from datetime import timedelta

from msgspec.structs import replace

from scrubjay.context.builder import ContextBuilder
from scrubjay.context.run_context import RunContext
from scrubjay.domain.conversations import PendingApproval
from scrubjay.domain.errors import Unavailable
from scrubjay.domain.log_context import current_mask
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.navigation import Handoff
from scrubjay.domain.records import now
from scrubjay.domain.runs import RunError, Step, StopReason
from scrubjay.engine.handoffs.apply import apply_handoff
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.engine.loop.failures import fail
from scrubjay.engine.loop.forgotten import outdated_outcome
from scrubjay.engine.loop.model_call import ModelCall, Reply
from scrubjay.engine.loop.prompt_builder import PromptSources
from scrubjay.engine.loop.tool_calls import ToolCalls
from scrubjay.engine.loop.tool_set import ToolSet
from scrubjay.engine.runs.approvals import closing_results, open_calls
from scrubjay.engine.runs.commit import Commit, Outdated, Superseded
from scrubjay.engine.runs.writer import RunWriter
from scrubjay.memory.prompt import after_showing
from scrubjay.models.catalog import Models
from scrubjay.store import messages, prompts
from scrubjay.store.runs import STEPS

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, slots=True)
class AgentLoop:
    contexts: ContextBuilder
    models: Models
    prompts: PromptSources
    navigator: Navigator
    approval_timeout: float | None  # for turns that set none

    async def run(self, journal: RunWriter, ctx: RunContext | None) -> None:
        """Takes the run to its end. Raises Superseded if it was taken away meanwhile."""
        turn = Turn(self, journal, ctx)
        while not journal.run.finished:
            try:
                await turn.advance()
            except Superseded:
                raise
            except Outdated:  # the next pass starts from the store, which no longer has the forgotten text
                turn.asking = None
            except Unavailable as error:  # a read failed, so nothing has happened since the last commit
                await journal.wait_for_store(error, 0.5)
            except Exception as error:
                await fail(journal, error, turn.asking)
        if turn.ctx and "agent_end" in turn.ctx.hooks:
            try:
                await turn.ctx.hooks.call("agent_end", ctx=turn.ctx, run=journal.run)
            except Exception:
                log.exception("The agent_end hook failed in %s", journal.run.id)


class Turn:
    def __init__(self, loop: AgentLoop, journal: RunWriter, ctx: RunContext | None) -> None:
        self._loop, self._journal, self.ctx = loop, journal, ctx
        self._began = asyncio.get_running_loop().time()
        self.asking: ModelCall | None = None  # the model call under way

    async def advance(self) -> None:
        journal = self._journal
        if self.ctx is None or self.ctx.agent.id != journal.conversation.speaker_id:
            self.ctx = await self._loop.contexts.build(journal.store, journal.run.request)
        ctx, run = self.ctx, journal.run
        current_mask.set(ctx.mask)
        journal.set_speaker(ctx.agent.name)
        timeout = run.options.timeout or ctx.timeout
        client_tools = run.options.client_tools
        if not run.options.shadow_tools:
            client_tools = tuple(spec for spec in client_tools if all(spec.name != tool.name for tool in ctx.tools))
        if any(tool.available for tool in ctx.tools):
            offered = [tool for tool in ctx.tools if not tool.available or await tool.available(journal.conversation)]
            ctx = dataclasses.replace(ctx, tools=tuple(offered))
        if run.options.sampling:
            ctx = dataclasses.replace(ctx, model_settings=replace(ctx.model_settings, **run.options.sampling))
        menu = ToolSet(ctx, client_tools, run.history)
        step = _Step(self._loop, journal, ctx, menu, self._began + timeout if timeout else None)
        if handoff := run.options.handoff:
            await journal.commit("handoff", lambda commit: step.begin_with(commit, handoff))
            return
        context = await messages.in_context(journal.store, run.conversation_id)
        if still_open := open_calls(context):
            await step.answer(ToolCalls(ctx, menu, *still_open, run.in_flight))
            return
        self.asking = ModelCall(self._loop.models, self._loop.prompts, journal, ctx, menu, step.deadline)
        reply = await self.asking.ask(context)
        self.asking = None
        await step.follow(reply)


class _Step:
    """Acts on one reply of the model, in as few commits as are safe."""

    def __init__(
        self, loop: AgentLoop, journal: RunWriter, ctx: RunContext, menu: ToolSet, deadline: float | None
    ) -> None:
        self._loop, self._journal, self._ctx, self._menu, self.deadline = loop, journal, ctx, menu, deadline
        self._unstored: Reply | None = None
        self._stored: Step | None = None

    async def follow(self, reply: Reply) -> None:
        self._unstored, said = reply, reply.message
        if not said.calls:
            await self._journal.commit("reply", lambda commit: self._conclude(commit, reply))
        elif problem := self._menu.preset_problem(said.calls):
            await self._journal.commit("failure", lambda commit: self._refuse(commit, said, problem))
        elif said.awaiting:
            await self._journal.commit("approval", lambda commit: self._pause(commit, said))
        else:
            await self.answer(ToolCalls(self._ctx, self._menu, said, {}))

    async def _store_reply(self, commit: Commit) -> Step | None:
        commit.change_run(speaker_id=self._ctx.agent.id)
        return await self._unstored.store(commit) if self._unstored else self._stored

    async def _close(
        self, commit: Commit, step: Step | None, stop: StopReason | None, error: RunError | None = None
    ) -> None:
        """Records the step, and ends the turn if there is a reason to."""
        if stop is None and commit.run.steps >= commit.run.options.max_steps:
            stop = "max_steps"
        if step:
            (STEPS.update_later if self._stored else STEPS.insert_later)(
                commit.tx, replace(step, stop_reason=stop, error=error)
            )
        if stop is None:
            return
        if self._ctx.agent.forgets_each_turn and stop != "requires_approval":
            await commit.empty_context()
        await self._journal.finish(commit, stop, error)

    async def _conclude(self, commit: Commit, reply: Reply) -> None:
        step = await self._store_reply(commit)
        if reply.truncated:
            problem = "The reply was cut off at the limit on output tokens."
            await self._close(commit, step, "max_tokens_exceeded", RunError("reply", problem))
        elif missing := self._menu.still_required(commit.run.history):
            nudge = f"Before you end your turn, call: {', '.join(missing)}."
            await commit.append([new_message("user", nudge, origin="heartbeat")])
            await self._close(commit, step, None)
        elif self._menu.forced and not (self._ctx.agent.uses_heartbeats and reply.message.text):
            await self._close(
                commit, step, "no_tool_call", RunError("reply", "The model had to call a tool, and didn't.")
            )
        else:
            await self._close(commit, step, "end_turn")

    async def _refuse(self, commit: Commit, said: Message, problem: str) -> None:
        step = await self._store_reply(commit)
        await commit.append([closing_results(said, {}, (), problem)], announce=True)
        await self._close(commit, step, "invalid_tool_call", RunError("reply", problem))

    async def _pause(self, commit: Commit, said: Message) -> None:
        step = await self._store_reply(commit)
        seconds = commit.run.options.approval_timeout or self._loop.approval_timeout
        expires_at = now() + timedelta(seconds=seconds) if seconds else None
        commit.change_conversation(pending=PendingApproval(said.id, commit.run.id, expires_at))
        await self._close(commit, step, "requires_approval")

    async def answer(self, calls: ToolCalls) -> None:
        journal = self._journal
        if (outside := calls.reaching_outside()) and not journal.run.in_flight:
            await self._record_calls(outside)
        started = time.perf_counter_ns()
        async with asyncio.timeout_at(self.deadline):
            await calls.run(journal)
        took = time.perf_counter_ns() - started
        redo = not journal.run.in_flight  # a call that reached outside must not run twice
        await journal.commit("results", lambda commit: self._store_results(commit, calls, took), redo=redo)

    async def _record_calls(self, outside: tuple[str, ...]) -> None:
        """Before a tool reaches outside the store, so that a recovery knows that it may have run."""
        step = None

        async def record(commit: Commit) -> None:
            nonlocal step
            if step := await self._store_reply(commit):
                await STEPS.insert(commit.tx, step)
            commit.change_run(in_flight=outside)

        await self._journal.commit("calls", record)
        self._unstored, self._stored = None, step

    async def _store_results(self, commit: Commit, calls: ToolCalls, took: int) -> None:
        agent, step_id, history = self._ctx.agent, calls.asked.step_id, commit.run.history
        step = await self._store_reply(commit)
        if commit.forgotten is not None:
            calls.outcomes.update({id: outdated_outcome(each, commit.forgotten) for id, each in calls.outcomes.items()})
        results, shown = await calls.results(commit.tx)
        await commit.append(
            [new_message("tool", results, step_id=step_id, agent_id=calls.asked.agent_id)], announce=True
        )
        if shown and (view := await prompts.view_of(commit.tx, commit.conversation.id, agent.id)):
            await prompts.save_view(commit.tx, commit.conversation.id, agent.id, after_showing(view, shown))
        if agent.tool_rules or not history.names:  # without rules it only matters whether any tool has run
            for result in results:
                history = history.then(result.name, result.text) if result.name in self._menu.tools else history
        commit.change_run(in_flight=(), history=history)
        stop = self._menu.stop_after(calls.calls, all(result.ok for result in results), history)
        if handoff := next(filter(None, (outcome.handoff for outcome in calls.outcomes.values())), None):
            stop = await self._hand_over(commit, handoff, step_id)
        if commit.run.inbox:
            await commit.admit()
            stop = None
        await self._close(commit, step and replace(step, tools_ns=took), stop)

    async def _hand_over(self, commit: Commit, handoff: Handoff, step_id: str | None) -> StopReason | None:
        leaving = self._ctx.agent
        self._journal.set_speaker(await apply_handoff(commit, handoff, leaving, step_id))
        commit.tx.after_commit(lambda: self._loop.navigator.log_move(commit.conversation, leaving.name, handoff))
        return None if handoff.kind == "execute" else "end_turn"

    async def begin_with(self, commit: Commit, handoff: Handoff) -> None:
        commit.change_run(options=replace(commit.run.options, handoff=None))
        await self._close(commit, None, await self._hand_over(commit, handoff, None))
