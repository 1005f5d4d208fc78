"""Which parts of each kind of record can hold a copy of a forgotten text, and what the record is without it."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import TypeVar, assert_never

from msgspec.structs import replace

from scrubjay.domain import redaction
from scrubjay.domain.archives import Passage
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.deliveries import Parcel
from scrubjay.domain.groups import TRANSCRIPT_OF
from scrubjay.domain.messages import Decision, Image, Message, Part, Reasoning, Text, ToolCall, ToolResult, spoken_by
from scrubjay.domain.records import Record, micros
from scrubjay.domain.redaction import DISTINCTIVE, FORGOTTEN
from scrubjay.domain.runs import Run, Step
from scrubjay.domain.schedules import Firing, Schedule

S = TypeVar("S", str, str | None)

# How a group chat's message is stored: `Name (id): text`, with its further lines indented.
_SAID_IN_GROUP = re.compile(r"^[^\n():]*\([^\n()]+\): (.*(?:\n  .*)*)", re.MULTILINE)


def _own_texts(record: Message | Passage) -> list[str]:
    if isinstance(record, Passage):
        return [record.text.strip()]
    texts = [part.text for part in record.parts if isinstance(part, Text | ToolResult)]
    texts += filter(None, map(spoken_by, record.calls))
    if record.role == "user" and record.sender_id:
        said = (each.replace("\n  ", "\n") for each in _SAID_IN_GROUP.findall(record.text))
        texts += [each for each in said if len(each.strip()) >= DISTINCTIVE]
    return list(dict.fromkeys(filter(None, map(str.strip, texts))))


def _every_text(message: Message) -> Iterator[str]:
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
    """The copies of one message or passage. Each method that takes a record gives it back without them."""

    def __init__(self, original: Message | Passage) -> None:
        self._original, self.texts = original, _own_texts(original)
        self.openings = [each for text in self.texts for each in redaction.openings(text)]
        self.title_openings = [each for text in self.texts for each in redaction.title_openings(text)]

    def quoted_in(self, *haystacks: str) -> bool:
        return any(redaction.quotes(haystack, text) for haystack in haystacks for text in self.texts)

    def quoted_by(self, message: Message) -> bool:
        return self.quoted_in(*_every_text(message))

    def _texts_for(self, record: Record | None) -> list[str]:
        """A "yes" from before the forgotten message is no copy of it. A passage may itself be the later copy."""
        original = self._original
        if record is None or isinstance(original, Passage) or micros(record.created_at) >= micros(original.created_at):
            return self.texts
        own = {record.id, getattr(record, "run_id", None)} & {original.conversation_id, original.run_id or ""}
        return [text for text in self.texts if own or len(text) >= DISTINCTIVE]

    def text(self, value: S, record: Record | None = None) -> S:
        return reduce(redaction.redact, self._texts_for(record), value) if value else value

    def _title(self, value: S, record: Record) -> S:
        return reduce(redaction.redact_title, self._texts_for(record), value) if value else value

    def message(self, message: Message) -> Message:
        """Redacts what the server or a tool wrote. What a person or a model said is left as it is."""
        if message.origin == "prompt":  # with no snapshot, it is rendered from the blocks whenever it is listed
            return replace(message, parts=(), details=None) if self.quoted_by(message) else message
        generated = message.origin in ("note", "repeat", "handoff") or TRANSCRIPT_OF in (message.details or ())
        return replace(message, parts=tuple(self._part(part, message, said=generated) for part in message.parts))

    def _part(self, part: Part, record: Record, *, said: bool) -> Part:
        if isinstance(part, ToolResult):
            stdout, stderr = (
                lines and tuple(self.text(line, record) for line in lines) for lines in (part.stdout, part.stderr)
            )
            return replace(part, text=self.text(part.text, record), stdout=stdout, stderr=stderr)
        if isinstance(part, ToolCall) and (said or not spoken_by(part)):
            return replace(part, arguments=self.text(part.arguments, record))
        if said and isinstance(part, Image) and isinstance(self._original, Message) and part in self._original.parts:
            return Text(FORGOTTEN)
        return replace(part, text=self.text(part.text, record)) if said and isinstance(part, Text) else part

    def run(self, run: Run) -> Run:
        handoff, error = run.options.handoff, run.error
        return replace(
            run,
            inbox=tuple(map(self.message, run.inbox)),
            options=replace(run.options, handoff=handoff and replace(handoff, text=self.text(handoff.text, run))),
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
            replace(each, parts=tuple(self._part(part, schedule, said=True) for part in each.parts))
            for each in schedule.messages
        )
        return replace(schedule, job=job, messages=messages)

    def firing(self, firing: Firing) -> Firing:
        name, summary = self._title(firing.name, firing), self._title(firing.summary, firing)
        return replace(firing, name=name, summary=summary, error=self.text(firing.error, firing))

    def parcel(self, parcel: Parcel) -> Parcel:
        event = parcel.event | {key: self._title(name, parcel) for key, name in parcel.event.items() if key == "name"}
        changed = replace(parcel, text=self.text(parcel.text, parcel), event=event)
        if changed == parcel:
            return parcel
        # The text is split anew, or ends with what was sent. The epoch keeps a sender from writing its own copy back.
        return replace(changed, pieces=(FORGOTTEN,) * parcel.sent or None, epoch=parcel.epoch + 1)
