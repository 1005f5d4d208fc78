"""Running a thread, loading it and stopping it."""

from scrubjay.api.chats import chat_turn
from scrubjay.api.failures import Failure
from scrubjay.api.responses import JsonResponse
from scrubjay.api.routes.ag_ui.reply_types import EventJson, RunErrorJson
from scrubjay.api.routes.ag_ui.request import RunAgentInput
from scrubjay.api.routes.ag_ui.stream import EventReply, error_event
from scrubjay.api.routing import Call, Router
from scrubjay.api.sse import EventStream
from scrubjay.api.turns import follow_turn, start_turn
from scrubjay.api.web_chat.chat import CancelledJson, Chat, check_all_answered
from scrubjay.domain.errors import Forbidden
from scrubjay.engine.open_calls import answers_in


def _error(failure: Failure) -> JsonResponse[RunErrorJson]:
    """`HttpAgent` throws an error that has the status, and this as its `payload`."""
    return JsonResponse(error_event(failure), failure.status, failure.headers)


router = Router("/v1/agents/{agent_id}/ag-ui", error_shape=_error)


async def _rejoin(call: Call, chat: Chat, body: RunAgentInput) -> EventStream[EventJson]:
    if not chat.may_read:
        raise Forbidden("There is no new message, and loading the thread needs read_messages.")
    reply, transcript = EventReply(chat, body), await chat.transcript()
    run, messages = transcript.run, transcript.settled
    await reply.add_snapshot(messages)
    if asked := next((message for message in reversed(messages) if message.role == "assistant"), None):
        reply.continue_from(asked, {})
    if run and not run.finished:
        return EventStream(reply.chunks(await follow_turn(call, call.node.inbox.follow(call.store, run))))
    reply.end(run if run and run.stop_reason == "requires_approval" else None)
    return EventStream(reply.chunks(None))


@router.post(users=True)
async def run_ag_ui(call: Call, agent_id: str, body: RunAgentInput) -> EventStream[EventJson]:
    """Runs a turn for a new, edited or resent message, or for answers to waiting calls.

    With nothing of the kind it sends the thread's messages, and follows the turn that is under way.
    """
    chat = await Chat.find(call, agent_id, body.thread_id)
    asked = await chat.waiting()
    answers = body.answers(asked.awaiting) if asked else {}
    if not body.ends_with_user:
        if not (asked and answers):
            return await _rejoin(call, chat, body)
        check_all_answered(asked, answers)
    turn = await chat_turn(call, agent_id, body.history(answers), body.options(), chat_id=body.thread_id)
    handle = await start_turn(call, turn, blocking=False)
    reply = EventReply(chat, body)
    if asked and turn.messages[0].role == "approval":
        reply.continue_from(asked, answers_in(turn.messages[0]))
    return EventStream(reply.chunks(await follow_turn(call, handle)))


@router.post("/{thread_id}/cancel", users=True)
async def cancel_ag_ui(call: Call, agent_id: str, thread_id: str) -> CancelledJson:
    """Cancels the thread's turns, also one that waits for an answer."""
    return await (await Chat.find(call, agent_id, thread_id)).cancel()
