"""Chat completions, with an agent as the model."""

from msgspec.structs import replace

from scrubjay.api.chats import chat_turn, conversation_turn
from scrubjay.api.errors import ErrorResponse
from scrubjay.api.request import json_fields
from scrubjay.api.routes.openai.completion_input import CompletionBody
from scrubjay.api.routes.openai.completion_output import CompletionWriter
from scrubjay.api.routes.openai.completion_types import ChatCompletionJson, CompletionEventJson
from scrubjay.api.routes.openai.errors import error_reply, error_shape
from scrubjay.api.routes.openai.lookup import agent_of, agents_conversation, chat_id_of, for_user
from scrubjay.api.routes.openai.options import refuse_unsupported, with_checked_sampling
from scrubjay.api.routes.openai.replies import ended_response, turn_response
from scrubjay.api.routes.openai.side_requests import answer_side_request, is_side_request
from scrubjay.api.routing import Call, Router
from scrubjay.api.sse import EventStream
from scrubjay.api.turns import start_turn
from scrubjay.domain.chats import Sent
from scrubjay.domain.messages import new_message

router = Router(error_shape=error_shape)


Answer = ChatCompletionJson | EventStream[CompletionEventJson] | ErrorResponse


@router.post("/openai/v1/chat/completions", users=True)
async def create_openai_chat_completion(call: Call, body: CompletionBody) -> Answer:
    """`model` is an agent's id or name. Each chat is a conversation of its own, and leaving cancels the turn."""
    return await _complete(call, body, in_main=False)


@router.post("/v1/chat/completions", users=True, error_shape=error_reply)
async def create_chat_completion(call: Call, body: CompletionBody) -> Answer:
    """With no chat's id, this one uses the main conversation, and reads only what follows the last reply."""
    return await _complete(call, body, in_main=True)


async def _complete(call: Call, body: CompletionBody, *, in_main: bool) -> Answer:
    refuse_unsupported(await json_fields(call.request))
    call = await for_user(call)
    agent = await agent_of(call, body.model)
    history, options, stream = body.history(), body.options(), bool(body.stream)
    if await is_side_request(call, agent, history, options, names_conversation=bool(body.conversation_id)):
        reply = await answer_side_request(call, agent, history, options)
        return ended_response(CompletionWriter(reply.run, body), reply, stream=stream)
    chat_id = chat_id_of(call)
    if body.conversation_id or (in_main and not chat_id):
        if body.messages[-1].is_system and (not history or history[-1].message.role == "assistant"):
            # With nothing else to answer, it is an event for the agent.
            history = [Sent(new_message("system", body.messages[-1].message().parts))]
            options = replace(body, messages=body.messages[:-1]).options()
        conversation = await agents_conversation(call, agent, body.conversation_id or "default")
        turn = await conversation_turn(call, conversation, history, options)
    else:
        turn = await chat_turn(call, agent.id, history, options, chat_id)
    handle = await start_turn(call, await with_checked_sampling(call, turn), blocking=not stream)
    writer = CompletionWriter(handle.run, body, str(call.request.base_url))
    return await turn_response(call, handle, writer, stream=stream, outlives=in_main)
