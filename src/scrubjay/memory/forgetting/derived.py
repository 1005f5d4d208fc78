"""Finds what agents saved from a message in their own words: sentences of blocks, and passages."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from scrubjay.domain import phrases
from scrubjay.domain.archives import Passage
from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.groups import TRANSCRIPT_OF
from scrubjay.domain.messages import Message
from scrubjay.domain.records import micros
from scrubjay.domain.redaction import quotes
from scrubjay.memory.forgetting.copies import every_text
from scrubjay.memory.search.english import STOP_WORDS
from scrubjay.memory.search.terms import words
from scrubjay.store import expiry, messages
from scrubjay.store.erasure.find import AgentRecords
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Store

_BETWEEN_SENTENCES = re.compile(r"\n|(?<=[.!?]) +|(?<=[。！？])")


def key_words(*texts: str) -> set[str]:
    return {word for text in texts for word in words(text)} - STOP_WORDS


def sentences(text: str) -> list[str]:
    return [sentence for each in _BETWEEN_SENTENCES.split(text) if (sentence := each.strip())]


@dataclass(frozen=True, slots=True)
class Source:
    """A message, and the turns that were given it to remember: its own, and sleep-time passes."""

    message: Message
    # For each such run, the message's words that no other message of a person gave it.
    own_words: dict[str, set[str]]

    def sentences_in(self, versions: Sequence[BlockVersion]) -> Iterator[str]:
        """Of one block's versions, oldest first: the sentences that brought one of the message's words into it.

        Those that other turns wrote count only if they share a phrase with the message, or with such a sentence.
        """
        texts = list(every_text(self.message))
        all_words, known = key_words(*texts), {phrase for text in texts for phrase in phrases.phrases_of(text)}
        earlier = [each for each in versions if micros(each.created_at) < micros(self.message.created_at)]
        previous = earlier[-1].value if earlier else ""
        had = key_words(previous)
        for version in versions[len(earlier) :]:
            own = self.own_words.get(version.author, set())
            for sentence in set(sentences(version.value)) - set(sentences(previous)):
                new = key_words(sentence) - had
                reworded = version.author.startswith("run-") and new & all_words
                if new & own or (reworded and known & phrases.found_in(sentence)):
                    known |= phrases.phrases_of(sentence)
                    yield sentence
            previous = version.value

    async def passages_among(self, store: Store, passages: Collection[Passage]) -> list[Passage]:
        """Those that a tool call of its own turn saved, with one of its words."""
        run_id = self.message.run_id
        if not (run_id and passages):
            return []
        calls = [call.arguments for each in await messages.of_run(store, run_id) for call in each.calls]
        return [
            passage
            for passage in passages
            if key_words(passage.text) & self.own_words[run_id] and any(quotes(call, passage.text) for call in calls)
        ]


async def source_of(store: Store, records: AgentRecords, message: Message) -> Source:
    read = await expiry.passes_over(store, message.id)
    if message.run_id:
        read[message.run_id] = await messages.of_run(store, message.run_id)
    for transcript in await records.holding(MESSAGES, [message.id]):
        if transcript.run_id and message.id in (ids := (transcript.details or {}).get(TRANSCRIPT_OF, ())):
            read[transcript.run_id] = list((await MESSAGES.by_ids(store, ids)).values())
    own = key_words(*every_text(message))
    own_words = {
        run_id: own - key_words(*(m.text for m in given if m.role == "user" and not m.origin and m.id != message.id))
        for run_id, given in read.items()
    }
    return Source(message, own_words)
