import json

import pytest
from letta_client import Letta, NotFoundError

from tests.support.server import MODEL

FILLER = [f"Filler line number {n} about nothing much" for n in range(12)]
NASTY = [
    '"',
    "a AND (b",
    "NEAR(x y)",
    "col:*",
    "'; DROP TABLE messages; --",
    "\\",
    "a & !b <-> c:*",
    "-",
    "%_",
    "x" * 9000,
]


def found(client, agent, query, **fields):
    return [hit.content for hit in client.messages.search(query=query, agent_id=agent.id, **fields)]


def test_ranks_by_words_in_any_form_as_soon_as_they_are_stored(client, history):
    agent = history("I bought two beehives", *FILLER, "Honey is sweet", *FILLER, "The bees made honey in the hives")
    assert found(client, agent, "bee honey") == ["The bees made honey in the hives", "Honey is sweet"]
    assert found(client, agent, "buying a beehive") == ["I bought two beehives"]
    assert found(client, agent, "zebra") == []


def test_an_answer_is_found_by_the_words_of_its_question(client, history):
    agent = history(*FILLER, "What is the wifi password?", "hunter2", *FILLER)
    assert found(client, agent, "wifi password") == ["What is the wifi password?", "hunter2"]


def test_a_named_speaker_is_preferred(client, history):
    lines = [f"{name}: {text}" for text in FILLER for name in ("Ada", "Bo")]
    agent = history("Ada: I adopted a dog", *lines, "Bo: Ada, I adopted a cat", *lines)
    assert found(client, agent, "What did Ada adopt?")[0] == "Ada: I adopted a dog"
    assert found(client, agent, "What did Bo adopt?")[0] == "Bo: Ada, I adopted a cat"


def test_other_languages(client, history):
    wanted = {
        "北京": "我去年搬到了北京工作",
        "猫": "我养了一只猫",
        "ラーメン": "昨日ﾗｰﾒﾝを食べました",
        "서울": "저는 서울에서 살아요",
        "собака": "Я гуляю с собакой",
        "перевозка": "Занимаюсь перевозками",
        "красивый": "Какая красивая",
        "переводы": "Нужен перевод",
        "θάλασσες": "Η θάλασσα είναι ήρεμη",
        "STRASSE cafe": "Das Café in der Straße",
        "किताब": "मेरी किताब कहाँ है",
        "แมว": "ฉันมีแมวสองตัว",
        "مدرسة": "هذه مَدْرَسَة كبيرة",
        "🐝": "Look 🐝🐝",
        "Lodz": "I moved to Łódź",
        "Søren": "Søren lives here",
        "DIYARBAKIR": "Diyarbakır is hot",
        "acme": "Acme™ rockets",
    }
    agent = history(*wanted.values())
    assert {query: found(client, agent, query)[0] for query in wanted} == wanted


def test_any_text_is_a_safe_query(http, history):
    agent = history("to be or not to be", "drop the table")
    for query in [*NASTY, " ".join(f"w{n}" for n in range(3000)), "\x00\ud83d"]:
        for path in ("messages", "passages", "tools"):
            body = json.dumps({"query": query, "agent_id": agent.id})
            assert http.post(f"/v1/{path}/search", content=body).status_code == 200
    hits = http.post("/v1/messages/search", json={"query": "to be or not", "agent_id": agent.id}).json()
    assert hits[0]["content"] == "to be or not to be"


def test_filters(client, http, new_agent):
    agent = new_agent()
    other = client.conversations.create(agent_id=agent.id)
    client.agents.messages.create(agent.id, input="plums at home\nSAY plums noted")
    list(client.conversations.messages.create(other.id, input="plums abroad\nSAY fine"))
    assert found(client, agent, "plums", conversation_id=other.id) == ["plums abroad\nSAY fine"]
    assert len(found(client, agent, "plums", conversation_id="default")) == 2
    assert found(client, agent, "plums", extra_body={"roles": ["assistant"]}) == ["plums noted"]
    last = client.messages.search(query="abroad", agent_id=agent.id)[0]
    assert (last.message_type, last.conversation_id) == ("user_message", other.id)
    assert found(client, agent, "plums", start_date=last.created_at) == [last.content]
    assert found(client, agent, "plums", end_date="2001-01-01") == []
    assert len(found(client, agent, "plums", end_date=str(last.created_at.date()))) == 3
    assert "start_date" in http.post("/v1/messages/search", json={"query": "x", "start_date": "soon"}).text


