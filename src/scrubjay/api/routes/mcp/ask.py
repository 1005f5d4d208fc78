"""The tool `ask`: a turn of the agent, in a conversation that each audience keeps for MCP."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from msgspec import Struct

from scrubjay.api.routes.mcp.target import Target
from scrubjay.api.turns import Turn, start_turn, wait_for_turn
from scrubjay.domain.attachments import sent_files
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Attachment, new_message, spoken_text
from scrubjay.domain.runs import ContextRequest, TurnOptions
from scrubjay.domain.scopes import derived_id
from scrubjay.store import conversations, runs
from scrubjay.tools.builtins.define import about

SESSION_HEADER = "mcp-session-id"
SESSION_KEY = "mcp"


class Question(Struct, forbid_unknown_fields=True):
    message: Annotated[str, about("What to say. The agent can't see your conversation, so include what it needs.")]


class Answer(NamedTuple):
    text: str
    files: Sequence[Attachment] = ()


def _run_key(target: Target) -> str | None:
    """Lets any node find the run of a session's request."""
    session = target.call.request.headers.get(SESSION_HEADER)
    return derived_id("mcp", session, repr(target.request_id)) if session else None


async def ask(target: Target, args: Question) -> Answer:
    if not args.message.strip():
        raise Invalid("The message is empty.")
    call, request = target.call, ContextRequest(target.agent.id, session_key=SESSION_KEY)
    turn = Turn(request, [new_message("user", args.message)], TurnOptions(), _run_key(target))
    handle = await start_turn(call, turn, blocking=False)
    try:
        run, produced = await wait_for_turn(call, handle)
    except asyncio.CancelledError:
        await asyncio.shield(call.node.engine.cancel(call.store, handle.run.id))
        raise
    replies = [message for message in produced if message.role == "assistant"]
    said = [text for message in replies if (text := spoken_text(message))]
    said += [f"[The agent sent {file.name}. It is at /v1/attachments/{file.id}]" for file in sent_files(produced)]
    if run.status == "cancelled":
        raise Invalid("The turn was cancelled.")
    if run.error and not said:
        raise Invalid(run.error.message)
    if run.error:
        said.append(f"[The turn ended early. {run.error.message}]")
    elif run.stop_reason == "max_steps":
        said.append("[The turn ended early, at its limit of steps.]")
    elif run.stop_reason == "requires_approval":
        # The caller is a model, so it is given no way to approve.
        names = ", ".join(each.name for last in replies for each in last.calls if each.id in last.awaiting)
        said.append(f"[Not done yet: {names} waits for a person's approval in Scrubjay. Ask again after that.]")
    return Answer("\n\n".join(said) or "[The agent ended its turn without a reply.]", sent_files(produced))


async def cancel_ask(target: Target) -> None:
    store, key = target.call.store, _run_key(target)
    if key and target.may("write_messages"):
        conversation = await conversations.of_session(store, target.agent.id, SESSION_KEY, target.scope.audience)
        if conversation and (run := await runs.with_key(store, conversation.id, key)) and not run.finished:
            await target.call.node.engine.cancel(store, run.id)
