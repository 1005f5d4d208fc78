"""A turn as the chunks of one UI message."""

from collections.abc import Sequence

from scrubjay.api.failures import Failure
from scrubjay.api.routes.ai_sdk.messages import handoff_part, reason_of, structured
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


class UiReply(Reply):
    def __init__(self, chat: Chat, message_id: str | None) -> None:
        """With no id, it goes on with the message that the page sent last."""
        super().__init__(chat)
        self.out.append({"type": "start"} | ({"messageId": message_id} if message_id else {}))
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
        self.out.append({"type": f"{kind}-start", "id": message_id})

    def add_text(self, kind: Kind, message_id: str, text: str) -> None:
        self.out.append({"type": f"{kind}-delta", "id": message_id, "delta": text})

    def close_part(self, kind: Kind, message_id: str) -> None:
        self.out.append({"type": f"{kind}-end", "id": message_id})

    def add_call(self, message: Message, call: ToolCall) -> None:
        """The page runs each call that is not `providerExecuted`, so a replay marks those that it has run."""
        chunk = {"type": "tool-input-available", "toolCallId": call.id, "toolName": call.name}
        for_page = call.id in message.client_calls and call.id not in self.answers
        self.out.append(chunk | {"input": structured(call.arguments or "{}"), "providerExecuted": not for_page})

    def add_result(self, message: Message, result: ToolResult) -> None:
        call = {"toolCallId": result.call_id}
        if denial := self.denial_of(result.call_id):
            approval = {"approvalId": result.call_id}
            self.out += [
                {"type": "tool-approval-request", **approval, **call},
                {"type": "tool-approval-response", **approval, "approved": False, **reason_of(denial)},
                {"type": "tool-output-denied", **call},
            ]
        elif result.ok:
            self.out.append({"type": "tool-output-available", **call, "output": structured(result.text)})
        else:
            self.out.append({"type": "tool-output-error", **call, "errorText": result.text})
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
