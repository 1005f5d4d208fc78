"""A conversation's context as one agent's model reads it, and its size."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from scrubjay.domain.messages import Image, Message, Text, ToolCall, ToolResult, spoken_text
from scrubjay.domain.text import clip, estimate_tokens

_IMAGE_TOKENS = 1000
_FRAME_TOKENS = 6


def _as_user(message: Message, tag: str) -> Message:
    # Many chat templates allow one system message only, at the start.
    images = [part for part in message.parts if isinstance(part, Image)]
    return replace(message, role="user", parts=(Text(f"<{tag}>\n{message.text}\n</{tag}>"), *images))


def _summary(message: Message) -> list[Message]:
    shown = [_as_user(message, "summary_of_earlier_messages")]
    if message.details and message.details.get("acknowledged"):
        shown.append(replace(message, role="assistant", parts=(Text("Understood. I will go on from that summary."),)))
    return shown


def _results(call_message: Message, result_message: Message | None, limit: int) -> Message:
    """Exactly one result for each call, even in a history that was imported or partly erased."""
    given = {result.call_id: result for result in result_message.results} if result_message else {}
    parts = []
    for call in call_message.calls:
        result = given.get(call.id) or ToolResult(call.id, "The result is no longer available.", False, call.name)
        parts.append(result if len(result.text) <= limit else replace(result, text=clip(result.text, limit)))
    return replace(result_message or call_message, role="tool", parts=tuple(parts))


def _paired(messages: Sequence[Message], limit: int) -> list[Message]:
    paired: list[Message] = []
    asked: Message | None = None
    answered: Message | None = None
    for message in messages:
        if message.role == "tool":
            answered = replace(answered, parts=answered.parts + message.parts) if answered else message
            continue
        if asked:
            paired.append(_results(asked, answered, limit))
        asked = message if message.role == "assistant" and message.calls else None
        answered = None
        paired.append(message)
    return [*paired, _results(asked, answered, limit)] if asked else paired


def visible_to(agent_id: str, context: Iterable[Message]) -> list[Message]:
    """Of other agents' messages, only what they said to the user in turns that have moved on.

    What one said just before handing over is left out, or the next one's prompt would end in another's words.
    """
    visible: list[Message] = []
    held: list[Message] = []
    for message in context:
        own = message.agent_id == agent_id
        if own and not held:
            visible.append(message)
        elif message.role == "assistant" and not own:
            held += [replace(message, parts=(Text(said),))] if (said := spoken_text(message)) else []
        elif message.role in ("user", "system") and message.origin not in ("note", "heartbeat"):
            visible += [*held, message]
            held = []
        elif own or message.role == "summary":
            visible.append(message)
            held = [] if message.role == "assistant" else held
    return visible


def model_messages(context: Iterable[Message], agent_id: str, window: int) -> list[Message]:
    """Summaries come first, and each note before the user's message that it followed in the log.

    No result takes over a third of the window.
    """
    summaries: list[Message] = []
    shown: list[Message] = []
    newest_user, has_tools = 0, False
    for message in visible_to(agent_id, context):
        role = message.role
        if role == "user":
            newest_user = newest_user if message.origin == "heartbeat" else len(shown)
            shown.append(message)
        elif role in ("assistant", "tool") and message.parts:
            has_tools = has_tools or len(message.parts) > 1 or type(message.parts[0]) is not Text
            shown.append(message)
        elif role == "summary":
            summaries += _summary(message)
        elif role == "system" and message.origin == "note":
            shown.insert(newest_user, _as_user(message, "system_note"))
            newest_user += 1
        elif role == "system" and message.origin is None:
            newest_user = len(shown)
            shown.append(_as_user(message, "system_message"))
    return summaries + (_paired(shown, max(2000, window * 4 // 3)) if has_tools else shown)


def message_tokens(messages: Iterable[Message]) -> int:
    total = 0
    for message in messages:
        for part in message.parts:
            if isinstance(part, Text):
                total += _FRAME_TOKENS + estimate_tokens(part.text)
            elif isinstance(part, ToolResult):
                total += 4 * _FRAME_TOKENS + estimate_tokens(part.text) + _IMAGE_TOKENS * len(part.images)
            elif isinstance(part, ToolCall):
                total += 4 * _FRAME_TOKENS + estimate_tokens(part.arguments)
            elif isinstance(part, Image):
                total += _IMAGE_TOKENS
    return total
