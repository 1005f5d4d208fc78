"""`/v1/chat/completions`, so that any OpenAI client can talk to an agent."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import replace

from starlette.responses import Response

from scrubjay.api.audience import OPEN_WEBUI_HEADER, Named, agreed, fields_as_sent, in_header
from scrubjay.api.errors import error_response, run_failure_response
from scrubjay.api.lookup import conversation_of, request_for
from scrubjay.api.routes.openai.shapes import FROM_COMPLETIONS, CompletionBody, finish_of, usage_json
from scrubjay.api.routing import Call, Router, json_response
from scrubjay.api.sse import DONE, EventStream, frames
from scrubjay.api.turns import follow_turn, start_turn, wait_for_turn
from scrubjay.domain.budgets import OverBudget
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.events import DeltaEvent, Event, Finished
from scrubjay.domain.messages import Message, spoken_text
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Run, RunError
from scrubjay.engine.runs.feed import RunHandle
from scrubjay.letta.failures import failure_type
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS

router = Router("/v1/chat")


def _head(run: Run, body: CompletionBody, kind: str) -> Json:
    return {"id": run.id, "object": kind, "created": int(run.created_at.timestamp()), "model": body.model}


def _failure(run: Run) -> RunError | None:
    return None if run.stop_reason == "max_tokens_exceeded" or run.stopped_by_budget else run.error


def _error(error: RunError) -> Json:
    return {"error": {"message": error.message, "type": failure_type(error.kind, error.status)[1]}}


class _Chunks:
    """A run's events as the chunks of one completion. What the agent says in separate steps is set apart."""

    def __init__(self, run: Run, body: CompletionBody) -> None:
        self._head, self._body = _head(run, body, "chat.completion.chunk"), body
        self._sent: dict[str, int] = {}  # how much of each message's text
        self._last: Message | None = None

    def delta(self, finish_reason: str | None = None, **delta: object) -> Json:
        return self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    def _text(self, message_id: str, text: str) -> list[Json]:
        if not text:
            return []
        gap = "\n\n" if self._sent and message_id not in self._sent else ""
        self._sent[message_id] = self._sent.get(message_id, 0) + len(text)
        return [self.delta(content=gap + text)]

    def of(self, event: Event) -> list[Json]:
        if isinstance(event, Finished):
            return self._end(event.run)
        if isinstance(event, DeltaEvent):
            return self._text(event.message_id, event.delta.text) if event.delta.kind == "text" else []
        if event.message.role != "assistant":
            return []
        self._last = message = event.message
        return self._text(message.id, spoken_text(message)[self._sent.get(message.id, 0) :])

    def _end(self, run: Run) -> list[Json]:
        if failure := _failure(run):
            return [_error(failure)]
        reason, calls, notice = finish_of(run, self._last)
        chunks = self._text("", notice)
        chunks += [self.delta(tool_calls=[{"index": index, **call}]) for index, call in enumerate(calls)]
        chunks.append(self.delta(reason))
        if self._body.stream_options and self._body.stream_options.include_usage:
            chunks.append(self._head | {"choices": [], "usage": usage_json(run)})
        return chunks


async def _stream(chunks: _Chunks, batches: AsyncIterator[Sequence[Event] | None]) -> AsyncGenerator[bytes, None]:
    yield frames([chunks.delta(role="assistant", content="")])
    try:
        async for batch in batches:
            yield frames([chunk for event in batch for chunk in chunks.of(event)]) if batch else b": ping\n\n"
    except ScrubjayError as error:
        yield frames([_error(RunError("interrupted", str(error)))])
    yield DONE


async def _blocking_response(call: Call, handle: RunHandle, body: CompletionBody) -> Response:
    run, messages = await wait_for_turn(call, handle)
    replies = [message for message in messages if message.role == "assistant"]
    if failure := _failure(run):
        return run_failure_response(failure, run.id)
    reason, calls, notice = finish_of(run, replies[-1] if replies else None)
    text = "\n\n".join(filter(None, [*map(spoken_text, replies), notice]))
    message = {"role": "assistant", **({"content": text or None, "tool_calls": calls} if calls else {"content": text})}
    choice = {"index": 0, "message": message, "finish_reason": reason, "logprobs": None}
    return json_response(_head(run, body, "chat.completion") | {"choices": [choice], "usage": usage_json(run)})


async def _waiting(call: Call, conversation: Conversation) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The calls that wait, and those that this route handed out: an OpenAI client may drop them, and can't deny."""
    if conversation.pending and (paused := await RUNS.find(call.store, conversation.pending.run_id)):
        asked = await MESSAGES.get(call.store, conversation.pending.message_id)
        handed_out = paused.options.metadata == FROM_COMPLETIONS and finish_of(paused, asked)[1]
        return asked.awaiting, asked.awaiting if handed_out else ()
    return (), ()


@router.post("/completions", users=True)
async def create_chat_completion(call: Call, body: CompletionBody) -> Response:
    """`model` is an agent's id or name. Only the messages after the last assistant's message are read."""
    try:
        return await _complete(call, body)
    except OverBudget as error:
        return error_response(error)
    except ScrubjayError as error:  # OpenAI's clients look for the cause under `error`
        refusal = error_response(error)
        headers = {name: value for name, value in refusal.headers.items() if not name.startswith("content-")}
        return json_response(_error(RunError("refused", str(error))), refusal.status_code, headers)


async def _complete(call: Call, body: CompletionBody) -> Response:
    as_sent = await fields_as_sent(call.request)
    named: list[Named] = [(f"`{name}`", as_sent.get(name)) for name in ("user", "safety_identifier")]
    named += in_header(call.request, OPEN_WEBUI_HEADER)
    call = replace(call, audience=agreed(call.caller, call.audience, *named))
    agent = await call.node.directory.find(call.store, body.model)
    conversation = await conversation_of(call, body.conversation_id or "default", agent.id)
    if conversation.agent_id != agent.id:
        raise CONVERSATIONS.missing(conversation.id)
    turn = body.turn(request_for(conversation, call.store.project), *await _waiting(call, conversation))
    handle = await start_turn(call, turn, blocking=not body.stream)
    if not body.stream:
        return await _blocking_response(call, handle, body)
    return EventStream(_stream(_Chunks(handle.run, body), await follow_turn(call, handle)))
