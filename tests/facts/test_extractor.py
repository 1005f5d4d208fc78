"""The rules around the model's answer: quotes, questions, wishes and dates."""

import json
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.errors import ModelError
from scrubjay.memory.facts.comparison import reconcile
from scrubjay.memory.facts.dates import with_dates
from scrubjay.memory.facts.extractor import Candidate, Statement, extract
from scrubjay.memory.facts.quotes import find_quote, only_asks, own_words, without_questions

THURSDAY = datetime(2026, 12, 31, 9)


async def extracted(text, quote, fact="The user keeps bees.", **fields):
    """What is kept when the model claims this fact."""

    async def ask(prompt):
        answer = {"1": {"kind": "fact", "facts": [{"quote": quote, "topic": "hobby", "fact": fact}]}}
        return f"```json\n{json.dumps(answer)}\n```"

    return [(each.quote, each.text) for each in await extract(ask, [Statement("m", text, THURSDAY, **fields)])]


@pytest.mark.parametrize(
    "text",
    [
        "Hello there.",
        "My friend wrote: I keep bees.",
        "Hello. Translate into French: I keep bees.",
        "Good morning. Do you think I keep bees?",
        "Look at this:\n> I keep bees",
        "See below.\n---------- Forwarded message ---------\nI keep bees",
        "See below.\nOn Monday, Kai <kai@example.com> wrote:\nI keep bees",
        'Kai wrote "I keep bees" on his page.',
        "Kai schrieb „I keep bees in town“.",
        "Run this.\n```\nprint('I keep bees')\n```",
    ],
)
async def test_a_fact_needs_the_persons_own_statement(text):
    assert await extracted(text, "I keep bees") == []


@pytest.mark.parametrize(
    "text", ["i keep  bees.", "I keep bees, so what should I plant?", 'I keep bees at "The Oaks".']
)
async def test_the_quote_is_kept_as_it_was_written(text):
    ((quote, _),) = await extracted(text, "I keep bees.")
    assert quote in text and quote.lower().split() == ["i", "keep", "bees"]


async def test_a_wish_is_dropped_and_a_group_member_is_named():
    assert await extracted("I'd keep bees.", "I'd keep bees", "The user would like to keep bees.") == []
    assert await extracted("I keep bees.", "I keep bees", speaker="Kai") == [("I keep bees", "Kai keeps bees.")]


async def test_questions_take_no_call_and_a_broken_answer_is_an_error():
    async def ask(prompt):
        return "I found no facts."

    assert await extract(ask, [Statement("m", "Where do I live? ¿Y tú?", THURSDAY)]) == []
    with pytest.raises(ModelError, match="not JSON"):
        await extract(ask, [Statement("m", "I keep bees.", THURSDAY)])


@pytest.mark.parametrize(
    ("said", "stored"),
    [
        ("flies tomorrow", "flies on Friday 1 January 2027"),
        ("has been ill since yesterday", "has been ill since Wednesday 30 December 2026"),
        ("fell three days ago", "fell on Monday 28 December 2026"),
        ("fell last Thursday", "fell on Thursday 24 December 2026"),
        ("starts next Monday", "starts on Monday 4 January 2027"),
        ("moves next month", "moves in January 2027"),
        ("married last year", "married in 2025"),
        ("is paid on the last Friday of the month", "is paid on the last Friday of the month"),
        ("ran a marathon in 4 days", "ran a marathon in 4 days"),
        ("swims on Fridays", "swims on Fridays"),
    ],
)
def test_a_relative_date_is_written_out(said, stored):
    assert with_dates(said, THURSDAY.date()) == stored


def test_a_plan_in_some_days_has_a_date():
    assert with_dates("leaves in 2 days", date(2026, 12, 31), planned=True) == "leaves on Saturday 2 January 2027"


@given(st.text('ab ,.?\n>"`-', max_size=40), st.text("ab ,.", max_size=8))
def test_a_quote_that_is_found_stands_in_a_statement(text, quote):
    own = own_words(text)
    if found := find_quote(quote, own):
        assert found in own and not only_asks(own)


@given(st.dates(), st.sampled_from(["tomorrow", "999 years ago", "last week", "in 999 years", "next Sunday"]))
def test_any_day_can_be_counted_from(today, words):
    assert "-" not in with_dates(words, today, planned=True)


async def verdict(old, new, topic, answer, change=False):
    """What becomes of two facts when the model gives this answer."""

    async def ask(prompt):
        return json.dumps({"1": answer})

    old, new = (Candidate("m", f"The user{text}.", topic, text, change=change) for text in (old, new))
    (found,) = await reconcile(ask, [old], [new])
    return "same" if found.repeat else "changed" if found.replaces else "both"


@pytest.mark.parametrize(
    ("old", "new", "topic", "change", "expected"),
    [
        (" is allergic to peanuts", " is allergic to shellfish", "health", False, "both"),
        (" is allergic to peanuts", " is also allergic to bees", "health", True, "both"),
        (" can't eat eggs", " can't eat soy", "diet", False, "both"),
        ("'s daughter is named Mia", "'s daughter is named Zoe", "family", False, "both"),
        ("'s daughter is named Mia", "'s daughter is 7", "family", False, "both"),
        (" lives in Oslo", " lives in a small flat", "home", False, "both"),
        (" works at Acme", " is an engineer", "work", False, "both"),
        (" lives in Oslo", " lives in Bergen", "home", False, "changed"),
        (" lives in Oslo", " has a flat in Bergen", "home", True, "changed"),
        (" works at Acme", " left that job and joined Globex", "work", False, "changed"),
        (" has 3 hives", " has 5 hives", "hobby", False, "changed"),
        ("'s favourite colour is green", "'s favourite colour is blue", "preference", False, "changed"),
        (" smokes", " no longer smokes", "health", False, "changed"),
    ],
)
async def test_a_fact_is_closed_only_with_a_sign_of_change(old, new, topic, change, expected):
    assert await verdict(old, new, topic, "changed", change) == expected
    assert await verdict(old, new, topic, "both", change) == "both"


async def test_a_fact_with_something_new_is_no_repeat():
    assert await verdict(" keeps bees", " is a beekeeper", "hobby", "same") == "same"
    assert await verdict(" has a dog", " has a dog called Rex", "pet", "same") == "both"


def test_the_model_is_not_shown_questions():
    assert without_questions("I am vegan, is that odd? Why? ¿Y tú? I run.") == "I am vegan. I run."


@pytest.mark.parametrize(
    ("fact", "parts"),
    [
        ("The user lives in Oslo and is allergic to nuts.", ["lives in Oslo", "is allergic to nuts"]),
        ("The user keeps bees and hens in a field.", ["keeps bees and hens in a field"]),
        ("The user has a son who is nine and likes chess.", ["has a son who is nine and likes chess"]),
    ],
)
async def test_two_facts_in_one_sentence_are_kept_apart(fact, parts):
    assert [text for _, text in await extracted("So it is.", "So it is", fact)] == [f"The user {p}." for p in parts]


async def test_a_move_closes_the_old_home_whatever_the_model_says():
    assert await verdict(" lives in Oslo", " moved to Bergen around 3 May 2026", "home", "both") == "changed"
    assert await verdict(" lives in Oslo", " moved to Rome in 1999", "home", "both") == "both"


async def test_what_is_scheduled_gets_a_date_whatever_its_topic():
    ((_, text),) = await extracted("So it is.", "So it is", "The user has a show scheduled in 12 days.")
    assert text == "The user has a show scheduled on Tuesday 12 January 2027."
