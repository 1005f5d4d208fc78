"""A run as a response, whole or as events."""

from collections.abc import Sequence

from scrubjay.api.errors import failure_of_run
from scrubjay.api.failures import Failure
from scrubjay.api.routes.openai.errors import error_json
from scrubjay.api.routes.openai.replies import TextDelta, TextTracker, error_of, is_cut_short
from scrubjay.api.routes.openai.response_types import (
    ApprovalRequestJson,
    EventFieldsJson,
    FunctionCallJson,
    InputItemJson,
    InputTextJson,
    OutputItemJson,
    OutputTextJson,
    ResponseEventJson,
    ResponseJson,
    ResponseSettingsJson,
    ResponseUsageJson,
    SummaryTextJson,
)
from scrubjay.api.sse import frames
from scrubjay.domain.events import Event, Finished
from scrubjay.domain.messages import Message, ToolCall
from scrubjay.domain.prompts import Usage
from scrubjay.domain.runs import Run

MESSAGE_PREFIX, APPROVAL_PREFIX = "msg_", "mcpr_"

_INCOMPLETE_REASONS = {"max_tokens_exceeded": "max_output_tokens", "max_steps": "max_messages"}


def _item_id(message_id: str, prefix: str = MESSAGE_PREFIX) -> str:
    return prefix + message_id.removeprefix("message-")


def _status(run: Run) -> str:
    if not run.finished:
        return "queued" if run.status == "created" else "in_progress"
    if run.status == "cancelled":
        return "cancelled"
    return "failed" if error_of(run) else "incomplete" if is_cut_short(run) else "completed"


def _usage_json(usage: Usage) -> ResponseUsageJson:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "cost_usd": usage.cost_usd,
    }


def _settings_json(run: Run) -> ResponseSettingsJson:
    """What a response repeats of its request. A run that came by another route has the defaults."""
    options, sampling = run.options, run.options.sampling
    wanted = sampling.get("response_format") or {"type": "text"}
    shown: ResponseSettingsJson = {
        "model": run.agent_id,
        "metadata": {},
        "previous_response_id": None,
        "store": True,
        "tool_choice": "auto",
        "background": options.background,
        "instructions": options.client_instructions or options.user_instructions or None,
        "tools": [
            {
                "type": "function",
                "strict": sampling.get("strict", False),
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
            }
            for tool in options.client_tools
        ],
        "parallel_tool_calls": sampling.get("parallel_tool_calls", True),
        "text": {"format": {"type": wanted["type"], **wanted.get("json_schema", {})}},
        "reasoning": {"effort": sampling.get("reasoning_effort"), "summary": None},
        "temperature": sampling.get("temperature"),
        "top_p": sampling.get("top_p"),
        "max_output_tokens": sampling.get("max_output_tokens"),
    }
    shown.update(options.view.get("openai", {}))
    return shown


def input_items(message: Message) -> list[InputItemJson]:
    if message.role == "user" and not message.origin:
        content: list[InputTextJson] = [{"type": "input_text", "text": message.text}]
        return [{"id": _item_id(message.id), "type": "message", "role": "user", "content": content}]
    return [
        {"id": f"fco_{each.call_id}", "type": "function_call_output", "call_id": each.call_id, "output": each.text}
        for each in (message.results if message.role == "approval" else ())
    ]


def _summary_text(text: str) -> SummaryTextJson:
    return {"type": "summary_text", "text": text}


def _output_text(text: str) -> OutputTextJson:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


