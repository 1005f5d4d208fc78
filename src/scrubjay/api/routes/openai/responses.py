"""The Responses API, with an agent as the model. A response is a run, and has its id."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.auth.access_tokens.message_filter import MessageFilter
from scrubjay.api.chats import chat_conversation, chat_turn, conversation_turn, new_chat, repeated_run
from scrubjay.api.errors import ErrorResponse
from scrubjay.api.request import json_fields
from scrubjay.api.routes.openai.errors import error_shape
from scrubjay.api.routes.openai.lookup import agent_of, agents_conversation, chat_id_of, check_writes, for_user
from scrubjay.api.routes.openai.options import refuse_unsupported, with_checked_sampling
from scrubjay.api.routes.openai.replies import Reply, chunks, ended_response, turn_response, whole_reply
from scrubjay.api.routes.openai.response_input import ResponseBody
from scrubjay.api.routes.openai.response_output import ResponseWriter, input_items
from scrubjay.api.routes.openai.response_types import (
    DeletedResponseJson,
    InputItemListJson,
    ResponseEventJson,
    ResponseJson,
)
from scrubjay.api.routes.openai.side_requests import answer_side_request, is_side_request
from scrubjay.api.routing import Call, Router
from scrubjay.api.sse import EventStream
from scrubjay.api.turns import Turn, follow_turn, start_turn
from scrubjay.domain.agents import Agent
from scrubjay.domain.chats import Sent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.events import produced
from scrubjay.domain.messages import Message, spoken_text
from scrubjay.domain.runs import Run, TurnOptions
from scrubjay.engine.chats.rewind import delete_run
from scrubjay.engine.conversations import fork_conversation
from scrubjay.memory.forgetting import traces
from scrubjay.memory.withdrawal import withdraw_deleted
from scrubjay.store import audiences, chats, messages
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx

router = Router("/openai/v1/responses", error_shape=error_shape)


async def _stored(call: Call, id: str) -> tuple[Run, list[Message]]:
    """The run and all its messages. One that was regenerated or edited away has none left."""
    run = await RUNS.find(call.store, id)
    hidden = call.audience is not None and await audiences.is_anothers(call.store, id, call.audience)
    kept = run and not hidden and run.options.view.get("openai", {}).get("store", True)
    if not (run and kept and (held := [*await messages.of_run(call.store, id), *run.inbox])):
        raise NotFound(f"Response {id} not found.")
    token = call.caller.token
    return (MessageFilter.run(run), MessageFilter(token).messages(held)) if token else (run, held)


def _writer(call: Call, run: Run, after: int = -1) -> ResponseWriter:
    """A token sees no system prompt, which may be that of a request made with a key."""
    options = replace(run.options, client_instructions="") if call.caller.token else run.options
    return ResponseWriter(replace(run, options=options), after, str(call.request.base_url))


async def _referenced(call: Call, agent: Agent, body: ResponseBody) -> dict[str, str]:
    """The texts of the replies that the input names by id, as far as they are this audience's and the caller's."""
    found = await MESSAGES.by_ids(call.store, {id for item in body.items if (id := item.message_id)})
    held = await CONVERSATIONS.by_ids(call.store, {message.conversation_id for message in found.values()})
    own, token = call.scope(agent.id), call.caller.token
    readable = {id for id, c in held.items() if c.scope.base == own or (c.audience == own.audience and not token)}
    return {id: spoken_text(m) for id, m in found.items() if m.role == "assistant" and m.conversation_id in readable}


async def _conversation_after(call: Call, agent: Agent, previous_id: str, history: list[Sent]) -> Conversation:
    """The previous response's conversation or, if another response has followed it there, a fork as far as it."""
    previous, held = await _stored(call, previous_id)
    if previous.agent_id != agent.id:
        raise Invalid(f"The response {previous_id} is another agent's. Send the history as `input` instead.")
    conversation = await agents_conversation(call, agent, previous.conversation_id)
    later = [run for run in await chats.runs_after(call.store, previous, limit=100) if "openai" in run.options.view]
    only_answers = all(each.message.role != "user" for each in history[-1:])
    if not later or only_answers or not previous.finished or repeated_run(call, later):
        return conversation
    check_writes(call, agent)
    last_id = next((message.id for message in reversed(held) if message.role != "summary"), None)
    return await call.store.write(lambda tx: fork_conversation(tx, conversation.id, up_to=last_id))


