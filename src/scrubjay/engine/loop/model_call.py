"""One step's model call: draft the prompt, compact if it is too large, and ask."""

import asyncio
import dataclasses
import logging
import time
from collections.abc import Sequence
from datetime import timedelta

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain.errors import PromptRefused, ScrubjayError
from scrubjay.domain.messages import MAX_CALLS, Message, Reasoning
from scrubjay.domain.navigation import NAVIGATION
from scrubjay.domain.omissions import LearnedLimits, Omissions
from scrubjay.domain.prompts import Attempt, Completion, Delta, Retry
from scrubjay.domain.records import micros, new_id, now
from scrubjay.domain.runs import PromptTrace, Step
from scrubjay.domain.text import clean
from scrubjay.engine.loop.compaction import COMPACTION_THRESHOLD, Compactor
from scrubjay.engine.loop.prompt_builder import Draft, PromptSources, draft_prompt
from scrubjay.engine.loop.recovery import Recovery, omit_reasoning
from scrubjay.engine.loop.speech import Speech
from scrubjay.engine.loop.tool_set import ToolSet
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.writer import DeltaPublisher, RunWriter
from scrubjay.store import messages
from scrubjay.store.sql import Store

log = logging.getLogger(__name__)

_SIZE_KEPT_FOR = timedelta(hours=1)  # a server can be restarted with a larger window


class SystemPromptTooLarge(ScrubjayError):
    pass


class ModelReply(Struct, frozen=True):
    """A model's answer that is not stored yet."""

    message: Message
    step: Step
    truncated: bool
    draft: Draft
    publisher: DeltaPublisher
    limits: LearnedLimits

    async def store(self, commit: Commit) -> Step:
        """Writes the message, and returns its step for the caller to insert."""
        step, draft, run = self.step, self.draft, commit.run
        await draft.save(commit, step.usage.prompt_tokens, step.context_window)
        if self.limits != commit.conversation.limits_of(self.limits.model):
            commit.change_conversation(limits=self.limits)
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
    return PromptTrace(
        draft.view.digest,
        generation,
        last_seq,
        prompt.require_tool,
        prompt.settings,
        draft.timezone,
        omissions=draft.omissions,
    )


