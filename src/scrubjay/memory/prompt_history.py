"""A conversation's window as one agent's model reads it, and its size."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from scrubjay.domain.messages import Image, Message, Part, Text, ToolCall, ToolResult, spoken_text
from scrubjay.domain.omissions import within_image_budget
from scrubjay.domain.text import clip, estimate_tokens
from scrubjay.memory.stamps import stamped

_IMAGE_TOKENS = 1000
_FRAME_TOKENS = 6
_SENT_AS_THEY_ARE = frozenset(("user", "assistant", "tool"))
_INPUT, _UNSTAMPED = ("user", "system"), ("note", "heartbeat", "prompt", "move")
_author, _parts_of = attrgetter("agent_id"), attrgetter("parts")  # every step walks the whole window with these


def _parts(messages: Iterable[Message]) -> Iterator[Part]:
    return chain.from_iterable(map(_parts_of, messages))


def _as_user(message: Message, tag: str) -> Message:
    # Many chat templates allow one system message only, at the start.
    images = [part for part in message.parts if isinstance(part, Image)]
    return replace(message, role="user", parts=(Text(f"<{tag}>\n{message.text}\n</{tag}>"), *images))


def _summary(message: Message) -> list[Message]:
    shown = [_as_user(message, "summary_of_earlier_messages")]
    if message.details and message.details.get("acknowledged"):
        shown.append(replace(message, role="assistant", parts=(Text("Understood. I will go on from that summary."),)))
    return shown


def result_limit(window_tokens: int, calls: int) -> int:
    """How many bytes of each result the model sees: a step's results share a third of the window."""
    return max(400, max(2000, window_tokens * 4 // 3) // calls)


def _within(result: ToolResult, limit: int) -> ToolResult:
    if len(result.text) * 4 <= limit or len(raw := result.text.encode()) <= limit:
        return result
    return replace(result, text=clip(result.text, len(raw[:limit].decode(errors="ignore"))))


def _results(
    call_message: Message, calls: Sequence[ToolCall], result_message: Message | None, window_tokens: int
) -> Message:
    """Exactly one result for each call, even in a history that was imported or partly erased."""
    given = {result.call_id: result for result in result_message.results} if result_message else {}
    parts, limit = [], result_limit(window_tokens, len(calls))
    for call in calls:
        result = given.get(call.id) or ToolResult(call.id, "The result is no longer available.", False, call.name)
        parts.append(_within(result, limit))
    return replace(result_message or call_message, role="tool", parts=tuple(parts))


def _paired(messages: Sequence[Message], window_tokens: int) -> list[Message]:
    paired: list[Message] = []
    calls: Sequence[ToolCall] = ()  # of the last message in `paired`
    answered: Message | None = None
    for message in messages:
        if message.role == "tool":
            answered = replace(answered, parts=answered.parts + message.parts) if answered else message
            continue
        if calls:
            paired.append(_results(paired[-1], calls, answered, window_tokens))
        calls = message.calls if message.role == "assistant" else ()
        answered = None
        paired.append(message)
    return [*paired, _results(paired[-1], calls, answered, window_tokens)] if calls else paired


def visible_to(agent_id: str, window: Sequence[Message]) -> Sequence[Message]:
    """Of other agents' messages, only what they said to the user in turns that have moved on.

    What one said just before handing over is left out, or the next one's prompt would end in another's words.
    """
    if set(map(_author, window)) == {agent_id}:
        return window
    visible: list[Message] = []
    held: list[Message] = []
    for message in window:
        own = message.agent_id == agent_id
        if own and not held:
            visible.append(message)
        elif message.role == "assistant" and not own:
            held += [replace(message, parts=(Text(spoken),))] if (spoken := spoken_text(message)) else []
        elif message.role in ("user", "system") and message.origin not in ("note", "heartbeat"):
            visible += [*held, message]
            held = []
        elif own or message.role == "summary":
            visible.append(message)
            held = [] if message.role == "assistant" else held
    return visible


def _note_index(shown: Sequence[Message]) -> int:
    """Before the newest message from the user, or else after the notes that open the history."""
    for index in reversed(range(len(shown))):
        if shown[index].role == "user" and shown[index].origin not in ("note", "heartbeat"):
            return index
    return sum(message.origin == "note" for message in shown)


def model_messages(window: Sequence[Message], agent_id: str, window_tokens: int, timezone: str | None) -> list[Message]:
    """Summaries come first, and each note before the user's message that it followed in the log.

    Input is stamped with its time, unless there is no `timezone`.
    """
    summaries: list[Message] = []
    shown: list[Message] = []
    for message in visible_to(agent_id, window):
        role = message.role
        if timezone and role in _INPUT and message.origin not in _UNSTAMPED:
            message = stamped(message, timezone)
        if role in _SENT_AS_THEY_ARE:
            if message.parts or role == "user":
                shown.append(message)
        elif role == "summary":
            summaries += _summary(stamped(message, timezone) if timezone else message)
        elif role == "system" and message.origin == "note":
            shown.insert(_note_index(shown), _as_user(message, "system_note"))
        elif role == "system" and message.origin is None:
            shown.append(_as_user(message, "system_message"))
    if {ToolCall, ToolResult, Image}.isdisjoint(map(type, _parts(shown))):
        return summaries + shown
    return [*summaries, *within_image_budget(_paired(shown, window_tokens))]


def message_tokens(messages: Iterable[Message]) -> int:
    total, texts = 0, []
    for part in _parts(messages):
        if type(part) is Text:
            texts.append(part.text)
        elif isinstance(part, ToolResult):
            total += 4 * _FRAME_TOKENS + estimate_tokens(part.text) + _IMAGE_TOKENS * len(part.images)
        elif isinstance(part, ToolCall):
            total += 4 * _FRAME_TOKENS + estimate_tokens(part.arguments)
        elif isinstance(part, Image):
            total += _IMAGE_TOKENS
    return total + (_FRAME_TOKENS * len(texts) + estimate_tokens("".join(texts)) if texts else 0)
