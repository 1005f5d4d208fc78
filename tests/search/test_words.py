"""Words that a search must not lose, the floor below which it finds nothing, snippets and periods."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.server import MODEL

FILLER = [f"Filler line number {n} about nothing much" for n in range(8)]
PROSE = [f"Paragraph {n} runs on about the weather, at some length and to no purpose. " * 3 for n in range(40)]
LONG = "\n\n".join([*PROSE[:25], 'The "spare" key is under the heron.\nTell nobody.', *PROSE[25:]])


def search(http, agent, query, **fields):
    return http.post("/v1/messages/search", json={"query": query, "agent_id": agent.id, **fields}).json()


def test_no_word_is_lost_that_changes_the_meaning(client, http, history):
    wanted = {
        "vitamin D": "The doctor said to take some vitamin D in the dark months",
        "vitamin a": "Carrots hold plenty of vitamin A for the eyes",
        "Will birthday": "Will's birthday falls on the third, so plan for cake",
        "will birthday": "Will's birthday falls on the third, so plan for cake",
        "When is the birthday of Will?": "Will's birthday falls on the third, so plan for cake",
        "C++": "At work we write C++17 all day long",
        "c#": "At home C# is the language of choice",
        "blood O-": "The card gives the blood group as O-",
        "1299": "The sofa cost $1,299.",
        "45,000": "It has done 45000 miles",
        "250": "Try the sizes 125,250",
        "type 2": "Grandad has type 2",
        "US office": "The office in the US opens soon",
        "القطار": "سافرت بالقطار أمس",
        "سيارة": "ذهبنا بسيارتي",
        "הרכבת": "נסעתי ברכבת אתמול",
        "מלון": "ישנו במלון יפה מאוד",
    }
    decoys = ["I'd take a vitamin C", "My birthday will be fun", "I write C", "My blood is O+", "I have 2"]
    decoys += ["Show us my office", "קניתי בלון"]
    texts = [*dict.fromkeys(wanted.values()), *decoys]
    agent = history(*[each for text in texts for each in (text, *FILLER[:4])])
    assert {query: search(http, agent, query)[0]["content"] for query in wanted} == wanted
    client.archives.passages.create_many(
        (archive := client.archives.create(name="words")).id, passages=[{"text": text} for text in texts]
    )
    best = {query: client.passages.search(query=query, archive_id=archive.id)[0].passage.text for query in wanted}
    assert best == wanted
    matches = http.post("/v1/forget/search", json={"agent_id": agent.id, "query": "vitamin D"}).json()
    assert [match["text"] for match in matches] == [wanted["vitamin D"]]


def test_a_question_about_an_answer_finds_the_assistants_words(client, http):
    said = [
        ("user", "I need a tent for the hills, and I have a small budget"),
        ("assistant", "The Nordwand Solo is a light tent"),
        *[(role, text) for text in FILLER for role in ("user", "assistant")],
    ]
    sequence = [{"role": role, "content": text} for role, text in said]
    agent = client.agents.create(model=MODEL, initial_message_sequence=sequence)
    assert search(http, agent, "What tent did you recommend?")[0]["message_type"] == "assistant_message"
    assert search(http, agent, "What did I say about a tent?")[0]["message_type"] == "user_message"


def test_the_tool_never_returns_the_turns_own_question(history, call):
    assert json.loads(call(history(*FILLER), "conversation_search", query="numbat").tool_return)["results"] == []


def test_snippets_show_the_match_within_a_budget_and_are_forgotten_with_their_message(client, http, history, call):
    agent = history(LONG, *(f"A heron flew by. {'Then nothing happened. ' * 200}{n}" for n in range(9)))
    hit = search(http, agent, "spare key")[0]
    assert hit["content"] == LONG and "under the heron" in hit["snippet"] and len(hit["snippet"]) <= 600
    results = json.loads(call(agent, "conversation_search", query="heron", limit=10).tool_return)["results"]
    assert len(results) == 10 and all("heron" in result["content"] for result in results)
    assert 6000 < sum(len(result["content"]) for result in results) <= 8000

    http.post("/v1/forget", json={"id": hit["message_id"]}).raise_for_status()
    [shown] = [m for m in client.agents.messages.list(agent.id) if m.message_type == "tool_return_message"]
    contents = [result["content"] for result in json.loads(shown.tool_return)["results"]]
    assert [text for text in contents if not text.startswith("A heron flew by")] == ["…[forgotten]…"]


@pytest.mark.parametrize("timezone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_a_period_is_read_in_the_askers_time_zone(client, http, new_agent, call, timezone):
    agent = new_agent(timezone=timezone, tools=["archival_memory_search"])
    midnight = datetime.now(ZoneInfo(timezone)).replace(hour=0, minute=0, second=0, microsecond=0)
    day = midnight - timedelta(days=10)
    times = {"Ate soup": day - timedelta(minutes=1), "Ate figs": day, "Ate rice": day + timedelta(days=1)}
    times |= {"Went out": day + timedelta(hours=23)}
    for text, moment in times.items():
        client.agents.passages.create(agent.id, text=text, created_at=moment.astimezone(UTC))

    def found(query):
        return [each.content for each in client.agents.passages.search(agent.id, query=query).results]

    assert found(f"What did I eat on {day:%d %B}?") == ["Ate figs", "Ate rice", "Ate soup"]
    assert found(f"What happened on {day.date()}?") == ["Went out", "Ate figs"]
    assert found("What did I eat in 2001?") == ["Ate rice", "Ate figs", "Ate soup"]
    best = json.loads(call(agent, "archival_memory_search", query=f"ate {day.date()}").tool_return)[0]
    assert (best["content"], best["timestamp"], best["weekday"]) == ("Ate figs", day.isoformat(), f"{day:%A}")