async def _turn(call: Call, agent: Agent, body: ResponseBody, history: list[Sent], options: TurnOptions) -> Turn:
    chat_id = chat_id_of(call)
    if body.previous_response_id:
        conversation = await _conversation_after(call, agent, body.previous_response_id, history)
    elif body.conversation_id:
        conversation = await agents_conversation(call, agent, body.conversation_id)
    elif not isinstance(body.input, str):
        # The id of a stored response must last, even if the same first message comes again.
        return await chat_turn(call, agent.id, history, options, chat_id, keep_openings=body.store is not False)
    elif chat_id and (known := await chat_conversation(call, agent.id, chat_id)):
        conversation = known
    else:
        return Turn(new_chat(call, agent.id, chat_id), [each.message for each in history], options)
    return await conversation_turn(call, conversation, history, options)


@router.post(users=True)
async def create_response(
    call: Call, body: ResponseBody
) -> ResponseJson | EventStream[ResponseEventJson] | ErrorResponse:
    """`model` is an agent's id or name. A client that leaves cancels the turn, unless it runs in the `background`."""
    refuse_unsupported(await json_fields(call.request))
    call = await for_user(call)
    agent, options, stream = await agent_of(call, body.model), body.options(), bool(body.stream)
    history = body.history(await _referenced(call, agent, body))
    lasting = bool(body.previous_response_id or body.conversation or body.background)
    if await is_side_request(call, agent, history, options, names_conversation=lasting):
        reply = await answer_side_request(call, agent, history, options)
        return ended_response(ResponseWriter(reply.run), reply, stream=stream)
    turn = await with_checked_sampling(call, await _turn(call, agent, body, history, options))
    handle = await start_turn(call, turn, blocking=not (stream or body.background))
    writer = _writer(call, handle.run)
    if body.background and not stream:
        return await _response_json(call, handle.run.id) if handle.run.finished else writer.whole()
    return await turn_response(call, handle, writer, stream=stream, outlives=bool(body.background))


async def _response_json(call: Call, id: str) -> ResponseJson:
    run, held = await _stored(call, id)
    return whole_reply(_writer(call, run), Reply(run, produced(held)))


@router.get("/{run_id}", users=True)
async def retrieve_response(
    call: Call, run_id: str, stream: bool = False, starting_after: Annotated[int, Meta(ge=0)] | None = None
) -> ResponseJson | EventStream[ResponseEventJson]:
    """With `stream`, replays the events whose `sequence_number` is above `starting_after`, then follows the run."""
    call = await for_user(call)
    if not stream:
        return await _response_json(call, run_id)
    run, _ = await _stored(call, run_id)
    writer = _writer(call, run, -1 if starting_after is None else starting_after)
    return EventStream(chunks(writer, await follow_turn(call, call.node.inbox.follow(call.store, run))))


@router.post("/{run_id}/cancel", users=True)
async def cancel_response(call: Call, run_id: str) -> ResponseJson:
    """One that has ended stays as it is, unless its calls still wait."""
    call = await for_user(call)
    run, _ = await _stored(call, run_id)
    await call.node.engine.cancel(call.store, run_id)
    response = await _response_json(call, run_id)
    return response if call.caller.may(run.agent_id, "read_messages") else {**response, "output": []}


@router.delete("/{run_id}", users=True)
async def delete_response(call: Call, run_id: str) -> DeletedResponseJson:
    """Its input and output leave the conversation, search and facts."""
    run, _ = await _stored(await for_user(call), run_id)

    async def work(tx: Tx) -> Conversation:
        await call.node.engine.cancel_runs(tx, run.id)
        return await delete_run(tx, run)

    async with traces.without_instructions(call.store, run.conversation_id, run.id):
        conversation = await call.store.write(work)
    await withdraw_deleted(call.store, conversation.scope)
    return {"id": run.id, "object": "response", "deleted": True}


@router.get("/{run_id}/input_items", users=True)
async def list_response_input(
    call: Call,
    run_id: str,
    after: str | None = None,
    limit: Annotated[int, Meta(ge=1, le=100)] = 20,
    order: Literal["asc", "desc"] = "desc",
) -> InputItemListJson:
    """What was new in the request. Images and files are left out."""
    _, held = await _stored(await for_user(call), run_id)
    items = [item for message in held for item in input_items(message)][:: 1 if order == "asc" else -1]
    ids = [item["id"] for item in items]
    if after and after not in ids:
        raise NotFound(f"Item {after} not found in this response.")
    rest = items[ids.index(after) + 1 :] if after else items
    page = rest[:limit]
    return {
        "object": "list",
        "data": page,
        "first_id": page[0]["id"] if page else None,
        "last_id": page[-1]["id"] if page else None,
        "has_more": len(rest) > limit,
    }
