"""Makes a turn of a request that holds a chat's whole history, in any protocol."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.api.lookup import request_for
from scrubjay.api.routing import Call
from scrubjay.api.turns import Turn, is_retry
from scrubjay.domain.chats import SESSION_PREFIX, ChatMove, Exchange, Sent, exchanges
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Decision, Message, Text, ToolResult, new_message, spoken_text
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import ContextRequest, Run, TurnOptions
from scrubjay.domain.scopes import derived_id
from scrubjay.engine.chats.matching import Match, match_branch, match_by_history, same_turns, turn_with_reply
from scrubjay.store import conversations
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES

MAX_CHAT_ID_CHARS = 200

_QUOTED_END_CHARS = 200
_NOTHING_NEW = "The last message must be the user's, or a tool's result."


def _session_key(chat_id: str) -> str:
    if len(chat_id) > MAX_CHAT_ID_CHARS:
        raise Malformed(f"A chat's id may have at most {MAX_CHAT_ID_CHARS} characters.")
    return SESSION_PREFIX + chat_id


async def chat_conversation(call: Call, agent_id: str, chat_id: str) -> Conversation | None:
    return await conversations.of_session(call.store, agent_id, _session_key(chat_id), call.scope(agent_id).audience)


def new_chat(call: Call, agent_id: str, chat_id: str | None = None) -> ContextRequest:
    """Opens a conversation with its first turn. Repeats of a request with an idempotency key open the same one."""
    key = call.request.headers.get("idempotency-key")
    chat_id = chat_id or (derived_id("auto", key) if key else new_id("auto"))
    return ContextRequest(agent_id, session_key=_session_key(chat_id), audience=call.scope(agent_id).audience)


async def waiting_message(call: Call, conversation: Conversation | None) -> Message | None:
    """The message whose calls wait for an answer."""
    pending = conversation.pending if conversation else None
    return await MESSAGES.find(call.store, pending.message_id) if pending else None


def _answer(asked: Message | None, given: Sequence[ToolResult | Decision], *, moved_on: bool) -> list[Message]:
    """The answer to the calls that wait. A client may drop its own calls, and has no way to deny them."""
    if asked is None:
        return []
    answers = {part.call_id: part for part in given if part.call_id in asked.awaiting}
    if moved_on and set(asked.awaiting) <= {*answers, *asked.client_calls}:
        dropped = {id: Decision(id, False, "The user moved on without running it.") for id in asked.awaiting}
        answers = dropped | answers
    return [new_message("approval", answers.values())] if answers else []


def _after_last_reply(messages: Sequence[Message]) -> Sequence[Message]:
    return messages[max((index + 1 for index, each in enumerate(messages) if each.role == "assistant"), default=0) :]


def _last_answers(messages: Sequence[Message]) -> list[ToolResult | Decision]:
    parts = (part for message in _after_last_reply(messages) for part in message.parts)
    return [part for part in parts if isinstance(part, ToolResult | Decision)]


async def conversation_turn(
    call: Call, conversation: Conversation, history: Sequence[Sent], options: TurnOptions
) -> Turn:
    """For a client that names a conversation. That has the history, so only what follows the last reply is read."""
    sent = [each.message for each in history]
    new, given = [each for each in _after_last_reply(sent) if each.role != "tool"], _last_answers(sent)
    answer = _answer(await waiting_message(call, conversation), given, moved_on=bool(new))
    if not (new or given):
        raise Invalid(_NOTHING_NEW)
    # With nothing waiting, the inbox finds the run that took these answers before, or says what is wrong.
    messages = [*answer, *new] or [new_message("approval", given)]
    return Turn(request_for(conversation, call.store.project), messages, options)


def _imported(call: Call, missed: Sequence[Exchange]) -> list[Message]:
    """Exchanges that the agent had no part in. A token can't speak as the agent, so it only quotes them."""
    sent = [message for exchange in missed for message in exchange.messages]
    kept = [replace(m, parts=tuple(part for part in m.parts if not isinstance(part, Decision))) for m in sent]
    if call.caller.token is None:
        return [message for message in kept if message.parts]
    quoted = []
    for message in kept:
        if message.role == "user":
            quoted.append(message)
        elif text := spoken_text(message) or "\n".join(result.text for result in message.results):
            quoted.append(new_message("user", [Text(f"[The {message.role} in this chat said]\n{text}", attached=True)]))
    return quoted


def repeated_run(call: Call, same: Sequence[Run]) -> Run | None:
    """The run that this very request started before. The inbox joins it, so nothing is replaced."""
    key = call.request.headers.get("idempotency-key")
    lost = (run for run in same if is_retry(call) and run.fingerprint and run.status != "cancelled")
    return next((run for run in same if run.key == key) if key else lost, None)


