"""The loop. Streaming, blocking, background and recovered runs all go through it.

Each pass starts from the store: if the window ends with calls that have no results, it answers them, and otherwise
it asks the model. So going on after a crash or an approval is no special case.
"""

import asyncio
import dataclasses
import logging
import time
from contextlib import suppress
from datetime import timedelta

from msgspec.structs import replace

from scrubjay.context.budgets import Budgets
from scrubjay.context.builder import ContextBuilder
from scrubjay.context.run_context import RunContext
from scrubjay.domain.conversations import Conversation, PendingApproval
from scrubjay.domain.errors import Unavailable
from scrubjay.domain.log_context import current_mask
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.navigation import Handoff
from scrubjay.domain.records import now
from scrubjay.domain.runs import RunError, Step, StopReason
from scrubjay.domain.spending import current_charges
from scrubjay.engine.handoffs.apply import apply_handoff
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.engine.loop.failures import fail
from scrubjay.engine.loop.forgotten import outdated_outcome
from scrubjay.engine.loop.model_call import ModelCall, ModelReply
from scrubjay.engine.loop.prompt_builder import PromptSources
from scrubjay.engine.loop.tool_calls import ToolCalls
from scrubjay.engine.loop.tool_set import ToolSet
from scrubjay.engine.open_calls import closing_results, open_calls
from scrubjay.engine.runs.commit import Commit, ForgottenSinceCommit, Superseded
from scrubjay.engine.runs.steering import take_steering
from scrubjay.engine.runs.stopped_replies import keep_after_remote_cancel
from scrubjay.engine.runs.writer import RunWriter
from scrubjay.memory.prompt import after_edits
from scrubjay.store import messages, prompts, spending, turn_reads
from scrubjay.store.runs import STEPS

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, slots=True)
class AgentLoop:
    contexts: ContextBuilder
    budgets: Budgets
    prompts: PromptSources
    navigator: Navigator
    approval_timeout: float | None  # for turns that set none

    async def run(self, writer: RunWriter, ctx: RunContext | None) -> None:
        """Takes the run to its end. Raises Superseded if it was taken away meanwhile."""
        current_charges.set(writer.charges)
        try:
            await self._run(writer, ctx)
        finally:  # a run that was cancelled or taken over has still spent what it spent
            await spending.record_apart(writer.store, writer.payer, writer.charges)
            if writer.deltas:
                with suppress(Unavailable):
                    await writer.store.write(lambda tx: keep_after_remote_cancel(tx, writer.run, writer.deltas))

    async def _run(self, writer: RunWriter, ctx: RunContext | None) -> None:
        turn = Turn(self, writer, ctx)
        while not writer.run.finished:
            try:
                await turn.advance()
            except Superseded:
                raise
            except ForgottenSinceCommit:  # the next pass starts from the store, which no longer has the forgotten text
                turn.model_call = None
            except Unavailable as error:  # a read failed, so nothing has happened since the last commit
                await writer.wait_for_store(error, 0.5)
            except Exception as error:
                await fail(writer, error, turn.model_call)
        if turn.ctx and "agent_end" in turn.ctx.hooks:
            try:
                await turn.ctx.hooks.call("agent_end", ctx=turn.ctx, run=writer.run)
            except Exception:
                log.exception("The agent_end hook failed in %s", writer.run.id)


def _is_outdated(ctx: RunContext, conversation: Conversation) -> bool:
    """After a handoff, or after the first long document, which brings the tool that reads it."""
    had_documents = ctx.conversation is not None and ctx.conversation.has_long_documents
    return ctx.agent.id != conversation.speaker_id or (conversation.has_long_documents and not had_documents)


