"""Sleep-time agents: a second agent that shares the first one's blocks, and tidies them every few turns."""

import logging
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from scrubjay.agents.lifecycle import create_agent, update_agent
from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import Block
from scrubjay.domain.errors import Conflict, TooMany
from scrubjay.domain.groups import TRANSCRIPT_OF, Backlog, Group, ScopeBacklog
from scrubjay.domain.messages import Message, new_message, spoken_text
from scrubjay.domain.records import fields_of, new_id, now
from scrubjay.domain.runs import ContextRequest, Run, TurnOptions
from scrubjay.domain.scopes import Scope, derived_id
from scrubjay.domain.spending import paid_by
from scrubjay.domain.text import clip
from scrubjay.engine.conversations import borrowed_conversation
from scrubjay.engine.runs.inbox import Inbox
from scrubjay.store import blocks as block_store
from scrubjay.store import groups, messages, scopes
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.groups import BACKLOGS, GROUPS
from scrubjay.store.sql import Tx

log = logging.getLogger(__name__)

B = TypeVar("B", bound=Backlog)

OWN_LABEL = "memory_persona"
_PERSONA = "I keep another agent's memory true, short and well ordered. I keep what will matter later, with its date."
MAX_UNREAD_RUNS = 200
_MAX_TRANSCRIPT_CHARS = 48_000  # shared among its messages


async def sync_helper(tx: Tx, agent: Agent, old: Agent | None = None, author: str = "") -> None:
    """Gives an agent with `enable_sleeptime` its helper, or brings the helper in step with a change from `old`."""
    group = await groups.sleeptime_of(tx, agent.id)
    helpers = list((await AGENTS.by_ids(tx, group.agent_ids)).values()) if group else []
    if not helpers:
        persona = Block(id=new_id("block"), label=OWN_LABEL, value=_PERSONA, description="How you tend memory.")
        blank = Agent(id=new_id("agent"), name=f"{agent.name}-sleeptime", agent_type="sleeptime_agent")
        helpers = [await create_agent(tx, _with_settings_of(blank, agent), blocks=[persona], author=author)]
        if group:
            await GROUPS.update(tx, replace(await GROUPS.lock(tx, group.id), agent_ids=(helpers[0].id,)))
        else:
            made = Group(id=new_id("group"), kind="sleeptime", manager_id=agent.id, agent_ids=(helpers[0].id,))
            await GROUPS.insert(tx, made)
    for helper in helpers:
        # A helper that was given a model of its own keeps it.
        if old and helper.model == old.model != agent.model:
            await update_agent(tx, _with_settings_of(await AGENTS.lock(tx, helper.id), agent))
        await _share_blocks(tx, agent.id, helper.id)


def _with_settings_of(helper: Agent, agent: Agent) -> Agent:
    shared = fields_of(agent, "model", "context_window", "embedding", "timezone", "hidden", "project_id")
    return replace(helper, **shared, model_settings=replace(agent.model_settings, response_format=None))


async def _share_blocks(tx: Tx, agent_id: str, helper_id: str) -> None:
    """The helper holds just the agent's blocks, and its own persona."""
    wanted = {block.id: block for block in await block_store.of_agent(tx, agent_id) if block.label != OWN_LABEL}
    for block in await block_store.of_agent(tx, helper_id):
        if not wanted.pop(block.id, None) and block.label != OWN_LABEL:
            await block_store.detach(tx, helper_id, block.id)
    for block in wanted.values():
        await block_store.attach(tx, helper_id, block)


