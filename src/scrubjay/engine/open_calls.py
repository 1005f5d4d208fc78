"""Tool calls that have no results yet: finding them, and closing them when their turn ends early."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.messages import Decision, Message, ToolResult, new_message

Answers = dict[str, Decision | ToolResult]

UNKNOWN_OUTCOME = "The call was interrupted, and its outcome is unknown: it may or may not have taken effect."


def answers_in(message: Message) -> Answers:
    return {part.call_id: part for part in message.parts if isinstance(part, Decision | ToolResult)}


def open_calls(window: Sequence[Message]) -> tuple[Message, Answers] | None:
    """The last message, if its calls have no results yet, and what the client has answered."""
    answers: Answers = {}
    for message in reversed(window):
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