class ResponseWriter:
    """Each step's reasoning and text are items of their own. Events up to the number `after` are left out."""

    def __init__(self, run: Run, after: int = -1, base_url: str = "") -> None:
        self._run, self._after, self._tracker, self._sequence = run, after, TextTracker(base_url), -1
        self._settings = _settings_json(run)
        self._output: list[OutputItemJson] = []
        self._open: TextDelta | None = None  # the first delta of the item that is being written
        self._source = ("", "")  # its kind and message
        self._texts: list[str] = []

    def _event(self, name: str, fields: EventFieldsJson) -> ResponseEventJson:
        self._sequence += 1
        return {"type": name, "sequence_number": self._sequence, **fields}

    def _item_event(self, name: str, fields: EventFieldsJson) -> ResponseEventJson:
        return self._event(f"response.{name}", {"output_index": len(self._output), **fields})

    def _item(self, delta: TextDelta, text: str | None) -> OutputItemJson:
        """With no text, the item as it begins."""
        texts = [] if text is None else [text]
        if delta.kind == "reasoning":
            summary = list(map(_summary_text, texts))
            return {"id": _item_id(delta.message_id, "rs_"), "type": "reasoning", "summary": summary}
        return {
            "id": _item_id(delta.message_id),
            "type": "message",
            "role": "assistant",
            "status": "completed" if texts else "in_progress",
            "content": list(map(_output_text, texts)),
        }

    def _part_event(self, delta: TextDelta, stage: str, text: str) -> ResponseEventJson:
        name = "content_part" if delta.kind == "text" else "reasoning_summary_part"
        return self._item_event(
            f"{name}.{stage}",
            {"part": _output_text(text) if delta.kind == "text" else _summary_text(text), **self._place(delta)},
        )

    def _text_event(self, delta: TextDelta, stage: str, fields: EventFieldsJson) -> ResponseEventJson:
        if delta.kind == "text":
            return self._item_event(f"output_text.{stage}", {"logprobs": [], **self._place(delta), **fields})
        return self._item_event(f"reasoning_summary_text.{stage}", {**self._place(delta), **fields})

    def _place(self, delta: TextDelta) -> EventFieldsJson:
        id = self._item(delta, None)["id"]
        return {"item_id": id, "content_index": 0} if delta.kind == "text" else {"item_id": id, "summary_index": 0}

    def _close(self) -> list[ResponseEventJson]:
        if (delta := self._open) is None:
            return []
        text, self._open, self._texts = "".join(self._texts), None, []
        events = [self._text_event(delta, "done", {"text": text}), self._part_event(delta, "done", text)]
        return [*events, self._done(self._item(delta, text))]

    def _done(self, item: OutputItemJson) -> ResponseEventJson:
        event = self._item_event("output_item.done", {"item": item})
        self._output.append(item)
        return event

    def _add_text(self, delta: TextDelta) -> list[ResponseEventJson]:
        events = []
        if self._open is None or self._source != delta[:2]:
            events, self._source = self._close(), delta[:2]
            if any(item["id"] == self._item(delta, None)["id"] for item in self._output):  # it goes on after a pause
                delta = delta._replace(message_id=f"{delta.message_id}_{len(self._output)}")
            self._open = delta
            events.append(self._item_event("output_item.added", {"item": self._item(delta, None)}))
            events.append(self._part_event(delta, "added", ""))
        self._texts.append(delta.text)
        return [*events, self._text_event(self._open, "delta", {"delta": delta.text})]

    def _function_call(self, call: ToolCall) -> list[ResponseEventJson]:
        item: FunctionCallJson = {
            "id": f"fc_{call.id}",
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
            "status": "completed",
        }
        return [
            self._item_event("output_item.added", {"item": {**item, "arguments": "", "status": "in_progress"}}),
            self._item_event("function_call_arguments.delta", {"item_id": item["id"], "delta": call.arguments}),
            self._item_event(
                "function_call_arguments.done", {"item_id": item["id"], "name": call.name, "arguments": call.arguments}
            ),
            self._done(item),
        ]

    def _approval_request(self, call: ToolCall) -> list[ResponseEventJson]:
        item: ApprovalRequestJson = {
            "id": APPROVAL_PREFIX + call.id,
            "type": "mcp_approval_request",
            "server_label": "scrubjay",
            "name": call.name,
            "arguments": call.arguments,
        }
        return [self._item_event("output_item.added", {"item": item}), self._done(item)]

    def start(self) -> list[ResponseEventJson]:
        response: ResponseJson = {
            **self.whole(),
            "status": "in_progress",
            "usage": None,
            "error": None,
            "incomplete_details": None,
            "output": [],
            "completed_at": None,
        }
        return [self._event(f"response.{stage}", {"response": response}) for stage in ("created", "in_progress")]

    def add(self, event: Event) -> list[ResponseEventJson]:
        if not isinstance(event, Finished):
            return [each for delta in self._tracker.new_text(event) for each in self._add_text(delta)]
        self._run = run = event.run
        calls, guarded = self._tracker.waiting(run)
        events = self._close()
        events += [each for call in calls for each in self._function_call(call)]
        events += [each for call in guarded for each in self._approval_request(call)]
        if error := error_of(run):
            events += self.interrupted(failure_of_run(error))
        ending = "incomplete" if run.status == "cancelled" else _status(run)  # the API has no event for a cancel
        return [*events, self._event(f"response.{ending}", {"response": self.whole()})]

    def interrupted(self, failure: Failure) -> list[ResponseEventJson]:
        """Some clients read the fields at the top, and some under `error`."""
        error = error_json(failure)
        return [
            self._event("error", {"code": error["code"], "message": error["message"], "param": None, "error": error})
        ]

    def frames(self, items: Sequence[ResponseEventJson], *, last: bool = False) -> bytes:
        return b"".join(
            frames([each], each["type"].encode()) for each in items if each["sequence_number"] > self._after
        )

    def whole(self) -> ResponseJson:
        run, error = self._run, error_of(self._run)
        reason = _INCOMPLETE_REASONS.get(run.stop_reason or "")
        code = "rate_limit_exceeded" if error and error.kind == "rate_limit" else "server_error"
        return {
            **self._settings,
            "id": run.id,
            "object": "response",
            "created_at": int(run.created_at.timestamp()),
            "completed_at": int(run.completed_at.timestamp()) if run.completed_at else None,
            "status": _status(run),
            "error": {"code": code, "message": error.message} if error else None,
            "incomplete_details": {"reason": reason} if _status(run) == "incomplete" else None,
            "stop_reason": run.stop_reason,
            "conversation": {"id": run.conversation_id} if run.conversation_id else None,
            "output": self._output,
            "usage": _usage_json(run.usage) if run.finished else None,
        }