def _window_below(refused_tokens: int) -> int:
    """A guess at the real window of a model that refused this much. It errs low, to leave room for the reply."""
    return refused_tokens * 4 // 5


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
        self._limits = writer.conversation.limits_of(ctx.model)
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

    async def ask(self, store: Store, window: Sequence[Message]) -> ModelReply:
        """The first draft reads from `store`, which may have its answers at hand."""
        self._extra_notes = await self._notes(window)
        draft, limit = await self.build(window, store=store), self._ctx.context_window
        if draft.head_tokens > limit:
            raise SystemPromptTooLarge(
                f"The system message, memory blocks and tools take about {draft.head_tokens} tokens, "
                f"more than the context window of {limit}. Shorten them, or raise context_window_limit."
            )
        if (full := self._exceeded_limit(draft)) and (
            shorter := await self._compact(window, draft, "context_window_threshold", full)
        ):
            window, draft = shorter, await self.build(shorter)
        try:
            return await self._call(draft)
        except PromptRefused as refusal:
            return await self._recover(refusal, window, draft)

    def _exceeded_limit(self, draft: Draft) -> int | None:
        """If the draft nearly fills the window, or a size that the model has lately refused: that, in our tokens."""
        limit, learned = self._ctx.context_window, self._limits
        if learned.refused_tokens and learned.refused_at and now() - learned.refused_at < _SIZE_KEPT_FOR:
            real = _window_below(learned.refused_tokens)
            if draft.estimate > COMPACTION_THRESHOLD * real:
                return min(real, limit)
        if draft.tokens > COMPACTION_THRESHOLD * limit:
            # Without the floor, a provider's wrong count would have the summary written a few letters at a time.
            return max(limit * min(draft.estimate, draft.tokens) // draft.tokens, limit // 8)
        return None

    async def _recover(self, refusal: PromptRefused, window: Sequence[Message], refused: Draft) -> ModelReply:
        error, recovery = refusal, Recovery(self, window, refused, self._writer.run.id)
        async for draft in recovery.drafts(refusal.kind):
            if error.kind == "overflow":
                self._limits = replace(self._limits, refused_tokens=refused.estimate, refused_at=now())
            try:
                reply = await self._call(draft)
            except PromptRefused as again:
                error, refused = again, draft
            else:
                log.warning("%s was answered after a refusal: %s", self._writer.run.id, refusal)
                first = Attempt(self._ctx.model, refusal.kind, str(refusal))
                step = replace(reply.step, attempts=(first, *reply.step.attempts))
                evicted_ids = [*draft.evicted_ids, *(message.id for message in recovery.left_out)]
                return replace(reply, step=step, draft=replace(reply.draft, evicted_ids=evicted_ids))
        raise refusal

    async def is_accepted(self, draft: Draft) -> bool:
        try:
            async with asyncio.timeout_at(self._deadline):
                usage = (await self._models.complete((self._ctx.model, *self._ctx.fallbacks), draft.prompt)).usage
        except PromptRefused:
            return False

        async def store(commit: Commit) -> None:
            commit.change_run(usage=commit.run.usage + usage)

        await self._writer.commit("probe", store)
        return True

    async def shorten(self, window: Sequence[Message], draft: Draft, *, everything: bool) -> list[Message]:
        limit = min(self._ctx.context_window, _window_below(draft.estimate))
        return await self._compact(window, draft, "context_window_exceeded", limit, everything=everything)

    async def _notes(self, window: Sequence[Message]) -> list[str] | None:
        """What a hook puts before the user's message. None after a turn's first step."""
        ctx, run = self._ctx, self._writer.run
        if run.steps or run.answers or not window:
            return None
        found = await ctx.hooks.call("before_prompt_build", ctx=ctx, message=window[-1].text)
        return [clean(found)] if isinstance(found, str) else []

    async def build(
        self,
        window: Sequence[Message],
        omissions: Omissions | None = None,
        *,
        recall: bool = True,
        store: Store | None = None,
    ) -> Draft:
        writer, tool_set, sources, notes = self._writer, self._tool_set, self._sources, self._extra_notes
        options, conversation = writer.run.options, writer.conversation
        ctx = self._ctx if recall else dataclasses.replace(self._ctx, recall=0)
        store = store or writer.store
        return await draft_prompt(store, ctx, conversation, window, tool_set, options, sources, notes, omissions)

    async def _compact(
        self, window: Sequence[Message], draft: Draft, trigger: str, limit: int, *, everything: bool = False
    ) -> list[Message]:
        """The window afterwards, or nothing if it can't be made shorter."""
        writer = self._writer
        compactor = Compactor(self._models, self._ctx, self._ctx.agent.compaction, window, draft)
        async with asyncio.timeout_at(self._deadline):
            done = await compactor.compact(trigger, limit, mid_turn=True, everything=everything)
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
        speech = Speech(publisher, parallel=self._tool_set.parallel) if "speech" in kinds else None
        self.draft, started = draft, time.perf_counter_ns()
        chain = (ctx.model, *ctx.fallbacks)
        on_delta = (speech or publisher) if writer.run.options.stream_tokens else None
        try:
            async with asyncio.timeout_at(self._deadline):
                completion = await self._models.complete(chain, draft.prompt, on_delta, self._note_retry)
        finally:  # a step that fails has taken time too
            self.step = replace(self.step, model_ns=self.step.model_ns + time.perf_counter_ns() - started)
        step = replace(
            self.step,
            model=completion.model,
            usage=completion.usage,
            attempts=completion.attempts,
            form=completion.form,
        )
        if completion.stale_reasoning:  # what it has just thought is bound to the prompt without it
            draft = replace(draft, omissions=omit_reasoning(draft.prompt.messages, draft.omissions))
        message = self._message(completion, publisher, name)
        if "reasoning" in publisher.streamed and not (speech and speech.showed_private_text):
            for part in message.parts:
                if isinstance(part, Reasoning) and part not in completion.parts:  # text that turned out to be private
                    publisher(Delta("reasoning", f"\n{part.text}"))
        if speech and not speech.finish(message):
            publisher.withdraw("speech")
        limits = replace(self._limits, omissions=draft.omissions)
        return ModelReply(message, step, completion.truncated, draft, publisher, limits)

    def _note_retry(self, retry: Retry) -> None:
        self.step = replace(self.step, retries=(*self.step.retries, retry))

    def _message(self, completion: Completion, publisher: DeltaPublisher, name: str | None) -> Message:
        parts, agent_id = self._tool_set.normalize(completion.parts), self._ctx.agent.id
        message = Message(
            id=publisher.message_id,
            created_at=publisher.began_at or now(),
            role="assistant",
            parts=parts,
            agent_id=agent_id,
            step_id=self.step.id,
            name=name,
        )
        calls = message.calls[:MAX_CALLS]
        waiting = tuple(call.id for call in calls if self._tool_set.waits(call.name))
        for_client = tuple(call.id for call in calls if call.name in self._tool_set.client)
        return replace(message, awaiting=waiting, client_calls=for_client) if waiting else message
