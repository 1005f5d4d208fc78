"""The rules that need no model: cutting messages into batches, and which of two facts holds."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import new_message
from scrubjay.memory.facts import sources, timeline
from scrubjay.memory.facts.comparison import Verdict
from scrubjay.store.fact_queue import Source


@settings(max_examples=50)
@given(st.lists(st.text("ab .\n。", max_size=90), min_size=1, max_size=8), st.integers(1, 4), st.integers(2, 40))
def test_batches_cover_every_character_once_also_when_resumed(texts, max_messages, max_chars):
    waiting = [Source(seq, new_message("user", text)) for seq, text in enumerate(texts)]
    read = [""] * len(texts)
    while waiting:
        batch = next(sources.batches(waiting, lambda message: message.text, max_messages, max_chars))
        assert len(batch) <= max_messages and sum(len(piece.text) for piece in batch) <= max_chars
        for piece in batch:
            read[piece.source.seq] += piece.text
        rest = [piece.source._replace(read_chars=piece.read_chars) for piece in batch if piece.read_chars]
        waiting = rest + waiting[len(batch) :]
    assert read == texts


@given(st.permutations(range(6)), st.integers(1, 6))
def test_the_rival_that_was_said_last_holds_in_whatever_order_they_are_read(days, size):
    held = {}
    for start in range(0, len(days), size):
        known = [fact for fact in held.values() if fact.current]
        new = [
            Fact(
                id=f"fact-{day}",
                scope_id="",
                text=f"Lives in town {day}.",
                topic="home",
                quote="",
                message_id=None,
                valid_from=datetime(2020, 1, 1, tzinfo=UTC) + timedelta(day),
            )
            for day in days[start : start + size]
        ]
        verdicts = [Verdict(replaces=tuple(range(len(known) + at))) for at in range(len(new))]
        held |= {fact.id: fact for fact in timeline.merge(list(held.values()), known, new, verdicts)}
    assert len(held) == 6 and [fact.id for fact in held.values() if fact.current] == ["fact-5"]
    assert all(fact.valid_from < fact.valid_to for fact in held.values() if fact.valid_to)
