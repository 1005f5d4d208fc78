"""Scrubjay inside another program, with no HTTP server."""

import asyncio
import io
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

import msgspec

from scrubjay.agents.lifecycle import create_agent, new_block
from scrubjay.agents.usage import UsageQuery, usage_report
from scrubjay.context.conversation_lookup import find_conversation
from scrubjay.context.run_context import RunContext
from scrubjay.context.tool_choice import ToolSource
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.events import Finished
from scrubjay.domain.facts import Fact
from scrubjay.domain.json_stream import joined
from scrubjay.domain.messages import Decider, Text, new_message
from scrubjay.domain.navigation import Edge
from scrubjay.domain.records import Json, new_id
from scrubjay.domain.runs import Delivery, TurnOptions
from scrubjay.domain.scopes import OWNER, Scope, user_audience
from scrubjay.domain.text import clean_json
from scrubjay.domain.turn_events import TurnEvent, turn_events
from scrubjay.embedded_input import as_delivery, as_file_part, as_flag, as_name, as_path, as_text, as_tool, converted
from scrubjay.engine.facts import requests as fact_requests
from scrubjay.engine.handoffs.handlers import Handler
from scrubjay.engine.handoffs.links import IsAvailable, Link
from scrubjay.engine.runs.approvals import decision
from scrubjay.engine.runs.handle import RunHandle, TurnResult
from scrubjay.engine.runs.inbox import conversation_for
from scrubjay.memory.facts import edits as fact_edits
from scrubjay.runtime import Node, open_node
from scrubjay.store import attachments, scoped_blocks, scopes
from scrubjay.store import facts as fact_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Tx
from scrubjay.tools.runnable import RunnableTool
from scrubjay.transfer.input_files import read_file
from scrubjay.transfer.options import AgentImportResult, ChatImportResult, ImportOptions

if TYPE_CHECKING:
    from scrubjay.transfer.service import Transfer

# Background work begins with the first turn or after this long, so that runs left by a crash find the program's
# functions and handlers in place.
SET_UP_SECONDS = 2

Functions = dict[str, dict[str, RunnableTool]]  # the program's tools, by agent id and name
Files = Sequence[str | os.PathLike[str] | tuple[str, bytes]]


@dataclass(frozen=True, slots=True)
class NavigationState:
    """Agents by name. `route` holds those entered since the user last wrote."""

    active: str
    route: list[str]
    stack: list[str]


