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


def result_limit(window: int, calls: int) -> int:
    """How many bytes of each result the model sees: a step's results share a third of the window."""
    return max(400, max(2000, window * 4 // 3) // calls)


def _within(result: ToolResult, limit: int) -> ToolResult:
    if len(result.text) * 4 <= limit or len(raw := result.text.encode()) <= limit:
        return result
    return replace(result, text=clip(result.text, len(raw[:limit].decode(errors="ignore"))))


def _results(call_message: Message, result_message: Message | None, window: int) -> Message:
    """Exactly one result for each call, even in a history that was imported or partly erased."""
    given = {result.call_id: result for result in result_message.results} if result_message else {}
    parts, calls = [], call_message.calls
    for call in calls:
        result = given.get(call.id) or ToolResult(call.id, "The result is no longer available.", False, call.name)
        parts.append(_within(result, result_limit(window, len(calls))))
    return replace(result_message or call_message, role="tool", parts=tuple(parts))


def _paired(messages: Sequence[Message], window: int) -> list[Message]:
    paired: list[Message] = []
    asked: Message | None = None
    answered: Message | None = None
    for message in messages:
        if message.role == "tool":
            answered = replace(answered, parts=answered.parts + message.parts) if answered else message
            continue
        if asked:
            paired.append(_results(asked, answered, window))
        asked = message if message.role == "assistant" and message.calls else None
        answered = None
        paired.append(message)
    return [*paired, _results(asked, answered, window)] if asked else paired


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
    """Summaries come first, and each note before the user's message that it followed in the log."""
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
    return summaries + (_paired(shown, window) if has_tools else shown)


def message_tokens(messages: Iterable[Message]) -> int:
    total, texts = 0, []
    for message in messages:
        for part in message.parts:
            if type(part) is Text:
                texts.append(part.text)
            elif isinstance(part, ToolResult):
                total += 4 * _FRAME_TOKENS + estimate_tokens(part.text) + _IMAGE_TOKENS * len(part.images)
            elif isinstance(part, ToolCall):
                total += 4 * _FRAME_TOKENS + estimate_tokens(part.arguments)
            elif isinstance(part, Image):
                total += _IMAGE_TOKENS
    return total + (_FRAME_TOKENS * len(texts) + estimate_tokens("".join(texts)) if texts else 0)
