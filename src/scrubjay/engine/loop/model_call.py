"""One step's model call: draft the prompt, compact if it is too large, and ask."""

import asyncio
import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain.errors import ModelError, ScrubjayError
from scrubjay.domain.messages import Image, Message, Reasoning
from scrubjay.domain.navigation import NAVIGATION
from scrubjay.domain.prompts import Completion, Delta
from scrubjay.domain.records import micros, new_id, now
from scrubjay.domain.runs import PromptTrace, Step
from scrubjay.domain.text import clean
from scrubjay.engine.loop.compaction import COMPACTION_THRESHOLD, Compactor
from scrubjay.engine.loop.prompt_builder import Draft, PromptSources, draft_prompt
from scrubjay.engine.loop.tool_set import ToolSet
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.writer import DeltaPublisher, RunWriter
from scrubjay.store import messages

OVERFLOW_RETRIES = 3


class SystemPromptTooLarge(ScrubjayError):
    pass


class ModelReply(Struct, frozen=True):
    """A model's answer that is not stored yet."""

    message: Message
    step: Step
    truncated: bool
    draft: Draft
    publisher: DeltaPublisher

    async def store(self, commit: Commit) -> Step:
        """Writes the message, and returns its step for the caller to insert."""
        step, draft, run = self.step, self.draft, commit.run
        await draft.save(commit, step.usage.prompt_tokens, step.context_window)
        new = [self.message] if self.message.parts else []
        seqs = await commit.append(new, publish=True, streamed=self.publisher.streamed)
        commit.change_run(
            steps=run.steps + 1,
            usage=run.usage + step.usage,
            context_tokens=step.usage.prompt_tokens + step.usage.completion_tokens - step.usage.reasoning_tokens,
            ttft_ns=run.ttft_ns or (self.publisher.first_at or time.time_ns()) - micros(run.created_at) * 1000,
        )
        last_seq = seqs[0] - 1 if seqs else await messages.last_seq(commit.tx, run.conversation_id)
        return replace(step, trace=trace_of(draft, commit, last_seq))


def trace_of(draft: Draft, commit: Commit, last_seq: int) -> PromptTrace:
    prompt, generation = draft.prompt, commit.conversation.generation
    return PromptTrace(draft.view.digest, generation, last_seq, prompt.require_tool, prompt.settings, draft.timezone)


def _possibly_rejected(window: Sequence[Message], run_id: str) -> set[str]:
    """Earlier turns' messages that a provider may refuse now: those with images, and input that none has accepted."""
    suspect_ids, accepted = set(), False
    for message in reversed(window):
        accepted = accepted or message.role == "assistant"
        images = any(isinstance(part, Image) for part in message.parts) or any(r.images for r in message.results)
        unanswered = not accepted and message.run_id and message.role != "summary" and message.origin != "note"
        if message.run_id != run_id and (images or unanswered):
            suspect_ids.add(message.id)
    return suspect_ids


