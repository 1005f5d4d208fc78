"""Sending to a chat, loading it, resuming its stream and stopping it."""

from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from typing import Annotated

from starlette.responses import PlainTextResponse, Response

from scrubjay.api.chats import chat_turn
from scrubjay.api.failures import Failure
from scrubjay.api.responses import Content, NoContent
from scrubjay.api.routes.ai_sdk.messages import reply_id, ui_messages
from scrubjay.api.routes.ai_sdk.reply_types import ChunkJson, MessageJson
from scrubjay.api.routes.ai_sdk.request import ChatRequest
from scrubjay.api.routes.ai_sdk.stream import UiReply
from scrubjay.api.routing import Call, Router
from scrubjay.api.sse import DONE, EventStream
from scrubjay.api.turns import follow_turn, start_turn
from scrubjay.api.web_chat.chat import DEFAULT_TURNS, CancelledJson, Chat, Turns, check_all_answered
from scrubjay.api.web_chat.files import FileUrls
from scrubjay.domain.errors import Conflict
from scrubjay.domain.events import Event
from scrubjay.domain.records import now
from scrubjay.domain.runs import Run
from scrubjay.engine.open_calls import answers_in

# A turn may end between a page's loading the history and its asking to resume.
_REPLAYED_FOR = timedelta(seconds=30)


def _error(failure: Failure) -> Annotated[Response, Content("text/plain", str)]:
    """`useChat` shows the body as its error's message."""
    return PlainTextResponse(failure.message, failure.status, failure.headers)


router = Router("/v1/agents/{agent_id}/ai-sdk", error_shape=_error)


def _stream(reply: UiReply, batches: AsyncIterator[Sequence[Event] | None] | None) -> EventStream[ChunkJson]:
    response: EventStream[ChunkJson] = EventStream(reply.chunks(batches, DONE))
    response.raw_headers.append((b"x-vercel-ai-ui-message-stream", b"v1"))
    return response


@router.post(users=True)
async def send_ui_messages(call: Call, agent_id: str, body: ChatRequest) -> EventStream[ChunkJson]:
    """Takes a new, edited or resent message, or answers to waiting calls. The turn goes on if the page leaves."""
    chat, history = await Chat.find(call, agent_id, body.id), body.history()
    asked, last = await chat.waiting(), history[-1].message
    if last.role == "user":
        asked = None
    elif asked:
        check_all_answered(asked, answers_in(last))
    else:
        raise Conflict("The last message is the assistant's, and no tool call is waiting for an answer.")
    turn = await chat_turn(call, agent_id, history, body.options(), chat_id=body.id)
    handle = await start_turn(call, turn, blocking=False)
    reply = UiReply(chat, None if asked else reply_id(turn.messages[-1]))
    if asked:
        reply.continue_from(asked, answers_in(last))
    return _stream(reply, await follow_turn(call, handle))


@router.get("/{chat_id}", users=True)
async def list_ui_messages(call: Call, agent_id: str, chat_id: str, turns: Turns = DEFAULT_TURNS) -> list[MessageJson]:
    """The chat's newest turns, oldest first, for `useChat`'s `messages`. A new chat has none."""
    chat, url_of = await Chat.find(call, agent_id, chat_id), FileUrls(call)
    messages = (await chat.transcript(turns)).messages
    await url_of.load(reversed(messages))
    return ui_messages(messages, url_of, may_approve=chat.may_approve)


def _is_over(run: Run) -> bool:
    ended = run.completed_at if run.finished and run.stop_reason != "requires_approval" else None
    return ended is not None and now() - ended > _REPLAYED_FOR


@router.get("/{chat_id}/stream", users=True)
async def resume_ui_stream(call: Call, agent_id: str, chat_id: str) -> EventStream[ChunkJson] | NoContent:
    """The last reply from its start, if it is under way, waits for an answer or has just ended. Otherwise 204."""
    chat = await Chat.find(call, agent_id, chat_id)
    transcript = await chat.transcript(1)
    if (run := transcript.run) is None or _is_over(run) or not (messages := transcript.settled):
        return NoContent()
    if run.status == "cancelled" and len(messages) == 1:  # it would leave the page an empty reply
        return NoContent()
    reply = UiReply(chat, reply_id(messages[0]))
    await reply.replay(messages)
    if run.finished:
        reply.end(run)
        return _stream(reply, None)
    return _stream(reply, await follow_turn(call, call.node.inbox.follow(call.store, run)))


@router.post("/{chat_id}/cancel", users=True)
async def cancel_ui_chat(call: Call, agent_id: str, chat_id: str) -> CancelledJson:
    """Cancels the chat's turns, also one that waits for an answer."""
    return await (await Chat.find(call, agent_id, chat_id)).cancel()
