"""Which parts of each kind of record can hold a copy of a forgotten text, and what the record is without it."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import TypeVar, assert_never

from msgspec.structs import replace

from scrubjay.domain import phrases, recall_notes, redaction
from scrubjay.domain.archives import Passage
from scrubjay.domain.attachments import READ_ATTACHMENT
from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.facts import Fact
from scrubjay.domain.groups import TRANSCRIPT_OF
from scrubjay.domain.messages import (
    ANNOUNCED,
    Decision,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    is_edit_note,
    is_quotation,
    spoken_by,
)
from scrubjay.domain.records import Record, micros
from scrubjay.domain.redaction import DISTINCTIVE, FORGOTTEN
from scrubjay.domain.runs import Run, Step
from scrubjay.domain.schedules import Schedule, ScheduleRun

S = TypeVar("S", str, str | None)
B = TypeVar("B", Block, BlockVersion)
Original = Message | Passage | Block | Fact

# How a group chat's message is stored: `Name (id): text`, with its further lines indented.
_GROUP_CHAT_LINE = re.compile(r"^[^\n():]*\([^\n()]+\): (.*(?:\n  .*)*)", re.MULTILINE)
_DOCUMENT = re.compile(r"\A<file [^\n]*>\n(.*)\n</file>", re.DOTALL)


def _own_texts(record: Original) -> list[str]:
    if isinstance(record, Block | Fact):
        return []
    if isinstance(record, Passage):
        return [record.text.strip()]
    texts = [part.text for part in record.parts if isinstance(part, Text | ToolResult) and not is_edit_note(part)]
    texts += filter(None, map(spoken_by, record.calls))
    texts += [file.text for file in record.files if file.text]
    shown = (part.text for part in record.parts if isinstance(part, Text) and part.file)
    texts += [body for each in shown for body in _DOCUMENT.findall(each) if len(body.strip()) >= DISTINCTIVE]
    if record.role == "user" and record.sender_id:
        spoken = (each.replace("\n  ", "\n") for each in _GROUP_CHAT_LINE.findall(record.text))
        texts += [each for each in spoken if len(each.strip()) >= DISTINCTIVE]
    return list(dict.fromkeys(filter(None, map(str.strip, texts))))


def every_text(message: Message) -> Iterator[str]:
    for part in message.parts:
        match part:
            case Text() | Reasoning():
                yield part.text
            case ToolCall():
                yield part.arguments
            case ToolResult():
                yield from (part.text, *(part.stdout or ()), *(part.stderr or ()))
            case Decision():
                yield part.reason or ""
            case Image():
                pass
            case _:
                assert_never(part)


class Copies:
    """The copies of one message or passage. Each method that takes a record gives it back without them.

    `derived` are texts that go with it: what was saved from it, a fact's text, or a block's sentences that are to go.
    `copied_files` are the ids of the server's copies of its files.
    """

    def __init__(self, original: Original, derived: Sequence[str] = (), copied_files: Collection[str] = ()) -> None:
        self._original, self.texts = original, _own_texts(original)
        self._long_texts = [text for text in self.texts if len(text) >= DISTINCTIVE]
        # What it quotes is another message's text, which others may quote too.
        parts = original.parts if isinstance(original, Message) else ()
        quoted = {part.text.strip() for part in parts if isinstance(part, Text) and is_quotation(part)}
        self._quotable = [text for text in self._long_texts if text not in quoted]
        self.derived = sorted(derived, key=len, reverse=True)
        everything = [*self.texts, *derived]
        self.openings = [each for text in everything for each in redaction.openings(text)]
        self._copied_files = set(copied_files)
        self.file_ids = [*(file.id for file in original.files), *copied_files] if isinstance(original, Message) else []
        self.title_openings = [each for text in everything for each in redaction.title_openings(text)]
        self.phrases = {phrase for text in everything for phrase in phrases.phrases_of(text)}

    def quoted_in(self, *haystacks: str) -> bool:
        return any(redaction.quotes(haystack, text) for haystack in haystacks for text in (*self.texts, *self.derived))

    def quoted_by(self, message: Message) -> bool:
        return self.quoted_in(*every_text(message))

    def _is_later(self, record: Record | None) -> bool:
        original = self._original
        if record is None or not isinstance(original, Message):
            return True
        return micros(record.created_at) >= micros(original.created_at)

    def _without_derived(self, value: str, record: Record | None) -> str:
        return reduce(redaction.redact_words, self.derived, value) if self._is_later(record) else value

    def _texts_for(self, record: Record | None) -> list[str]:
        """A "yes" from before the forgotten message is no copy of it. A passage may itself be the later copy."""
        original = self._original
        if record is None or not isinstance(original, Message) or self._is_later(record):
            return self.texts
        own = {record.id, getattr(record, "run_id", None)} & {original.conversation_id, original.run_id or ""}
        return self.texts if own else self._long_texts

    def text(self, value: S, record: Record | None = None) -> S:
        if not value:
            return value
        return self._without_derived(reduce(redaction.redact, self._texts_for(record), value), record)

    def _title(self, value: S, record: Record) -> S:
        texts = [*self._texts_for(record), *(self.derived if self._is_later(record) else ())]
        return reduce(redaction.redact_title, texts, value) if value else value

    def _distinctive(self, value: str, record: Record) -> str:
        """For prose, in which a short text is likely to stand by chance."""
        return self._without_derived(reduce(redaction.redact, self._long_texts, value), record)

    def block(self, block: B) -> B:
        """A tool's result or a reply may itself be a copy of a block, so only what was saved from those goes."""
        original = self._original
        echo = isinstance(original, Message) and original.role not in ("user", "system")
        texts = [] if echo else self._long_texts
        derived = self.derived if isinstance(block, Block) or self._is_later(block) else []

        def without(value: str) -> str:
            return reduce(redaction.redact_words, derived, reduce(redaction.redact, texts, value))

        return replace(block, value=without(block.value), description=block.description and without(block.description))

    def message(self, message: Message) -> Message:
        """Redacts what the server, a tool or a model wrote. What a person said stays, but not a chat's quote."""
        if message.origin == "prompt":  # with no snapshot, it is rendered from the blocks whenever it is listed
            return replace(message, parts=(), details=None) if self.quoted_by(message) else message
        message = recall_notes.without(message, [self._original.id])  # its line may hold only a snippet
        generated = message.origin in ("note", "repeat", "handoff")
        generated |= not {TRANSCRIPT_OF, ANNOUNCED}.isdisjoint(message.details or ())
        parts = tuple(self._part(part, message, with_text=generated) for part in message.parts)
        if self._may_repeat(message):
            parts = tuple(kept for part in parts if (kept := self._spoken(part, message)) is not None)
        return replace(message, parts=parts)

    def _may_repeat(self, message: Message) -> bool:
        """A reply that equals an earlier one, such as a greeting, is no copy of it."""
        of_reply = isinstance(self._original, Message) and self._original.role == "assistant"
        return self._is_later(message) and (message.role == "summary" or (message.role == "assistant" and not of_reply))

    def _spoken(self, part: Part, message: Message) -> Part | None:
        if isinstance(part, Reasoning):  # a provider refuses reasoning that no longer matches its signature
            return part if self._distinctive(part.text, message) == part.text else None
        if isinstance(part, ToolCall):
            return replace(part, arguments=self._distinctive(part.arguments, message))
        return replace(part, text=self._distinctive(part.text, message)) if isinstance(part, Text) else part

    def _part(self, part: Part, record: Record, *, with_text: bool) -> Part:
        """Tool calls and results are always redacted. Spoken text and images are only `with_text`."""
        if (
            isinstance(part, ToolResult)
            and part.name == READ_ATTACHMENT
            and any(id in part.text for id in self.file_ids)
        ):
            return replace(part, text=FORGOTTEN)
        if isinstance(part, Text | Image) and part.file and part.file.id in self._copied_files:
            return Text(FORGOTTEN, attached=True)
        if with_text and isinstance(part, Text) and part.file and part.file.id in self.file_ids:
            return Text(FORGOTTEN)
        if isinstance(part, ToolResult):
            streams = part.stdout, part.stderr
            stdout, stderr = (lines and tuple(self.text(line, record) for line in lines) for lines in streams)
            return replace(part, text=self.text(part.text, record), stdout=stdout, stderr=stderr)
        if isinstance(part, ToolCall) and (with_text or not spoken_by(part)):
            return replace(part, arguments=self.text(part.arguments, record))
        if not with_text and isinstance(part, Text) and is_quotation(part):
            return replace(part, text=reduce(redaction.redact, self._quotable, part.text))
        if with_text and isinstance(part, Image) and isinstance(self._original, Message):
            return Text(FORGOTTEN) if part in self._original.parts else part
        return replace(part, text=self.text(part.text, record)) if with_text and isinstance(part, Text) else part

    def run(self, run: Run) -> Run:
        options, handoff, error = run.options, run.options.handoff, run.error
        options = replace(
            options,
            handoff=handoff and replace(handoff, text=self.text(handoff.text, run)),
            client_instructions=self.text(options.client_instructions, run),
            user_instructions=self.text(options.user_instructions, run),
            override_system=self.text(options.override_system, run),
        )
        return replace(
            run,
            inbox=tuple(map(self.message, run.inbox)),
            options=options,
            history=replace(run.history, last_output=self.text(run.history.last_output, run)),
            error=error and replace(error, message=self.text(error.message, run)),
        )

    def step(self, step: Step) -> Step:
        """A provider's error may repeat what it was sent."""
        attempts = tuple(replace(each, reason=self.text(each.reason, step)) for each in step.attempts)
        error = step.error and replace(step.error, message=self.text(step.error.message, step))
        return replace(step, attempts=attempts, error=error)

    def conversation(self, conversation: Conversation) -> Conversation:
        return replace(conversation, summary=self._title(conversation.summary, conversation))

    def schedule(self, schedule: Schedule) -> Schedule:
        """Reminders and scheduled messages. A job is its owner's to edit."""
        if schedule.source not in ("agent", "message"):
            return schedule
        job = schedule.job
        job = replace(job, name=self._title(job.name, schedule), message=self.text(job.message, schedule))
        messages = tuple(
            replace(each, parts=tuple(self._part(part, schedule, with_text=True) for part in each.parts))
            for each in schedule.messages
        )
        return replace(schedule, job=job, messages=messages)

    def schedule_run(self, schedule_run: ScheduleRun) -> ScheduleRun:
        name, summary = self._title(schedule_run.name, schedule_run), self._title(schedule_run.summary, schedule_run)
        return replace(schedule_run, name=name, summary=summary, error=self.text(schedule_run.error, schedule_run))

    def outbox_item(self, item: OutboxItem) -> OutboxItem:
        event = item.event | {key: self._title(name, item) for key, name in item.event.items() if key == "name"}
        changed = replace(item, text=self.text(item.text, item), event=event)
        if changed == item:
            return item
        # The text is split anew, or ends with what was sent. The epoch keeps a sender from writing its own copy back.
        return replace(changed, pieces=(FORGOTTEN,) * item.sent or None, epoch=item.epoch + 1)