class Runtime:
    """What `scrubjay.open` gives. An agent is named by id or by name."""

    def __init__(self, node: Node, functions: Functions) -> None:
        self._node, self._store, self._engine = node, node.store, node.engine
        self._functions = functions

    async def _agent(self, agent: str) -> Agent:
        return await self._node.directory.find(self._store, as_text(agent, "An agent's name or id"))

    async def _scope(self, agent: str, user_id: str | None) -> Scope:
        return Scope((await self._agent(agent)).id, OWNER if user_id is None else user_audience(user_id))

    async def create_agent(
        self,
        name: str,
        *,
        model: str | None = None,
        system: str = "",
        memory: Mapping[str, str] | None = None,
        tools: Iterable[str | Callable[..., Any]] = (),
        facts: bool = False,
    ) -> str:
        """Returns the agent's id. If one of this name exists, it is kept as it is and only given the functions."""
        handle = model and self._node.models.info(self._node.model_names.handle(model)).handle
        name, system = as_name(name, "An agent's name"), as_text(system, "`system`")
        agent = Agent(
            id=new_id("agent"), name=name, model=handle, system=system, profile={"facts": True} if facts else {}
        )
        await self._node.budgets.check_settings(agent)
        held = {"human": "", "persona": ""} if memory is None else memory
        first = [new_block(as_name(key, "A block's label"), as_text(held[key], f"The block {key!r}")) for key in held]
        tools = list(tools) if isinstance(tools, Iterable) and not isinstance(tools, str) else [tools]
        if wrong := [tool for tool in tools if not (isinstance(tool, str) or callable(tool))]:
            raise Invalid(f"A tool is a function or a stored tool's name, not {wrong[0]!r}.")
        names = [tool for tool in tools if isinstance(tool, str)]
        functions = {tool.name: tool for tool in map(as_tool, filter(callable, tools))}

        async def create(tx: Tx) -> Agent:
            found = await AGENTS.named(tx, agent.name)
            if found is None and (declared := self._node.directory.declared_id(agent.name)):
                found = await AGENTS.find(tx, declared)  # the name will lead there in any letter case
            return found or await create_agent(tx, agent, blocks=first, tool_names=names, author="python")

        stored = await self._store.write(create)
        self._functions.setdefault(stored.id, {}).update(functions)
        return stored.id

    async def add_tool(
        self, agent: str, function: Callable[..., Any], *, name: str | None = None, idempotent: bool = False
    ) -> None:
        """Offers a plain or async function to the agent, for as long as this runtime is open."""
        tool = as_tool(function, name, idempotent=idempotent)
        self._functions.setdefault((await self._agent(agent)).id, {})[tool.name] = tool

    async def memory(self, agent: str, *, user_id: str | None = None) -> dict[str, str]:
        """The agent's blocks by label, as the user has them, or else the owner."""
        scope = await self._scope(agent, user_id)
        return {block.label: block.value for block in await scoped_blocks.visible(self._store, scope, scope.agent_id)}

    async def _scopes(self, agent: str, user_id: str | None) -> list[Scope]:
        scope = await self._scope(agent, user_id)
        return await scopes.of_audience(self._store, scope.audience, scope.agent_id)

    async def facts(self, agent: str, *, user_id: str | None = None, include_superseded: bool = False) -> list[Fact]:
        """What the agent has extracted about the user, or else the owner. Oldest first."""
        held = await fact_store.of_scopes(self._store, [scope.id for scope in await self._scopes(agent, user_id)])
        return [fact for fact in held if fact.current or (include_superseded and not fact.deleted)]

    async def correct_fact(self, fact_id: str, text: str) -> Fact:
        return await fact_edits.correct(self._store, as_text(fact_id, "`fact_id`"), {"text": as_text(text, "`text`")})

    async def delete_fact(self, fact_id: str) -> None:
        """No earlier message brings it back."""
        await fact_edits.delete(self._store, as_text(fact_id, "`fact_id`"))

    async def extract_facts(self, agent: str, *, user_id: str | None = None, history: bool = False) -> Json:
        """Reads the waiting messages now: the user's, or else everybody's. With `history`, imported ones too."""
        agent_id = (await self._agent(agent)).id
        within = None if user_id is None else await self._scopes(agent, user_id)
        done = await fact_requests.extract(self._node.facts, self._store, agent_id, within, history=history, wait=True)
        return dict(done)

    async def estimate_facts(self, agent: str, *, user_id: str | None = None, history: bool = False) -> Json:
        """The model calls, tokens and cost that `extract_facts` would take."""
        agent_id = (await self._agent(agent)).id
        within = None if user_id is None else await self._scopes(agent, user_id)
        return dict(await fact_requests.estimate(self._node.facts, self._store, agent_id, within, history=history))

    async def usage(
        self,
        group_by: str | Iterable[str] = (),
        *,
        agent: str | None = None,
        user_id: str | None = None,
        start_date: date | str | None = None,
        end_date: date | str | None = None,
    ) -> list[Json]:
        """Calls, tokens and cost, as the rows of `GET /v1/usage`."""
        given = {
            "group_by": [group_by] if isinstance(group_by, str) else group_by,
            "agent_id": None if agent is None else (await self._agent(agent)).id,
            "start_date": start_date or date.min,
            "end_date": end_date or date.max,
        }
        query = msgspec.structs.replace(converted(given, UsageQuery, "usage option"), limit=2**31)
        audience = None if user_id is None else user_audience(user_id)
        return await usage_report(self._store, query, audience, all_projects=True)

    def _transfer(self) -> "Transfer":
        return self._node.transfer(self._store, "python", admin=True)

    async def export_agent(
        self, agent: str, *, conversation_id: str | None = None, scrub_messages: bool = False
    ) -> bytes:
        """The agent file (.af), with secrets masked. With `conversation_id`, that is the only history in it."""
        found, only = await self._agent(agent), None
        if conversation_id is not None:
            only = await CONVERSATIONS.get(self._store, as_text(conversation_id, "`conversation_id`"))
        return await joined(await self._transfer().export_agent(found, only, scrub_messages))

    async def import_agents(
        self,
        file: bytes | str | os.PathLike[str],
        *,
        name: str | None = None,
        append_copy_suffix: bool = True,
        model: str | None = None,
        embedding: str | None = None,
        model_map: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
        override_existing_tools: bool = False,
        strip_messages: bool = False,
        project_id: str | None = None,
        trust: bool = False,
        dry_run: bool = False,
    ) -> AgentImportResult:
        """Imports an agent file, given as bytes or by its path. The options are those of `POST /v1/agents/import`."""
        given = {
            "name": name,
            "append_copy_suffix": append_copy_suffix,
            "model": model,
            "embedding": embedding,
            "model_map": model_map or {},
            "secrets": secrets or {},
            "override_existing_tools": override_existing_tools,
            "strip_messages": strip_messages,
            "project_id": project_id,
            "trust": trust,
            "dry_run": dry_run,
        }
        try:
            options = msgspec.convert(clean_json(given), ImportOptions)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise Invalid(f"Invalid import option: {error}") from None
        content = file if isinstance(file, bytes) else await asyncio.to_thread(read_file, as_path(file))
        return await self._transfer().import_agents(io.BytesIO(content), options)

    async def import_chats(
        self, agent: str, file: str | os.PathLike[str], *, user_id: str | None = None, dry_run: bool = False
    ) -> ChatImportResult:
        """Adds a ChatGPT or Claude export (the zip, or its conversations.json) to the agent's searchable history."""
        return await self._transfer().import_chat_file(await self._scope(agent, user_id), as_path(file), dry_run)

    async def build_run_context(
        self,
        agent: str,
        session_key: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        requested_model: str | None = None,
        allow_skills: bool = True,
        *,
        user_id: str | None = None,
    ) -> RunContext:
        """Resolves all that a turn needs. Nothing is stored or sent. No session key means the default conversation."""
        agent = as_text(agent, "An agent's name or id")
        session_key = None if session_key is None else as_text(session_key, "`session_key`")
        audience = None if user_id is None else user_audience(user_id)
        return await self._node.build_run_context(
            agent, session_key, workspace, requested_model, bool(allow_skills), audience
        )

    async def run_agent_turn(
        self, ctx: RunContext, message: str, delivery: Delivery | None = None, *, steer: bool = False, files: Files = ()
    ) -> TurnResult:
        """Runs a turn to its end. A model's failure is no exception: see the result's `stop_reason` and `error`.

        With `steer`, the message joins the conversation's running turn at its next step, if there is one.
        Each of `files` is a path, or a name and bytes.
        """
        return await (await self._send(ctx, message, files, TurnOptions(steer=steer), delivery)).result()

    async def stream_agent_turn(
        self, ctx: RunContext, message: str, delivery: Delivery | None = None, *, steer: bool = False, files: Files = ()
    ) -> AsyncIterator[TurnEvent]:
        """The same turn as events, of which the last is `done`. It goes on if you stop reading."""
        handle = await self._send(ctx, message, files, TurnOptions(stream_tokens=True, steer=steer), delivery)
        async for event in handle.events():
            if isinstance(event, Finished):
                run = event.run
                error = run.error.message if run.error else None
                speaker_id, ok = run.speaker_id or run.agent_id, run.status == "completed"
                yield TurnEvent("done", run.stop_reason or "", speaker_id, ok=ok, error=error)
            else:
                for each in turn_events(event):
                    yield each

    async def download(self, attachment_id: str) -> bytes:
        """The bytes of a message's file, such as one of a result's `files`."""
        if (data := await attachments.load(self._store, as_text(attachment_id, "`attachment_id`"))) is None:
            raise NotFound(f"Attachment {attachment_id} not found.")
        return data

    async def _send(
        self, ctx: RunContext, message: str, files: Files, options: TurnOptions, delivery: Delivery | None
    ) -> RunHandle:
        as_flag(options.steer, "`steer`")
        if not isinstance(files, list | tuple):
            raise Invalid(f"`files` is a list, not {type(files).__name__}.")
        reader, said = self._node.attachments, Text(as_text(message, "`message`"))
        attached = [await asyncio.to_thread(as_file_part, each, reader.max_bytes) for each in files]
        parts = [said, *attached] if said.text or not attached else attached
        messages = await reader.read_all(ctx, [new_message("user", parts)])
        await self._node.begin()
        return await self._engine.submit(ctx, messages, options, as_delivery(delivery))

    async def _conversation(self, ctx: RunContext) -> Conversation:
        return await self._store.write(lambda tx: conversation_for(tx, self._engine.request_of(ctx)))

    async def _stored(self, ctx: RunContext) -> Conversation | None:
        return (await find_conversation(self._store, ctx.owner_id, self._engine.request_of(ctx)))[1]

    async def answer_approval(self, ctx: RunContext, approve: bool, reason: str | None = None) -> TurnResult:
        """Approves or denies the calls that a turn stopped on, and goes on with it."""
        approve = as_flag(approve, "`approve`")
        reason = None if reason is None else as_text(reason, "`reason`")
        conversation = await self._stored(ctx)
        if conversation is None or (pending := conversation.pending) is None:
            raise Invalid("No tool call is currently awaiting approval.")
        answer = await decision(self._store, pending.message_id, approve, reason, Decider("python"))
        await self._node.begin()
        return await self._node.run_agent_turn(ctx, [answer])

    async def cancel(self, ctx: RunContext) -> bool:
        """Cancels what runs or waits in the conversation. False if nothing did."""
        if (conversation := await self._stored(ctx)) is None:
            return False
        return bool(await self._store.write(lambda tx: self._engine.cancel_all(tx, conversation.id)))

    async def add_navigation(
        self,
        agent: str,
        to: str | None = None,
        *,
        handler: Handler,
        description: str | None = None,
        name: str | None = None,
        is_available: IsAvailable | None = None,
    ) -> None:
        """Gives the agent a tool, `navigate_to_<to>` unless named, for as long as this runtime is open."""
        source, navigator = await self._agent(agent), self._node.navigator
        if not isinstance(handler, Handler):
            raise Invalid(f"`handler` is what create_navigate_to_agent(...) or its like returns, not {handler!r}.")
        if (to is None) == (handler.kind == "agent"):
            raise Invalid("Pass `to` with a handler of create_navigate_to_agent, and with no other.")
        if not (is_available is None or callable(is_available)):
            raise Invalid(f"`is_available` is a function of the client's id, not {is_available!r}.")
        given = {"to": to, "kind": handler.kind, "name": name or None, "description": description}
        edge = await navigator.pinned(self._store, converted(given, Edge, "navigation"))
        await navigator.check_name(self._store, source, edge)
        navigator.add(source, Link(edge, handler, "python", is_available))

    async def hand_over(self, ctx: RunContext, handler: Handler, to: str | None = None) -> TurnResult:
        """Runs a handler as if a model had called its tool."""
        if handler.kind == "agent":
            to = as_text(to, "`to`")
        conversation = await self._conversation(ctx)
        await self._node.begin()
        output, handoff = await self._node.navigator.decide(self._store, conversation, handler, to)
        if handoff is None:
            raise Invalid(output)
        return await (await self._engine.submit(ctx, [], TurnOptions(handoff=handoff))).result()

    async def _switch(self, ctx: RunContext, kind: str, to: str | None = None) -> bool:
        conversation = await self._conversation(ctx)
        return await self._store.write(lambda tx: self._node.navigator.switch(tx, conversation.id, kind, to))

    async def change_to_agent(self, ctx: RunContext, agent: str) -> bool:
        """Puts the agent in charge, with no turn. Raises if it is in the route already."""
        return await self._switch(ctx, "agent", (await self._agent(agent)).id)

    async def change_to_default_agent(self, ctx: RunContext) -> bool:
        return await self._switch(ctx, "triage")

    async def change_to_previous_agent(self, ctx: RunContext) -> bool:
        """False if there is nobody to go back to."""
        return await self._switch(ctx, "back")

    async def navigation_state(self, ctx: RunContext) -> NavigationState:
        now = await self._stored(ctx) or Conversation(id="", agent_id=ctx.owner_id)
        agents = await AGENTS.by_ids(self._store, {now.agent_id, now.speaker_id, *now.route, *now.stack})
        route, stack = ([agents[id].name for id in ids if id in agents] for ids in (now.route, now.stack))
        return NavigationState(agents.get(now.speaker_id, agents[now.agent_id]).name, route, stack)


@asynccontextmanager
async def open(
    db: str | os.PathLike[str] | None = None, config: str | os.PathLike[str] | None = None
) -> AsyncIterator[Runtime]:
    """Opens a store: a file, ":memory:" or a postgresql:// URL. Both default to those of the home folder."""
    functions: Functions = {}
    sources: list[ToolSource] = [lambda agent: functions.get(agent.id, {}).values()]
    async with open_node(db, config, begin=False, tool_sources=sources) as node:

        async def begin_soon() -> None:
            await asyncio.sleep(SET_UP_SECONDS)
            await node.begin()

        waiting = asyncio.create_task(begin_soon())
        try:
            yield Runtime(node, functions)
        finally:
            waiting.cancel()
        await node.drain()
