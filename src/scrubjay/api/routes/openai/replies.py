"""What an agent says in a run, before chat completions or Responses give it their shape."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Literal, NamedTuple, Protocol, TypeVar

from scrubjay.api.errors import ErrorResponse, failure_of, run_failure_response
from scrubjay.api.failures import Failure
from scrubjay.api.routing import Call
from scrubjay.api.sse import PING, EventStream
from scrubjay.api.turns import cancel_on_leave, follow_turn, wait_for_turn
from scrubjay.domain.attachments import sent_files
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.events import DeltaEvent, Event, Finished, MessageEvent
from scrubjay.domain.messages import Attachment, Message, ToolCall, spoken_text
from scrubjay.domain.runs import Run, RunError
from scrubjay.engine.runs.handle import RunHandle

Kind = Literal["text", "reasoning"]


class Reply(NamedTuple):
    run: Run
    messages: Sequence[Message]

    def events(self) -> list[Event]:
        return [*(MessageEvent(0, message, "text") for message in self.messages), Finished(self.run)]


class TextDelta(NamedTuple):
    kind: Kind
    message_id: str
    text: str


class TextTracker:
    """Yields the agent's text and reasoning once, whether they came as deltas or only in a whole message.

    Neither API has a place for a file that the agent sends, so the text has a Markdown link to it.
    """

    def __init__(self, base_url: str) -> None:
        self._base_url, self._linked = base_url, set[str]()
        self._sent: dict[tuple[Kind, str], int] = {}
        self._last: Message | None = None

    def _count(self, kind: Kind, message_id: str, text: str) -> list[TextDelta]:
        self._sent[kind, message_id] = self._sent.get((kind, message_id), 0) + len(text)
        return [TextDelta(kind, message_id, text)] if text else []

    def _link(self, file: Attachment) -> str:
        label = re.sub(r"[][\\]", r"\\\g<0>", file.name)
        return f"[{label}]({self._base_url}v1/attachments/{file.id})"

    def new_text(self, event: DeltaEvent | MessageEvent) -> list[TextDelta]:
        if isinstance(event, DeltaEvent):
            kind = event.delta.kind
            return self._count(kind, event.message_id, event.delta.text) if kind in ("text", "reasoning") else []
        if (message := event.message).role != "assistant":
            files = [file for file in sent_files([message]) if file.id not in self._linked]
            self._linked |= {file.id for file in files}
            return self._count("text", message.id, "\n\n".join(map(self._link, files)))
        self._last, id = message, message.id
        return [
            *self._count("reasoning", id, "" if self._sent.get(("reasoning", id)) else message.reasoning),
            *self._count("text", id, spoken_text(message)[self._sent.get(("text", id), 0) :]),
        ]

    def waiting(self, run: Run) -> tuple[list[ToolCall], list[ToolCall]]:
        """The calls for the client to run, and those of the agent's own tools that wait for approval."""
        if run.stop_reason != "requires_approval" or (last := self._last) is None:
            return [], []
        calls = [call for call in last.calls if call.id in last.awaiting]
        return [c for c in calls if c.id in last.client_calls], [c for c in calls if c.id not in last.client_calls]


def error_of(run: Run) -> RunError | None:
    """None for a reply that was only cut short."""
    return None if run.stop_reason == "max_tokens_exceeded" or run.stopped_by_budget else run.error


def is_cut_short(run: Run) -> bool:
    return run.stop_reason in ("max_steps", "max_tokens_exceeded") or run.stopped_by_budget is not None


Whole = TypeVar("Whole", covariant=True)
Item = TypeVar("Item")


class Writer(Protocol[Whole, Item]):
    """Gives a run's events the shape of one of the two APIs."""

    def start(self) -> list[Item]: ...
    def add(self, event: Event) -> list[Item]: ...
    def interrupted(self, failure: Failure) -> list[Item]: ...
    def frames(self, items: Sequence[Item], *, last: bool = False) -> bytes: ...
    def whole(self) -> Whole: ...


def whole_reply(writer: Writer[Whole, Item], reply: Reply) -> Whole:
    for event in reply.events():
        writer.add(event)
    return writer.whole()


async def chunks(
    writer: Writer[Whole, Item], batches: AsyncIterator[Sequence[Event] | None]
) -> AsyncGenerator[bytes, None]:
    yield writer.frames(writer.start())
    closing: list[Item] = []
    try:
        async for batch in batches:
            yield writer.frames([item for event in batch for item in writer.add(event)]) if batch else PING
    except ScrubjayError as error:
        closing = writer.interrupted(failure_of(error))
    yield writer.frames(closing, last=True)


def ended_response(
    writer: Writer[Whole, Item], reply: Reply, *, stream: bool = False
) -> Whole | EventStream[Item] | ErrorResponse:
    async def one_batch() -> AsyncIterator[Sequence[Event]]:
        yield reply.events()

    if stream:
        return EventStream(chunks(writer, one_batch()))
    if error := error_of(reply.run):
        return run_failure_response(error, reply.run.id)
    return whole_reply(writer, reply)


async def turn_response(
    call: Call, handle: RunHandle, writer: Writer[Whole, Item], *, stream: bool, outlives: bool
) -> Whole | EventStream[Item] | ErrorResponse:
    """A client that leaves cancels the turn, unless that `outlives` it or has a key by which it can be rejoined."""
    on_leave = None if outlives or handle.run.key else cancel_on_leave(call, handle)
    if stream:
        return EventStream(chunks(writer, await follow_turn(call, handle)), on_leave)
    return ended_response(writer, Reply(*await wait_for_turn(call, handle, on_leave)))
