"""Calls that wait for a result: finding them, checking a client's answer, and closing them."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.messages import Decider, Decision, Message, ToolResult, new_message
from scrubjay.domain.runs import Run
from scrubjay.store import messages
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql

Answers = dict[str, Decision | ToolResult]

UNKNOWN_OUTCOME = "The call was interrupted, and its outcome is unknown: it may or may not have taken effect."


class AnswerRights(NamedTuple):
    """Which waiting calls a caller may answer, whether with a decision or a result."""

    server_tools: bool = True
    client_tools: bool = True


ALL_RIGHTS = AnswerRights()


def check_rights(asked: Message, rights: AnswerRights) -> None:
    if not rights.server_tools and set(asked.awaiting) - set(asked.client_calls):
        raise Forbidden("One of the agent's own tools waits for approval. Answering that needs the `approve` right.")
    if not rights.client_tools and asked.client_calls:
        raise Forbidden("A client-side tool waits for its result. Answering that needs the `write_messages` right.")


def answers_in(message: Message) -> Answers:
    return {part.call_id: part for part in message.parts if isinstance(part, Decision | ToolResult)}


def open_calls(context: Sequence[Message]) -> tuple[Message, Answers] | None:
    """The last message, if its calls have no results yet, and what the client has answered."""
    answers: Answers = {}
    for message in reversed(context):
        if message.role == "approval":
            answers = answers_in(message)
        elif message.role != "summary" and message.origin != "note":
            return (message, answers) if message.role == "assistant" and message.calls else None
    return None


def closing_results(asked: Message, answers: Answers, in_flight: Sequence[str], reason: str) -> Message:
    """A result for each call of a turn that ends early, so that the history stays valid."""
    results = []
    for call in asked.calls:
        if isinstance(given := answers.get(call.id), ToolResult):
            results.append(replace(given, name=call.name))
        else:
            text = UNKNOWN_OUTCOME if call.id in in_flight else "The call was denied and did not run."
            results.append(ToolResult(call.id, f"{reason} {text}", False, call.name))
    return new_message("tool", results, agent_id=asked.agent_id, step_id=asked.step_id)


def checked_answer(asked: Message, answer: Message) -> Message:
    """The answer, if it covers exactly the waiting calls. An old client names the request instead of its one call."""
    given = [part for part in answer.parts if isinstance(part, Decision | ToolResult)]
    if len(given) == len(asked.awaiting) == 1 and given[0].call_id == asked.id:
        return replace(answer, parts=(replace(given[0], call_id=asked.awaiting[0]),))
    ids = [part.call_id for part in given]
    if sorted(ids) != sorted(asked.awaiting):
        raise Invalid(f"Invalid tool call IDs. Expected {list(asked.awaiting)}, but received {ids}.")
    return answer


async def answered_before(sql: Sql, conversation: Conversation, answer: Message) -> Run | None:
    """The run that a recent answer just like this one started."""
    for earlier in await messages.recent(sql, conversation.id, "approval"):
        if answers_in(earlier) == answers_in(answer) and earlier.run_id:
            run = await RUNS.find(sql, earlier.run_id)
            return run if run and run.conversation_id == conversation.id else None
    return None


async def decision(sql: Sql, request_id: str, approve: bool, reason: str | None, by: Decider) -> Message:
    """One answer for all the calls that wait."""
    asked = await MESSAGES.get(sql, request_id)
    return new_message("approval", [Decision(call_id, approve, reason) for call_id in asked.awaiting], decided_by=by)