async def count_turn(inbox: Inbox, tx: Tx, run: Run, output: Sequence[Message]) -> None:
    """Runs in the commit that ends a turn, so no turn is missed or counted twice."""
    group = await groups.sleeptime_of(tx, run.agent_id)
    if group is None or not (await AGENTS.get(tx, run.agent_id)).enable_sleeptime:
        return
    scope = (await CONVERSATIONS.get(tx, run.conversation_id)).scope
    if scope == Scope(run.agent_id):
        group = await GROUPS.lock(tx, group.id)
        await GROUPS.update(tx, await _with_turn(inbox, tx, group, group, scope, run))
        return
    await scopes.lock(tx, scope)
    id = derived_id("backlog", run.agent_id, scope.id, *scope.isolated_block_ids)  # a fork has copies of its own
    backlog = await BACKLOGS.find(tx, id) or ScopeBacklog(id=id, scope_id=scope.id)
    await BACKLOGS.upsert(tx, await _with_turn(inbox, tx, group, backlog, scope, run))


async def _with_turn(inbox: Inbox, tx: Tx, group: Group, backlog: B, scope: Scope, run: Run) -> B:
    """The backlog with one more run, or emptied if that starts a pass."""
    unread = tuple(dict.fromkeys((*backlog.unread_run_ids, run.id)))[-MAX_UNREAD_RUNS:]
    counts = run.status == "completed" and run.stop_reason != "requires_approval"
    backlog = replace(backlog, unread_run_ids=unread, turns=backlog.turns + counts, updated_at=now())
    if backlog.turns < group.frequency:
        return backlog
    spoken = await _spoken_in(tx, scope, unread)
    try:
        async with tx.savepoint():
            for helper in (await AGENTS.by_ids(tx, group.agent_ids)).values() if spoken else ():
                await _start_pass(inbox, tx, helper, scope, spoken, run)
    except (TooMany, Conflict) as error:
        log.info("The sleep-time pass for %s waits for the next turn: %s", run.agent_id, error)
        return backlog
    last = spoken[-1].id if spoken else backlog.last_processed_message_id
    return replace(backlog, turns=0, unread_run_ids=(), last_processed_message_id=last)


async def _spoken_in(tx: Tx, scope: Scope, run_ids: Sequence[str]) -> list[Message]:
    """A group that an earlier release stored lists the runs of every scope, so the others are left out here."""
    unread = [message for run_id in run_ids for message in await messages.of_run(tx, run_id)]
    found = await CONVERSATIONS.by_ids(tx, {message.conversation_id for message in unread})
    within = {id for id, conversation in found.items() if conversation.scope.id == scope.id}
    spoken = [m for m in unread if m.role in ("user", "assistant", "system") and not m.origin and spoken_text(m)]
    return [message for message in spoken if message.conversation_id in within]


async def _start_pass(inbox: Inbox, tx: Tx, helper: Agent, scope: Scope, spoken: Sequence[Message], after: Run) -> None:
    await _share_blocks(tx, after.agent_id, helper.id)
    request = ContextRequest(helper.id, project=tx.project, entry="upkeep")
    if scope != Scope(after.agent_id):
        request = replace(request, conversation_id=(await borrowed_conversation(tx, helper.id, scope)).id)
    options = TurnOptions(background=True, max_steps=20, public_only=after.options.public_only)
    await inbox.enqueue(tx, paid_by(after, request), [_transcript(spoken, helper)], options)


def _transcript(spoken: Sequence[Message], helper: Agent) -> Message:
    room = min(_MAX_TRANSCRIPT_CHARS, helper.context_window or _MAX_TRANSCRIPT_CHARS)
    texts = list(map(spoken_text, spoken))
    each = room if sum(map(len, texts)) <= room else max(room // len(texts), 200)
    lines = [f"[{m.created_at.date()}] {m.name or m.role}: {clip(t, each)}" for m, t in zip(spoken, texts, strict=True)]
    opening = "The agent whose memory you keep has had this exchange since your last pass. You are not a party to it."
    closing = "Bring the blocks up to date with it, then call memory_finish_edits."
    text = "\n".join([opening, "<transcript>", *lines, "</transcript>", closing])
    return new_message("user", text, details={TRANSCRIPT_OF: [message.id for message in spoken]})