class ModelCall:
    def __init__(
        self,
        sources: PromptSources,
        writer: RunWriter,
        ctx: RunContext,
        tool_set: ToolSet,
        deadline: float | None,
    ) -> None:
        self._models, self._sources = ctx.models, sources
        self._writer, self._ctx, self._tool_set, self._deadline = writer, ctx, tool_set, deadline
        self._extra_notes: Sequence[str] | None = None
        self.draft: Draft | None = None  # the last one sent
        self.step = Step(
            id=new_id("step"),
            run_id=writer.run.id,
            agent_id=ctx.agent.id,
            first_agent_id=None if ctx.agent.id == writer.run.agent_id else writer.run.agent_id,
            conversation_id=writer.conversation.id,
            model=ctx.model,
            context_window=ctx.context_window,
        )

    async def ask(self, window: Sequence[Message]) -> ModelReply:
        self._extra_notes = await self._notes(window)
        draft, limit = await self._draft(window), self._ctx.context_window
        if draft.head_tokens > limit:
            raise SystemPromptTooLarge(
                f"The system message, memory blocks and tools take about {draft.head_tokens} tokens, "
                f"more than the context window of {limit}. Shorten them, or raise context_window_limit."
            )
        if draft.tokens > COMPACTION_THRESHOLD * limit:
            # Without the floor, a provider's wrong count would have the summary written a few letters at a time.
            scaled = max(limit * min(draft.estimate, draft.tokens) // draft.tokens, limit // 8)
            if shorter := await self._compact(window, draft, "context_window_threshold", scaled):
                window, draft = shorter, await self._draft(shorter)
        for _ in range(OVERFLOW_RETRIES):
            try:
                return await self._call(draft)
            except ModelError as error:
                if error.kind == "format" and (suspect_ids := _possibly_rejected(window, self._writer.run.id)):
                    return await self._call_without(suspect_ids, window)
                if error.kind != "overflow":
                    raise
                # The provider knows better than our estimate: its window is smaller than this prompt.
                scaled = min(limit, draft.estimate * 4 // 5)
                if not (shorter := await self._compact(window, draft, "context_window_exceeded", scaled)):
                    raise
                window, draft = shorter, await self._draft(shorter)
        return await self._call(draft)

    async def _call_without(self, suspect_ids: set[str], window: Sequence[Message]) -> ModelReply:
        """If the provider takes the prompt without these messages, they were at fault, and leave the window."""
        reply = await self._call(await self._draft([m for m in window if m.id not in suspect_ids]))
        return replace(reply, draft=replace(reply.draft, evicted_ids=[*reply.draft.evicted_ids, *suspect_ids]))

    async def _notes(self, window: Sequence[Message]) -> list[str] | None:
        """What a hook puts before the user's message. None after a turn's first step."""
        ctx, run = self._ctx, self._writer.run
        if run.steps or run.answers or not window:
            return None
        found = await ctx.hooks.call("before_prompt_build", ctx=ctx, message=window[-1].text)
        return [clean(found)] if isinstance(found, str) else []

    async def _draft(self, window: Sequence[Message]) -> Draft:
        writer, tool_set, sources, notes = self._writer, self._tool_set, self._sources, self._extra_notes
        options, conversation = writer.run.options, writer.conversation
        return await draft_prompt(writer.store, self._ctx, conversation, window, tool_set, options, sources, notes)

    async def _compact(self, window: Sequence[Message], draft: Draft, trigger: str, limit: int) -> list[Message]:
        """The window afterwards, or nothing if it can't be made shorter."""
        writer = self._writer
        compactor = Compactor(self._models, self._ctx, self._ctx.agent.compaction, window, draft)
        async with asyncio.timeout_at(self._deadline):
            done = await compactor.compact(trigger, limit, mid_turn=True)
        if done is None:
            return []

        async def store(commit: Commit) -> None:
            await commit.forget(done.evicted)
            await commit.append([done.summary], publish=True)
            commit.change_run(usage=commit.run.usage + done.usage)

        await writer.commit("compaction", store)
        return await messages.in_window(writer.store, writer.conversation.id)

    async def _call(self, draft: Draft) -> ModelReply:
        ctx, writer = self._ctx, self._writer
        in_swarm = writer.conversation.active_agent_id or any(tool.tool_type == NAVIGATION for tool in ctx.tools)
        name = ctx.agent.name if in_swarm else None
        kinds = self._tool_set.streamable(writer.run.options.reply_tool)
        publisher = DeltaPublisher(writer, self.step.id, ctx.agent.id, name, kinds)
        self.draft, started = draft, time.perf_counter_ns()
        async with asyncio.timeout_at(self._deadline):
            on_delta = publisher if writer.run.options.stream_tokens else None
            completion = await self._models.complete((ctx.model, *ctx.fallbacks), draft.prompt, on_delta)
        step = replace(
            self.step,
            model=completion.model,
            usage=completion.usage,
            attempts=completion.attempts,
            model_ns=time.perf_counter_ns() - started,
        )
        return ModelReply(self._message(completion, publisher, name), step, completion.truncated, draft, publisher)

    def _message(self, completion: Completion, publisher: DeltaPublisher, name: str | None) -> Message:
        parts, agent_id = self._tool_set.normalize(completion.parts), self._ctx.agent.id
        if "reasoning" in publisher.streamed:
            for part in parts:
                if isinstance(part, Reasoning) and part not in completion.parts:  # text that turned out to be private
                    publisher(Delta("reasoning", f"\n{part.text}"))
        message = Message(
            id=publisher.message_id,
            created_at=publisher.began_at or now(),
            role="assistant",
            parts=parts,
            agent_id=agent_id,
            step_id=self.step.id,
            name=name,
        )
        waiting = tuple(call.id for call in message.calls if self._tool_set.waits(call.name))
        for_client = tuple(call.id for call in message.calls if call.name in self._tool_set.client)
        return replace(message, awaiting=waiting, client_calls=for_client) if waiting else message
