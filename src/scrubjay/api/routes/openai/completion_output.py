"""A run as a chat completion, whole or in chunks."""

from collections.abc import Sequence
from typing import Literal, cast

from scrubjay.api.errors import failure_of_run
from scrubjay.api.failures import Failure
from scrubjay.api.routes.openai.completion_input import CompletionBody
from scrubjay.api.routes.openai.completion_types import (
    ChatCompletionChunkJson,
    ChatCompletionJson,
    ChoiceJson,
    ChunkChoiceJson,
    CompletionCallJson,
    CompletionDeltaJson,
    CompletionEventJson,
    CompletionHeadJson,
    CompletionMessageJson,
    CompletionUsageJson,
)
from scrubjay.api.routes.openai.errors import error_json
from scrubjay.api.routes.openai.options import IGNORED
from scrubjay.api.routes.openai.replies import Kind, TextDelta, TextTracker, error_of, is_cut_short
from scrubjay.api.sse import DONE, frames
from scrubjay.domain.events import Event, Finished
from scrubjay.domain.prompts import Usage
from scrubjay.domain.runs import Run

_FIELDS: dict[Kind, Literal["content", "reasoning_content"]] = {"text": "content", "reasoning": "reasoning_content"}


def _usage_json(usage: Usage) -> CompletionUsageJson:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "cost_usd": usage.cost_usd,
    }


class CompletionWriter:
    """What the agent says in separate steps is set apart by an empty line."""

    def __init__(self, run: Run, body: CompletionBody, base_url: str = "") -> None:
        self._run, self._tracker = run, TextTracker(base_url)
        self._head: CompletionHeadJson = {"id": run.id, "created": int(run.created_at.timestamp()), "model": body.model}
        if ignored := run.options.view.get("openai", {}).get(IGNORED):
            self._head["ignored_settings"] = ignored
        self._with_usage = body.stream_options and body.stream_options.include_usage
        self._texts: dict[Kind, list[str]] = {}
        self._step: dict[Kind, str] = {}  # the message that each kind of text last came from
        self._calls: list[CompletionCallJson] = []
        self._finish_reason = "stop"

    def _chunk(self, delta: CompletionDeltaJson, finish_reason: str | None = None) -> ChatCompletionChunkJson:
        choice: ChunkChoiceJson = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        head = cast(ChatCompletionChunkJson, self._head)  # or mypy asks where `usage` is
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    def _add_text(self, delta: TextDelta) -> ChatCompletionChunkJson:
        gap = "" if self._step.get(delta.kind, delta.message_id) == delta.message_id else "\n\n"
        self._step[delta.kind] = delta.message_id
        self._texts.setdefault(delta.kind, []).append(text := gap + delta.text)
        return self._chunk({"content": text} if delta.kind == "text" else {"reasoning_content": text})

    def start(self) -> list[CompletionEventJson]:
        return [self._chunk({"role": "assistant", "content": ""})]

    def add(self, event: Event) -> list[CompletionEventJson]:
        return (
            self._end(event.run)
            if isinstance(event, Finished)
            else list(map(self._add_text, self._tracker.new_text(event)))
        )

    def _end(self, run: Run) -> list[CompletionEventJson]:
        self._run = run
        if error := error_of(run):
            return self.interrupted(failure_of_run(error))
        (calls, guarded), notice = self._tracker.waiting(run), ""
        if limit := run.stopped_by_budget:
            notice = limit.spent_notice()
        elif guarded:
            names, where = ", ".join(call.name for call in guarded), f"/v1/conversations/{run.conversation_id}/messages"
            calls, notice = [], f"Waiting for approval to run {names}. Answer at {where}."
        self._calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
        self._finish_reason = "tool_calls" if calls else "length" if is_cut_short(run) else "stop"
        chunks: list[CompletionEventJson] = [self._add_text(TextDelta("text", "", f"[{notice}]"))] if notice else []
        chunks += [self._chunk({"tool_calls": [{"index": index, **call}]}) for index, call in enumerate(self._calls)]
        chunks.append(self._chunk({}, self._finish_reason))
        if self._with_usage:
            chunks.append({**self._chunk({}), "choices": [], "usage": _usage_json(run.usage)})
        return chunks

    def interrupted(self, failure: Failure) -> list[CompletionEventJson]:
        return [{"error": error_json(failure)}]

    def frames(self, items: Sequence[CompletionEventJson], *, last: bool = False) -> bytes:
        return frames(items) + (DONE if last else b"")

    def whole(self) -> ChatCompletionJson:
        message: CompletionMessageJson = {"role": "assistant", "content": None if self._calls else "", "refusal": None}
        for kind, texts in self._texts.items():
            message[_FIELDS[kind]] = "".join(texts)
        if self._calls:
            message["tool_calls"] = self._calls
        choice: ChoiceJson = {"index": 0, "message": message, "finish_reason": self._finish_reason, "logprobs": None}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage_json(self._run.usage)}