async def _answered_chat(call: Call, last: Exchange, known: Conversation | None) -> Conversation | None:
    """The conversation whose calls the history ends by answering."""
    ids = [run.conversation_id for run in await same_turns(call.store, last)]
    found, answered = await CONVERSATIONS.by_ids(call.store, ids), {part.call_id for part in last.answers}
    for id in ids:
        if (asked := await waiting_message(call, found.get(id))) and answered & set(asked.awaiting):
            return found[id]
    return known or (found.get(ids[0]) if ids else None)


async def _results_turn(
    call: Call, agent_id: str, chat: Sequence[Exchange], options: TurnOptions, chat_id: str | None
) -> Turn:
    """For a history that ends in tools' results or decisions."""
    known, last = await chat_conversation(call, agent_id, chat_id) if chat_id else None, chat[-1]
    if answered := None if chat_id and not known else await _answered_chat(call, last, known):
        answer = _answer(await waiting_message(call, answered), last.answers, moved_on=False)
        answer = answer or [new_message("approval", _last_answers(last.messages))]
        return Turn(request_for(answered, call.store.project), answer, options)
    if not any(message.calls for message in last.messages):
        raise Invalid("No tool call waits for that result.")
    mark = replace(last.mark, imported=len(chat) - 1)
    return Turn(new_chat(call, agent_id, chat_id), _imported(call, chat), replace(options, chat=mark))


def _request_to_continue(exchange: Exchange) -> Message:
    """It quotes the end of the client's copy of the reply, which the user may have stopped or edited."""
    text = (
        "[The user asks you to continue your last reply. Write only what comes next, and repeat nothing. "
        f"So far it ends like this:]\n{exchange.reply[-_QUOTED_END_CHARS:]}"
    )
    return new_message("user", [Text(text, attached=True)])


def _answerable(history: Sequence[Sent]) -> Sequence[Sent]:
    """Without the empty message that some front ends add for the reply. Raises if there is nothing to answer."""
    kept = list(history)
    while kept and (last := kept[-1].message).role == "assistant" and not (last.calls or last.text.strip()):
        kept.pop()
    roles = [each.message.role for each in kept]
    if not kept or (roles[-1] == "assistant" and (kept[-1].message.calls or "user" not in roles)):
        raise Invalid(_NOTHING_NEW)
    return kept


async def chat_turn(
    call: Call,
    agent_id: str,
    history: Sequence[Sent],
    options: TurnOptions,
    chat_id: str | None = None,
    *,
    keep_openings: bool = False,
) -> Turn:
    """The turn that brings the chat's conversation in step with the history, and answers its last message.

    If that is a reply, the agent continues it. With `keep_openings`, a first message without a chat id never takes the
    place of an identical one.
    """
    store, history = call.store, _answerable(history)
    *past, new = exchanges(call.scope(agent_id).id, chat_id, history)
    new.system, last_role = options.client_instructions, history[-1].message.role
    if last_role == "tool":
        return await _results_turn(call, agent_id, [*past, new], options, chat_id)
    known = await chat_conversation(call, agent_id, chat_id) if chat_id else None
    same = [] if chat_id and not known else await same_turns(store, new)
    messages = new.messages
    if last_role == "assistant":
        if continued := await turn_with_reply(store, same, new.reply):
            conversation = await CONVERSATIONS.get(store, continued.conversation_id)
            move = ChatMove(session_key=known.session_key if known and known.id != conversation.id else None)
            request, options = request_for(conversation, store.project), replace(options, continues_reply=True)
            return Turn(request, [_request_to_continue(new)], options, move=move)
        # The agent lacks this version of the reply, so the turn is taken again with it.
        messages = [*_imported(call, [new]), _request_to_continue(new)]

    if chat_id and not known:
        match = Match(missed=past)
    elif repeated := repeated_run(call, same):
        match = Match(repeated.conversation_id)
    elif known:
        match = await match_branch(store, past, new, same, known.id)
    else:
        match = await match_by_history(store, past, new, same, keep_openings=keep_openings)
    messages = [*_imported(call, match.missed), *messages]
    mark = replace(new.mark, imported=len(match.missed), twins=match.twins)
    if match.conversation_id is None:
        return Turn(new_chat(call, agent_id, chat_id), messages, replace(options, chat=mark))
    is_current = known is not None and known.id == match.conversation_id
    conversation = known if known and is_current else await CONVERSATIONS.get(store, match.conversation_id)
    found = (match.left[0].options.chat if match.left else None) or conversation
    mark = replace(mark, generation=conversation.generation, active_agent_id=found.active_agent_id, stack=found.stack)
    left_ids = [run.id for run in match.left]
    fork_at = left_ids[0] if left_ids and not match.replaces else None
    if conversation.pending and not fork_at and conversation.pending.run_id not in left_ids:
        messages[:0] = _answer(
            await waiting_message(call, conversation), past[-1].answers if past else (), moved_on=True
        )
    key = known.session_key if known and (fork_at or not is_current) else None
    move = ChatMove(left_ids if match.replaces else (), fork_at, key)
    return Turn(request_for(conversation, store.project), messages, replace(options, chat=mark), move=move)
