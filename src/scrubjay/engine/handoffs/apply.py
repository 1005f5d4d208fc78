"""Commits a handoff, together with the result of the call that asked for it."""

from scrubjay.domain.agents import Agent
from scrubjay.domain.messages import new_message
from scrubjay.domain.navigation import Handoff, moved
from scrubjay.domain.tool_rules import CallHistory
from scrubjay.engine.runs.commit import Commit
from scrubjay.store import messages


async def apply_handoff(commit: Commit, handoff: Handoff, leaving: Agent, step_id: str | None) -> str:
    """Returns the name of the agent that is in charge afterwards."""
    name = leaving.name if handoff.kind == "flush" else handoff.target_name
    if handoff.kind == "flush":
        await _hide_hops(commit)
    else:
        move = new_message("system", (), origin="move", step_id=step_id, details={"from": leaving.name, "to": name})
        await commit.append([move], publish=True, in_window=False)
        commit.conversation = moved(commit.conversation, handoff.target_id, back=handoff.back)
        commit.change_run(speaker_id=handoff.target_id, history=CallHistory())
    if handoff.kind != "execute":
        reply = new_message("assistant", handoff.text, origin="handoff", name=name, step_id=step_id)
        await commit.append([reply], publish=True)
    elif handoff.text:
        await commit.append([new_message("user", handoff.text, origin="handoff", sender_id=leaving.id)])
    return name


async def _hide_hops(commit: Commit) -> None:
    """Takes this turn's handoffs, and all that came with them, out of the window. The log keeps them."""
    hops = []
    for message in reversed(await messages.in_window(commit.tx, commit.conversation.id)):
        if message.role in ("user", "system") and message.origin in (None, "repeat"):
            break
        if message.role != "summary" and message.origin != "note":
            hops.append(message.id)
    await commit.forget(hops)
