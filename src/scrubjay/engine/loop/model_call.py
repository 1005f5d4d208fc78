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
from scrubjay.engine.loop.compaction import TRIGGER, Compactor
from scrubjay.engine.loop.prompt_builder import Draft, PromptSources, draft_prompt
from scrubjay.engine.loop.tool_set import ToolSet
from scrubjay.engine.runs.commit import Commit
from scrubjay.engine.runs.writer import DeltaPublisher, RunWriter
from scrubjay.models.catalog import Models
from scrubjay.store import messages

OVERFLOW_RETRIES = 3


class SystemPromptTooLarge(ScrubjayError):
    pass


class Reply(Struct, frozen=True):
    """A model's answer that is not stored yet."""

    message: Message
    step: Step
    truncated: bool
    draft: Draft
    dictation: DeltaPublisher

    async def store(self, commit: Commit) -> Step:
        """Writes the message, and returns its step for the caller to insert."""
        step, draft, run = self.step, self.draft, commit.run
        await draft.save(commit, step.usage.prompt_tokens, step.context_window)
        said = [self.message] if self.message.parts else []
        seqs = await commit.append(said, announce=True, streamed=self.dictation.streamed)
        commit.change_run(
            steps=run.steps + 1,
            usage=run.usage + step.usage,
            context_tokens=step.usage.prompt_tokens + step.usage.completion_tokens - step.usage.reasoning_tokens,
            ttft_ns=run.ttft_ns or (self.dictation.first_at or time.time_ns()) - micros(run.created_at) * 1000,
        )
        last_seq = seqs[0] - 1 if seqs else await messages.last_seq(commit.tx, run.conversation_id)
        return replace(step, trace=trace_of(draft, commit, last_seq))


def trace_of(draft: Draft, commit: Commit, last_seq: int) -> PromptTrace:
    prompt = draft.prompt
    return PromptTrace(
        draft.view.digest, commit.conversation.generation, last_seq, prompt.require_tool, prompt.settings
    )


def _suspects(context: Sequence[Message], run_id: str) -> set[str]:
    """Earlier turns' messages that a provider may refuse now: those with images, and input that none has accepted."""
    suspects, accepted = set(), False
    for message in reversed(context):
        accepted = accepted or message.role == "assistant"
        images = any(isinstance(part, Image) for part in message.parts) or any(r.images for r in message.results)
        unheard = not accepted and message.run_id and message.role != "summary" and message.origin != "note"
        if message.run_id != run_id and (images or unheard):
            suspects.add(message.id)
    return suspects