class Turn:
    def __init__(self, loop: AgentLoop, writer: RunWriter, ctx: RunContext | None) -> None:
        self._loop, self._writer, self.ctx = loop, writer, ctx
        self._began = asyncio.get_running_loop().time()
        self.model_call: ModelCall | None = None  # the model call under way

    async def advance(self) -> None:
        writer = self._writer
        if self.ctx is None or _is_outdated(self.ctx, writer.conversation):
            self.ctx = await self._loop.contexts.build(writer.store, writer.run.request)
        ctx, run = self.ctx, writer.run
        current_mask.set(ctx.mask)
        writer.set_speaker(ctx.agent.name)
        timeout = run.options.timeout or ctx.timeout
        client_tools = run.options.client_tools
        if not run.options.shadow_tools:
            client_tools = tuple(spec for spec in client_tools if all(spec.name != tool.name for tool in ctx.tools))
        if any(tool.available for tool in ctx.tools):
            offered = [tool for tool in ctx.tools if not tool.available or await tool.available(writer.conversation)]
            ctx = dataclasses.replace(ctx, tools=tuple(offered))
        if run.options.sampling:
            ctx = dataclasses.replace(ctx, model_settings=replace(ctx.model_settings, **run.options.sampling))
        store = writer.store
        if "before_prompt_build" not in ctx.hooks:  # which may change what the prompt shows
            store = await turn_reads.for_prompt(store, writer.conversation, ctx.agent.id)
        window = await messages.in_window(store, run.conversation_id)
        still_open = open_calls(window)
        if forced := run.options.require_client_tool and not (run.steps or still_open):
            ctx = dataclasses.replace(ctx, tools=())
        tool_set = ToolSet(ctx, client_tools, run.history, forced=forced)
        step = _StepHandler(self._loop, writer, ctx, tool_set, self._began + timeout if timeout else None)
        if handoff := run.options.handoff:
            await writer.commit("handoff", lambda commit: step.start_with_handoff(commit, handoff))
            return
        if still_open:
            await step.run_tools(ToolCalls(ctx, tool_set, *still_open, run.in_flight))
            return
        await self._loop.budgets.check_turn(writer.store, ctx)
        self.model_call = ModelCall(self._loop.prompts, writer, ctx, tool_set, step.deadline)
        reply = await self.model_call.ask(store, window)
        self.model_call = None
        await step.handle_reply(reply)


