"""Checks a client's answer to the tool calls that wait for it."""

from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.domain.attachments import map_files
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.messages import Decider, Decision, Message, ToolResult, new_message
from scrubjay.domain.runs import Run
from scrubjay.engine.open_calls import Answers, answers_in
from scrubjay.store import messages
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql


class AnswerRights(NamedTuple):
    """Which waiting calls a caller may answer, whether with a decision or a result."""

    server_tools: bool = True
    client_tools: bool = True


ALL_RIGHTS = AnswerRights()


def awaits_server_tool(asked: Message) -> bool:
    return bool(set(asked.awaiting) - set(asked.client_calls))


def check_rights(asked: Message, rights: AnswerRights) -> None:
    if not rights.server_tools and awaits_server_tool(asked):
        raise Forbidden("One of the agent's own tools waits for approval. Answering that needs the `approve` right.")
    if not rights.client_tools and asked.client_calls:
        raise Forbidden("A client-side tool waits for its result. Answering that needs the `write_messages` right.")


def checked_answer(asked: Message, answer: Message) -> Message:
    """The answer, if it covers exactly the waiting calls. An old client names the request instead of its one call."""
    given = [part for part in answer.parts if isinstance(part, Decision | ToolResult)]
    if len(given) == len(asked.awaiting) == 1 and given[0].call_id == asked.id:
        return replace(answer, parts=(replace(given[0], call_id=asked.awaiting[0]),))
    ids = [part.call_id for part in given]
    if sorted(ids) != sorted(asked.awaiting):
        raise Invalid(f"Invalid tool call IDs. Expected {list(asked.awaiting)}, but received {ids}.")
    return answer


def _comparable(answer: Message) -> Answers:
    """An image gets a new id each time that it is sent."""
    return answers_in(map_files(answer, lambda file: replace(file, id="", data=None)))


async def answered_before(sql: Sql, conversation: Conversation, answer: Message) -> Run | None:
    """The run that a recent answer just like this one started."""
    for earlier in await messages.recent(sql, conversation.id, "approval"):
        if _comparable(earlier) == _comparable(answer) and earlier.run_id:
            run = await RUNS.find(sql, earlier.run_id)
            return run if run and run.conversation_id == conversation.id else None
    return None


async def decision(sql: Sql, request_id: str, approve: bool, reason: str | None, by: Decider) -> Message:
    """One answer for all the calls that wait."""
    asked = await MESSAGES.get(sql, request_id)
    return new_message("approval", [Decision(call_id, approve, reason) for call_id in asked.awaiting], decided_by=by)
