"""Tools with which agents message each other and hand out tasks. Each starts a durable child run."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from scrubjay.context.directory import AgentDirectory
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid, ScrubjayError, Unavailable
from scrubjay.domain.messages import new_message, spoken_text
from scrubjay.domain.records import Json, Value, new_id, now
from scrubjay.domain.runs import ContextRequest, Entry, Run, TurnOptions
from scrubjay.domain.scopes import Scope
from scrubjay.domain.settings import Seconds
from scrubjay.domain.spending import paid_by
from scrubjay.domain.text import to_json
from scrubjay.engine import history
from scrubjay.engine.conversations import (
    borrowed_conversation,
    borrowed_conversation_id,
    borrowing,
    create_conversation,
    fork_conversation,
)
from scrubjay.engine.loop.forgotten import without_forgotten
from scrubjay.engine.runs.inbox import Inbox, conversation_for
from scrubjay.store import expiry, runs, teams
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx
from scrubjay.tools.builtins.define import about, builtin
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput


class TeamSettings(Value, frozen=True):
    max_depth: Annotated[int, Meta(ge=1, le=50)] = 5  # of runs started by runs
    max_recipients: Annotated[int, Meta(ge=1)] = 50  # of one message by tags
    timeout: Seconds = 300  # of a child run
    retention: Seconds = 7 * 86400  # of a conversation that was made for one child run


class ToOne(Struct):
    message: str
    other_agent_id: Annotated[str, about("The other agent's id or name.")]


class ToTagged(Struct):
    message: str
    match_all: Annotated[list[str], about("Tags that an agent must all have.")] = []
    match_some: Annotated[list[str], about("Tags of which it must have one, if any are given.")] = []


class Task(Struct):
    task: Annotated[str, about("All that the sub-agent needs to know. It sees nothing of this conversation.")]
    agent: Annotated[str | None, about("Its id or name. Leave it out for a fresh copy of yourself.")] = None


def _caller(call: Invocation) -> tuple[Agent, Run]:
    if call.agent is None or call.run is None:
        raise Invalid("This tool works only within an agent's turn.")
    return call.agent, call.run


async def _fork_without_handoff(tx: Tx, conversation_id: str) -> str:
    """A fork in which the conversation's own agent answers, whoever it had been handed to."""
    fork = await fork_conversation(tx, conversation_id)
    await CONVERSATIONS.update(tx, replace(fork, active_agent_id=None, stack=()))
    return fork.id


def _stays_in_scope(call: Invocation, target: Agent) -> bool:
    """Whether the target must work in the caller's scope, because its own would mix several callers' secrets."""
    scope = call.scope
    return bool(scope.isolation) or scope.agent_id not in (_caller(call)[0].id, target.id)


def _history_id(call: Invocation, target: Agent) -> str:
    """The conversation that holds the target's exchanges with this caller's audience. It may not exist yet."""
    if _stays_in_scope(call, target):
        return borrowed_conversation_id(target.id, call.scope)
    return Scope(target.id, call.scope.audience).main_conversation_id


async def _task_conversation(tx: Tx, call: Invocation, target: Agent, task: str) -> str:
    """An empty conversation. A copy of an agent that works with isolated blocks gets copies of those."""
    if call.conversation and call.conversation.isolated_block_ids and call.conversation.agent_id == target.id:
        await history.reset(tx, fork_id := await _fork_without_handoff(tx, call.conversation.id))
        return fork_id
    if _stays_in_scope(call, target):
        fresh = borrowing(target.id, call.scope, new_id("conv"))
    else:
        fresh = Conversation(id=new_id("conv"), agent_id=target.id, audience=call.scope.audience)
    return (await create_conversation(tx, replace(fresh, summary=f"Task: {task[:80]}"))).id


async def _message_conversation(tx: Tx, call: Invocation, target: Agent, *, waiting: bool) -> str:
    """The history with this audience, or a fork of it. An awaited message never queues, which avoids deadlock."""
    if _stays_in_scope(call, target):
        own = await borrowed_conversation(tx, target.id, call.scope)
    else:
        own = await conversation_for(tx, ContextRequest(target.id, tx.project, audience=call.scope.audience))
    if own.speaker_id != target.id or (waiting and (own.pending or await runs.queue_of(tx, own.id))):
        return await _fork_without_handoff(tx, own.id)
    return own.id


