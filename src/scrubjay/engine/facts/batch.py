"""Has a model read one batch of a scope's messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain.errors import ModelError
from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import Message, Text, spoken_text
from scrubjay.domain.prompts import Prompt, Usage
from scrubjay.domain.records import from_micros, micros, new_id
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.domain.text import clean
from scrubjay.memory.facts import sources, timeline
from scrubjay.memory.facts.comparison import Verdict, reconcile
from scrubjay.memory.facts.extractor import Statement, extract
from scrubjay.memory.facts.sources import Piece
from scrubjay.memory.forgetting.removed_text import without_removed_text
from scrubjay.memory.stamps import in_zone
from scrubjay.models.catalog import Models
from scrubjay.store import fact_queue, facts
from scrubjay.store.fact_queue import Source
from scrubjay.store.facts import FACTS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

NO_USAGE = Usage(cost_usd=0)
MAX_BATCH_CHARS = 8000
_MAX_KNOWN = 2000  # the newest facts, which are all that a new one is compared with
_QUESTION_CHARS = 200


@dataclass(frozen=True, slots=True)
class Reading:
    pieces: Sequence[Piece]
    known: Sequence[Fact]
    new: Sequence[Fact]
    verdicts: Sequence[Verdict]


@dataclass(slots=True)
class Reader:
    """`usage` adds up as it works."""

    store: Store
    models: Models
    ctx: RunContext
    scope: Scope
    usage: Usage = NO_USAGE

    @property
    def max_chars(self) -> int:
        """Leaves half of a small window for the instructions and the answer, even at one token a character."""
        return max(min(MAX_BATCH_CHARS, self.ctx.context_window // 2), 500)

    async def batch_of(self, waiting: Sequence[Source], max_messages: int) -> list[Piece]:
        shown = await without_removed_text(self.store, self.scope.agent_id, [each.message for each in waiting])
        texts = {each.id: self.ctx.mask(sources.stated_in(each, self.scope)) for each in shown}
        return next(sources.batches(waiting, lambda each: texts.get(each.id, ""), max_messages, self.max_chars))

    async def read(self, pieces: Sequence[Piece]) -> Reading:
        statements = [await self.statement(piece) for piece in pieces if piece.text.strip()]
        said = {piece.source.message.id: _aware(piece.source.message.created_at) for piece in pieces}
        found = await extract(self._ask, statements) if statements else []
        held = await facts.of_scopes(self.store, [self.scope.id], _MAX_KNOWN) if found else []
        candidates, new = [], []
        for each in found:
            fact = Fact(
                id=new_id("fact"),
                scope_id=self.scope.id,
                text=clean(each.text),
                topic=clean(each.topic),
                quote=each.quote,
                message_id=each.message_id,
                valid_from=said[each.message_id],
                core=each.core,
            )
            if not (fact.deleted or timeline.is_retracted(fact, held)):
                candidates.append(each)
                new.append(fact)
        known = [fact for fact in held if fact.current]
        return Reading(pieces, known, new, await reconcile(self._ask, known, candidates) if new else [])

    async def save(self, tx: Tx, reading: Reading) -> int | None:
        """Returns how many facts were added. None if some of the batch was forgotten meanwhile: it is read again."""
        for piece in sorted(reading.pieces, key=lambda piece: piece.source.seq):
            if await MESSAGES.lock_if_exists(tx, piece.source.message.id) != piece.source.message:
                return None
        held = await facts.of_scopes(tx, [self.scope.id], _MAX_KNOWN) if reading.new else []
        changed, new_ids = (
            timeline.merge(held, reading.known, reading.new, reading.verdicts),
            {f.id for f in reading.new},
        )
        for fact in changed:
            await (FACTS.insert(tx, fact) if fact.id in new_ids else FACTS.update(tx, fact))
        await fact_queue.update(
            tx,
            [
                ("read" if piece.read_chars is None else "waiting", piece.read_chars or 0, 0, piece.source.seq)
                for piece in reading.pieces
            ],
        )
        return sum(fact.id in new_ids for fact in changed)

    async def _ask(self, prompt: Prompt) -> str:
        own = self.ctx.model_settings
        settings = replace(prompt.settings, endpoint=own.endpoint, public_only=own.public_only)
        chain = [self.ctx.model, *self.ctx.fallbacks]
        completion = await self.models.complete(chain, replace(prompt, settings=settings))
        self.usage += completion.usage
        if completion.truncated:
            raise ModelError("empty", f"{completion.model} reached its output limit before it had listed the facts.")
        return "\n".join(part.text for part in completion.parts if isinstance(part, Text))

    async def statement(self, piece: Piece) -> Statement:
        message = piece.source.message
        said_at = in_zone(message.created_at, message.timezone or self.ctx.timezone)
        question = None if piece.source.read_chars else await self._question(piece.source)
        return Statement(message.id, piece.text, said_at, await self._speaker(message), question)

    async def _speaker(self, message: Message) -> str | None:
        if self.scope.audience == OWNER and message.sender_id and message.run_id:
            # With dm_scope = "main", what other people say of themselves must not become facts about the owner.
            run = await RUNS.find(self.store, message.run_id)
            if (sender := run and run.request.sender) and not sender.owner:
                return sender.name or message.sender_id
        return sources.speaker_of(message, self.scope)

    async def _question(self, source: Source) -> str | None:
        for earlier in await fact_queue.messages_before(self.store, source):
            if earlier.role == "user" and not earlier.origin:
                break
            if earlier.role == "assistant" and spoken_text(earlier):
                shown = await without_removed_text(self.store, self.scope.agent_id, [earlier])
                return self.ctx.mask("".join(map(spoken_text, shown)))[-_QUESTION_CHARS:]
        return None


def _aware(moment: datetime) -> datetime:
    return from_micros(micros(moment))