class ModelCall:
    def __init__(
        self,
        models: Models,
        sources: PromptSources,
        journal: RunWriter,
        ctx: RunContext,
        menu: ToolSet,
        deadline: float | None,
    ) -> None:
        self._models, self._sources = models, sources
        self._journal, self._ctx, self._menu, self._deadline = journal, ctx, menu, deadline
        self.draft: Draft | None = None  # the last one sent
        self.step = Step(
            id=new_id("step"),
            run_id=journal.run.id,
            agent_id=ctx.agent.id,
            conversation_id=journal.conversation.id,
            model=ctx.model,
            context_window=ctx.context_window,
        )

    async def ask(self, context: Sequence[Message]) -> Reply:
        asides = await self._asides(context)
        draft, window = await self._draft(context, asides), self._ctx.context_window
        if draft.head_tokens > window:
            raise SystemPromptTooLarge(
                f"The system message, memory blocks and tools take about {draft.head_tokens} tokens, "
                f"more than the context window of {window}. Shorten them, or raise context_window_limit."
            )
        if draft.tokens > TRIGGER * window:
            # The floor is for a provider whose count is wild: the summary would be written a few letters at a time.
            scaled = max(window * min(draft.estimate, draft.tokens) // draft.tokens, window // 8)
            if shorter := await self._compact(context, draft, "context_window_threshold", scaled):
                context, draft = shorter, await self._draft(shorter, asides)
        for _ in range(OVERFLOW_RETRIES):
            try:
                return await self._call(draft)
            except ModelError as error:
                if error.kind == "format" and (suspects := _suspects(context, self._journal.run.id)):
                    return await self._call_without(suspects, context, asides)
                if error.kind != "overflow":
                    raise
                # The provider knows better than our estimate: its window is smaller than this prompt.
                scaled = min(window, draft.estimate * 4 // 5)
                if not (shorter := await self._compact(context, draft, "context_window_exceeded", scaled)):
                    raise
                context, draft = shorter, await self._draft(shorter, asides)
        return await self._call(draft)

    async def _call_without(self, suspects: set[str], context: Sequence[Message], asides: Sequence[str]) -> Reply:
        """If the provider takes the prompt without these messages, they were at fault, and leave the context."""
        reply = await self._call(await self._draft([m for m in context if m.id not in suspects], asides))
        return replace(reply, draft=replace(reply.draft, folded=[*reply.draft.folded, *suspects]))

    async def _asides(self, context: Sequence[Message]) -> list[str]:
        """What is put before the user's message, at a turn's first step."""
        ctx, run, recall = self._ctx, self._journal.run, self._sources.recall
        if run.steps or run.answers or not context:
            return []
        found = [await ctx.hooks.call("before_prompt_build", ctx=ctx, message=context[-1].text)]
        if ctx.recall:
            found.append(await recall(self._journal.store, ctx, context[-1]))
        return [clean(text) for text in found if isinstance(text, str)]

    async def _draft(self, context: Sequence[Message], asides: Sequence[str]) -> Draft:
        journal, sections = self._journal, self._sources.sections
        where = (journal.store, self._ctx, journal.conversation)
        return await draft_prompt(*where, context, self._menu, journal.run.options, sections, asides)

    async def _compact(self, context: Sequence[Message], draft: Draft, trigger: str, window: int) -> list[Message]:
        """The context afterwards, or nothing if it can't be made shorter."""
        journal, compactor = (
            self._journal,
            Compactor(self._models, self._ctx, self._ctx.agent.compaction, context, draft),
        )
        async with asyncio.timeout_at(self._deadline):
            done = await compactor.compact(trigger, window, mid_turn=True)
        if done is None:
            return []

        async def store(commit: Commit) -> None:
            await commit.forget(done.evicted)
            await commit.append([done.summary], announce=True)
            commit.change_run(usage=commit.run.usage + done.usage)

        await journal.commit("compaction", store)
        return await messages.in_context(journal.store, journal.conversation.id)

    async def _call(self, draft: Draft) -> Reply:
        ctx, journal = self._ctx, self._journal
        in_swarm = journal.conversation.active_agent_id or any(tool.tool_type == NAVIGATION for tool in ctx.tools)
        name = ctx.agent.name if in_swarm else None
        kinds = self._menu.streamable(journal.run.options.reply_tool)
        dictation = DeltaPublisher(journal, self.step.id, ctx.agent.id, name, kinds)
        self.draft, started = draft, time.perf_counter_ns()
        async with asyncio.timeout_at(self._deadline):
            on_delta = dictation if journal.run.options.stream_tokens else None
            completion = await self._models.complete((ctx.model, *ctx.fallbacks), draft.prompt, on_delta)
        step = replace(
            self.step,
            model=completion.model,
            usage=completion.usage,
            attempts=completion.attempts,
            model_ns=time.perf_counter_ns() - started,
        )
        return Reply(self._message(completion, dictation, name), step, completion.truncated, draft, dictation)

    def _message(self, completion: Completion, dictation: DeltaPublisher, name: str | None) -> Message:
        parts, agent_id = self._menu.vet(completion.parts), self._ctx.agent.id
        if "reasoning" in dictation.streamed:
            for part in parts:
                if isinstance(part, Reasoning) and part not in completion.parts:  # text that turned out to be private
                    dictation(Delta("reasoning", f"\n{part.text}"))
        said = Message(
            id=dictation.message_id,
            created_at=dictation.began_at or now(),
            role="assistant",
            parts=parts,
            agent_id=agent_id,
            step_id=self.step.id,
            name=name,
        )
        waiting = tuple(call.id for call in said.calls if self._menu.waits(call.name))
        for_client = tuple(call.id for call in said.calls if call.name in self._menu.client)
        return replace(said, awaiting=waiting, client_calls=for_client) if waiting else said
