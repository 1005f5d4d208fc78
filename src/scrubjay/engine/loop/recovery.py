"""Finds a form of the conversation that the model takes, after it has refused one.

The words and status of a refusal say little, so this goes by what is accepted. History is summarised only once the
model has taken the turn without it, or has said that the prompt is too long.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Protocol

from msgspec.structs import replace

from scrubjay.domain.errors import FailureKind
from scrubjay.domain.messages import Message
from scrubjay.domain.omissions import Omissions, apply_omissions, has_reasoning, images_of
from scrubjay.engine.loop.prompt_builder import Draft
from scrubjay.memory.compaction import to_evict
from scrubjay.memory.prompt_history import message_tokens

Window = Sequence[Message]

_SHORT_TURN = 500  # tokens; a longer turn may itself be why the summary doesn't fit


class Prompter(Protocol):
    async def build(self, window: Window, omissions: Omissions, *, recall: bool) -> Draft: ...

    async def is_accepted(self, draft: Draft) -> bool:
        """Asks the model, and discards its answer."""

    async def shorten(self, window: Window, draft: Draft, *, everything: bool) -> Window:
        """Compacts, and gives the window afterwards, or nothing if it can't be made shorter."""


def omit_reasoning(window: Window, omissions: Omissions) -> Omissions:
    last = next((m for m in reversed(apply_omissions(window, omissions)) if has_reasoning(m)), None)
    return replace(omissions, reasoning_through=last.id) if last else omissions


def _unanswered(window: Window) -> list[Message]:
    """The input since the model last spoke."""
    start = next((at + 1 for at in reversed(range(len(window))) if window[at].role == "assistant"), 0)
    return [m for m in window[start:] if m.run_id and m.role in ("user", "system") and m.origin != "note"]


def _without(window: Window, gone: Window) -> list[Message]:
    ids = {message.id for message in gone}
    return [message for message in window if message.id not in ids]


class Recovery:
    def __init__(self, prompter: Prompter, window: Window, refused: Draft, run_id: str) -> None:
        self._prompter, self._window, self._refused, self._run_id = prompter, window, refused, run_id
        self.left_out: list[Message] = []  # they leave the window if the model then answers
        self._recall = True

    async def drafts(self, kind: FailureKind) -> AsyncIterator[Draft]:
        """What to try, until one is answered. There are at most 15, and up to three questions to `is_accepted`."""
        if kind != "overflow":
            # Any other status may be an outage, which must cost the conversation nothing.
            doubtful = kind != "format"
            if doubtful and not await self._takes_turn():
                return
            if doubtful:
                yield await self._draft(self._refused.omissions)
            for omissions in self._lighter():
                yield await self._draft(omissions)
            if not (doubtful or await self._takes_turn()):
                return
            if not (doubtful or self._recall):
                yield await self._draft(self._refused.omissions)
            failed = [message for message in _unanswered(self._window) if message.run_id != self._run_id]
            if failed and not await self._takes_turn(failed):
                self.left_out += failed
                yield await self._draft(self._refused.omissions)
        for everything in (False, False, True):
            window, draft = _without(self._window, self.left_out), await self._draft(self._refused.omissions)
            if shorter := await self._prompter.shorten(window, draft, everything=everything):
                self._window = shorter
                yield await self._draft(self._refused.omissions)
        for omissions in self._lighter():
            yield await self._draft(omissions)
        turn, summaries = self._turn(), [message for message in self._window if message.role == "summary"]
        only_summary = all(m.origin == "note" for m in _without(self._window, [*turn, *summaries, *self.left_out]))
        if summaries and only_summary and message_tokens(turn) <= _SHORT_TURN:
            self.left_out += summaries
            yield await self._draft(self._lightest())

    async def _draft(self, omissions: Omissions) -> Draft:
        return await self._prompter.build(_without(self._window, self.left_out), omissions, recall=self._recall)

    def _lighter(self) -> Iterator[Omissions]:
        """Without reasoning, then without more and more images. An image that was just sent is never left out."""
        window, known = _without(self._window, self.left_out), self._refused.omissions
        if (omissions := omit_reasoning(window, known)) != known:
            yield omissions
        fresh = {message.id for message in _unanswered(window) if message.run_id == self._run_id}
        shown = [m for m in apply_omissions(window, known) if m.id not in fresh and images_of(m)]
        earlier = sum(message.run_id != self._run_id for message in shown)
        for count in sorted({len(shown) // 2, earlier, len(shown)} - {0}):
            yield replace(omissions, images_through=shown[count - 1].id)

    def _lightest(self) -> Omissions:
        return [self._refused.omissions, *self._lighter()][-1]

    def _turn(self) -> list[Message]:
        """What no compaction would take away."""
        kept = _without(self._window, to_evict(self._window, 1, 0, mid_turn=True))
        return [message for message in kept if message.role != "summary" and message.origin != "note"]

    async def _takes_turn(self, before: Window = ()) -> bool:
        """Whether the model takes the turn with no history, if need be with no recalled memories either."""
        ids = {message.id for message in (*before, *self._turn())}
        window = [message for message in apply_omissions(self._window, self._lightest()) if message.id in ids]
        is_refused_one = window == list(apply_omissions(self._window, self._refused.omissions))
        draft = await self._prompter.build(window, Omissions(), recall=self._recall)
        if not is_refused_one and await self._prompter.is_accepted(draft):
            return True
        plain = await self._prompter.build(window, Omissions(), recall=False)
        if before or len(plain.notes) == len(draft.notes):
            return False
        self._recall = False
        return await self._prompter.is_accepted(plain)
