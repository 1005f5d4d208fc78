"""Messages that hold several things, or marks that only look like quotations and questions."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.errors import ModelError
from scrubjay.memory.facts.extractor import Statement, extract
from scrubjay.memory.facts.quotes import find_quote, own_words, without_questions
from tests.facts.test_extractor import THURSDAY
from tests.facts.test_recall import Chat


async def extracted(text, answer):
    async def ask(prompt):
        return json.dumps(answer)

    return await extract(ask, [Statement("m", text, THURSDAY)])


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ('I own a 27" monitor and a 13" laptop.', None),
        ('שירתתי בצה"ל ואני גר עכשיו בארה"ב.', None),
        ("My site is https://example.com/a?b=1 for now.", None),
        ("Do I earn 1,200? Is my flight at 10:30? Is https://example.com mine?", ""),
        ("I am 30, am I old?", "I am 30."),
        (f'Kai said "{"I keep bees. " * 200}" to me.', 'Kai said "…" to me.'),
        ("See below.\r\nOn Monday, Kai wrote:\r\nI keep bees", "See below."),
    ],
    ids=["inches", "abbreviations", "url", "numbers", "pause", "long quotation", "crlf"],
)
def test_what_is_read_of_a_message(text, read):
    assert without_questions(own_words(text)) == (text if read is None else read)


@given(st.text("aAİıςΣ1 ,.\n", max_size=30), st.text("aiσ1 ,", max_size=5))
def test_a_quote_is_found_whatever_its_case_and_punctuation(text, quote):
    words = re.findall(r"\w+", quote)
    found = re.search(r"\W+".join(words), text, re.IGNORECASE) if words else None
    assert find_quote(quote, text) == (found and found[0])


def test_a_quote_is_looked_for_in_a_long_repetitive_message():
    text = "a " * 25_000
    assert find_quote("a", f"{text}?") is None
    assert find_quote(f"{text[:20_000]}b", text) is None
    assert find_quote("a b", f"Is it a b? {text}B.") == "a B"


async def test_a_move_is_no_sign_that_an_allergy_has_ended():
    stated = {"I moved to Porto": "home", "I am allergic to soy": "health", "I now play the flute": "hobby"}
    facts = [{"quote": quote, "topic": topic, "fact": quote} for quote, topic in stated.items()]
    for listed, changes in ((facts, [True, False, True]), (facts[1:], [True, True])):
        found = await extracted(". ".join(stated), {"1": {"kind": "change", "facts": listed}})
        assert [each.change for each in found] == changes


async def test_an_answer_in_another_form_does_not_pass_for_no_facts():
    assert await extracted("Hello.", {}) == []
    with pytest.raises(ModelError, match="form"):
        await extracted("I keep bees.", {"facts": ["The user keeps bees."]})


@pytest.mark.parametrize("method", ["DELETE", "PATCH"])
def test_one_retracted_fact_of_several_does_not_come_back_through_a_reply(owner, model, http, method):
    facts = owner.learn("My city is Oslo. My dog is Biscuit. My illness is shingles. My boat is a yellow kayak.")
    owner.say("What have I got?\nSAY Your illness is shingles, sadly.")
    owner.extract()
    assert "shingles, sadly" in Chat(owner, model).ask("What is my illness?")

    (fact,) = (each for each in facts if "shingles" in each["text"])
    owner.ok(method, f"/facts/{fact['id']}", {"text": "The user's illness is a cold."} if method == "PATCH" else None)
    file = {"file": ("a.af", owner.request("GET", "/export").content)}
    (copy,) = http.post("/v1/agents/import", files=file).raise_for_status().json()["agent_ids"]
    for each in (owner, type(owner)(http, copy)):
        sent = Chat(each, model).ask("What is my illness?")
        assert "Biscuit" in sent and "shingles" not in sent
