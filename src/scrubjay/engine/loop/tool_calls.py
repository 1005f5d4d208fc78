"""Runs one step's tool calls. Whatever happens to a call, it gets an outcome."""

import asyncio
import logging
from collections.abc import Collection
from dataclasses import replace as changed

from scrubjay.context.run_context import RunContext
from scrubjay.domain.blocks import ShownEdit
from scrubjay.domain.errors import Malformed, ScrubjayError, Unavailable
from scrubjay.domain.messages import DENIED, MAX_CALLS, Decision, Message, ToolCall, ToolResult
from scrubjay.domain.navigation import NAVIGATION
from scrubjay.domain.records import Json
from scrubjay.engine.loop.tool_set import REQUEST_HEARTBEAT, ToolSet, arguments_of
from scrubjay.engine.open_calls import UNKNOWN_OUTCOME, Answers
from scrubjay.engine.runs.writer import RunWriter
from scrubjay.memory.prompt_history import result_limit
from scrubjay.store import scopes
from scrubjay.store.sql import Tx
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput

log = logging.getLogger(__name__)


def _failure(text: str) -> ToolOutput:
    return ToolOutput(text, ok=False)


async def _invocation(ctx: RunContext, writer: RunWriter, call_id: str, args: Json) -> Invocation:
    """All that a tool is told about its turn."""
    turn = (writer.store, ctx.agent, writer.conversation, writer.run, ctx.workspace, ctx.env)
    in_prompt = tuple(file.text for file in ctx.bootstrap_files if file.text)
    user = await scopes.find_user(writer.store, ctx.user_id) if ctx.user_id else None  # a step may have set the zone
    zone, shared = user.timezone if user else None, ctx.shared_workspace
    offered = tuple(tool.name for tool in ctx.tools)
    return Invocation(
        call_id, args, *turn, ctx.mask, in_prompt, shared_workspace=shared, user_timezone=zone, offered=offered
    )


class ToolCalls:
    """The calls of one assistant's message. Those `interrupted` may have run before a crash."""

    def __init__(
        self, ctx: RunContext, tool_set: ToolSet, asked: Message, answers: Answers, interrupted: Collection[str] = ()
    ) -> None:
        self.asked, self.calls = asked, asked.calls
        self._ctx, self._tool_set, self._answers = ctx, tool_set, answers
        self.outcomes: dict[str, ToolOutput] = {}
        for place, call in enumerate(self.calls):
            if place >= MAX_CALLS and call.id not in asked.awaiting:
                self.outcomes[call.id] = _failure(f"Not run: a reply can make at most {MAX_CALLS} calls.")
            elif settled := self._outcome_without_running(call, call.id in interrupted):
                self.outcomes[call.id] = settled
        self._to_run = [(call, tool_set.tools[call.name]) for call in self.calls if call.id not in self.outcomes]

    def _outcome_without_running(self, call: ToolCall, interrupted: bool) -> ToolOutput | None:
        answer, tool = self._answers.get(call.id), self._tool_set.tools.get(call.name)
        if isinstance(answer, ToolResult):
            return ToolOutput(answer.text, answer.ok, answer.images, answer.stdout, answer.stderr)
        if isinstance(answer, Decision) and not answer.approve:
            return _failure(f"{DENIED} Reason: {answer.reason or 'none was given.'}")
        if call.id in self.asked.client_calls:  # never the agent's own tool of that name
            return _failure(f"The tool {call.name} can't be called now: it is the client's, which sent no result.")
        if interrupted and not (tool and tool.idempotent):
            return _failure(f"The server restarted. {UNKNOWN_OUTCOME}")
        if self.asked.agent_id != self._ctx.agent.id:  # it would run with another agent's memory and secrets
            return _failure("The call did not run, because the agent that made it no longer has the conversation.")
        if tool is None:
            valid = ", ".join([*self._tool_set.tools, *self._tool_set.client]) or "none"
            return _failure(f"The tool {call.name} can't be called now. The valid tools are: {valid}.")
        if answer is None and self._tool_set.waits(call.name):
            return _failure(f"The tool {call.name} has come to need approval since it was called. Call it again.")
        return None

    def with_side_effects(self) -> tuple[str, ...]:
        return tuple(call.id for call, tool in self._to_run if tool.outside)

    async def run(self, writer: RunWriter) -> None:
        """Runs the calls in order. Those of parallel tools run concurrently with the rest."""

        async def one(call: ToolCall, tool: RunnableTool) -> None:
            self.outcomes[call.id] = (await self._outcome(writer, call, tool)).masked(self._ctx.mask)

        async def in_order() -> None:
            for call, tool in self._to_run:
                if not (tool.parallel and concurrent):
                    await one(call, tool)

        concurrent = [(call, tool) for call, tool in self._to_run if tool.parallel] if len(self._to_run) > 1 else []
        await (asyncio.gather(in_order(), *(one(*each) for each in concurrent)) if concurrent else in_order())

    async def _outcome(self, writer: RunWriter, call: ToolCall, tool: RunnableTool) -> ToolOutput:
        ctx, name = self._ctx, call.name
        if tool.tool_type == NAVIGATION and any(outcome.handoff for outcome in self.outcomes.values()):
            return _failure("This handoff was not taken, because an earlier one in the same step was.")
        try:
            args = arguments_of(call)
        except Malformed as error:
            return _failure(f"The arguments for {name} could not be read. {error}")
        if REQUEST_HEARTBEAT not in (tool.spec.parameters.get("properties") or ()):
            args.pop(REQUEST_HEARTBEAT, None)
        try:
            if isinstance(replacement := await ctx.hooks.call("before_tool_call", ctx=ctx, name=name, args=args), dict):
                args = replacement
            outcome = await tool.run(await _invocation(ctx, writer, call.id, args))
            text = await ctx.hooks.call("after_tool_call", ctx=ctx, name=name, args=args, result=outcome.text)
            return changed(outcome, text=text) if isinstance(text, str) else outcome
        except ScrubjayError as error:
            return _failure(str(error))
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) is None or task.cancelling():
                raise
            return _failure("Something that the tool waited for was cancelled.")
        except Exception as error:
            log.exception("The tool %s failed in %s", name, writer.run.id)
            return _failure(f"{type(error).__name__}: {error}")

    async def results(self, tx: Tx) -> tuple[list[ToolResult], list[ShownEdit]]:
        """Applies the outcomes' effects. Returns the results, and the blocks whose new values they show."""
        results: list[ToolResult] = []
        shown: list[ShownEdit] = []
        for call in self.calls:
            outcome, tool = self.outcomes[call.id], self._tool_set.tools.get(call.name)
            limit = tool.return_char_limit if tool else max(5000, int(self._ctx.context_window * 0.8))
            if outcome.effect:
                try:
                    async with tx.savepoint():
                        committed = await outcome.effect(tx)
                except Unavailable:
                    raise
                except ScrubjayError as error:
                    outcome, committed = _failure(str(error)).masked(self._ctx.mask), None
                if committed:
                    outcome = changed(outcome, text=committed.text)
                    whole = min(limit, result_limit(self._ctx.context_window, len(self.calls)))
                    shown += committed.shown if len(committed.text.encode()) <= whole else ()
            outcome = outcome.clipped(limit)
            extras = outcome.images, outcome.stdout, outcome.stderr, outcome.files
            results.append(ToolResult(call.id, outcome.text, outcome.ok, call.name, *extras))
        return results, shown