class Teams:
    def __init__(self, inbox: Inbox, directory: AgentDirectory, settings: Callable[[], TeamSettings]) -> None:
        self._inbox, self._directory, self._settings = inbox, directory, settings

    def tools(self) -> list[RunnableTool]:
        tool = partial(builtin, tool_type="letta_multi_agent_core")
        # Idempotent, because a call that is made again finds the child run that it started before.
        waiting = partial(tool, outside=True, idempotent=True)
        about_one = "Ask another agent, and wait for its reply."
        about_tagged = "Ask every agent that has these tags, and wait for their replies."
        about_task = "Give a task to a sub-agent in a fresh conversation, and wait for the result."
        about_async = "Send another agent a message, without waiting for a reply."
        return [
            waiting("send_message_to_agent_and_wait_for_reply", about_one, ToOne, self._ask_one),
            waiting("send_message_to_agents_matching_tags", about_tagged, ToTagged, self._ask_tagged),
            waiting("delegate_task", about_task, Task, self._delegate),
            tool("send_message_to_agent_async", about_async, ToOne, self._tell),
        ]

    async def _start(
        self, tx: Tx, call: Invocation, target: Agent, conversation_id: str, text: str, entry: Entry
    ) -> Run:
        sender, parent = _caller(call)
        if conversation_id != _history_id(call, target):  # it was made for this run
            await expiry.mark_temporary(tx, conversation_id, now(), timedelta(seconds=self._settings().retention))
        chain = (*parent.options.chain, sender.id)
        if len(chain) > self._settings().max_depth:
            raise Invalid(f"Agents may call on each other at most {self._settings().max_depth} levels deep.")
        options = TurnOptions(
            background=True,
            timeout=self._settings().timeout,
            parent_run_id=parent.id,
            chain=chain,
            public_only=parent.options.public_only,
        )
        text = without_forgotten(text, (await CONVERSATIONS.lock(tx, parent.conversation_id)).forgotten)
        message = new_message("system" if entry == "agent" else "user", text, sender_id=sender.id)
        request = ContextRequest(target.id, tx.project, conversation_id, entry=entry, sender=parent.request.sender)
        if entry == "subagent" and target.id == sender.id:  # a copy works on the same files
            request = replace(request, workspace=parent.request.workspace, allow_skills=parent.request.allow_skills)
        return await self._inbox.enqueue(
            tx, paid_by(parent, request), [message], options, None, _idempotency_key(call, target)
        )

    async def _wait_for(self, call: Invocation, target: Agent, text: str, entry: Entry) -> list[str]:
        _, parent = _caller(call)

        async def start(tx: Tx) -> Run:
            # The same order everywhere, so that two agents who ask each other don't lock each other out.
            for conversation_id in sorted({parent.conversation_id, _history_id(call, target)}):
                await CONVERSATIONS.lock_if_exists(tx, conversation_id)
            if earlier := await teams.child(tx, parent.id, _idempotency_key(call, target)):
                return earlier
            if (await RUNS.get(tx, parent.id)).finished:
                raise Invalid("The run was cancelled.")
            if entry == "agent":
                conversation_id = await _message_conversation(tx, call, target, waiting=True)
            else:
                conversation_id = await _task_conversation(tx, call, target, text)
            return await self._start(tx, call, target, conversation_id, text, entry)

        while True:
            try:
                result = await self._inbox.follow(call.store, await call.store.write(start)).result()
                break
            except Unavailable:  # the child is safe, and goes on when the store is back
                await asyncio.sleep(0.5)
        if result.run.status != "completed" or result.stop_reason == "requires_approval":
            cause = result.run.error.message if result.run.error else f"its run stopped with {result.stop_reason}"
            raise Invalid(f"{target.name} gave no answer: {cause}")
        return [text for message in result.messages if message.role == "assistant" and (text := spoken_text(message))]

    async def _ask(self, call: Invocation, target: Agent, message: str) -> Json:
        sender, parent = _caller(call)
        if target.id in (*parent.options.chain, sender.id):
            raise Invalid(f"{target.name} is already part of this exchange, so asking it would make a cycle.")
        text = f"The agent {sender.name} ({sender.id}) writes the following, and is waiting for your reply.\n{message}"
        return {"agent_id": target.id, "response": await self._wait_for(call, target, text, "agent")}

    async def _ask_one(self, call: Invocation, args: ToOne) -> ToolOutput:
        target = await self._directory.find(call.store, args.other_agent_id)
        return ToolOutput(to_json(await self._ask(call, target, args.message)))

    async def _ask_tagged(self, call: Invocation, args: ToTagged) -> ToolOutput:
        limit = self._settings().max_recipients
        targets = await teams.tagged(call.store, args.match_all, args.match_some, _caller(call)[0].id, limit + 1)
        if len(targets) > limit:
            raise Invalid(f"More than {limit} agents match. Use narrower tags.")

        async def ask(target: Agent) -> Json:
            try:
                return await self._ask(call, target, args.message)
            except ScrubjayError as error:
                return {"agent_id": target.id, "error": str(error)}

        return ToolOutput(to_json(await asyncio.gather(*map(ask, targets))))

    async def _delegate(self, call: Invocation, args: Task) -> ToolOutput:
        target = await self._directory.find(call.store, args.agent) if args.agent else _caller(call)[0]
        replies = await self._wait_for(call, target, args.task, "subagent")
        return ToolOutput(replies[-1] if replies else f"{target.name} finished without a reply.")

    async def _tell(self, call: Invocation, args: ToOne) -> ToolOutput:
        sender, _ = _caller(call)
        target = await self._directory.find(call.store, args.other_agent_id)
        text = f"The agent {sender.name} ({sender.id}) writes the following. It won't see your reply.\n{args.message}"

        async def send(tx: Tx) -> None:
            conversation_id = await _message_conversation(tx, call, target, waiting=False)
            await self._start(tx, call, target, conversation_id, text, "agent")

        return ToolOutput(f"Sent to {target.name}.", effect=send)


def _idempotency_key(call: Invocation, target: Agent) -> str:
    _, parent = _caller(call)
    return f"{parent.id}/{parent.steps}/{call.call_id}/{target.id}"