class _StepHandler:
    """Acts on one reply of the model, in as few commits as are safe."""

    def __init__(
        self, loop: AgentLoop, writer: RunWriter, ctx: RunContext, tool_set: ToolSet, deadline: float | None
    ) -> None:
        self._loop, self._writer, self._ctx, self._tool_set, self.deadline = loop, writer, ctx, tool_set, deadline
        self._unstored_reply: ModelReply | None = None
        self._stored: Step | None = None

    async def handle_reply(self, reply: ModelReply) -> None:
        self._unstored_reply, message = reply, reply.message
        if not message.calls:
            await self._writer.commit("reply", lambda commit: self._handle_text(commit, reply))
        elif problem := self._tool_set.preset_problem(message.calls):
            await self._writer.commit("failure", lambda commit: self._reject_calls(commit, message, problem))
        elif message.awaiting:
            await self._writer.commit("approval", lambda commit: self._pause(commit, message))
        else:
            await self.run_tools(ToolCalls(self._ctx, self._tool_set, message, {}))

    async def _store_reply(self, commit: Commit) -> Step | None:
        commit.change_run(speaker_id=self._ctx.agent.id)
        return await self._unstored_reply.store(commit) if self._unstored_reply else self._stored

    async def _end_step(
        self, commit: Commit, step: Step | None, stop: StopReason | None, error: RunError | None = None
    ) -> None:
        """Records the step, and ends the turn if there is a reason to."""
        if stop is None and commit.run.steps >= commit.run.options.max_steps:
            stop = "max_steps"
        if step:
            save = STEPS.update_later if self._stored else STEPS.insert_later
            save(commit.tx, replace(step, stop_reason=stop, error=error))
        if stop is None:
            return
        if self._ctx.agent.forgets_each_turn and stop != "requires_approval":
            await commit.empty_window()
        await self._writer.finish(commit, stop, error)

    async def _handle_text(self, commit: Commit, reply: ModelReply) -> None:
        step = await self._store_reply(commit)
        if reply.truncated:
            problem = "The reply was cut off at the limit on output tokens."
            await self._end_step(commit, step, "max_tokens_exceeded", RunError("reply", problem))
        elif missing := self._tool_set.still_required(commit.run.history):
            reminder = f"Before you end your turn, call: {', '.join(missing)}."
            await commit.append([new_message("user", reminder, origin="heartbeat")])
            await self._end_step(commit, step, None)
        elif self._tool_set.forced and not (self._ctx.agent.uses_heartbeats and reply.message.text):
            problem = "The model had to call a tool, and didn't."
            await self._end_step(commit, step, "no_tool_call", RunError("reply", problem))
        else:
            await self._end_step(commit, step, "end_turn")

    async def _reject_calls(self, commit: Commit, message: Message, problem: str) -> None:
        step = await self._store_reply(commit)
        await commit.append([closing_results(message, {}, (), problem)], publish=True)
        await self._end_step(commit, step, "invalid_tool_call", RunError("reply", problem))

    async def _pause(self, commit: Commit, message: Message) -> None:
        step = await self._store_reply(commit)
        seconds = commit.run.options.approval_timeout or self._loop.approval_timeout
        expires_at = now() + timedelta(seconds=seconds) if seconds else None
        commit.change_conversation(pending=PendingApproval(message.id, commit.run.id, expires_at))
        await self._end_step(commit, step, "requires_approval")

    async def run_tools(self, calls: ToolCalls) -> None:
        writer = self._writer
        if (outside := calls.with_side_effects()) and not writer.run.in_flight:
            await self._record_calls(outside)
        started = time.perf_counter_ns()
        async with asyncio.timeout_at(self.deadline):
            await calls.run(writer)
        elapsed_ns = time.perf_counter_ns() - started
        redo = not writer.run.in_flight  # a call that reached outside must not run twice
        await writer.commit("results", lambda commit: self._store_results(commit, calls, elapsed_ns), redo=redo)

    async def _record_calls(self, outside: tuple[str, ...]) -> None:
        """Before a tool reaches outside the store, so that a recovery knows that it may have run."""
        step = None

        async def record(commit: Commit) -> None:
            nonlocal step
            if step := await self._store_reply(commit):
                await STEPS.insert(commit.tx, step)
            commit.change_run(in_flight=outside)

        await self._writer.commit("calls", record)
        self._unstored_reply, self._stored = None, step

    async def _store_results(self, commit: Commit, calls: ToolCalls, elapsed_ns: int) -> None:
        agent, step_id, history = self._ctx.agent, calls.asked.step_id, commit.run.history
        step = await self._store_reply(commit)
        if commit.forgotten is not None:
            calls.outcomes.update({id: outdated_outcome(each, commit.forgotten) for id, each in calls.outcomes.items()})
        results, shown = await calls.results(commit.tx)
        message = new_message("tool", results, step_id=step_id, agent_id=calls.asked.agent_id)
        await commit.append([message], publish=True)
        if shown and (view := await prompts.view_of(commit.tx, commit.conversation.id, agent.id)):
            await prompts.save_view(commit.tx, commit.conversation.id, agent.id, after_edits(view, shown))
        if agent.tool_rules or not history.names:  # without rules it only matters whether any tool has run
            for result in results:
                history = history.then(result.name, result.text) if result.name in self._tool_set.tools else history
        commit.change_run(in_flight=(), history=history)
        stop = self._tool_set.stop_after(calls.calls, all(result.ok for result in results), history)
        if handoff := next(filter(None, (outcome.handoff for outcome in calls.outcomes.values())), None):
            stop = await self._apply_handoff(commit, handoff, step_id)
        if stop is None and not handoff and commit.run.steps < commit.run.options.max_steps:
            await take_steering(commit, self._writer.finisher)
        if commit.run.inbox:
            await commit.admit()
            stop = None
        await self._end_step(commit, step and replace(step, tools_ns=elapsed_ns), stop)

    async def _apply_handoff(self, commit: Commit, handoff: Handoff, step_id: str | None) -> StopReason | None:
        leaving = self._ctx.agent
        self._writer.set_speaker(await apply_handoff(commit, handoff, leaving, step_id))
        commit.tx.after_commit(lambda: self._loop.navigator.log_move(commit.conversation, leaving.name, handoff))
        return None if handoff.kind == "execute" else "end_turn"

    async def start_with_handoff(self, commit: Commit, handoff: Handoff) -> None:
        commit.change_run(options=replace(commit.run.options, handoff=None))
        await self._end_step(commit, None, await self._apply_handoff(commit, handoff, None))
