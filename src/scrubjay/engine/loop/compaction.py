"""Replaces a window's older messages with a summary."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain.agents import CompactionSettings
from scrubjay.domain.attachments import map_images
from scrubjay.domain.errors import ModelError, NotFound, PromptRefused
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.omissions import apply_omissions, images_of, without_images
from scrubjay.domain.prompts import ModelSettings, Usage
from scrubjay.domain.records import fields_of
from scrubjay.engine.loop.prompt_builder import Draft
from scrubjay.memory.compaction import to_evict
from scrubjay.memory.forgetting.removed_text import apply_masks
from scrubjay.memory.prompt_history import message_tokens, model_messages, visible_to
from scrubjay.memory.prompt_secrets import PromptMask
from scrubjay.memory.summarizer import Summarizer
from scrubjay.models.catalog import Models

log = logging.getLogger(__name__)

COMPACTION_THRESHOLD = 0.9  # of the window
_MAX_KEPT = 0.7  # of the window, so that a compaction always buys some turns
_ACCOUNT_FAILURES = ("rate_limit", "auth", "auth_permanent", "billing")


@dataclass(frozen=True, slots=True)
class Compaction:
    summary: Message
    evicted: Sequence[str]
    usage: Usage


@dataclass(frozen=True, slots=True)
class Compactor:
    models: Models
    ctx: RunContext
    settings: CompactionSettings
    window: Sequence[Message]
    draft: Draft

    async def compact(self, trigger: str, limit: int, *, mid_turn: bool, everything: bool = False) -> Compaction | None:
        """None if nothing can be evicted. `limit` is in estimated tokens.

        With `everything`, all before the turn goes, and a summary that is alone there is written again, shorter.
        """
        ctx, settings, draft = self.ctx, self.settings, self.draft
        summarizer = Summarizer(self.models, settings, limit, ctx.timezone)
        share = (
            settings.sliding_window_percentage if settings.mode.endswith("sliding_window") and not everything else 1.0
        )
        room = limit * min(1 - settings.sliding_window_percentage, _MAX_KEPT)
        shown = PromptMask(ctx.mask.secrets).window(
            apply_omissions(apply_masks(self.window, draft.view.masks), draft.omissions)
        )
        leaving = to_evict(shown, share, int(room) - draft.head_tokens, mid_turn=mid_turn)
        if everything and not leaving:
            leaving = [
                message for message in shown if message.role == "summary" and len(message.text) > summarizer.max_chars
            ]
        if not leaving or (mid_turn and trigger != "manual" and self._is_futile(leaving)):
            return None
        await ctx.hooks.call("before_compaction", ctx=ctx)
        try:
            text = await self._summary(summarizer, leaving, limit, trigger == "context_window_exceeded")
        except ModelError as error:
            if trigger == "manual":
                raise
            log.warning("No summary could be written for %s: %s", ctx.agent.name, error)
            if trigger == "context_window_threshold" and draft.tokens <= ctx.context_window:
                return None  # the prompt still fits, so nothing need be dropped yet
            if error.kind in _ACCOUNT_FAILURES and not isinstance(error, PromptRefused):
                raise  # the turn would fail too, and the summary can be written later
            text = summarizer.stand_in(leaving)
        await ctx.hooks.call("after_compaction", ctx=ctx, summary=text)
        count = 1 + sum(message.origin != "note" for message in self.window)  # the system message counts
        stats = {
            "trigger": trigger,
            "context_window": ctx.context_window,
            "context_tokens_before": draft.tokens,
            "context_tokens_after": max(draft.head_tokens, draft.estimate - message_tokens(leaving)) + len(text) // 4,
            "messages_count_before": count,
            "messages_count_after": count + 1 - sum(message.origin != "note" for message in leaving),
            **fields_of(summarizer.usage, "prompt_tokens", "completion_tokens"),
            "cost_usd": summarizer.usage.cost_usd,
        }
        details = {"stats": stats, "acknowledged": settings.prompt_acknowledgement}
        summary = new_message("summary", text, details=details, agent_id=ctx.agent.id)
        if trigger == "manual":  # it has no turn to tell how old its sources are
            summary = replace(summary, created_at=draft.made_at)
        return Compaction(summary, [message.id for message in leaving], summarizer.usage)

    def _is_futile(self, leaving: Sequence[Message]) -> bool:
        """Whether what must stay is too large by itself, so that the history would be given up for nothing."""
        ctx, gone = self.ctx, {message.id for message in leaving}
        staying = [message for message in self.window if message.id not in gone]
        shown = model_messages(staying, ctx.agent.id, ctx.context_window, ctx.timezone)
        return message_tokens(shown) > ctx.context_window

    async def _summary(self, summarizer: Summarizer, leaving: Sequence[Message], limit: int, refused: bool) -> str:
        ctx, settings = self.ctx, self.settings
        chain = [ctx.model, *ctx.fallbacks]
        if settings.mode.startswith("self_"):
            with suppress(ModelError):
                shown = model_messages(leaving, ctx.agent.id, ctx.context_window, ctx.timezone)
                # Only the draft has the images' data, and one that the budget keeps out of it stays out.
                loaded = {image.file: image for m in self.draft.prompt.messages for image in images_of(m) if image.file}
                shown = [
                    map_images(m, lambda image: loaded.get(image.file, image) if image.file else image) for m in shown
                ]
                shown = [without_images(message, lambda image: not image.url) for message in shown]
                return await summarizer.in_own_context(chain, replace(self.draft.prompt, messages=shown))
        elif settings.model:
            with suppress(NotFound):
                limit = (await self.models.prepare(settings.model)).context_window
                chain = list(dict.fromkeys([settings.model, *chain]))
        own, given = ctx.model_settings, settings.model_settings or ModelSettings()
        model_settings = replace(given, endpoint=own.endpoint, public_only=own.public_only)
        return await summarizer.from_transcript(
            chain, model_settings, visible_to(ctx.agent.id, leaving), limit, after_refusal=refused
        )
