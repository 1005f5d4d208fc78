"""A turn as AG-UI's events."""

from collections.abc import Sequence

from scrubjay.api.failures import Failure
from scrubjay.api.routes.ag_ui.messages import content_of, reasoning_id, result_id, snapshot
from scrubjay.api.routes.ag_ui.reply_types import (
    EventJson,
    InterruptJson,
    MessageStartJson,
    OutcomeJson,
    RunErrorJson,
    RunIdsJson,
)
from scrubjay.api.routes.ag_ui.request import RunAgentInput
from scrubjay.api.web_chat.chat import Chat
from scrubjay.api.web_chat.reply import Kind, Reply
from scrubjay.domain.events import Event, Finished
from scrubjay.domain.messages import Message, ToolCall, ToolResult
from scrubjay.domain.runs import Run

_DECISION = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


def error_event(failure: Failure) -> RunErrorJson:
    event: RunErrorJson = {"type": "RUN_ERROR", "message": failure.message}
    return {**event, "code": failure.code} if failure.code else event


def _interrupt(call: ToolCall) -> InterruptJson:
    return {
        "id": call.id,
        "reason": "tool_call",
        "toolCallId": call.id,
        "message": f"Allow {call.name}?",
        "responseSchema": _DECISION,
    }


class EventReply(Reply[EventJson]):
    def __init__(self, chat: Chat, body: RunAgentInput) -> None:
        super().__init__(chat)
        self._ids: RunIdsJson = {"threadId": body.thread_id, "runId": body.run_id}
        self._speaker: str | None = None
        self._chat, self._withdrawn = chat, False
        self.out.append({"type": "RUN_STARTED", **self._ids})

    async def add_snapshot(self, messages: Sequence[Message]) -> None:
        await self.url_of.load(reversed(messages))
        self.out.append({"type": "MESSAGES_SNAPSHOT", "messages": snapshot(messages, self.url_of)})

    async def prepare_for(self, event: Event) -> None:
        await super().prepare_for(event)
        if isinstance(event, Finished) and self._withdrawn and self._chat.may_read:
            chat = await Chat.find(self._chat.call, self._chat.agent_id, self._ids["threadId"])  # it may be new
            await self.add_snapshot((await chat.transcript()).messages)

    def start_step(self, message_id: str, name: str | None) -> None:
        self._speaker = name

    def end_step(self) -> None:
        self._speaker = None

    def withdraw_step(self, message_id: str) -> None:
        """No event takes one message back, so the run ends with a snapshot that lacks it."""
        self._withdrawn = True

    def open_part(self, kind: Kind, message_id: str) -> None:
        if kind == "text":
            start: MessageStartJson = {"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"}
            if self._speaker:
                start["name"] = self._speaker
            self.out.append(start)
        else:
            self.out.append({"type": "REASONING_START", "messageId": reasoning_id(message_id)})
            self.out.append(
                {"type": "REASONING_MESSAGE_START", "messageId": reasoning_id(message_id), "role": "reasoning"}
            )

    def add_text(self, kind: Kind, message_id: str, text: str) -> None:
        if kind == "text":
            self.out.append({"type": "TEXT_MESSAGE_CONTENT", "messageId": message_id, "delta": text})
        else:
            self.out.append({"type": "REASONING_MESSAGE_CONTENT", "messageId": reasoning_id(message_id), "delta": text})

    def close_part(self, kind: Kind, message_id: str) -> None:
        if kind == "text":
            self.out.append({"type": "TEXT_MESSAGE_END", "messageId": message_id})
        else:
            self.out.append({"type": "REASONING_MESSAGE_END", "messageId": reasoning_id(message_id)})
            self.out.append({"type": "REASONING_END", "messageId": reasoning_id(message_id)})

    def add_call(self, message: Message, call: ToolCall) -> None:
        self.out.append(
            {"type": "TOOL_CALL_START", "toolCallId": call.id, "toolCallName": call.name, "parentMessageId": message.id}
        )
        self.out.append({"type": "TOOL_CALL_ARGS", "toolCallId": call.id, "delta": call.arguments or "{}"})
        self.out.append({"type": "TOOL_CALL_END", "toolCallId": call.id})

    def add_result(self, message: Message, result: ToolResult) -> None:
        content = content_of(result.text, result.files, self.url_of)
        self.out.append(
            {
                "type": "TOOL_CALL_RESULT",
                "messageId": result_id(message, result),
                "toolCallId": result.call_id,
                "content": content,
            }
        )

    def add_handoff(self, message: Message) -> None:
        self.out.append(
            {
                "type": "ACTIVITY_SNAPSHOT",
                "messageId": message.id,
                "activityType": "handoff",
                "content": message.details,
            }
        )

    def add_notice(self, code: str, text: str) -> None:
        self.out.append({"type": "CUSTOM", "name": "notice", "value": {"code": code, "message": text}})

    def finish(self, run: Run | None, approvals: Sequence[ToolCall], client_calls: Sequence[str]) -> None:
        outcome: OutcomeJson = {"type": "cancelled" if run and run.status == "cancelled" else "success"}
        if approvals:
            outcome = {"type": "interrupt", "interrupts": list(map(_interrupt, approvals))}
        elif client_calls:
            outcome["pendingToolCallIds"] = client_calls
        self.out.append({"type": "RUN_FINISHED", **self._ids, "outcome": outcome})

    def fail(self, failure: Failure) -> None:
        self.out.append(error_event(failure))
