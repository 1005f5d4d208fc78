"""A turn as the chunks of one UI message."""

from collections.abc import Sequence

from scrubjay.api.failures import Failure
from scrubjay.api.routes.ai_sdk.messages import handoff_part, structured
from scrubjay.api.routes.ai_sdk.reply_types import ApprovalResponseJson, ChunkJson, TextDeltaJson, TextEdgeJson
from scrubjay.api.web_chat.chat import Chat
from scrubjay.api.web_chat.reply import Kind, Reply
from scrubjay.domain.messages import Message, ToolCall, ToolResult
from scrubjay.domain.runs import Run

_FINISH_REASONS = {
    "end_turn": "stop",
    "tool_rule": "stop",
    "requires_approval": "tool-calls",
    "max_tokens_exceeded": "length",
    "cancelled": "interrupted",
}


class UiReply(Reply[ChunkJson]):
    def __init__(self, chat: Chat, message_id: str | None) -> None:
        """With no id, it goes on with the message that the page sent last."""
        super().__init__(chat)
        self.out.append({"type": "start", "messageId": message_id} if message_id else {"type": "start"})
        self._in_step = False

    def start_step(self, message_id: str, name: str | None) -> None:
        if not self._in_step:
            self.out.append({"type": "start-step"})
        self._in_step = True

    def end_step(self) -> None:
        self.out.append({"type": "finish-step"})
        self._in_step = False

    def withdraw_step(self, message_id: str) -> None:
        self.out.append({"type": "reset-step"})

    def open_part(self, kind: Kind, message_id: str) -> None:
        self.out.append(TextEdgeJson(type="text-start" if kind == "text" else "reasoning-start", id=message_id))

    def add_text(self, kind: Kind, message_id: str, text: str) -> None:
        self.out.append(
            TextDeltaJson(type="text-delta" if kind == "text" else "reasoning-delta", id=message_id, delta=text)
        )

    def close_part(self, kind: Kind, message_id: str) -> None:
        self.out.append(TextEdgeJson(type="text-end" if kind == "text" else "reasoning-end", id=message_id))

    def add_call(self, message: Message, call: ToolCall) -> None:
        """The page runs each call that is not `providerExecuted`, so a replay marks those that it has run."""
        for_page = call.id in message.client_calls and call.id not in self.answers
        self.out.append(
            {
                "type": "tool-input-available",
                "toolCallId": call.id,
                "toolName": call.name,
                "input": structured(call.arguments or "{}"),
                "providerExecuted": not for_page,
            }
        )

    def add_result(self, message: Message, result: ToolResult) -> None:
        id = result.call_id
        if denial := self.denial_of(result.call_id):
            response: ApprovalResponseJson = {"type": "tool-approval-response", "approvalId": id, "approved": False}
            if denial.reason:
                response["reason"] = denial.reason
            self.out += [
                {"type": "tool-approval-request", "approvalId": id, "toolCallId": id},
                response,
                {"type": "tool-output-denied", "toolCallId": id},
            ]
        elif result.ok:
            self.out.append({"type": "tool-output-available", "toolCallId": id, "output": structured(result.text)})
        else:
            self.out.append({"type": "tool-output-error", "toolCallId": id, "errorText": result.text})
        self.out += [{"type": "file", "mediaType": file.media_type, "url": self.url_of(file)} for file in result.files]

    def add_handoff(self, message: Message) -> None:
        self.out.append(handoff_part(message))

    def add_notice(self, code: str, text: str) -> None:
        self.out.append({"type": "data-notice", "data": {"code": code, "message": text}, "transient": True})

    def finish(self, run: Run | None, approvals: Sequence[ToolCall], client_calls: Sequence[str]) -> None:
        self.out += [{"type": "tool-approval-request", "approvalId": c.id, "toolCallId": c.id} for c in approvals]
        reason = _FINISH_REASONS.get(run.stop_reason or "", "other") if run else "stop"
        self.out.append({"type": "finish", "finishReason": reason})

    def fail(self, failure: Failure) -> None:
        self.out.append({"type": "error", "errorText": failure.message})
