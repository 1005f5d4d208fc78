"""Puts a turn's events in the order that a page needs: each part is opened, filled and closed, and sent only once."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Generic, Literal, TypeVar

from scrubjay.api.errors import failure_of, failure_of_run
from scrubjay.api.failures import Failure
from scrubjay.api.sse import PING, frames
from scrubjay.api.web_chat.chat import Chat
from scrubjay.api.web_chat.files import FileUrls
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.events import DeltaEvent, Event, Finished, MessageEvent
from scrubjay.domain.messages import Decision, Message, ToolCall, ToolResult, spoken_by
from scrubjay.domain.runs import Run
from scrubjay.engine.open_calls import Answers, answers_in

Kind = Literal["text", "reasoning"]


T = TypeVar("T")


def shown_calls(message: Message) -> list[ToolCall]:
    """What an agent passes to `send_message` is shown as text."""
    return [call for call in message.calls if call.id in message.awaiting or spoken_by(call) is None]


class Reply(ABC, Generic[T]):
    """One response's stream. A protocol gives each method's part its own shape, and adds it to `out`."""

    def __init__(self, chat: Chat) -> None:
        self.out: list[T] = []
        self.url_of = FileUrls(chat.call)
        self.answers: Answers = {}
        self._may_approve = chat.may_approve
        self._expected: set[str] = set()  # the calls that the page shows, and has no results of
        self._sent: set[tuple[str, str]] = set()  # a message's id, and a kind of its parts
        self._open: Kind | None = None
        self._message_id, self._stored = "", True  # of the model's present step
        self._asked: Message | None = None

    @abstractmethod
    def start_step(self, message_id: str, name: str | None) -> None: ...

    @abstractmethod
    def end_step(self) -> None: ...

    @abstractmethod
    def withdraw_step(self, message_id: str) -> None:
        """The model is being asked again, so what it has written in this step is void."""

    @abstractmethod
    def open_part(self, kind: Kind, message_id: str) -> None: ...

    @abstractmethod
    def add_text(self, kind: Kind, message_id: str, text: str) -> None: ...

    @abstractmethod
    def close_part(self, kind: Kind, message_id: str) -> None: ...

    @abstractmethod
    def add_call(self, message: Message, call: ToolCall) -> None: ...

    @abstractmethod
    def add_result(self, message: Message, result: ToolResult) -> None: ...

    @abstractmethod
    def add_handoff(self, message: Message) -> None: ...

    @abstractmethod
    def add_notice(self, code: str, text: str) -> None: ...

    @abstractmethod
    def finish(self, run: Run | None, approvals: Sequence[ToolCall], client_calls: Sequence[str]) -> None: ...

    @abstractmethod
    def fail(self, failure: Failure) -> None: ...

    def denial_of(self, call_id: str) -> Decision | None:
        answer = self.answers.get(call_id)
        return answer if isinstance(answer, Decision) and not answer.approve else None

    def continue_from(self, asked: Message, answers: Answers) -> None:
        """The page shows these calls already, and the results that it gave them."""
        self.answers |= answers
        self._asked = asked
        self._expected |= {each.id for each in shown_calls(asked) if not isinstance(answers.get(each.id), ToolResult)}

    async def replay(self, messages: Sequence[Message]) -> None:
        await self.url_of.load(messages)
        for message in messages:
            self.answers |= answers_in(message)
        for message in messages:
            self._add_message(message)

    def _close(self) -> None:
        if self._open:
            self.close_part(self._open, self._message_id)
            self._open = None

    def _enter(self, message_id: str, name: str | None) -> None:
        if message_id == self._message_id:
            return
        self._close()
        if not self._stored:
            self.withdraw_step(self._message_id)
        elif self._message_id:
            self.end_step()
        self.start_step(message_id, name)
        self._message_id, self._stored = message_id, False

    def _write(self, kind: Kind, text: str) -> None:
        if text:
            if self._open != kind:
                self._close()
                self.open_part(kind, self._message_id)
                self._open = kind
            self._sent.add((self._message_id, kind))
            self.add_text(kind, self._message_id, text)

    def _add_message(self, message: Message) -> None:
        """A message has an event for each of its aspects. All of it is sent at the first."""
        if (message.id, "whole") in self._sent:
            return
        self._sent.add((message.id, "whole"))
        if message.origin == "move":
            self.add_handoff(message)
        elif message.role == "assistant":
            self._add_step(message)
        elif message.role == "tool":
            for result in message.results:
                if result.call_id in self._expected:
                    self.add_result(message, result)

    def _add_step(self, message: Message) -> None:
        self._enter(message.id, message.name)
        self._stored, self._asked, calls = True, message, shown_calls(message)
        if (message.id, "reasoning") not in self._sent:
            self._write("reasoning", message.reasoning)
        if (message.id, "text") not in self._sent:
            self._write("text", message.text)
        sent = {call.id for call in calls} | {call.id for call in message.calls if (call.id, "speech") in self._sent}
        for text in filter(None, (spoken_by(call) for call in message.calls if call.id not in sent)):
            self._write("text", "\n" * ((message.id, "text") in self._sent) + text)
        self._close()
        for call in calls:
            self._expected.add(call.id)
            self.add_call(message, call)

    def _end_steps(self) -> None:
        self._close()
        if self._message_id:
            self.end_step()

    def end(self, run: Run | None) -> None:
        self._end_steps()
        if run and run.error and run.error.kind != "reply" and not run.stopped_by_budget:
            return self.fail(failure_of_run(run.error))
        if run and run.error:
            self.add_notice("budget" if run.error.budget else str(run.stop_reason), run.error.message)
        asked = self._asked if run and run.stop_reason == "requires_approval" else None
        if asked is None:
            return self.finish(run, (), ())
        approvals = [call for call in asked.calls if call.id in asked.awaiting and call.id not in asked.client_calls]
        if approvals and not self._may_approve:
            self.add_notice("pending_approval", "This is waiting for somebody's approval.")
            approvals = []
        return self.finish(run, approvals, asked.client_calls)

    async def prepare_for(self, event: Event) -> None:
        """Reads from the store what is needed to send the event."""
        if isinstance(event, MessageEvent):
            await self.url_of.load([event.message])

    def _add(self, event: Event) -> None:
        if isinstance(event, Finished):
            self.end(event.run)
        elif not isinstance(event, DeltaEvent):
            self._add_message(event.message)
        elif event.delta.kind in ("text", "reasoning"):  # a call is sent whole, once it is known who runs it
            self._enter(event.message_id, event.name)
            if event.delta.call_id:
                self._sent.add((event.delta.call_id, "speech"))
            self._write("text" if event.delta.kind == "text" else "reasoning", event.delta.text)

    def _take(self) -> bytes:
        taken, self.out = self.out, []
        return frames(taken)

    async def chunks(
        self, batches: AsyncIterator[Sequence[Event] | None] | None, last: bytes = b""
    ) -> AsyncGenerator[bytes, None]:
        """What has been added so far, and then the run as it goes."""
        yield self._take()
        try:
            if batches:
                async for batch in batches:
                    for event in batch or ():
                        await self.prepare_for(event)
                        self._add(event)
                    yield self._take() if batch is not None else PING
        except ScrubjayError as error:
            self._end_steps()
            self.fail(failure_of(error))
        yield self._take() + last