def test_results_stay_within_their_agent_and_project(server, client, http, history):
    first, second = history("quokka one"), history("quokka two")
    key = http.post("/v1/keys", json={"name": "elsewhere", "project": "elsewhere"}).json()["key"]
    stranger = Letta(base_url=server.url, api_key=key, max_retries=0)
    stranger.agents.create(model=MODEL, initial_message_sequence=[{"role": "user", "content": "quokka three"}])
    assert found(client, first, "quokka") == ["quokka one"]
    assert [hit.content for hit in stranger.messages.search(query="quokka")] == ["quokka three"]
    with pytest.raises(NotFoundError):
        found(stranger, first, "quokka")
    for n in range(35):  # past the number of agents at which a search of the project changes its method
        history(f"padding {n}")
    assert {hit.agent_id for hit in client.messages.search(query="quokka")} == {first.id, second.id}
    client.agents.delete(first.id)
    assert [hit.content for hit in client.messages.search(query="quokka")] == ["quokka two"]


def test_an_old_match_of_common_words_is_found(client, history):
    agent = history("red square", *[f"{word} thing" for word in ("red", "square") for _ in range(1100)])
    assert found(client, agent, "red square", limit=1) == ["red square"]


def test_the_tool_searches_what_was_said_and_not_its_own_results(client, history, call):
    agent = history("My locker code is 4711", *FILLER, timezone="Asia/Tokyo")
    for _ in range(2):
        results = json.loads(call(agent, "conversation_search", query="locker code").tool_return)["results"]
    assert sum("4711" in result["content"] for result in results) == 1
    best = next(result for result in results if "4711" in result["content"])
    assert (best["role"], best["timestamp"][-6:], best["time_ago"][-3:]) == ("user", "+09:00", "ago")
    assert (
        json.loads(call(agent, "conversation_search", query="locker", end_date="2001-01-01").tool_return)["results"]
        == []
    )
    refused = call(agent, "conversation_search", query="locker", start_date="yesterday")
    assert refused.status == "error" and "ISO 8601" in refused.tool_return


def test_tools_are_found_by_what_they_do_now(client):
    source = 'def tide_table(port: str):\n    """{}\n\n    Args:\n        port: Where.\n    """\n'
    tool = client.tools.upsert(source_code=source.format("High water times."), tags=["sea"])
    assert client.tools.search(query="water")[0].tool.id == tool.id
    assert client.tools.search(query="tide", tool_types=["letta_core"]) == []
    client.tools.upsert(source_code=source.format("Ebb and flow."), tags=["sea"])
    assert client.tools.search(query="water") == []
    assert [hit.tool.id for hit in client.tools.search(query="ebb", tags=["sea"])] == [tool.id]


def test_recall_adds_a_note_and_leaves_the_prefix_alone(client, model, history):
    agent = history("My sister Ines lives in Porto", *FILLER, extra_body={"profile": {"recall": 2}})
    client.agents.passages.create(agent.id, text="Ines is allergic to nuts")
    client.agents.messages.reset(agent.id)
    for text in ("Hello", "What shall I cook for Ines?", "Ines again"):
        client.agents.messages.create(agent.id, input=text)
    first, second, third = [request["messages"] for request in model.requests]
    assert second[: len(first)] == first and third[: len(second)] == second
    added = json.dumps(second[len(first) :])
    assert max(added.index("allergic to nuts"), added.index("lives in Porto")) < added.index("What shall I cook")
    assert json.dumps(third).count("allergic to nuts") == 1
    assert "allergic" not in str(list(client.agents.messages.list(agent.id)))
