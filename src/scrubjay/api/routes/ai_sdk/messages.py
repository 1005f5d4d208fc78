"""Stored messages as UI messages. All that follows a user's message, up to the next, is one assistant's message."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from scrubjay.api.routes.ai_sdk.reply_types import (
    ApprovalJson,
    FilePartJson,
    HandoffPartJson,
    MessageJson,
    PartJson,
    StepStartPartJson,
    TextPartJson,
    ToolPartJson,
)
from scrubjay.api.web_chat.files import FileUrls, shown_files
from scrubjay.api.web_chat.reply import Kind, shown_calls
from scrubjay.api.web_chat.sent import page_id
from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import Decision, Image, Message, ToolCall, ToolResult, spoken_text
from scrubjay.domain.text import parse_json


def reply_id(asked: Message) -> str:
    """The same in a stream and in the history, so that a resumed stream replaces what the page has of it."""
    return f"reply-{asked.id.removeprefix('message-')}"


def structured(text: str) -> Any:
    """A JSON object or array as such, and any other text as it is."""
    if text.startswith(("{", "[")):
        with suppress(Malformed):
            return parse_json(text)
    return text


def handoff_part(message: Message) -> HandoffPartJson:
    return {"type": "data-handoff", "id": message.id, "data": message.details}


def _file_parts(message: Message, url_of: FileUrls) -> list[FilePartJson]:
    return [
        {"type": "file", "mediaType": file.media_type, "filename": file.name, "url": url_of(file)}
        for file in shown_files(message)
    ]


def _user_message(message: Message, url_of: FileUrls) -> MessageJson:
    linked = [part.url for part in message.parts if isinstance(part, Image) and not part.file]
    parts: list[PartJson] = [*_file_parts(message, url_of)]
    parts += [FilePartJson(type="file", mediaType="image/*", url=url) for url in linked]
    parts += [TextPartJson(type="text", text=message.own_text)] if message.own_text else []
    return {"id": page_id(message), "role": "user", "parts": parts}


def _call_part(message: Message, call: ToolCall, may_approve: bool) -> ToolPartJson:
    part: ToolPartJson = {
        "type": f"tool-{call.name}",
        "toolCallId": call.id,
        "input": structured(call.arguments or "{}"),
        "state": "input-available",
    }
    if call.id in message.client_calls:
        return part
    part["providerExecuted"] = True
    if may_approve and call.id in message.awaiting:
        part |= {"state": "approval-requested", "approval": {"id": call.id}}
    return part


def _settle(part: ToolPartJson, answer: Decision | ToolResult) -> None:
    if isinstance(answer, Decision):
        approval: ApprovalJson = {"id": answer.call_id, "approved": answer.approve}
        if answer.reason:
            approval["reason"] = answer.reason
        part |= {"state": "approval-responded" if answer.approve else "output-denied", "approval": approval}
    elif part["state"] != "output-denied":
        if part["state"] == "approval-requested":  # its turn was cancelled
            del part["approval"]
        if answer.ok:
            part |= {"state": "output-available", "output": structured(answer.text)}
        else:
            part |= {"state": "output-error", "errorText": answer.text}


def ui_messages(messages: Sequence[Message], url_of: FileUrls, *, may_approve: bool) -> list[MessageJson]:
    shown: list[MessageJson] = []
    calls: dict[str, ToolPartJson] = {}
    for message in messages:
        if message.role == "user":
            shown.append(_user_message(message, url_of))
        if message.role == "user" or not shown:
            shown.append({"id": reply_id(message), "role": "assistant", "parts": []})
        reply = shown[-1]
        if message.origin == "move":
            reply["parts"].append(handoff_part(message))
        elif message.role == "assistant":
            texts: dict[Kind, str] = {"reasoning": message.reasoning, "text": spoken_text(message)}
            made = {call.id: _call_part(message, call, may_approve) for call in shown_calls(message)}
            said = [TextPartJson(type=kind, text=text, state="done") for kind, text in texts.items() if text]
            reply["parts"] += [StepStartPartJson(type="step-start"), *said, *made.values()]
            calls |= made
        elif message.role != "user":
            for part in message.parts:
                if isinstance(part, Decision | ToolResult) and part.call_id in calls:
                    _settle(calls[part.call_id], part)
            reply["parts"] += _file_parts(message, url_of)
    return [message for message in shown if message["parts"]]
